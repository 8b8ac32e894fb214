//! How a sweep's findings are shared out among tasks, and which task answers for each that is left.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::{Diagnostic, Globs, Item, Result, Sweep};

pub const DEFAULT_ROUNDS: u32 = 10;
pub const MAX_FINDINGS: usize = 100_000;
/// More than this for one worker, and it loses track or its prompt grows past a small window.
const MOST_FOR_ONE: usize = 40;

/// What makes one task of several findings.
pub enum Grouping {
    File,
    Folder,
    Glob(Globs),
}

impl Grouping {
    pub fn of(sweep: &Sweep) -> Result<Self> {
        Ok(match sweep.group.as_deref() {
            None | Some("file") => Self::File,
            Some("dir") => Self::Folder,
            Some(glob) => Self::Glob(Globs::new(&[glob.to_owned()])?),
        })
    }

    /// The `{item}` of the task for a finding in `path`. A file that the glob doesn't cover stands alone.
    pub fn item_of<'a>(&self, path: &'a str) -> &'a str {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        match self {
            Self::File => path,
            Self::Folder => folders.next_back().unwrap_or("."),
            Self::Glob(glob) => folders.find(|folder| glob.matches(folder)).unwrap_or(path),
        }
    }

    /// Each item with its findings, in parts of even size. The findings must be in order.
    pub fn divide<'a>(&self, findings: &[&'a Diagnostic]) -> Vec<(&'a str, Vec<Vec<&'a Diagnostic>>)> {
        let mut items: BTreeMap<_, Vec<_>> = BTreeMap::new();
        findings.iter().for_each(|finding| items.entry(self.item_of(&finding.path)).or_default().push(*finding));
        items.into_iter().map(|(item, findings)| (item, split(&findings))).collect()
    }

    /// Gives each finding to the nearest of the `items` that have its file.
    pub fn assign<'a>(&self, items: &[&Item], findings: &'a [Diagnostic]) -> Vec<Vec<&'a Diagnostic>> {
        let mut given: HashMap<&str, BTreeMap<(&str, usize), usize>> = HashMap::new();
        for (place, item) in items.iter().enumerate() {
            let places =
                item.findings.iter().map(|finding| ((finding.path.as_str(), finding.line.unwrap_or(0)), place));
            given.entry(&item.path).or_default().extend(places);
        }
        let mut assigned = vec![Vec::new(); items.len()];
        for finding in findings {
            let Some(given) = given.get(self.item_of(&finding.path)) else { continue };
            let at = (finding.path.as_str(), finding.line.unwrap_or(0));
            let neighbours = given.range(..at).next_back().into_iter().chain(given.range(at..).next());
            let nearest = neighbours.min_by_key(|((path, line), _)| (*path != at.0, line.abs_diff(at.1)));
            nearest.iter().for_each(|(_, place)| assigned[**place].push(finding));
        }
        assigned
    }
}

/// No line is shared by two parts, or their work would conflict.
fn split<'a>(findings: &[&'a Diagnostic]) -> Vec<Vec<&'a Diagnostic>> {
    let size = findings.len().div_ceil(findings.len().div_ceil(MOST_FOR_ONE));
    let mut parts: Vec<Vec<&Diagnostic>> = Vec::new();
    for line in findings.chunk_by(|one, other| (&one.path, one.line) == (&other.path, other.line)) {
        match parts.last_mut().filter(|part| part.len() < size) {
            Some(part) => part.extend(line),
            None => parts.push(line.to_vec()),
        }
    }
    parts
}

/// Whether any of `left` is one that `item` was given, and not one that came to light since.
pub fn has_own(item: &Item, left: &[&Diagnostic]) -> bool {
    let own: HashSet<_> = item.findings.iter().map(Diagnostic::identity).collect();
    left.iter().any(|finding| own.contains(&finding.identity()))
}

/// Whether an earlier round was given just these findings.
pub fn is_circling(items: &[&Item], findings: &[&Diagnostic]) -> bool {
    let mut rounds: HashMap<u32, Vec<_>> = HashMap::new();
    items
        .iter()
        .for_each(|item| rounds.entry(item.round).or_default().extend(item.findings.iter().map(Diagnostic::identity)));
    let mut now: Vec<_> = findings.iter().map(|finding| finding.identity()).collect();
    now.sort();
    rounds.into_values().filter(|earlier| earlier.len() == now.len()).any(|mut earlier| {
        earlier.sort();
        earlier == now
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Oid, Source};

    fn at(path: &str, line: usize) -> Diagnostic {
        Diagnostic::new(path, Some(line), format!("wrong since line {line}"))
    }

    #[test]
    fn a_crowded_file_is_split_and_what_is_left_goes_to_the_nearest_part() {
        let findings: Vec<_> = (1..=90).map(|line| at("a", line * 10)).chain([at("b/c", 1)]).collect();
        let divided = Grouping::File.divide(&findings.iter().collect::<Vec<_>>());
        let item = |path: &str, part: &Vec<&Diagnostic>| Item {
            path: path.into(),
            round: 1,
            source: Source::Command(String::new()),
            base: Oid::new(""),
            findings: part.iter().copied().cloned().collect(),
            was_failure: true,
        };
        let items: Vec<_> =
            divided.iter().flat_map(|(path, parts)| parts.iter().map(|part| item(path, part))).collect();
        assert_eq!(items.iter().map(|item| item.findings.len()).collect::<Vec<_>>(), [30, 30, 30, 1]);
        let (items, left) =
            (items.iter().collect::<Vec<_>>(), [at("a", 302), at("a", 309), at("a", 2000), at("new", 1)]);
        assert_eq!(Grouping::File.assign(&items, &left), [vec![&left[0]], vec![&left[1]], vec![&left[2]], vec![]]);
        assert!(has_own(items[0], &[&left[0]]) && !has_own(items[3], &[&left[0]]));
        assert!(is_circling(&items, &findings.iter().collect::<Vec<_>>()) && !is_circling(&items, &[&left[0]]));
    }

    #[test]
    fn an_item_is_a_file_a_folder_or_a_globs_match() {
        let crates = Grouping::Glob(Globs::new(&["crates/*".into()]).unwrap());
        let items = |path| [&Grouping::File, &Grouping::Folder, &crates].map(|grouping| grouping.item_of(path));
        assert_eq!(items("crates/a/src/lib.rs"), ["crates/a/src/lib.rs", "crates/a/src", "crates/a"]);
        assert_eq!(items("main.rs"), ["main.rs", ".", "main.rs"]);
    }
}
