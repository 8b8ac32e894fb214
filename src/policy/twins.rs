//! Names that are nearly the same. Models put spaces around CJK letters, and can't see a letter's Unicode form.

use std::collections::{BTreeSet, HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

/// What is the same for all such spellings of a name. Its case stays, and so does a space between ASCII letters.
pub fn spelling(name: &str) -> String {
    let mut spelt = String::new();
    for word in name.nfc().collect::<String>().split_whitespace() {
        let is_ascii = |c: char| c.is_ascii();
        spelt.extend((spelt.ends_with(is_ascii) && word.starts_with(is_ascii)).then_some(' '));
        spelt.push_str(word);
    }
    spelt
}

/// Names with the same key are twins. On many disks two that differ in case can't even be checked out.
pub fn key(name: &str) -> String {
    spelling(name).to_lowercase()
}

/// Each new file or folder that has an old twin, with that twin. A folder ends in a slash.
pub fn among<'a>(
    new: impl Iterator<Item = &'a str>,
    old: impl Iterator<Item = &'a str>,
) -> BTreeSet<(&'a str, &'a str)> {
    let with_folders = |path: &'a str| path.match_indices('/').map(move |(end, _)| &path[..=end]).chain([path]);
    let old: HashSet<_> = old.flat_map(with_folders).collect();
    let by_key: HashMap<_, _> = old.iter().map(|path| (key(path), *path)).collect();
    let new = new.flat_map(with_folders).filter(|path| !old.contains(path));
    new.filter_map(|path| Some((path, *by_key.get(&key(path))?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twins_differ_only_in_what_is_easily_missed() {
        let old = ["docs/2026年报告v2.md", "caf\u{e9}.txt", "README.md", "my file", "build/a"];
        let new = ["docs/2026 年报告 v2.md", "cafe\u{301}.txt", "Readme.md", "Docs/b", "myfile", "BUILD", "docs/c"];
        let twins: Vec<_> = among(new.into_iter(), old.into_iter()).into_iter().map(|(_, old)| old).collect();
        assert_eq!(twins, ["docs/", "README.md", "caf\u{e9}.txt", "docs/2026年报告v2.md"]);
    }
}
