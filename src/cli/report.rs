//! Outcomes as people read them: what landed where, and what to do next.

use brant::{
    CheckResult, Failure, Id, Listing, Notice, NoticeCode, Outcome, PlanOutcome, Preview, Status, Usage, Work,
};

use super::lineage;
use super::output::{count, first_line, indent, table, tokens};

const FILES_SHOWN: usize = 12;

pub fn work(work: &Work) -> String {
    let sections = match work {
        Work::Task(outcome) => task(outcome),
        Work::Plan(outcome) => plan(outcome),
        _ => Vec::new(),
    };
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn task(task: &Outcome) -> Vec<String> {
    let mut facts = vec![format!("Task {}: {}.", task.id, task.status)];
    facts.extend(task.error.as_ref().map(failure));
    let mut files = task.files_changed.iter().take(FILES_SHOWN).cloned().collect::<Vec<_>>().join(", ");
    files.push_str(if task.files_changed.len() > FILES_SHOWN { ", …" } else { "" });
    let changed = format!("{} changed: {files}", count(task.files_changed.len(), "file"));
    facts.extend(match (&task.commit, &task.branch) {
        (Some(commit), Some(branch)) => vec![format!("Landed on {branch} as {}, with {changed}", commit.short())],
        (Some(_), None) => {
            vec![format!("Nothing landed. The work is kept on refs/brant/tasks/{}, with {changed}", task.id)]
        }
        (None, _) => Vec::from_iter(
            (task.status.is_finished() && task.status != Status::Interrupted).then(|| "Nothing changed.".to_owned()),
        ),
    });
    // A pass says little about work that something else has stopped.
    let last_check = task.check.as_ref().filter(|check| !check.passed || task.error.is_none() || task.branch.is_some());
    facts.extend(check(last_check, task.branch.is_some()));
    facts.extend(task.applied.then(|| "The work is in your files.".to_owned()));
    facts.extend(usage(task.usage));
    facts.extend(task.warnings.iter().map(|warning| format!("Warning: {warning}.")));

    let has_broken_a_check = task.notices.iter().any(|notice| notice.code == NoticeCode::CheckBroken);
    let mut next = Vec::from_iter(
        task.branch
            .as_ref()
            .filter(|_| !task.applied && !has_broken_a_check)
            .map(|branch| take(&task.id, branch, &task.notices)),
    );
    next.extend(task.commit.as_ref().map(|_| [format!("brant diff {}", task.id), "see the change".into()]));
    if task.status != Status::Completed {
        next.push([format!("brant logs {}", task.id), "see every step".into()]);
        next.extend(task.status.is_finished().then(|| {
            [format!("brant resume {}", task.plan_id.as_ref().unwrap_or(&task.id)), "try again from here".into()]
        }));
    }
    next.extend(
        task.session_id
            .iter()
            .filter(|_| task.status.is_finished() && task.usage.turns > 0)
            .map(|session| [format!("brant run --session {session} \"…\""), "follow up".into()]),
    );
    vec![task.summary.clone(), facts.join("\n"), next_steps(&next)]
}

fn plan(plan: &PlanOutcome) -> Vec<String> {
    let row = |task: &Outcome| {
        let detail = match (&task.error, &task.commit) {
            (Some(error), _) => first_line(&error.message, 100),
            (None, Some(_)) => count(task.files_changed.len(), "file"),
            (None, None) => if task.status.is_finished() { "no changes" } else { "" }.to_owned(),
        };
        [task.status.to_string(), first_line(&task.name, 48), task.id.to_string(), detail]
    };
    let completed = plan.tasks.iter().filter(|task| task.status == Status::Completed).count();
    let mut facts = vec![match &plan.evolution {
        Some(_) => format!("Run {}: {}, after {}.", plan.id, plan.status, count(plan.tasks.len(), "candidate")),
        None => format!(
            "Plan {}: {}, with {completed} of {} completed.",
            plan.id,
            plan.status,
            count(plan.tasks.len(), "task")
        ),
    }];
    facts.extend(plan.evolution.as_ref().and_then(lineage::result));
    facts.extend(plan.error.as_ref().map(failure));
    facts.push(match (&plan.branch, &plan.commit) {
        (Some(branch), Some(commit)) => format!("The work is on {branch}, at {}.", commit.short()),
        _ => "Nothing has landed.".to_owned(),
    });
    facts.extend(match &plan.check {
        Some(tip) if tip.passed && plan.status != Status::Completed => plan.commit.as_ref().map(|_| {
            format!("The check `{}` passed on what has landed{}.", first_line(&tip.command, 100), caveat(tip))
        }),
        None if plan.tasks.iter().any(|task| task.check.is_some()) => None,
        tip => check(tip.as_ref(), plan.commit.is_some()),
    });
    facts.extend(plan.goal.as_ref().filter(|_| plan.status.is_finished()).map(|goal| {
        let command = first_line(&goal.command, 100);
        match (goal.passed, &plan.error) {
            (true, _) if plan.commit.is_none() && plan.error.is_some() => {
                format!("The goal `{command}` passed before the work.")
            }
            (true, _) => format!("The goal `{command}` passes."),
            (false, Some(error)) if error.code == brant::Code::GoalNotMet => {
                indent(goal.digest.as_deref().unwrap_or_default())
            }
            (false, _) => format!("The goal `{command}` is not met."),
        }
    }));
    facts.extend(plan.applied.then(|| "The work is in your files.".to_owned()));
    let mut total = Usage::default();
    plan.tasks.iter().for_each(|task| total += task.usage);
    facts.extend(usage(total));
    facts.extend(plan.warnings.iter().map(|warning| format!("Warning: {warning}.")));
    facts.extend(
        plan.tasks
            .iter()
            .flat_map(|task| task.warnings.iter().map(|warning| format!("Warning from {}: {warning}.", task.name))),
    );

    let mut next = Vec::from_iter(
        plan.branch
            .as_ref()
            .filter(|_| !plan.applied && plan.check.as_ref().is_none_or(|check| check.passed))
            .map(|branch| take(&plan.id, branch, &plan.notices)),
    );
    next.extend(plan.commit.as_ref().map(|_| [format!("brant diff {}", plan.id), "see the change".into()]));
    let failed = plan.tasks.iter().find(|task| {
        plan.evolution.is_none()
            && task.status.is_finished()
            && !matches!(task.status, Status::Completed | Status::Skipped | Status::Cancelled)
    });
    next.extend(failed.map(|task| {
        [format!("brant show {}", task.id), format!("see why {} did not complete", first_line(&task.name, 48))]
    }));
    next.extend(plan.error.as_ref().filter(|error| !plan.tasks.is_empty() || error.retryable).map(|_| {
        let purpose =
            if plan.evolution.is_some() { "go on" } else { "try the rest again; add an edited plan file to change it" };
        [format!("brant resume {}", plan.id), purpose.into()]
    }));
    let tasks = plan.evolution.as_ref().map_or_else(
        || table(&plan.tasks.iter().map(row).collect::<Vec<_>>()),
        |evolution| lineage::lineage(plan, evolution),
    );
    vec![tasks, facts.join("\n"), next_steps(&next)]
}

/// A branch that holds a snapshot of uncommitted files is not for merging, and its warning says so.
fn take(id: &Id, branch: &str, notices: &[Notice]) -> [String; 2] {
    match notices.iter().any(|notice| matches!(notice.code, NoticeCode::SnapshotBase | NoticeCode::NoRepository)) {
        true => [format!("brant land {id}"), "put the work into your files".into()],
        false => [format!("git merge {branch}"), "take the work".into()],
    }
}

pub fn failure(failure: &Failure) -> String {
    let (first, rest) = failure.message.split_at(failure.message.find('\n').unwrap_or(failure.message.len()));
    format!("{first} ({}){rest}\n{}", failure.code, failure.hint)
}

pub fn check(check: Option<&CheckResult>, has_landed: bool) -> Option<String> {
    match check {
        Some(check) if check.passed => {
            Some(format!("The check `{}` passed{}.", first_line(&check.command, 100), caveat(check)))
        }
        Some(check) => Some(format!(
            "The check `{}` failed:\n{}",
            first_line(&check.command, 100),
            indent(check.digest.as_deref().unwrap_or_default())
        )),
        None => has_landed.then(|| "No check was given, so nothing has tested this work.".to_owned()),
    }
}

fn caveat(check: &CheckResult) -> &'static str {
    if check.build == Some(brant::Build::Warm) { ", with cached build output that a fresh clone lacks" } else { "" }
}

pub fn usage(usage: Usage) -> Option<String> {
    let Usage { turns, input_tokens, cached_tokens, output_tokens, .. } = usage;
    let (calls, [input, cached, output]) =
        (count(turns as usize, "model call"), [input_tokens, cached_tokens, output_tokens].map(tokens));
    (turns > 0).then(|| format!("{calls}: {input} tokens in ({cached} cached), {output} out."))
}

fn next_steps(steps: &[[String; 2]]) -> String {
    if steps.is_empty() { String::new() } else { format!("Next:\n{}", indent(&table(steps))) }
}

pub fn preview(preview: &Preview) -> String {
    let tasks: std::collections::HashMap<_, _> = preview.tasks.iter().map(|task| (&task.name, task)).collect();
    let row = |name: &String| {
        let task = tasks[name];
        let listed =
            |label: &str, items: &[String]| (!items.is_empty()).then(|| format!("{label} {}", items.join(", ")));
        let notes = [
            task.staged.then(|| "staged".to_owned()),
            task.sweep.as_ref().map(|sweep| format!("for each finding of {}", sweep.source)),
            listed("after", &task.after),
            listed("scope", &task.scope),
            listed("check", task.check.as_slice()),
        ];
        [name.clone(), task.kind.to_owned(), notes.into_iter().flatten().collect::<Vec<_>>().join("; ")]
    };
    let wave = |(number, names): (usize, &Vec<String>)| {
        format!("Wave {number}\n{}", indent(&table(&names.iter().map(row).collect::<Vec<_>>())))
    };
    let mut lines: Vec<_> = (1..).zip(&preview.waves).map(wave).collect();
    lines.push(format!(
        "\nThe plan is valid: {} from {}. Nothing was run.",
        count(preview.tasks.len(), "task"),
        preview.base.short()
    ));
    lines.extend(preview.check.as_ref().map(|check| format!("Its check is `{check}`.")));
    lines.extend(preview.goal.as_ref().map(|goal| format!("Its goal is `{goal}`.")));
    lines.extend(preview.warnings.iter().map(|warning| format!("Warning: {warning}.")));
    lines.join("\n")
}

pub fn listing(listing: &Listing) -> String {
    let row = |task: &Outcome, margin: &str| {
        [format!("{margin}{}", task.id), task.status.to_string(), first_line(&task.name, 60)]
    };
    let heading = |plan: &PlanOutcome| {
        let what = plan.evolution.as_ref().map_or_else(
            || format!("a plan of {}", count(plan.tasks.len(), "task")),
            |evolution| format!("evolve {}", first_line(&evolution.metric, 50)),
        );
        [plan.id.to_string(), plan.status.to_string(), what]
    };
    let mut plans: std::collections::HashMap<_, _> = listing.plans.iter().map(|plan| (&plan.id, plan)).collect();
    let mut rows = Vec::new();
    for task in &listing.tasks {
        rows.extend(task.plan_id.as_ref().and_then(|id| plans.remove(id)).map(heading));
        rows.push(row(task, if task.plan_id.is_some() { "  " } else { "" }));
    }
    rows.extend(listing.plans.iter().filter(|plan| plan.tasks.is_empty()).map(heading));
    if rows.is_empty() { "No work yet. `brant run` or `brant plan` starts some.".to_owned() } else { table(&rows) }
}
