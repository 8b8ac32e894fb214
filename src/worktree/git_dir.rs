//! The git directory that commands see. It is made afresh for each use, and is theirs to change.
//!
//! brant runs no git on it once a command may have run, and reads nothing from it but whether there is a stash.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};

use super::disk;
use super::pool::Worktree;
use crate::model::{Code, Oid, OrFail, Result};
use crate::protocols::text::without_credentials;
use crate::sandbox::Host;

/// The user's settings that decide how files look, and who commits. The rest may hold credentials or name programs.
const FOR_REPOSITORY: [&str; 3] = ["core.autocrlf", "core.eol", "extensions.objectformat"];
const FOR_HOME: [(&str, &str); 3] =
    [("user.name", "brant"), ("user.email", "brant@localhost"), ("init.defaultbranch", "master")];

/// Some checks ask which branch they are on. No branch of the user's may move, or a diff against it would be empty.
const BRANCH: &str = "refs/heads/brant/worktree";

const LFS: [(&str, &str); 4] = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("lfs.skipdownloaderrors", "true"),
];

impl Worktree {
    /// The user's branches, tags and remote branches, as a `packed-refs` file.
    pub(super) async fn users_refs(&self) -> Result<Vec<u8>> {
        let listing = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"];
        let listed = self.repo.git().args(listing).bytes().await?;
        let is_brants = |line: &&[u8]| memchr::memmem::find(line, b" refs/heads/brant/").is_some();
        Ok(listed.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_brants(line)).collect::<Vec<_>>().concat())
    }

    pub(super) fn write_git_dir(&self, refs: &[u8], host: &Host) -> io::Result<()> {
        let (git_dir, repo, home) = (self.git_dir(), &self.repo, self.scratch().join("home"));
        ["objects/info", "refs/heads", "refs/tags", "info"]
            .iter()
            .try_for_each(|name| fs::create_dir_all(git_dir.join(name)))?;
        fs::write(git_dir.join("packed-refs"), refs)?;

        let mut config = setting("core.repositoryformatversion", "1") + &setting("gc.auto", "0");
        config.extend(FOR_REPOSITORY.iter().filter_map(|key| Some(setting(key, repo.setting(key)?))));
        let has_lfs = ["filter.lfs.process", "filter.lfs.clean"].iter().any(|key| repo.setting(key).is_some());
        config.extend(LFS.iter().filter(|_| has_lfs).map(|(key, value)| setting(key, value)));
        for (name, url) in repo.remotes() {
            let url = without_credentials(url.split('?').next().unwrap_or(url));
            config += &setting(&format!("remote.{name}.url"), &url);
            config += &setting(&format!("remote.{name}.fetch"), &format!("+refs/heads/*:refs/remotes/{name}/*"));
        }
        fs::write(git_dir.join("config"), config)?;
        let identity = FOR_HOME.map(|(key, fallback)| setting(key, repo.setting(key).unwrap_or(fallback)));
        fs::create_dir_all(&home)?;
        fs::write(home.join(".gitconfig"), identity.concat())?;

        let own = repo.ignore_files().iter().filter_map(|file| fs::read_to_string(file).ok()).collect::<Vec<_>>();
        fs::write(git_dir.join("info/exclude"), [own, self.excludes()].concat().join("\n") + "\n")?;
        let borrowed = self.borrowed(host).into_iter().filter(|(_, at)| !at.ends_with("lfs/objects"));
        let alternates: String = borrowed.map(|(_, at)| format!("{}\n", at.display())).collect();
        fs::write(git_dir.join("objects/info/alternates"), alternates)?;
        disk::unless_gone(fs::copy(repo.common_dir.join("shallow"), git_dir.join("shallow")))?;
        disk::remove(&self.tree().join(".git"))?;
        fs::write(self.tree().join(".git"), format!("gitdir: {}\n", git_dir.display()))
    }

    /// Makes `head`, whose tree was the last to be checked out or saved, the worker's HEAD.
    pub fn show_head(&self, head: &Oid) -> Result<()> {
        let write = || {
            let git_dir = Dir::open_ambient_dir(self.git_dir(), cap_std::ambient_authority())?;
            let mut index = fs::File::open(self.index())?;
            replace(&git_dir, "index", |copy| {
                io::copy(&mut index, copy)?;
                // Its time tells git which entries it can't trust.
                copy.set_modified(index.metadata()?.modified()?)
            })?;
            git_dir.create_dir_all("refs/heads/brant")?;
            replace(&git_dir, BRANCH, |file| writeln!(file, "{head}"))?;
            replace(&git_dir, "HEAD", |file| writeln!(file, "ref: {BRANCH}"))
        };
        write().or_fail(Code::Io, self.git_dir().display())
    }

    /// Makes an earlier commit the worker's HEAD, so that what is checked out shows as its changes.
    /// No command may have run since the checkout.
    pub async fn show_earlier_head(&self, head: &Oid) -> Result<()> {
        self.show_head(head)?;
        self.git().index(&self.git_dir().join("index")).args(["read-tree", "--reset", head]).run().await
    }

    pub fn has_stash(&self) -> bool {
        let refs: PathBuf = self.git_dir().join("refs");
        !refs.is_symlink() && refs.join("stash").symlink_metadata().is_ok()
    }
}

/// Writes a new file and renames it, since a command may have left a link or a pipe under either name.
fn replace(folder: &Dir, name: &str, write: impl FnOnce(&mut fs::File) -> io::Result<()>) -> io::Result<()> {
    let draft = Path::new(name).with_extension(crate::model::random_hex(8));
    write(&mut folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?.into_std())?;
    folder.rename(draft, folder, name)
}

/// One setting, as a config file has it.
fn setting(key: &str, value: &str) -> String {
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let section =
        section.split_once('.').map_or(section.to_owned(), |(kind, which)| format!("{kind} {}", quote(which)));
    format!("[{section}]\n{name} = {}\n", quote(value))
}
