//! The files that a setup command may read, so that a change to one makes it run again.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use crate::git::Repo;
use crate::model::{Oid, Result};
use crate::toolchain::{is_manifest, name_of};

/// A script may call a script, which reads a list that includes another.
const DEPTH: usize = 3;
/// Endings of the files that an installer reads, as opposed to those that it only packs.
const READ: &[&str] = &["bash", "cfg", "in", "ini", "sh", "toml", "txt", "yaml", "yml"];

/// Each path, with its content's id if that matters and not only that it is there.
pub async fn setup_inputs(repo: &Repo, command: &str, commit: &Oid) -> Result<BTreeMap<String, Option<Oid>>> {
    let entries = repo.entries(commit).await?;
    let tracked: HashMap<_, _> = entries.iter().map(|entry| (entry.path.as_str(), &entry.oid)).collect();
    let is_patch = |path: &str| path.ends_with(".patch") || (path.contains("patches/") && path.ends_with(".diff"));
    let direct = tracked.iter().filter(|(path, _)| is_manifest(path) || is_patch(path) || command.contains(*path));
    let mut inputs: BTreeMap<_, _> = direct.map(|(path, oid)| ((*path).to_owned(), Some((*oid).clone()))).collect();
    let is_text_of_names = |path: &&str| !is_patch(path) && !crate::model::is_lock_file(path);
    let mut unread: Vec<_> =
        tracked.keys().copied().filter(|path| inputs.contains_key(*path)).filter(is_text_of_names).collect();
    for _ in 0..DEPTH {
        let texts = if unread.is_empty() { break } else { repo.read_files(commit, &unread).await? };
        for (file, text) in std::mem::take(&mut unread).into_iter().zip(texts) {
            let (folder, text) = (Path::new(file).with_file_name(""), String::from_utf8_lossy(&text));
            let words = text
                .split(|c: char| !c.is_alphanumeric() && !"._-/".contains(c))
                .map(|word| word.trim_start_matches("./"));
            let paths = words.flat_map(|word| [word.to_owned(), folder.join(word).to_string_lossy().into_owned()]);
            for (path, oid) in paths.filter_map(|path| tracked.get_key_value(path.as_str())) {
                let is_read = name_of(path).rsplit_once('.').is_some_and(|(_, ending)| READ.contains(&ending));
                if !inputs.contains_key(*path) {
                    inputs.insert((*path).to_owned(), is_read.then(|| (*oid).clone()));
                    unread.extend(is_read.then_some(*path));
                }
            }
        }
    }
    Ok(inputs)
}
