//! The `namespaces` level: bubblewrap builds a file system that holds only what is granted.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use cap_std::fs::Dir;
use tokio::process::Command;

use super::Spec;
use super::caches::CACHES;
use super::grants::Grants;
use crate::config::Config;

const ISOLATE: &[&str] = &["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session"];

#[derive(Debug)]
pub struct Bubblewrap {
    program: PathBuf,
    pub has_overlays: bool,
}

/// Runs bubblewrap once, since a system may have it and still forbid it.
pub async fn probe(config: &Config) -> Result<Bubblewrap, String> {
    let folders =
        std::env::split_paths(config.env.get("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute());
    let program = folders
        .map(|folder| folder.join("bwrap"))
        .find(|path| path.is_file())
        .ok_or("bubblewrap (bwrap) is not installed")?;
    let attempt = async |more: &[OsString]| {
        let mut command = Command::new(&program);
        command
            .args(ISOLATE)
            .args(["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"])
            .args(more)
            .args(["/bin/sh", "-c", ":"]);
        match command.env_clear().stdin(Stdio::null()).process_group(0).output().await {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => {
                Err(format!("bubblewrap doesn't work here ({})", String::from_utf8_lossy(&output.stderr).trim()))
            }
            Err(error) => Err(format!("bubblewrap doesn't start ({error})")),
        }
    };
    // Overlays depend on bubblewrap's version and on the file system that brant's state is on.
    let trial =
        tempfile::Builder::new().prefix("probe-").tempdir_in(&config.home).map_err(|error| error.to_string())?;
    let [lower, upper, work] = ["lower", "upper", "work"].map(|name| trial.path().join(name));
    [&lower, &upper, &work].into_iter().try_for_each(std::fs::create_dir).map_err(|error| error.to_string())?;
    let overlay =
        ["--overlay-src".into(), lower.clone(), "--overlay".into(), upper, work.clone(), lower].map(OsString::from);
    let has_overlays = attempt(&overlay).await.is_ok();
    // The kernel leaves this folder without permissions, which would stop the clean-up.
    let _ = std::fs::remove_dir(work.join("work"));
    if !has_overlays {
        attempt(&[]).await?;
    }
    Ok(Bubblewrap { program, has_overlays })
}

struct Mount {
    at: PathBuf,
    /// Bubblewrap's arguments, less the destination.
    how: Vec<OsString>,
}

#[derive(Default)]
struct Mounts(Vec<Mount>);

impl Mounts {
    fn add(&mut self, flag: &str, source: impl Into<OsString>, at: impl Into<PathBuf>) {
        self.0.push(Mount { at: at.into(), how: vec![flag.into(), source.into()] });
    }

    fn show(&mut self, path: &Path) {
        match path.read_link() {
            // Most systems link /bin and /lib into /usr, and programs notice if they aren't links.
            Ok(target) if path.parent() == Some(Path::new("/")) && Path::new("/").join(&target).starts_with("/usr") => {
                self.add("--symlink", target, path)
            }
            _ => self.add("--ro-bind-try", path, path),
        }
    }

    fn hide(&mut self, path: &Path) {
        if path.is_dir() {
            self.0.push(Mount { at: path.into(), how: vec!["--tmpfs".into()] })
        } else {
            self.add("--ro-bind", "/dev/null", path)
        }
    }

    /// `lowers` are bottom first.
    fn overlay(&mut self, lowers: &[&Path], upper: PathBuf, work: PathBuf, at: PathBuf) -> io::Result<()> {
        std::fs::create_dir_all(&upper)?;
        std::fs::create_dir_all(&work)?;
        let mut how: Vec<OsString> = lowers.iter().flat_map(|lower| ["--overlay-src".into(), lower.into()]).collect();
        how.extend(["--overlay".into(), upper.into(), work.into()]);
        self.0.push(Mount { at, how });
        Ok(())
    }
}

impl Bubblewrap {
    pub fn command(&self, grants: &Grants, spec: &Spec) -> io::Result<Command> {
        let mut mounts = self.mounts(grants, spec)?.0;
        // Outer folders first. Of two at one place, the later one shows.
        mounts.sort_by_key(|mount| mount.at.components().count());
        for (private, at) in [(spec.home(), grants.user_home.as_path()), (spec.temp(), Path::new("/tmp"))] {
            for inside in mounts.iter().filter_map(|mount| mount.at.strip_prefix(at).ok()) {
                remove_links_along(&private, inside)?;
            }
        }
        let mut command = Command::new(&self.program);
        command.args(ISOLATE).args(spec.network.then_some("--share-net")).args(["--proc", "/proc", "--dev", "/dev"]);
        for Mount { at, how } in mounts {
            command.args(how).arg(at);
        }
        command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir"]).arg(&spec.checkout).arg("/bin/sh");
        command.env_clear().envs(grants.variables.for_sandbox(&grants.user_home, Path::new("/tmp"), spec));
        Ok(command)
    }

    fn mounts(&self, grants: &Grants, spec: &Spec) -> io::Result<Mounts> {
        let mut mounts = Mounts::default();
        let granted = || grants.readable.iter().filter(|path| !path.starts_with(&spec.checkout));
        let is_exposed = |path: &Path| granted().chain(&grants.writable).any(|folder| path.starts_with(folder));
        for path in grants.hidden.iter().filter(|path| is_exposed(path)) {
            mounts.hide(path);
        }
        // On disk, since a tmpfs would let a command fill the memory.
        for (name, at) in [("tmp", "/tmp"), ("var-tmp", "/var/tmp"), ("shm", "/dev/shm")] {
            std::fs::create_dir_all(spec.scratch.join(name))?;
            mounts.add("--bind", spec.scratch.join(name), at);
        }
        mounts.add("--bind", spec.home(), &grants.user_home);
        for path in granted().filter(|path| !grants.hidden.contains(path)) {
            // A program finds its other files by following the links that lead to it.
            match path.canonicalize().ok().filter(|real| path.is_symlink() && real.is_file() && is_exposed(real)) {
                Some(real) => mounts.add("--symlink", real, path),
                None => mounts.show(path),
            }
        }
        grants
            .writable
            .iter()
            .filter(|path| !path.starts_with(&spec.checkout))
            .for_each(|path| mounts.add("--bind", path, path));

        match &spec.lowers[..] {
            [] => mounts.add("--bind", &spec.tree, &spec.checkout),
            // One overlay for the whole tree, since a shared folder that is a mount point can't be removed.
            lowers => {
                let lowers: Vec<_> = lowers.iter().map(PathBuf::as_path).collect();
                mounts.overlay(&lowers, spec.tree.clone(), spec.scratch.join("work/tree"), spec.checkout.clone())?;
            }
        }
        mounts.add("--ro-bind", spec.tree.join(".git"), spec.checkout.join(".git"));
        mounts.add("--bind", &spec.git_dir, &spec.git_dir);
        spec.borrowed.iter().for_each(|(objects, at)| mounts.add("--ro-bind-try", objects, at));
        let also_readable = grants.also_readable(spec).filter(|path| !path.starts_with(&spec.checkout));
        also_readable.chain([&spec.control()]).for_each(|path| mounts.show(path));

        for cache in CACHES {
            let users =
                grants.caches.iter().find(|(own, _)| own.name == cache.name).map(|(_, folder)| folder.as_path());
            let users = users.filter(|folder| !folder.starts_with(&spec.checkout));
            let lowers: Vec<_> = users.into_iter().chain(spec.fetched(cache.name)).collect();
            let at = grants.user_home.join(cache.name);
            // What a cache holds may name its own path.
            users.iter().filter(|folder| **folder != at).for_each(|folder| mounts.show(folder));
            match lowers.last() {
                Some(_) if self.has_overlays => mounts.overlay(
                    &lowers,
                    spec.upper(cache.name),
                    spec.scratch.join("work/home").join(cache.name),
                    at,
                )?,
                Some(source) if !spec.is_setup && cache.is_of_use_in(&spec.tree) => {
                    let lent = spec.scratch.join("lent").join(cache.name);
                    mounts.add("--ro-bind", source, &lent);
                    // An earlier command may have put something in its way, and then goes without.
                    let _ =
                        cache.lend(source, &lent, &Dir::open_ambient_dir(spec.home(), cap_std::ambient_authority())?);
                }
                _ => {}
            }
        }
        Ok(mounts)
    }
}

/// Bubblewrap makes mount points with the user's full rights, so no link that a command left may steer it.
fn remove_links_along(folder: &Path, inside: &Path) -> io::Result<()> {
    let mut path = folder.to_owned();
    for step in inside {
        path.push(step);
        if path.is_symlink() {
            return std::fs::remove_file(path);
        }
    }
    Ok(())
}
