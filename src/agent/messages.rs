//! Everything that brant says to the model, apart from the system prompt and the tools' results.

use std::path::Path;

use crate::job::Job;
use crate::model::{Action, CheckResult, Failure, Notice, Oid, Scope, Source, Task};
use crate::policy::lifecycle::{Progress, TaskState};
use crate::protocols::chat::Message;
use crate::protocols::text::{clip, head_and_tail, headline, some_of};

const SYSTEM: &str = include_str!("../../config/prompts/system.md");
pub const REVIEWER: &str = include_str!("../../config/prompts/review.md");
const HANDOFF_BYTES: usize = 6000;

pub const NOTHING_CHANGED: &str = "No file has changed, and the task is not done. Your last reply made no tool call, and code or commands \
    that you write as text do not run. Make the change now by calling edit_file, or write_file for a new file.";
pub const FALSE_CLAIM: &str = "You say that you changed something, but no file has changed: code or commands that you write as text do not run. \
    Make the change now by calling edit_file, or write_file for a new file. If the task asks for no change, answer again and say \"No files changed\".";
pub const ONLY_ANNOUNCED: &str = "Your reply announced a step but made no tool call, so nothing ran. Call the tool for that step now. If the task is done already, say what you changed.";
pub const QUOTED_CALL: &str = "You wrote a tool call as text, so it did not run. Send the call again, alone and without a code block, in the \
    exact format given for tool calls. If it was only an example, give your answer again.";
pub const EMPTY_REPLY: &str = "Your reply was empty. Call a tool, or if you are done, say what you did.";
pub const CUT_OFF: &str = "Your reply was cut off, so none of its tool calls ran. Think less, and write large files in several smaller steps.";
pub const BROKEN_CALL: &str =
    "Your tool call could not be read, so nothing ran. Send it again, complete and with the name of one of your tools.";
pub const RAMBLING: &str = "You were repeating yourself, so your reply was stopped. Take one concrete step now with a tool. If you repeat yourself again, the task fails.";
pub const REPEATING_CALLS: &str = "\n[You keep making the same calls and getting the same results. Do something different, or call give_up. If you go on, the task fails.]";
pub const CALL_NOT_RUN: &str = "This call was not run, because the work was interrupted.";
pub const WORKTREE_LOST: &str = "Your files were lost, and restored from their last save. Your latest changes may be missing: check with `git diff`, and make them again.";
const PLACE: &str = "The repository is at";
pub const UNDONE: &str = "The user has undone your latest changes.";
pub const ALL_UNDONE: &str = "You have undone all of your changes, so the task is not done. Make the change in a way that passes, or call give_up and say why you can't.";
pub const STASH_LEFT: &str = "You left changes in `git stash`, and only the files as they are now will be kept. Run `git stash pop` to keep them, or `git stash clear`. Then finish again.";
pub const VERDICT_NOW: &str = "Without calling a tool, give your verdict now: APPROVE, or REJECT with what to change.";
pub const LAST_WORDS: &str = "Your budget for this task is used up. Without calling a tool, say what is done, what is left, and what to do next.";
pub const NOTES_BEFORE_COMPACTING: &str = "This conversation is about to be replaced by your notes. Without calling a tool, write down briefly what you have learnt, \
    what you have decided and changed, and what is left to do. Include the paths and names that you will need.";

/// Whether only a tool call can answer what the model was told. One quoted call or announcement may be an answer.
pub fn needs_a_call(told: &str, bad_replies: u32) -> bool {
    [NOTHING_CHANGED, ALL_UNDONE, BROKEN_CALL].contains(&told)
        || ([QUOTED_CALL, ONLY_ANNOUNCED].contains(&told) && bad_replies > 1)
}

/// The system message, and a warning if the repository's notes had to be cut.
pub fn instructions(notes: Option<&str>, limit: usize) -> (String, Option<String>) {
    match notes.map(str::trim).filter(|notes| !notes.is_empty()) {
        None => (SYSTEM.trim_end().to_owned(), None),
        Some(notes) => (
            format!("{SYSTEM}\n# The repository's AGENTS.md\n{}", clip(notes, limit)),
            (notes.len() > limit).then(|| format!("the model was shown only the first {limit} bytes of AGENTS.md")),
        ),
    }
}

pub fn task(prompt: &str, (task, is_in_group): (&Task, bool), job: &Job, scope: &Scope, root: &Path) -> String {
    let mut facts = vec![format!("{PLACE} {}.", root.display())];
    if !job.request.subfolder.is_empty() {
        facts.push(format!("The task was written from its folder {}.", job.request.subfolder));
    }
    if !job.config().sandbox.network {
        let fetching = if job.config().project.setup.is_some() {
            " To add a dependency, edit the manifest: it is fetched before your next command."
        } else {
            ""
        };
        facts.push(format!("There is no network.{fetching}"));
    }
    facts.push(scope.describe());
    facts.extend(is_in_group.then(|| {
        "This task is one step of a larger change, and the project is broken on purpose until all steps are in. \
         Only the errors that this task is about are yours. Other steps mend the rest, so leave those."
            .to_owned()
    }));
    facts.extend(task.item().map(|item| {
        format!(
            "When you finish, {} runs again. Your findings must be gone, with no new ones in your files. \
             Mend their cause: silencing a finding, or deleting the code that has it, doesn't count.",
            item.source
        )
    }));
    let plans = job.request.check.as_ref().filter(|check| !task.read_only && task.check.as_ref() != Some(check));
    facts.extend(task.check.iter().map(|check| format!("When you finish, your work is checked with: {check}")));
    facts.extend(plans.map(|check| match (is_in_group, &task.check) {
        (true, _) => format!("Once all steps are in, the whole is checked with: {check}"),
        (false, Some(_)) => format!("Before it lands, it must also pass: {check}"),
        (false, None) => format!("When you finish, your work is checked with: {check}"),
    }));
    let is_source = |goal: &&String| task.item().and_then(|item| item.source.command()) == Some(goal);
    let goal = job.request.goal.as_ref().filter(|goal| !is_source(goal) && !task.read_only);
    facts.extend(goal.map(|goal| format!("When all tasks of the plan are done, this must pass too: {goal}")));
    facts.extend(task.output_schema.iter().map(|schema| {
        format!("When you are done, your final answer must be one JSON value and nothing else, in this JSON Schema: {schema}")
    }));
    facts.retain(|fact| !fact.is_empty());
    format!("{}\n\n{}", prompt.trim(), facts.join("\n"))
}

pub fn bad_output(why: &str) -> String {
    format!("Your answer {why}\n\nAnswer again with one JSON value that fits the task's schema, and no other words.")
}

pub fn returned_by_hook(reason: &str) -> String {
    format!("Your work is not accepted yet: {reason}\n\nMend that, and finish again.")
}

/// A killed command leaves its temporary files, which would land as the task's work.
pub fn call_interrupted(new_files: &[String]) -> String {
    let unknown = "This call was interrupted. It may have done all, part or none of its work, and background processes \
                   are gone. Check before you repeat it.";
    match new_files {
        [] => unknown.to_owned(),
        _ => format!("{unknown}\nThese files are new: {}. Delete any that it left by accident.", some_of(new_files)),
    }
}

/// For a task that goes on at another path: on another runner, or under Landlock in another worktree.
pub fn moved(said: &[Message], about_to_say: &[String], root: &Path) -> Option<String> {
    let said = said.iter().filter_map(|message| if let Message::User(text) = message { Some(text) } else { None });
    let (last, place) =
        (said.chain(about_to_say).rfind(|text| text.contains(PLACE))?, format!("{PLACE} {}.", root.display()));
    (!last.contains(&place)).then(|| format!("Your files were moved. {place} Go on with the task."))
}

pub fn check_failed(check: &CheckResult) -> String {
    format!(
        "The check failed on a clean checkout of your work, which has no ignored files.\n{}\nFix the cause, then finish again.",
        report(check)
    )
}

pub fn returned_for_check(check: &CheckResult) -> String {
    format!(
        "Your work was merged with the latest work of others, and the check fails on the result, which you now have.\n{}\nFix the cause, then finish again.",
        report(check)
    )
}

/// The prompt of the task that mends work which only cached build output let pass.
pub fn mend_clean_build(culprit: &str, check: &CheckResult) -> String {
    format!(
        "The task `{culprit}` has landed, but its check passed only because of build output left from before the change. \
         In a fresh clone it fails:\n$ {}\n{}\nFix the cause, and keep what the task changed.",
        check.command,
        check.digest.as_deref().unwrap_or_default()
    )
}

fn report(check: &CheckResult) -> String {
    format!(
        "$ {}\n{}\n[The full output is in {}]",
        check.command,
        check.digest.as_deref().unwrap_or_default(),
        check.log.display()
    )
}

/// The prompt of the task that makes a staged group pass.
pub fn close_group(steps: &[String], check: &CheckResult) -> String {
    format!(
        "A change was made in several steps, and you have the work of all of them:\n{}\n\n\
         Together they fail the check:\n$ {}\n{}\nFinish the change so that it passes. Don't undo the steps.",
        steps.join("\n"),
        check.command,
        check.digest.as_deref().unwrap_or_default()
    )
}

/// `own` are the errors in the files that it may change.
pub fn returned_for_group(check: &CheckResult, own: &str) -> String {
    format!(
        "All steps of the change were merged, and the check fails on the result, which you now have.\n$ {}\n\
         These errors are in your files. Others are mending the rest.\n{own}\n[The full output is in {}]\nFix the cause, then finish again.",
        check.command,
        check.log.display()
    )
}

pub fn uncommitted(diff: &str) -> String {
    format!(
        "\n\nThe user has just made this change by hand. Keep it, and fit the rest of the code to it:\n{}",
        head_and_tail(diff.trim_end(), 3000)
    )
}

pub fn returned_for_findings(source: &Source, left: &str) -> String {
    format!(
        "Your work was merged with the others', and you now have the result. In your files, {source} reports:\n{left}\n\
         Mend these, then finish again."
    )
}

pub fn weakened(weakenings: &[Notice], is_refused: bool) -> String {
    let list: String = weakenings.iter().map(|weakening| format!("- {}\n", weakening.message)).collect();
    let otherwise = match is_refused {
        true => "Work that does this is refused. If there is no other way, call give_up and say why.",
        false => "If the task itself calls for it, leave it and say why; the user will be warned.",
    };
    format!(
        "Your work makes the check easier to pass:\n{list}Undo that and mend the cause, then finish again. {otherwise}"
    )
}

pub fn review_request(prompt: &str, instructions: &str, diff: &str) -> String {
    let more = if instructions.trim().is_empty() {
        String::new()
    } else {
        format!("\n\nThe user asks of you:\n{}", instructions.trim())
    };
    format!("Review this change. The task was:\n{}{more}\n\nThe diff:\n{diff}", prompt.trim())
}

pub fn review_returned(reasons: &str) -> String {
    format!("A reviewer has read your diff, and did not approve it:\n{reasons}\nMend that, then finish again.")
}

pub fn earlier_attempt(failure: &Failure, progress: &Progress) -> String {
    let digest = progress
        .check
        .as_ref()
        .and_then(|check| check.digest.as_deref())
        .map(|digest| format!("\n{}", clip(digest, 800)));
    let files = (!progress.files_changed.is_empty())
        .then(|| format!("\nIt had changed: {}.", some_of(&progress.files_changed)));
    format!(
        "An earlier attempt at this task failed, and none of its changes are in your files. It ended because {}{}{}\nTake another way where it went wrong.",
        clip(&failure.message, 800),
        digest.unwrap_or_default(),
        files.unwrap_or_default()
    )
}

pub fn with_hints(prompt: &str, hints: &[String]) -> String {
    hints.iter().fold(prompt.to_owned(), |prompt, hint| format!("{}\n\n{}", prompt.trim_end(), steering(hint)))
}

/// For a worker whose task the user has had tried again. `failure` is how its last attempt ended.
pub fn retried(failure: Option<&Failure>, hint: Option<&str>, is_fresh: bool) -> String {
    let ending =
        failure.map(|failure| format!(" It ended because {}.", clip(failure.message.trim_end_matches('.'), 800)));
    let ending = ending.unwrap_or_default();
    if is_fresh {
        return format!(
            "The user has set an earlier attempt aside, and none of its changes are in your files.{ending}"
        );
    }
    let wish =
        hint.map_or("Read your changes with `git diff`, hold them to the task, and correct them.".into(), steering);
    format!(
        "The user has looked at your attempt, and wants you to work on the task again.{ending} Your changes are still in \
         your files. Other files may have changed, so read before you edit.\n{wish}\n\
         When you finish, describe the whole change, and not only this correction."
    )
}

pub const REWORDED: &str =
    "The user has rewritten this task. None of the changes of an earlier attempt are in your files.";

/// For the workers of other tasks, whose work may not fit without the rejected one.
pub fn others_rejected(names: &[&str], reason: Option<&str>) -> String {
    let reason = reason.map(|reason| format!(" Their reason: {}", clip(reason, 800))).unwrap_or_default();
    format!(
        "The user has removed the work of another task ({}). Do without it, and don't bring it back.{reason}",
        some_of(names)
    )
}

pub fn examples(diffs: &str) -> String {
    format!(
        "\n\n# Examples\nOther workers had the same task in other files, and their work was accepted. Follow its style.\n{diffs}"
    )
}

pub fn returned_for_conflict(paths: &[String], unmarked: &[String]) -> String {
    let mut text = format!(
        "Others changed the same code while you worked. You now have their work too, with conflicts in: {}.\n\
         Between <<<<<<< and ======= is their version, and between ======= and >>>>>>> is yours. \
         Keep what both sides meant, remove the markers with edit_file, then finish again.",
        some_of(paths)
    );
    if !unmarked.is_empty() {
        text += &format!(
            "\nOne side changed these and the other deleted or renamed them, so they have no markers: {}. \
             `git log --stat -3` shows what the others did. Keep or delete each.",
            some_of(unmarked)
        );
    }
    text
}

pub fn markers_left(paths: &[String]) -> String {
    format!("Conflict markers are still in: {}. Resolve them, then finish again.", some_of(paths))
}

pub fn setup_failed(failure: &Failure) -> String {
    format!("With your changes, {}\nFix the manifest, then finish again.", failure.message)
}

pub fn out_of_scope(paths: &[String], base: &Oid) -> String {
    format!(
        "You changed files that are not this task's to change: {}.\nUndo that with bash: delete the new ones, and restore each \
         other one with `git checkout {} -- PATH`. Then finish again.",
        some_of(paths),
        base.short()
    )
}

pub fn submodule_changed(paths: &[String]) -> String {
    format!(
        "You changed files in a git submodule, and that can't be saved: {}. Undo those changes and finish again, or call give_up.",
        some_of(paths)
    )
}

pub fn steering(text: &str) -> String {
    format!("The user adds: {text}")
}

/// What the user said during a session's earlier tasks and during this one. Past `limit`, the oldest goes first.
pub fn steering_so_far(earlier: &[String], own: &[String], limit: usize) -> Option<String> {
    let earlier = earlier.iter().map(|text| format!("During an earlier task the user added: {text}"));
    let all = earlier.chain(own.iter().map(|text| steering(text))).collect::<Vec<_>>().join("\n\n");
    let start = all.ceil_char_boundary(all.len().saturating_sub(limit));
    (!all.is_empty()).then(|| format!("{}{}", if start > 0 { "…" } else { "" }, &all[start..]))
}

/// `files` are paths with their text.
pub fn files_in_scope(files: &[(&String, String)]) -> String {
    let show = |(path, text): &(&String, String)| {
        let lines: String = text.lines().zip(1..).map(|(line, number)| format!("\n{number}|{line}")).collect();
        format!("\n\n{path}:{lines}")
    };
    format!("Here is what read_file shows now, so you can edit at once.{}", files.iter().map(show).collect::<String>())
}

pub fn ignored(paths: &[String]) -> String {
    format!(
        "\n[Git ignores {}, so that will not be saved or checked, even with `git add -f`. If it belongs to your \
         work, move it to a path that is not ignored, or change .gitignore. `git check-ignore -v PATH` shows the rule.]",
        some_of(paths)
    )
}

pub fn twins(pairs: &str) -> String {
    format!(
        "You made a path whose name is nearly that of an existing one: {pairs}. Put your change into the existing one \
         and delete yours. Then finish again."
    )
}

pub fn changed_meanwhile(paths: &[String]) -> String {
    format!(
        "Since your last task these files have changed, so read them again before you edit them: {}.",
        some_of(paths)
    )
}

/// What replaces a conversation that has grown too long.
pub fn compacted(task: &str, notes: Option<&str>, changed: &[String], messages: &[Message], limit: usize) -> String {
    let mut parts = vec![
        task.to_owned(),
        "You have been working on this already. The conversation grew too long, and this is what remains of it."
            .to_owned(),
    ];
    parts.extend(notes.map(|notes| format!("Your notes:\n{}", clip(notes.trim(), limit))));
    parts.push(if changed.is_empty() {
        "You have changed no file yet.".to_owned()
    } else {
        format!("You have changed: {}. `git diff` shows how.", some_of(changed))
    });
    let calls = messages
        .iter()
        .flat_map(|message| if let Message::Assistant { calls, .. } = message { &calls[..] } else { &[] });
    let mut latest: Vec<_> =
        calls.rev().take(12).map(|call| format!("{} {}", call.name, super::tools::brief(call))).collect();
    latest.reverse();
    parts.extend((!latest.is_empty()).then(|| format!("Your latest calls:\n{}", latest.join("\n"))));
    if let Some(Message::Tool { text, .. } | Message::User(text)) = messages.last() {
        parts.push(format!("The last thing that you were told:\n{}", head_and_tail(text, limit / 2)));
    }
    parts.join("\n\n")
}

/// What a session's next stage is told: the first goal and the latest work always fit.
pub fn handoff(earlier: Option<&str>, tasks: &[TaskState]) -> String {
    const OPENING: &str = "You are continuing a session. Its earlier tasks, oldest first:\n";
    let describe = |state: &TaskState| {
        let (task, progress) = (state.task(), state.progress());
        let goal = if let Action::Prompt(prompt) = &task.action { clip(prompt.trim(), 500) } else { "".into() };
        let files =
            if progress.files_changed.is_empty() { "none".to_owned() } else { some_of(&progress.files_changed) };
        let check = match &progress.check {
            None => "none ran".to_owned(),
            Some(check) if check.passed => format!("`{}` passed", headline(&check.command, 100)),
            Some(check) => format!(
                "`{}` failed: {}",
                headline(&check.command, 100),
                clip(check.digest.as_deref().unwrap_or_default(), 400)
            ),
        };
        format!(
            "\nTask: {goal}\nResult ({}): {}\nFiles changed: {files}\nCheck: {check}\n",
            state.status(),
            clip(&progress.summary, 700)
        )
    };
    let all: String =
        std::iter::once(earlier.unwrap_or(OPENING).to_owned()).chain(tasks.iter().map(describe)).collect();
    head_and_tail(&all, HANDOFF_BYTES).into_owned()
}
