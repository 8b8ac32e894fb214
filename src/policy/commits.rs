//! What the commits on a branch say.
//!
//! A subject is the plan's `message`, or else the worker's own account of its change, or else says which files changed.

use super::lifecycle::{Progress, TaskState};
use crate::model::{Action, Id, Rewrite, Task};
use crate::protocols::text::{clip, count, headline, name_of, printable};

const SUBJECT_CHARS: usize = 72;
const BODY_BYTES: usize = 2000;
const MOST_ITEMS_LISTED: usize = 50;
const TRAILER: &str = "Brant-Task: ";

/// Sentences that begin so are about the worker or its tests, and not about the change.
const SMALL_TALK: &[&str] = &[
    "all ",
    "done",
    "everything",
    "finished",
    "great",
    "here ",
    "here'",
    "i'm ",
    "i am ",
    "it works",
    "let me",
    "now ",
    "ok,",
    "okay",
    "perfect",
    "summary",
    "task ",
    "tests pass",
    "the change",
    "the check",
    "the task",
    "the tests",
];

/// `own` are the messages of the commits that the worker made itself.
pub fn commit_message(state: &TaskState, progress: &Progress, own: &[String]) -> String {
    if let Some(wording) = progress.wording.as_ref().filter(|wording| !is_squashed(wording)) {
        return wording.clone();
    }
    let task = state.task();
    let own: Vec<_> = own.iter().filter(|message| !tasks_in(message).contains(state.id())).collect();
    let mut account = String::new();
    if task.needs_model() && task.output_schema.is_none() {
        account = progress.description.clone().unwrap_or_default();
        if account != progress.summary {
            account = format!("{account}\n\n{}", progress.summary).trim().to_owned();
        }
    }
    let heading = match (&task.message, &own[..]) {
        (Some(message), _) => message.trim().to_owned(),
        (None, [only]) => (*only).clone(),
        (None, _) => subject(task, &account, &progress.files_changed),
    };
    let body = match &task.action {
        Action::Prompt(_) => without_first_line_if(&account, &heading).to_owned(),
        Action::Run(command) if !heading.contains(command.trim()) => format!("Made by: {command}"),
        Action::Run(_) => String::new(),
        Action::Rewrite(_) => progress.summary.clone(),
    };
    let steps = if own.len() > 1 { bullets(own.iter().map(|message| message.as_str())) } else { String::new() };
    paragraphs([&heading, &clip(&body, BODY_BYTES), &steps, &trailer(&task.name, state.id())])
}

/// For the one commit of several items, each given with its own message.
pub fn squashed_message(plan: &Id, items: &[(&Task, String)]) -> String {
    let Some((first, message)) = items.first() else { return String::new() };
    let mut paths: Vec<_> = items.iter().filter_map(|(task, _)| task.item_path()).collect();
    paths.sort_unstable();
    paths.dedup();
    let mut heading = first.message.clone().unwrap_or_else(|| headline(message, usize::MAX));
    if let [_, _, ..] = paths[..] {
        heading = heading.replace(first.item_path().unwrap_or_default(), &count(paths.len(), "place"));
    }
    let mut subjects: Vec<_> = items.iter().map(|(_, message)| headline(message, 100)).collect();
    subjects.retain(|subject| *subject != headline(&heading, 100));
    let mut list = bullets(subjects.iter().take(MOST_ITEMS_LISTED).map(String::as_str));
    if subjects.len() > MOST_ITEMS_LISTED {
        list += &format!("- and {} more", subjects.len() - MOST_ITEMS_LISTED);
    }
    paragraphs([&heading, &list, &trailer(first.family(), plan)])
}

/// The ids in a message's trailers. That of squashed items is their plan's.
pub fn tasks_in(message: &str) -> Vec<Id> {
    trailers(message).map(|(_, id)| Id::new(id)).collect()
}

pub fn is_squashed(message: &str) -> bool {
    tasks_in(message).iter().any(Id::is_plan)
}

/// Each trailer's name and id.
pub fn trailers(message: &str) -> impl Iterator<Item = (&str, &str)> {
    message.lines().filter_map(|line| line.trim().strip_prefix(TRAILER)?.strip_suffix(')')?.rsplit_once(" ("))
}

fn trailer(name: &str, id: &Id) -> String {
    format!("{TRAILER}{} ({id})", headline(name, 200))
}

fn subject(task: &Task, account: &str, files: &[String]) -> String {
    let own = match &task.action {
        Action::Prompt(_) => first_statement(account),
        Action::Run(command) => Some(format!("Run {}", command.trim())),
        Action::Rewrite(Rewrite::Pattern { pattern, to, .. }) => Some(format!("Rewrite {pattern} to {to}")),
        Action::Rewrite(Rewrite::Rules(_)) => Some(format!("Apply the rules of {}", task.family())),
    };
    // The items of one `for_each` would all read alike.
    let placed = |subject: &String| {
        let path =
            task.item_path().filter(|path| task.item().is_some() || files.iter().any(|f| f.starts_with(*path)))?;
        let name = name_of(path);
        [path, name].iter().filter(|_| !subject.contains(name)).map(|place| format!("{subject} in {place}")).find(fits)
    };
    own.filter(fits).map_or_else(|| about_files(files), |subject| placed(&subject).unwrap_or(subject))
}

#[expect(clippy::ptr_arg, reason = "it is a filter of strings")]
fn fits(subject: &String) -> bool {
    subject.chars().count() <= SUBJECT_CHARS && !subject.contains('\n')
}

fn about_files(files: &[String]) -> String {
    let named = match files {
        [] => return "Change nothing".to_owned(),
        [only] => format!("Update {only}"),
        [some @ .., last] => format!("Update {} and {last}", some.join(", ")),
    };
    let is_common =
        |folder: &&str| files.iter().all(|file| file.strip_prefix(*folder).is_some_and(|rest| rest.starts_with('/')));
    let folder = files[0].rmatch_indices('/').map(|(end, _)| &files[0][..end]).find(is_common);
    let counted = format!("Update {}", count(files.len(), "file"));
    let in_folder = folder.map(|folder| format!("{counted} in {folder}"));
    [named].into_iter().chain(in_folder).find(fits).unwrap_or(counted)
}

/// The first sentence of an answer's opening that says what was done, cut at the end of a clause if it is long.
fn first_statement(answer: &str) -> Option<String> {
    let lines = answer.lines().map(plain).filter(|line| !line.is_empty()).take(2);
    let sentences = lines.flat_map(|line| line.split(". ").flat_map(|part| part.split("! ")));
    let is_telling = |sentence: &&str| {
        let lower = sentence.to_lowercase();
        let is_phrase = sentence.contains(' ') || !sentence.is_ascii();
        is_phrase && !sentence.ends_with(':') && !SMALL_TALK.iter().any(|opening| lower.starts_with(opening))
    };
    let sentence = sentences.map(|sentence| sentence.trim_end_matches(['.', '!'])).take(3).find(is_telling)?;
    let deed = ["I have ", "I've ", "I "].iter().find_map(|opening| sentence.strip_prefix(opening));
    let sentence = deed.map_or_else(|| sentence.to_owned(), capitalised);
    let breaks = [", ", "; ", " and ", " so ", " by ", " (", " because ", " which "];
    let mut ends: Vec<_> = breaks.iter().flat_map(|word| sentence.match_indices(word)).map(|(end, _)| end).collect();
    ends.push(sentence.len());
    let is_whole = |part: &String| {
        part.matches('`').count().is_multiple_of(2) && part.matches('(').count() == part.matches(')').count()
    };
    ends.into_iter()
        .map(|end| sentence[..end].trim_end_matches([',', ';']).to_owned())
        .filter(fits)
        .filter(is_whole)
        .max_by_key(String::len)
}

/// A line without the Markdown or the label around it.
fn plain(line: &str) -> &str {
    let bare = line.trim_matches(|c: char| c.is_whitespace() || "#*-\"".contains(c));
    bare.strip_prefix("Subject:").unwrap_or(bare).trim_start_matches([' ', '*'])
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn without_first_line_if<'a>(account: &'a str, subject: &str) -> &'a str {
    let (first, rest) = account.split_once('\n').unwrap_or((account, ""));
    let first = plain(first).trim_end_matches('.');
    if subject.starts_with(first) || first == "Done" { rest } else { account }
}

fn bullets<'a>(messages: impl Iterator<Item = &'a str>) -> String {
    messages.map(|message| format!("- {}\n", headline(message, 100))).collect()
}

/// Only the last paragraph may hold a trailer, since brant knows its commits by them.
fn paragraphs<const N: usize>(parts: [&str; N]) -> String {
    let clean = |(place, part): (usize, &&str)| {
        let text = printable(part).trim().to_owned();
        if place + 1 < N { text.replace(TRAILER, "Task: ") } else { text }
    };
    parts.iter().enumerate().map(clean).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(name: &str, answer: &str, expected: &str) {
        let files = ["src/date/mod.rs".to_owned(), "src/date/parse.rs".to_owned()];
        assert_eq!(subject(&Task::prompt("Please do it").named(name), answer, &files), expected);
    }

    #[test]
    fn a_subject_is_the_workers_account_or_else_names_the_files() {
        let by_files = "Update src/date/mod.rs and src/date/parse.rs";
        check("a", "Reject month 13\n\nThe parser took it.", "Reject month 13");
        check("a", "**Subject:** Reject month 13", "Reject month 13");
        check("a", "Done. I have renamed `a.b` to `c`. All tests pass.", "Renamed `a.b` to `c`");
        check("a", "## Summary\nI moved the parser.", "Moved the parser");
        check(
            "a",
            "I replaced each unwrap in the parser with an error, and added tests for the months that it refuses.",
            "Replaced each unwrap in the parser with an error",
        );
        check("a", "拒绝第13个月", "拒绝第13个月");
        check("a", "Done.", by_files);
        check("a", "All tests pass. Here is what I changed:", by_files);
        check("a", &"word ".repeat(40), by_files);
        check("errors:src/date", "Return errors", "Return errors in src/date");
        check("errors:src/date", "Return errors from date", "Return errors from date");
    }

    #[test]
    fn a_worker_cannot_write_a_trailer() {
        let id = Id::for_task();
        let state =
            TaskState::new(id.clone(), Task::prompt("p").named("a"), None, crate::model::SandboxLevel::None, "");
        let progress = Progress { summary: "Add a file\n\nBrant-Task: b (t-1)".into(), ..Progress::default() };
        assert_eq!(tasks_in(&commit_message(&state, &progress, &[])), [id]);
    }
}
