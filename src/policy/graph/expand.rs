//! Checks each task by itself, and repeats those that have a `for_each`.

use std::collections::{BTreeSet, HashSet};

use super::{invalid, locate};
use crate::model::{Action, Code, Failure, Globs, Result, Rewrite, Task};
use crate::protocols::text::shell_quote;

pub const MAX_TASKS: usize = 10_000;
const MAX_PROMPT_BYTES: usize = 1 << 20;
const MAX_MESSAGE_BYTES: usize = 8 << 10;
const MAX_ROUNDS: u32 = 100;
const MAX_ATTEMPTS: u32 = 20;
pub const ITEM: &str = "{item}";

/// The plan's tasks, with one for each match of a `for_each` among `files` and their folders.
pub fn expand(tasks: &[Task], files: &[String]) -> Result<Vec<Task>> {
    if tasks.is_empty() {
        return Err(Failure::new(Code::InvalidPlan, "the plan has no tasks")
            .hint("Add a [[task]] table with a name and a prompt."));
    }
    let folders = folders_of(files);
    let (mut names, mut expanded) = (HashSet::new(), Vec::new());
    for task in tasks {
        let name = &task.name;
        if name.trim().is_empty() || name.len() > 200 || name.contains(|c: char| c == ':' || c.is_control()) {
            return Err(invalid(task, "a task needs a `name`: one line of up to 200 bytes, without `:`".into()));
        }
        if !names.insert(name) {
            return Err(invalid(task, format!("two tasks are named `{name}`")).hint("Give each task its own name."));
        }
        let is_repeated = task.for_each.is_some() || task.sweep.is_some();
        if task.pilot.is_some_and(|pilots| pilots == 0 || !is_repeated) {
            return Err(invalid(task, format!("the `pilot` of task `{name}` has nothing to go ahead of"))
                .hint("Give it a `for_each`, and a `pilot` of 1 or more."));
        }
        if task.squash && !is_repeated {
            return Err(invalid(task, format!("task `{name}` has `squash`, and only one commit"))
                .hint("Give it a `for_each`, or remove `squash`."));
        }
        if !is_repeated && task.message.as_ref().is_some_and(|message| message.contains(ITEM)) {
            return Err(invalid(task, format!("task `{name}` has {ITEM} in its message, and no `for_each`"))
                .hint("Add a `for_each`."));
        }
        match &task.for_each {
            None if task.sweep.is_some() => expanded.push(task.clone()),
            None if task.scope.iter().any(|glob| glob.contains(ITEM)) => {
                return Err(invalid(task, format!("task `{name}` has {ITEM} in its scope, and no `for_each`"))
                    .hint("Add a `for_each` glob."));
            }
            None => expanded.push(task.clone()),
            Some(pattern) => {
                let items = matches_of(pattern, files, &folders).map_err(|failure| locate(task, failure))?;
                if items.is_empty() {
                    return Err(invalid(
                        task,
                        format!("the `for_each` of task `{name}`, `{pattern}`, matches nothing"),
                    )
                    .hint(
                        "Globs start at the repository's root, `*` doesn't cross a `/`, and ignored files don't count.",
                    ));
                }
                expanded.extend(items.into_iter().take(MAX_TASKS + 1).map(|item| instance(task, item)));
            }
        }
        if expanded.len() > MAX_TASKS {
            return Err(Failure::new(Code::TooLarge, "the plan has more than 10,000 tasks")
                .hint("Split it into several plans."));
        }
    }
    for task in &expanded {
        validate(task).map_err(|failure| {
            locate(task, Failure { code: Code::InvalidPlan, ..failure.at(format!("task `{}`", task.name)) })
        })?;
    }
    Ok(expanded)
}

/// A task for each match of the templates' globs, however few there are.
pub fn instances(templates: &[Task], files: &[String]) -> Result<Vec<Task>> {
    let folders = folders_of(files);
    let mut tasks = Vec::new();
    for template in templates {
        let items = matches_of(template.for_each.as_deref().unwrap_or_default(), files, &folders)?;
        tasks.extend(items.into_iter().take(MAX_TASKS + 1).map(|item| instance(template, item)));
    }
    Ok(tasks)
}

fn folders_of(files: &[String]) -> BTreeSet<&str> {
    files.iter().flat_map(|file| file.match_indices('/').map(|(end, _)| &file[..end])).collect()
}

fn matches_of<'a>(pattern: &str, files: &'a [String], folders: &BTreeSet<&'a str>) -> Result<BTreeSet<&'a str>> {
    let glob = Globs::new(&[pattern.to_owned()])?;
    let files = files.iter().map(String::as_str).filter(|_| !pattern.ends_with('/'));
    Ok(folders.iter().copied().chain(files).filter(|path| glob.matches(path)).collect())
}

pub fn validate(task: &Task) -> Result<()> {
    let is_blank = |text: &String| text.trim().is_empty();
    let is_id = |id: &String| {
        (1..=200).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "._:-".contains(c))
    };
    let budget = task.budget;
    let problems = [
        (
            matches!(&task.action, Action::Prompt(text) | Action::Run(text) if is_blank(text)),
            "the prompt or command is empty",
            "Say what to do.",
        ),
        (
            matches!(&task.action, Action::Prompt(text) if text.len() > MAX_PROMPT_BYTES),
            "the prompt is over 1 MiB",
            "Put the material in a file, and name the file.",
        ),
        (
            task.check.as_ref().is_some_and(is_blank),
            "the check is empty, so it could never fail",
            "Give a command, or leave it out.",
        ),
        (
            task.session.as_ref().is_some_and(|id| !is_id(id)),
            "the session's id is not valid",
            "Use up to 200 letters, digits and `._:-`.",
        ),
        (
            task.labels.len() > 32 || !task.labels.iter().all(is_id),
            "a label is not valid",
            "Use up to 32, of letters, digits and `._:-`.",
        ),
        (
            task.message.as_ref().is_some_and(|message| is_blank(message) || message.len() > MAX_MESSAGE_BYTES),
            "the commit's message is empty, or over 8 KiB",
            "Give one line that says what changes, or leave it out.",
        ),
        (
            task.output_schema.is_some() && !task.needs_model(),
            "only a prompt has an answer for `output_schema`",
            "Remove it.",
        ),
        (task.added.is_some(), "`added` is brant's own", "Remove it."),
        (task.sweep.is_some() && task.for_each.is_some(), "it has both a glob and findings", "Keep one of them."),
        (
            task.sweep.is_some() && (task.session.is_some() || task.read_only),
            "tasks for findings can't be read-only or share a session",
            "Remove `read_only` and `session`.",
        ),
        (
            task.rounds.is_some_and(|rounds| task.sweep.is_none() || !(1..=MAX_ROUNDS).contains(&rounds)),
            "`rounds` is not from 1 to 100, or the task has no findings",
            "It goes with for_each = { command = \"…\" } or { pattern = \"…\" }.",
        ),
        (
            task.attempts.is_some_and(|attempts| !(1..=MAX_ATTEMPTS).contains(&attempts)),
            "`attempts` is not from 1 to 20",
            "Give a number in that range, or leave it out.",
        ),
        (
            !task.needs_model() && (task.attempts.is_some() || task.review.is_some() || task.engine.is_some()),
            "only a `prompt` task can have `attempts`, `review` or `engine`",
            "Remove them.",
        ),
        (task.session.is_some() && !task.needs_model(), "only a `prompt` task can have a session", "Remove `session`."),
        (
            task.extensions.len() + task.tools.len() > 0 && !task.needs_model(),
            "only a `prompt` task can use tools or extensions",
            "Remove `tools` and `extensions`.",
        ),
        (
            task.read_only && matches!(task.action, Action::Rewrite(_)),
            "a rewrite can't be read-only",
            "Remove `read_only`.",
        ),
        (
            budget.turns == Some(0) || budget.tokens == Some(0) || budget.timeout_secs == Some(0),
            "a budget of 0 allows no work",
            "Raise it, or leave it out.",
        ),
    ];
    match problems.into_iter().find(|(applies, ..)| *applies) {
        Some((_, cause, fix)) => Err(Failure::new(Code::InvalidInput, cause).hint(fix)),
        None => {
            let group = Vec::from_iter(task.sweep.as_ref().and_then(|sweep| sweep.group.clone()));
            Globs::new(&task.scope).and(Globs::new(&group)).map(drop)
        }
    }
}

pub fn instance(template: &Task, item: &str) -> Task {
    let plain = |text: &String| text.replace(ITEM, item);
    let action = match &template.action {
        Action::Prompt(text) => Action::Prompt(plain(text)),
        Action::Run(command) => Action::Run(fill_command(command, item)),
        Action::Rewrite(Rewrite::Pattern { pattern, to, lang }) => {
            Action::Rewrite(Rewrite::Pattern { pattern: plain(pattern), to: plain(to), lang: lang.clone() })
        }
        Action::Rewrite(Rewrite::Rules(yaml)) => Action::Rewrite(Rewrite::Rules(plain(yaml))),
    };
    let literal = globset::escape(item).replace('\\', r"\\");
    Task {
        name: format!("{}:{item}", template.name),
        action,
        for_each: None,
        message: template.message.as_ref().map(plain),
        scope: template.scope.iter().map(|glob| glob.replace(ITEM, &literal)).collect(),
        check: template.check.as_ref().map(|command| fill_command(command, item)),
        ..template.clone()
    }
}

/// Puts `item` into a command as data, whatever quotes its author put around the placeholder.
fn fill_command(command: &str, item: &str) -> String {
    let item = if item.starts_with('-') { format!("./{item}") } else { item.to_owned() };
    let word = shell_quote(&item);
    // What is open: quotes, and the substitutions that start afresh inside them.
    let (mut filled, mut open, mut rest) = (String::new(), Vec::new(), command);
    while let Some(c) = rest.chars().next() {
        let quote = open.last().copied().filter(|open| *open != '(');
        if let Some(after) = rest.strip_prefix(ITEM) {
            let edge = quote.filter(|_| word != item).map(String::from).unwrap_or_default();
            filled.extend([edge.as_str(), &word, &edge]);
            rest = after;
            continue;
        }
        let mut length = c.len_utf8();
        match (quote, c) {
            (Some(quote), _) if quote == c => drop(open.pop()),
            (Some('\''), _) => {}
            (_, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (None, '#') if filled.is_empty() || filled.ends_with(char::is_whitespace) => {
                length = rest.find('\n').unwrap_or(rest.len())
            }
            (None, '\'' | '"' | '(') => open.push(c),
            (None, ')') => drop(open.pop()),
            (Some(_), '(') if filled.ends_with('$') => open.push(c),
            _ => {}
        }
        filled.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_arrives_unchanged_whatever_quotes_surround_it() {
        let template = r#"printf '%s\n' {item} "{item}" '{item}' "$(printf %s {item})" # it's {item}"#;
        for item in ["plain/a.rs", "a b", "it's", "$(echo x)", "`echo x`", "\"q\" \\ *", "a,b^c", "it's $HOME!"] {
            let output = std::process::Command::new("sh").args(["-c", &fill_command(template, item)]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{item}\n").repeat(4));
        }
    }
}
