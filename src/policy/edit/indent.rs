//! Moves new lines from the indentation that a model wrote to the one that the file has.

pub struct Reindent<'a> {
    /// The indentation of each matched line, as written and as found, shallowest first.
    pairs: Vec<(&'a str, &'a str)>,
    /// What the first line's indentation is, if the model left it off.
    first: Option<&'a str>,
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

impl<'a> Reindent<'a> {
    pub fn learn(written: impl Iterator<Item = &'a str>, found: impl Iterator<Item = &'a str>) -> Self {
        let lines = written.zip(found).filter(|(written, _)| !written.trim().is_empty());
        let mut pairs: Vec<_> = lines.map(|(written, found)| (indentation(written), indentation(found))).collect();
        let first = match &pairs[..] {
            [("", found), rest @ ..] if !rest.is_empty() && rest.iter().all(|(written, found)| written == found) => {
                Some(*found)
            }
            _ => None,
        };
        pairs.drain(..usize::from(first.is_some()));
        pairs.sort_by_key(|(written, _)| written.len());
        pairs.dedup_by_key(|(written, _)| written.len());
        Self { pairs, first }
    }

    pub fn apply(&self, line: &str, is_first: bool) -> String {
        let written = indentation(line);
        let content = &line[written.len()..];
        match self.first {
            _ if content.is_empty() => String::new(),
            Some(first) if is_first && written.is_empty() => format!("{first}{content}"),
            _ => self.convert(written) + content,
        }
    }

    fn convert(&self, written: &str) -> String {
        let nearest = self.pairs.iter().rfind(|(known, _)| known.len() <= written.len()).or(self.pairs.first());
        let Some(&(known, found)) = nearest.filter(|_| self.pairs.iter().any(|(written, found)| written != found))
        else {
            return written.to_owned();
        };
        let unit = self.pairs.iter().rev().find_map(|(_, found)| found.get(..1)).or(written.get(..1)).unwrap_or(" ");
        let (from, to) = self.step(written.starts_with('\t') || known.starts_with('\t'), unit == "\t");
        match written.len().checked_sub(known.len()) {
            Some(deeper) => format!("{found}{}{}", unit.repeat(deeper / from * to), " ".repeat(deeper % from)),
            None => found[..found.len().saturating_sub((known.len() - written.len()).div_ceil(from) * to)].to_owned(),
        }
    }

    /// How many characters one level takes, as written and as found.
    fn step(&self, written_in_tabs: bool, found_in_tabs: bool) -> (usize, usize) {
        let width = |spaces: &str, tabs: &str| {
            spaces.len().checked_div(tabs.len()).filter(|width| [2, 4, 8].contains(width)).unwrap_or(4)
        };
        match (&self.pairs[..], written_in_tabs, found_in_tabs) {
            ([(a, x), (b, y), ..], ..) if y.len() > x.len() => {
                let (from, to) = (b.len() - a.len(), y.len() - x.len());
                let common = (1..=from.min(to).min(64)).rfind(|n| from % n == 0 && to % n == 0).unwrap_or(1);
                (from / common, to / common)
            }
            ([(written, found), ..], false, true) => (width(written, found), 1),
            ([(written, found), ..], true, false) => (1, width(found, written)),
            _ => (1, 1),
        }
    }
}
