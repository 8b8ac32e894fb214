//! Commits travel as incremental git bundles, through the object store.

use std::io::{BufRead, BufReader, Seek, SeekFrom};

use super::bus::Bus;
use crate::actors::git::Git;
use crate::git::Repo;
use crate::model::{Code, Failure, Id, Oid, OrFail, Result, random_hex};

/// Below this size objects are stored loose, or there would be a pack for every step.
const SMALLEST_PACK: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    /// Its history may be old enough to have faults that today's git refuses.
    Coordinator,
    Runner,
}

/// Uploads what `tips` need beyond `known`, and returns the object's name. Unknown commits among either are passed over.
pub async fn pack(bus: &Bus, ticket: &Id, git: &Git, tips: &[Oid], known: &[Oid]) -> Result<Option<String>> {
    let repo = &git.repo;
    let (tips, known) = tokio::try_join!(present(repo, tips), present(repo, known))?;
    let less_known = |wanted: Vec<String>| {
        wanted
            .into_iter()
            .chain(known.iter().map(|commit| format!("^{commit}")))
            .map(|line| line + "\n")
            .collect::<String>()
    };
    let wanted = less_known(tips.iter().map(Oid::to_string).collect());
    if repo.git().args(["rev-list", "--max-count=1", "--stdin"]).input(wanted).text().await?.is_empty() {
        return Ok(None);
    }
    // A bundle can hold only named commits.
    let names: Vec<_> = tips.iter().map(|_| format!("refs/brant/transfer/{}", random_hex(16))).collect();
    let file = tempfile::NamedTempFile::new_in(&repo.state).or_fail(Code::Io, repo.state.display())?;
    git.keep(names.iter().cloned().zip(tips).collect::<Vec<_>>()).await?;
    let create = repo.git().args(["bundle", "create", "--quiet"]).args([file.path()]).args(["--stdin"]);
    let created = create.input(less_known(names.clone())).run().await;
    created.and(git.forget(names).await)?;
    bus.upload(ticket, tokio::fs::File::open(file.path()).await.or_fail(Code::Io, "a bundle")?).await.map(Some)
}

/// Adds a bundle's objects to the repository, and none of its refs.
pub async fn unpack(bus: &Bus, object: &str, repo: &Repo, sender: Sender) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(&repo.state).or_fail(Code::Io, repo.state.display())?;
    bus.download(object, tokio::fs::File::from_std(file.reopen().or_fail(Code::Io, "a bundle")?)).await?;
    let find_pack = || {
        let mut file = file.reopen()?;
        let header = BufReader::new(&file).split(b'\n').map_while(Result::ok).take_while(|line| !line.is_empty());
        let start = header.map(|line| line.len() as u64 + 1).sum::<u64>() + 1;
        file.seek(SeekFrom::Start(start))?;
        std::io::Result::Ok((file.metadata()?.len(), file))
    };
    let (size, pack) = find_pack().or_fail(Code::Io, "a bundle")?;
    // Before git 2.46, fetching from a bundle checks nothing.
    let command =
        if size < SMALLEST_PACK { &["unpack-objects", "-q"][..] } else { &["index-pack", "--stdin", "--fix-thin"] };
    let unpacked =
        repo.git().args(command).args((sender == Sender::Runner).then_some("--strict")).input_file(pack).run().await;
    unpacked.map_err(|failure| match failure.code {
        Code::GitFailed => Failure::new(Code::RunnerFailed, format!("a bundle was refused: {failure}")),
        _ => failure,
    })
}

async fn present(repo: &Repo, commits: &[Oid]) -> Result<Vec<Oid>> {
    let asked: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
    let found = repo.git().args(["cat-file", "--batch-check=%(objectname) %(objecttype)"]).input(asked).text().await?;
    Ok(found.lines().filter_map(|line| line.strip_suffix(" commit")).map(Oid::new).collect())
}
