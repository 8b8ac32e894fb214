//! Seeded properties of the three patch formats.

use fastrand::Rng;

use crate::edits::edited;

#[derive(Clone, Copy, Debug)]
enum Format {
    SearchReplace,
    Codex,
    Unified,
    MiscountedUnified,
}

const FORMATS: [Format; 4] = [Format::SearchReplace, Format::Codex, Format::Unified, Format::MiscountedUnified];

/// A file in some style, and edits of it that lie apart.
struct Case {
    lines: Vec<String>,
    /// Where each starts, how many lines it removes, and its new lines.
    edits: Vec<(usize, usize, Vec<String>)>,
    ending: &'static str,
    ends_in_newline: bool,
    encoding: usize,
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let mut serial = 0;
        let mut line = |rng: &mut Rng| {
            serial += 1;
            let starts = ["", "  ", "\t", "- ", "-- ", "++ ", "@@ ", "é ", "\\ ", "```", "*** "];
            format!("{}<{serial}>{}", starts[rng.usize(..starts.len())], ["", " ", ";"][rng.usize(..3)])
        };
        let lines: Vec<_> = (0..rng.usize(2..25)).map(|_| line(rng)).collect();
        let (mut edits, mut at) = (Vec::new(), rng.usize(1..lines.len()));
        while at <= lines.len() {
            let removed = rng.usize(..=2).min(lines.len() - at);
            edits.push((at, removed, (0..rng.usize(usize::from(removed == 0)..3)).map(|_| line(rng)).collect()));
            at += removed + rng.usize(1..9);
        }
        Self {
            lines,
            edits,
            ending: ["\n", "\r\n"][rng.usize(..2)],
            ends_in_newline: rng.bool(),
            encoding: rng.usize(..4),
        }
    }

    fn bytes(&self, lines: &[String]) -> Vec<u8> {
        let text = lines.join(self.ending) + if self.ends_in_newline { self.ending } else { "" };
        match self.encoding {
            0 => text.into_bytes(),
            1 => format!("\u{FEFF}{text}").into_bytes(),
            2 if self.lines.iter().any(|line| !line.is_ascii()) => text.chars().map(|c| c as u8).collect(),
            _ => format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        }
    }

    fn wanted(&self) -> Vec<u8> {
        let mut lines = self.lines.clone();
        self.edits.iter().rev().for_each(|(at, removed, new)| drop(lines.splice(*at..at + removed, new.clone())));
        self.bytes(&lines)
    }

    /// As a model writes it: in UTF-8 with LF, whatever the file is in.
    fn patch(&self, format: Format, rng: &mut Rng) -> String {
        let hunks = self.edits.iter().map(|(at, removed, new)| {
            let marked =
                |mark: &str, lines: &[String]| lines.iter().map(|line| format!("{mark}{line}\n")).collect::<String>();
            let (context, old) = (&self.lines[at - 1..*at], &self.lines[*at..at + removed]);
            let body = marked(" ", context) + &marked("-", old) + &marked("+", new);
            match format {
                Format::SearchReplace => format!(
                    "<<<<<<< SEARCH\n{0}{1}=======\n{0}{2}>>>>>>> REPLACE\n",
                    marked("", context),
                    marked("", old),
                    marked("", new)
                ),
                Format::Codex => format!("@@\n{body}"),
                Format::Unified => format!("@@ -{at},{} +{at},{} @@\n{body}", removed + 1, new.len() + 1),
                Format::MiscountedUnified => {
                    format!("@@ -{},{} +1,{} @@\n{body}", rng.usize(..40), rng.usize(1..9), rng.usize(20..30))
                }
            }
        });
        let header = if matches!(format, Format::SearchReplace | Format::Codex) {
            "*** Update File: f\n"
        } else {
            "--- a/f\n+++ b/f\n"
        };
        std::iter::once(header.to_owned()).chain(hunks).collect()
    }
}

fn for_each_case(seeds: u64, check: impl Fn(&Case, String, &mut Rng)) {
    for (seed, format) in (0..seeds).flat_map(|seed| FORMATS.map(|format| (seed, format))) {
        let mut rng = Rng::with_seed(seed);
        let case = Case::new(&mut rng);
        let patch = case.patch(format, &mut rng);
        // Without true counts, removing `-- x` and adding `++ y` can't be told from the next file's header.
        if !(matches!(format, Format::MiscountedUnified)
            && patch.contains("\n--- ")
            && patch.matches("\n+++ ").count() > 1)
        {
            println!("seed {seed}, {format:?}");
            check(&case, patch, &mut rng);
        }
    }
}

fn apply(case: &Case, patch: impl AsRef<[u8]>) -> Result<Vec<u8>, brant::Failure> {
    edited("f", &case.bytes(&case.lines), |files, options| files.apply_patch(&patch, options))
}

#[test]
fn a_generated_edit_gives_exactly_the_wanted_bytes() {
    for_each_case(300, |case, patch, _| assert_eq!(apply(case, &patch), Ok(case.wanted()), "{patch}"));
}

#[test]
fn a_patch_whose_last_part_fails_changes_nothing() {
    for_each_case(60, |case, patch, _| {
        let context = &case.lines[case.edits.last().unwrap().0 - 1];
        let (start, end) = patch.split_at(patch.rfind(&context[context.find('<').unwrap()..]).unwrap());
        let spoilt =
            if patch.contains("SEARCH") { patch.replace(context, "<absent>") } else { format!("{start}<absent>{end}") };
        assert_eq!(apply(case, spoilt).map_err(|failure| failure.code), Err(brant::Code::NoMatch));
    });
}

/// `edited` itself asserts that a failure leaves the file as it was.
#[test]
fn no_damage_to_a_patch_causes_a_panic_or_a_partial_write() {
    for_each_case(300, |case, patch, rng| {
        let mut bytes = patch.into_bytes();
        for _ in 0..rng.usize(1..4) {
            let (from, to) = (rng.usize(..=bytes.len()), rng.usize(..=bytes.len()));
            let piece =
                [bytes[from.min(to)..to].to_vec(), vec![rng.u8(..)], b"\n".to_vec(), b"\r".to_vec(), Vec::new()]
                    [rng.usize(..5)]
                .clone();
            bytes.splice(from..(from + rng.usize(..6)).min(bytes.len()), piece);
        }
        drop(apply(case, bytes));
    });
}
