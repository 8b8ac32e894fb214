//! The description of a pull request, in Markdown. It names no path of this machine.

use std::collections::HashMap;

use super::commits::trailers;
use super::rework::Commit;
use crate::model::{Build, CheckResult, Code, FileStat, Notice, NoticeCode, Outcome, Status, Work};
use crate::protocols::text::{count, headline, printable};

/// With these, the whole stays under GitHub's limit of 65,536 characters.
const MOST_ENTRIES: usize = 40;
const ENTRY_BYTES: usize = 160;

/// `commits` and `files` are those between the work's base and its tip.
pub fn report(work: &Work, commits: &[Commit], files: &[FileStat]) -> String {
    let (name, notices, goal) = match work {
        Work::Plan(plan) => (plan.name.clone(), &plan.notices, plan.goal.as_ref()),
        Work::Task(task) => (None, &task.notices, None),
    };
    let only_subject =
        commits.first().filter(|_| commits.len() == 1).map(|commit| headline(&commit.message, ENTRY_BYTES));
    let title = name.or(only_subject).unwrap_or_else(|| format!("Changes to {}", count(files.len(), "file")));
    let summary = if let Work::Task(task) = work { quoted(&task.summary) } else { String::new() };
    let tasks = work.tasks();
    let is_rejected = |task: &&Outcome| task.error.as_ref().is_some_and(|failure| failure.code == Code::Rejected);
    let unfinished = tasks.iter().filter(|task| task.status != Status::Completed);
    let settled = tasks.iter().filter(|task| task.notices.iter().any(|notice| notice.code == NoticeCode::Settled));
    let own_notices = notices.iter().filter(|_| work.id().is_plan());
    let warnings = own_notices.filter(|it| is_for_reviewers(it)).map(|notice| prose(&notice.message));
    let of_tasks = tasks.iter().filter(|task| task.status == Status::Completed).flat_map(|task| {
        let notices = task.notices.iter().filter(|it| is_for_reviewers(it));
        notices.map(|notice| format!("{}: {}", code(&task.name), prose(&notice.message)))
    });
    let parts = [
        format!("## {}", prose(&title)),
        standing(work, files),
        summary,
        section("Changes", changes(tasks, commits)),
        section("Checks", checks(work, goal)),
        section("Look closely", warnings.chain(of_tasks).collect()),
        section("Not done", unfinished.clone().filter(|task| !is_rejected(task)).map(with_reason).collect()),
        section("Rejected", unfinished.filter(is_rejected).map(with_reason).collect()),
        section("Settled without a worker", settled.map(|task| code(&task.name)).collect()),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn standing(work: &Work, files: &[FileStat]) -> String {
    let sum = |lines: fn(&FileStat) -> Option<u64>| files.iter().filter_map(lines).sum::<u64>();
    let size = format!("{} changed, +{} −{}.", count(files.len(), "file"), sum(|it| it.added), sum(|it| it.removed));
    let tasks = work.tasks();
    let completed = tasks.iter().filter(|task| task.status == Status::Completed).count();
    let by_model =
        tasks.iter().filter(|task| task.status == Status::Completed && task.usage.turns > 0 && task.commit.is_some());
    let authors = match by_model.count() {
        0 => String::new(),
        number => format!(" A model wrote {number} of them."),
    };
    let caveat = match work.status() {
        Status::Completed => String::new(),
        status => format!(" **This work is not complete: its status is `{status}`.**"),
    };
    format!("{size} {completed} of {} completed.{authors}{caveat}", count(tasks.len(), "task"))
}

fn changes(tasks: &[Outcome], commits: &[Commit]) -> Vec<String> {
    let by_id: HashMap<_, _> = tasks.iter().map(|task| (task.id.as_str(), task)).collect();
    let entry = |commit: &Commit| {
        let source = match trailers(&commit.message).last() {
            None => "by hand".to_owned(),
            Some((name, id)) => match by_id.get(id) {
                Some(Outcome { error: Some(_), .. }) => format!("{}, reverted", code(name)),
                Some(Outcome { lines_added: Some(added), lines_removed: Some(removed), .. }) => {
                    format!("{}, +{added} −{removed}", code(name))
                }
                _ => code(name),
            },
        };
        format!("{} {} ({source})", commit.id.short(), prose(&commit.message))
    };
    commits.iter().map(entry).collect()
}

fn checks(work: &Work, goal: Option<&CheckResult>) -> Vec<String> {
    let verdict = |what: &str, check: &CheckResult| {
        let result = match (check.passed, check.build) {
            (false, _) => "**fails**",
            (true, Some(Build::Warm)) => "passed, with cached build output",
            (true, Some(Build::Clean)) => "passed on a clean checkout",
            (true, None) => "passed",
        };
        format!("{what} {} {result}.", code(&check.command))
    };
    let unchecked = "No check ran on the whole, so nothing has tested it.".to_owned();
    let check = work.check().map_or(unchecked, |check| verdict("The check", check));
    [check].into_iter().chain(goal.map(|goal| verdict("The goal", goal))).collect()
}

fn is_for_reviewers(notice: &Notice) -> bool {
    use NoticeCode::*;
    notice.code.is_weakening()
        || matches!(
            notice.code,
            FlakyCheck
                | CheckBroken
                | CheckSuperseded
                | DependenciesUnchanged
                | FindingsReturned
                | RewriteIncomplete
                | UnmarkedConflict
        )
}

fn with_reason(task: &Outcome) -> String {
    let reason = match &task.error {
        // Such a message tells of this machine, and says nothing of the change.
        Some(failure) if failure.retryable || failure.code.is_bad_input() => code(failure.code.as_str()),
        Some(failure) => prose(failure.message.trim_start_matches("it was rejected: ")),
        None => task.status.to_string(),
    };
    format!("{}: {reason}", code(&task.name))
}

fn section(heading: &str, entries: Vec<String>) -> String {
    let more = entries.len().saturating_sub(MOST_ENTRIES);
    let shown = entries.into_iter().take(MOST_ENTRIES).chain((more > 0).then(|| format!("and {more} more")));
    let list: String = shown.map(|entry| format!("\n- {entry}")).collect();
    if list.is_empty() { list } else { format!("### {heading}\n{list}") }
}

fn quoted(text: &str) -> String {
    text.lines()
        .take(MOST_ENTRIES)
        .map(|line| format!("> {}", escaped(&headline(line, 1000))))
        .collect::<Vec<_>>()
        .join("\n")
}

fn prose(text: &str) -> String {
    escaped(&headline(text, ENTRY_BYTES))
}

/// One line as it reads. Its code spans stay, and nothing in it becomes a link, an image, a mention or a closing keyword.
fn escaped(line: &str) -> String {
    let line = printable(line);
    let has_spans = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    let escape = |c: char| match c {
        '@' | '#' => format!("\\{c}&#8203;"),
        '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '&' | '~' | '$' | '|' => format!("\\{c}"),
        _ => c.to_string(),
    };
    if !has_spans {
        return line.chars().map(escape).collect();
    }
    let part = |(place, part): (usize, &str)| {
        if place % 2 == 1 { format!("`{part}`") } else { part.chars().map(escape).collect() }
    };
    line.split('`').enumerate().map(part).collect()
}

fn code(text: &str) -> String {
    let text = headline(&printable(text), ENTRY_BYTES);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, margin) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{margin}{text}{margin}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_of_users_and_models_stay_words() {
        assert_eq!(prose("Use `a<b>` in [x](y)\nmore"), r"Use `a<b>` in \[x\](y)");
        assert_eq!(prose("<img src=x> `odd"), r"\<img src=x\> \`odd");
        assert_eq!(prose("Fixes #1, cc @all"), r"Fixes \#&#8203;1, cc \@&#8203;all");
        assert_eq!(code("a `b`"), "`` a `b` ``");
    }
}
