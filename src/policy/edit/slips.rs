//! Slips of a model's that would damage a file, though the result may well parse.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Code, Failure};
use crate::protocols::text::{clip, count};

/// A comment or an aside that stands for text which the model did not care to repeat.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let text = r"(code|file|content|class|module|function|method|implementation|import|test|line|definition|section|
                  config[a-z]*|logic|body|field|document)(e?s)?";
    let is_kept = r"(unchanged|(remains?|stays?)(\sthe\ssame|\sunchanged|\sas\sis)|same\sas\sbefore|as\sbefore|omitted|
                     (goes\s)?here)";
    let (word, marks) = (r"([a-z_]+\s)?", r"[\s[:punct:]…]");
    let rest_of = format!(r"(rest|remainder)\sof\s(the\s|this\s)?{word}{text}");
    let pattern = format!(
        r"(?ix) ^\s* (\#|//|/\*|\{{/\*|<!--|--|;|%|\(|\[|\.\.\.|…) {marks}* (
              (the\s)? {rest_of} {marks}+ (is\s|are\s)? {is_kept}
            | ((\.\.\.|…)\s*the\s)? {rest_of}
            | (keep\s|all\s|the\s)? (existing|remaining|other|previous|original)\s {word} {text}
                ({marks}+(is\s|are\s)?{is_kept} | \s*(\.\.\.|…))
            | (the\s)? (rest|everything\selse){marks}+(is\s)?{is_kept}
            | ({text}\s)? (unchanged|same\sas\sbefore|omitted\sfor\sbrevity)
            | 其[余他].{{0,8}}(不变|省略)
        ) {marks}*$"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// It may be one too, if it stands just where much is missing.
static OMISSION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) ^(\#|//|/\*|<!--|--)?\s*(\.\.\.|…)\W*$
        | ^(\#|//|/\*|\{/\*|<!--|--|;|%|\(|\[|\.\.\.|…) .* \b
          (omitted|elided|truncated|brevity|unchanged|the\ssame|as\s(before|is|they\sare|it\sis|above)|no\schanges?) \b";
    Regex::new(pattern).expect("the pattern is valid")
});

/// As `read_file`, `cat -n` and other agents' tools number a line.
static NUMBERED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^ *[0-9]{1,9}[|\t→]").expect("the pattern is valid"));

pub fn find(old: &str, new: &str) -> Option<Failure> {
    if old.is_empty() { None } else { placeholder(old, new).or_else(|| line_numbers(old, new)) }
}

fn placeholder(old: &str, new: &str) -> Option<Failure> {
    let [old_lines, new_lines] = [old, new].map(|text| text.lines().map(str::trim).collect::<HashSet<_>>());
    let lost = old.lines().map(str::trim).filter(|line| !line.is_empty() && !new_lines.contains(line)).count();
    if lost < 2 {
        return None;
    }
    let mut added = new.lines().map(str::trim).filter(|line| !old_lines.contains(line));
    let placeholder = added.clone().find(|line| PLACEHOLDER.is_match(line));
    let placeholder =
        placeholder.or_else(|| added.any(|line| OMISSION.is_match(line)).then(|| in_a_gap(old, new))?)?;
    let message =
        format!("`{}` would be written as it is, and {} would be lost", clip(placeholder, 100), count(lost, "line"));
    let hint = "Change only the part that differs, or give the text in full. If you mean just this, use force.";
    Some(Failure::new(Code::InvalidInput, message).hint(hint))
}

/// A line like an omission that is nearly all there is in place of several.
fn in_a_gap<'a>(old: &str, new: &'a str) -> Option<&'a str> {
    fn lines(text: &str) -> Vec<&str> {
        text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
    }
    let (old, new) = (lines(old), lines(new));
    let changes = similar::capture_diff_slices(similar::Algorithm::Patience, &old, &new);
    let gaps = changes.iter().filter(|change| change.old_range().len() > 3 && change.new_range().len() < 3);
    gaps.flat_map(|gap| &new[gap.new_range()]).copied().find(|line| OMISSION.is_match(line))
}

/// Two lines in a row that still have `read_file`'s numbers, in a file that had no such lines.
fn line_numbers(old: &str, new: &str) -> Option<Failure> {
    let number = |line: &str| line.split_once('|')?.0.parse::<u32>().ok().map(u64::from);
    let mut pairs = new.lines().zip(new.lines().skip(1));
    let (line, _) = pairs.find(|(one, next)| number(one).is_some_and(|one| Some(one + 1) == number(next)))?;
    let message = format!("the new text has line numbers, as in `{}`", clip(line, 100));
    let hint = "Leave out each line's number and `|`. If they belong in the file, use force.";
    old.lines().all(|line| number(line).is_none()).then(|| Failure::new(Code::InvalidInput, message).hint(hint))
}

/// The old and the new text of an edit without their line numbers, if every line of the old one has one.
pub fn without_line_numbers(old: &str, new: &str) -> Option<(String, String)> {
    let strip = |text: &str| text.split_inclusive('\n').map(|line| NUMBERED.replace(line, "")).collect::<String>();
    old.lines().all(|line| NUMBERED.is_match(line)).then(|| (strip(old), strip(new)))
}

/// For a file that was read as Latin-1. What it has already can be moved about, since that keeps its bytes.
pub fn guessed_encoding(old: &str, new: &str) -> Option<Failure> {
    let runs = |text| str::split(text, |c: char| c.is_ascii()).filter(|run: &&str| !run.is_empty());
    let known: HashSet<_> = runs(old).collect();
    let foreign = runs(new).find(|run| !known.contains(run))?;
    let message = format!("the file is not UTF-8, so there is no telling how to write `{}` in it", clip(foreign, 40));
    let hint = "Write only ASCII, or convert the file to UTF-8 with `iconv` first. If it is Latin-1, use force.";
    Some(Failure::new(Code::NotText, message).hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_is_told_from_a_comment() {
        let is_refused = |line: &str| find("a\nb\nc\n", &format!("a\n{line}\n")).is_some();
        for line in [
            "# ... rest of the file unchanged ...",
            "    // ... existing code ...",
            "/* The rest of the class remains the same */",
            "<!-- other sections unchanged -->",
            "# (remaining methods stay the same)",
            "... (rest unchanged)",
            "// ... same as before",
            "# 其余代码保持不变",
        ] {
            assert!(is_refused(line), "{line}");
        }
        for line in
            ["# the rest of the line.", "// the value is unchanged", "...", "# Other functions", "rest of the file"]
        {
            assert!(!is_refused(line), "{line}");
        }
        for line in ["...", "# Keep the other functions as they are", "# push and pop stay the same", "// (omitted)"] {
            assert!(find("a\nb\nc\nd\ne\n", &format!("a\n{line}\n")).is_some(), "{line}");
            assert!(find("a\nb\nc\nd\ne\n", &format!("a\n{line}\nB\nC\nD\nE\n")).is_none(), "{line}");
        }
    }
}
