//! The workers' edit tools, on the user's own files.

use std::path::Path;

use brant::{Code, EditOptions, EditReport, Failure, Files, Query, Result, Rewrite};
use serde_json::json;

use super::args::{AstQuery, Edit};
use super::context::{Context, Exit};
use super::output::{self, count};
use super::work::Signals;

pub fn patch(context: &Context, file: Option<&Path>, edit: &Edit) -> Result<Exit> {
    let patch = context.read(file.unwrap_or(Path::new("-")))?;
    // A signal must not leave the change half done.
    let _ignored = Signals::listen();
    let applied = Files::open(&context.dir)?.apply_patch(patch, options(edit));
    show(context, &applied.map_err(with_flag_names)?);
    Ok(Exit::Success)
}

pub fn search(context: &Context, AstQuery { words, lang, rule }: AstQuery) -> Result<Exit> {
    let (query, paths) = match (rule, &words[..]) {
        (Some(file), paths) => (Query::Rules(context.read_text(&file)?), paths),
        (None, [pattern, paths @ ..]) => (Query::Pattern { pattern: pattern.clone(), lang }, paths),
        (None, []) => return Err(missing("pattern")),
    };
    let matches = Files::open(&context.dir)?.ast_search(&query, paths).map_err(with_flag_names)?;
    if context.out.json {
        context.out.result(&json!({"matches": matches}), |_| String::new());
    } else if matches.is_empty() {
        output::say("No matches.");
    } else {
        let line = |found: &brant::AstMatch| {
            format!("{}:{}:{}: {}", found.path, found.line, found.column, found.text.lines().next().unwrap_or_default())
        };
        output::print(&matches.iter().map(line).collect::<Vec<_>>().join("\n"));
    }
    Ok(Exit::Success)
}

pub fn replace(context: &Context, AstQuery { words, lang, rule }: AstQuery, edit: &Edit) -> Result<Exit> {
    let (rewrite, paths) = match (rule, &words[..]) {
        (Some(file), paths) => (Rewrite::Rules(context.read_text(&file)?), paths),
        (None, [pattern, to, paths @ ..]) => {
            (Rewrite::Pattern { pattern: pattern.clone(), to: to.clone(), lang }, paths)
        }
        (None, _) => return Err(missing("rewrite")),
    };
    let _ignored = Signals::listen();
    let report = Files::open(&context.dir)?.ast_replace(&rewrite, paths, options(edit)).map_err(with_flag_names)?;
    if report.matches == Some(0) {
        return Err(Failure::new(Code::NoMatch, "the pattern matches nothing")
            .hint("Try it with `brant ast search`. Ignored files are not searched."));
    }
    show(context, &report);
    Ok(Exit::Success)
}

fn options(edit: &Edit) -> EditOptions {
    EditOptions::default().dry_run(edit.dry_run).force(edit.force)
}

fn missing(what: &str) -> Failure {
    Failure::new(Code::InvalidInput, format!("the {what} is missing")).hint("See `brant ast --help`.")
}

/// The library's hints name parameters, which here are flags.
fn with_flag_names(failure: Failure) -> Failure {
    let hint = failure.hint.replace("with force", "with --force").replace("`lang`", "--lang");
    failure.hint(hint)
}

fn show(context: &Context, report: &EditReport) {
    report.warnings.iter().for_each(|warning| output::warn(warning));
    context.out.result(report, |report| {
        let files: String = report.files.iter().map(|file| format!("{file}\n")).collect();
        let verb = if report.dry_run { "would change; nothing was written" } else { "changed" };
        format!("{}\n{files}{} {verb}.", report.diff, count(report.files.len(), "file"))
    });
}
