//! Looks for a sweep's findings in one commit, and reads those in a failed check.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::executor::Executor;
use crate::ast::Query;
use crate::files::Files;
use crate::model::{Build, CheckResult, Code, Diagnostic, Failure, Oid, OrFail, Result, Source};
use crate::policy::condense::{Run, Tracked, diagnostics};
use crate::policy::sweep::MAX_FINDINGS;
use crate::protocols::text::{headline, printable};
use crate::sandbox::{Command, End};
use crate::telemetry::spans;

const MAX_OUTPUT_BYTES: usize = 256 << 20;
/// A command that doesn't exist says so at once.
const PROBE_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Survey {
    pub commit: Oid,
    pub tree: Oid,
    pub found: Found,
}

#[derive(Clone, Default)]
pub struct Found {
    pub findings: Vec<Diagnostic>,
    pub has_failed: bool,
    /// How the command's output begins.
    pub opening: String,
}

impl Executor {
    /// The inner error says that no findings can be had from it.
    pub async fn survey(&self, source: &Source, commit: Oid) -> Result<Result<Survey>> {
        let found = match source {
            Source::Command(command) => spans::within(spans::check(), self.run_survey(command, &commit)).await?,
            Source::Pattern { pattern, lang } => {
                Ok(Found { findings: self.search(pattern, lang, &commit).await?, ..Found::default() })
            }
        };
        let tree = self.job.git.repo.tree_of(&commit).await?;
        Ok(found.and_then(|found| match found.findings.len() {
            ..=MAX_FINDINGS => Ok(Survey { commit, tree, found }),
            count => {
                Err(Failure::new(Code::TooLarge, format!("{source} has {count} findings, and the limit is 100,000"))
                    .hint("Take one rule or one folder at a time."))
            }
        }))
    }

    async fn run_survey(&self, text: &str, commit: &Oid) -> Result<Result<Found>> {
        self.layer_for(commit).await?;
        let _turn = self.job.command_turn(&self.cancel).await?;
        let worktree = self.check_out_for(commit, self.view_for(Build::Warm)).await?;
        let command = Command { head_bytes: MAX_OUTPUT_BYTES, ..self.command(text, self.new_log("findings")?) };
        let output = self.run_once(command, self.spec(&worktree)?).await?;
        let log = output.log.clone().unwrap_or_default();
        if output.text.len() > MAX_OUTPUT_BYTES {
            return Ok(Err(Failure::new(Code::TooLarge, format!("`{text}` printed more than 256 MiB"))
                .hint("Take one rule or one folder at a time, or ask the tool for a shorter format.")));
        }
        // This is how grep says that it found nothing.
        let is_silent_no = output.end == End::Exited(1) && output.text.trim().is_empty() && is_search(text);
        let has_failed = !output.end.is_success() && !is_silent_no;
        let findings = self.findings_in(text, &output.text, has_failed, commit).await?;
        if has_failed && (findings.is_empty() || !matches!(output.end, End::Exited(_))) {
            let message = format!(
                "`{}` failed, and named no file of the repository:\n{}",
                headline(text, 200),
                self.digest(&output, &worktree.tree())
            );
            let hint = format!(
                "It must run to its end and print lines such as `src/a.py:3: message`. The log is {}.",
                log.display()
            );
            return Ok(Err(Failure::new(Code::CommandFailed, message).hint(hint)));
        }
        Ok(Ok(Found { findings, has_failed, opening: headline(&output.text, 160) }))
    }

    async fn search(&self, pattern: &str, lang: &Option<String>, commit: &Oid) -> Result<Vec<Diagnostic>> {
        let worktree = self.check_out(commit, None, self.view_for(Build::Clean)).await?;
        let (files, query) =
            (Files::open(worktree.tree())?, Query::Pattern { pattern: pattern.into(), lang: lang.clone() });
        let search = tokio::task::spawn_blocking(move || files.ast_search(&query, &[""; 0]));
        let matches = search.await.or_fail(Code::Crashed, "the search")??;
        let mut findings: Vec<_> = matches
            .into_iter()
            .map(|found| Diagnostic {
                path: found.path,
                line: Some(found.line),
                message: format!("matches `{}`", headline(pattern, 100)),
                is_failed_test: false,
            })
            .collect();
        findings.sort();
        Ok(findings)
    }

    /// The places that a failed check names.
    pub async fn findings_of(&self, check: &CheckResult) -> Result<Vec<Diagnostic>> {
        let log = tokio::fs::read(&check.log).await.map(|log| printable(&String::from_utf8_lossy(&log)));
        let output = log.unwrap_or_else(|_| check.digest.clone().unwrap_or_default());
        self.findings_in(&check.command, &output, true, &check.tree).await
    }

    async fn findings_in(
        &self,
        command: &str,
        output: &str,
        has_failed: bool,
        commit: &Oid,
    ) -> Result<Vec<Diagnostic>> {
        let repo = &self.job.git.repo;
        let root = repo.root.to_string_lossy().into_owned();
        // Without namespaces, each worktree has a path of its own.
        let worktree = Regex::new(&format!(r"{}/worktrees/\d+/tree", regex::escape(&repo.state.to_string_lossy())));
        let output = worktree
            .or_fail(Code::Crashed, "a worktree's path")?
            .replace_all(output, regex::NoExpand(&root))
            .into_owned();
        let (entries, command) = (repo.entries(commit).await?, command.to_owned());
        let read = move || {
            let tracked = Tracked::new(entries.iter().map(|entry| entry.path.as_str()));
            diagnostics(&Run { command: &command, output: &output, has_failed, root: &root }, &tracked)
        };
        tokio::task::spawn_blocking(read).await.or_fail(Code::Crashed, "reading findings")
    }

    /// Starts `text`, and returns the word in it that names no program, script or target, with the complaint.
    pub async fn find_misspelling(&self, text: &str, commit: &Oid) -> Result<Option<(String, String)>> {
        static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
            let forms = [
                r"([^\s:]+): (?:command )?not found",
                r"no such command: `([^`]+)`",
                r"'([^']+)' is not a git command",
                r#"(?:Unknown command|Missing script): "?([^"\s]+)"#,
                r"No rule to make target '([^']+)'\.",
                r"python[\d.]*: No module named (\S+)",
                r"([^\s:]+): No such file or directory",
            ];
            Regex::new(&forms.join("|")).expect("the pattern is valid")
        });
        self.layer_for(commit).await?;
        let _turn = self.job.command_turn(&self.cancel).await?;
        let worktree = self.check_out_for(commit, self.view_for(Build::Warm)).await?;
        let output =
            self.run_once(Command::new(text, PROBE_TIME, self.new_log("trial")?), self.spec(&worktree)?).await?;
        let Some(found) = UNKNOWN.captures(&output.text).filter(|_| !output.end.is_success()) else { return Ok(None) };
        let (complaint, [word]) = found.extract();
        if complaint.ends_with("directory") {
            // A task may be about to make the file, unless another has nearly its name.
            let entries = self.job.git.repo.entries(commit).await?;
            let is_near = |entry: &&str| strsim::damerau_levenshtein(entry, word.trim_start_matches("./")) == 1;
            if output.end != End::Exited(127)
                || !entries.iter().map(|entry| entry.path.as_str()).any(|path| is_near(&path))
            {
                return Ok(None);
            }
        }
        let is_in_command = text.split(|c: char| c.is_whitespace() || ";&|()".contains(c)).any(|own| own == word);
        Ok(is_in_command.then(|| (word.to_owned(), complaint.to_owned())))
    }
}

fn is_search(command: &str) -> bool {
    command.split(|c: char| !c.is_alphanumeric()).any(|word| ["grep", "egrep", "rg", "ag"].contains(&word))
}
