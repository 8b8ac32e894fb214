//! Tries what brant depends on, and says how to mend what doesn't work.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::check_trial::{CheckTrial, Setting};
use super::handle::{Options, Orchestrator};
use crate::engine::{Client, Labels, Model};
use crate::model::{Code, Failure, NoticeCode, OrFail, Result, SandboxLevel, random_hex};
use crate::protocols::arguments::parse_object;
use crate::protocols::chat::{Message, Request, ToolChoice, Transcript};
use crate::protocols::stream::Reply;
use crate::protocols::text::headline;
use crate::sandbox::{Command, Sandbox};

const REPLY_TIME: Duration = Duration::from_secs(180);
const TOOL_FLAGS: &str = "Start vLLM with --enable-auto-tool-choice and your model's --tool-call-parser, \
    which is qwen3_coder for Qwen3.8. llama.cpp needs --jinja.";

/// The result of one of [`Orchestrator::diagnose`]'s trials.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was tried, such as `git` or `prefix_cache`.
    pub name: &'static str,
    /// How it went.
    pub status: Health,
    /// What was found.
    pub detail: String,
    /// What to do, unless all is well.
    pub fix: Option<String>,
    /// The settings that were seen to mend it.
    pub settings: Vec<Setting>,
}

/// How a trial went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// It works.
    Ok,
    /// Work will run, but slower or with fewer guarantees.
    Warning,
    /// Work won't run.
    Failed,
}

impl Finding {
    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: Health::Ok, detail: detail.into(), fix: None, settings: Vec::new() }
    }

    fn warning(name: &'static str, detail: impl Into<String>, fix: &str) -> Self {
        Self { name, status: Health::Warning, detail: detail.into(), fix: Some(fix.to_owned()), settings: Vec::new() }
    }

    fn failed(name: &'static str, Failure { message, hint, .. }: Failure) -> Self {
        Self { name, status: Health::Failed, detail: message, fix: Some(hint), settings: Vec::new() }
    }
}

fn check_findings(check: &str, trial: Result<CheckTrial>) -> Vec<Finding> {
    let CheckTrial { failure, missing, settings, mut notices } = match trial {
        Ok(trial) => trial,
        Err(failure) => return vec![Finding::failed("check", failure)],
    };
    let finding = match failure {
        None => Finding::ok("check", format!("`{check}` passes in the sandbox")),
        Some(failure) if missing.is_empty() => Finding::failed("check", failure),
        Some(failure) => {
            let message = format!("in the sandbox `{check}` lacks {}", missing.join(", and "));
            Finding { settings, ..Finding::failed("check", Failure { message, ..failure }) }
        }
    };
    notices.retain(|notice| matches!(notice.code, NoticeCode::NothingShared | NoticeCode::UnreadableFiles));
    let fix = "Correct project.shared or the file's permissions, if the check needs it.";
    std::iter::once(finding)
        .chain(notices.into_iter().map(|notice| Finding::warning("shared", notice.message, fix)))
        .collect()
}

impl Orchestrator {
    /// Tries git, the sandbox, the project's check and each engine for work in `dir`.
    /// It makes two short model calls to each engine.
    pub async fn diagnose(&self, dir: &Path) -> Result<Vec<Finding>> {
        let config = self.config();
        let mut findings = Vec::from_iter(
            config.warnings.iter().map(|warning| Finding::warning("settings", warning, "Correct or unset it.")),
        );
        let git = self.try_git(dir).await;
        let sandbox = if git.is_ok() { Some(Box::pin(self.try_sandbox()).await) } else { None };
        findings.push(git.unwrap_or_else(|failure| Finding::failed("git", failure)));
        findings.extend(sandbox.map(|found| found.unwrap_or_else(|failure| Finding::failed("sandbox", failure))));
        let can_run = findings.iter().all(|finding| finding.status != Health::Failed);
        match &config.project.check {
            Some(check) if can_run => {
                findings.extend(check_findings(check, Box::pin(self.try_check(dir, check)).await))
            }
            Some(check) => {
                findings.push(Finding::warning("check", format!("`{check}` was not run"), "Mend the above first."))
            }
            None => findings.push(Finding::warning(
                "check",
                "project.check is not set, so work that names no check lands untested",
                "Run `brant init`, or set it in .brant.toml.",
            )),
        }
        findings.extend(match self.runners().await {
            Ok(None) => None,
            Ok(Some(runners)) if runners.is_empty() => Some(Finding::warning(
                "runners",
                "none is connected, so tasks will wait",
                "Start one with `brant runner`.",
            )),
            Ok(Some(runners)) => Some(Finding::ok("runners", format!("{} connected", runners.len()))),
            Err(failure) => Some(Finding::failed("runners", failure)),
        });
        let own_engine = findings.len();
        for client in Client::all(config)? {
            match client.model().await {
                Ok(model) => Box::pin(self.try_engine(&client, &model, &mut findings)).await,
                Err(failure) => findings.push(Finding::failed("engine", failure)),
            }
        }
        for finding in findings[own_engine..]
            .iter_mut()
            .filter(|finding| config.nats.url.is_some() && finding.status == Health::Failed)
        {
            finding.status = Health::Warning;
            finding.fix =
                finding.fix.take().map(|fix| format!("Nothing, unless this machine is to be a runner. Then: {fix}"));
        }
        Ok(findings)
    }

    async fn try_git(&self, dir: &Path) -> Result<Finding> {
        let version = crate::git::version(dir, self.config()).await?;
        let repo = self.survey(&Options::new(dir)).await?.0.repo;
        Ok(match repo.is_private {
            true => Finding::warning(
                "git",
                format!("git {version}; this folder is no repository"),
                "Run `git init` to get results as branches.",
            ),
            false => Finding::ok("git", format!("git {version}, in {}", repo.root.display())),
        })
    }

    /// Runs a command on an empty project of its own, which costs the same whatever the user's is like.
    async fn try_sandbox(&self) -> Result<Finding> {
        let (host, folder) = (self.host().await?, tempfile::tempdir().or_fail(Code::Io, "a temporary folder")?);
        host.require_free_disk()?;
        let (git, base) = self.survey(&Options::new(folder.path())).await?;
        let trial = async {
            let mut worktree = git.lease().await?;
            worktree.check_out(&base.commit, None, &host).await?;
            let log = git.repo.state.join("log");
            let command = Command::new("touch a && git status", REPLY_TIME, log);
            let sandbox = Sandbox::start(&host, &worktree.spec(&host)).await?;
            let (output, sandbox) = sandbox.run(&command, &CancellationToken::new()).await?;
            if let Some(sandbox) = sandbox {
                sandbox.stop().await;
            }
            Result::Ok(output)
        };
        let output = trial.await;
        let _ = std::fs::remove_dir_all(&git.repo.state);
        let output = output?;
        if !output.end.is_success() {
            return Err(Failure::new(
                Code::SandboxFailed,
                format!("a command failed inside: {}", headline(&output.text, 200)),
            ));
        }
        Ok(match host.level() {
            SandboxLevel::Namespaces if host.has_overlays() => Finding::ok("sandbox", "namespaces, with overlays"),
            SandboxLevel::Namespaces => {
                Finding::ok("sandbox", "namespaces; build folders are copied, and bubblewrap 0.11 would share them")
            }
            SandboxLevel::Landlock => Finding::warning(
                "sandbox",
                "landlock, which guarantees less than namespaces",
                "Install bubblewrap, allow it user namespaces, and leave sandbox.mode at \"auto\".",
            ),
            SandboxLevel::None => Finding::warning(
                "sandbox",
                "none: the model's commands have all of your rights",
                "Remove sandbox.mode.",
            ),
        })
    }

    async fn try_engine(&self, client: &Client, model: &Model, findings: &mut Vec<Finding>) {
        let window = model.known_window().map(|tokens| format!(", with a window of {tokens} tokens"));
        let serves = format!("{} serves {}{}", client.address(), model.name, window.unwrap_or_default());
        findings.push(match (model.context_tokens, model.guesses.first()) {
            (_, Some(guess)) => Finding::warning("engine", serves, &format!("Note that {}.", guess.message)),
            (..16_000, _) => {
                Finding::warning("engine", serves, "Tasks need 16K tokens or more: raise vLLM's --max-model-len.")
            }
            _ => Finding::ok("engine", serves),
        });
        let before = client.metrics().await;
        let (first, second) = match self.round_trip(client, model, findings).await {
            Ok(replies) => replies,
            Err(failure) => return findings.push(Finding::failed("tool_calls", failure)),
        };
        if first.text.contains("</think>") {
            let fix = "Start vLLM with your model's --reasoning-parser, which is qwen3 for Qwen3.8.";
            findings.push(Finding::warning("reasoning", "the model's thinking comes mixed with its words", fix));
        }
        let cached = second.usage.map_or(0, |usage| usage.cached_tokens);
        let mut has_hits = false;
        // vLLM counts a request a moment after it has answered it.
        for _ in (0..10).filter(|_| cached == 0 && before.is_some()) {
            has_hits = client.metrics().await.zip(before).is_some_and(|(now, then)| now.cache_hits > then.cache_hits);
            if has_hits {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        findings.push(match (cached, has_hits, before) {
            (1.., ..) => Finding::ok("prefix_cache", format!("{cached} tokens of the second request were cached")),
            (0, true, _) => Finding::warning(
                "prefix_cache",
                "the cache works, but replies don't say what was cached, so brant can't see its misses",
                "Start vLLM with --enable-prompt-tokens-details.",
            ),
            (0, false, Some(_)) => Finding::warning(
                "prefix_cache",
                "nothing was cached, so every turn reads its whole conversation again",
                "Start vLLM with --enable-prefix-caching.",
            ),
            (0, false, None) => Finding::warning(
                "prefix_cache",
                "the server shows no sign of a cache",
                "Start vLLM with --enable-prefix-caching --enable-prompt-tokens-details.",
            ),
        });
        findings.push(match before.and_then(|metrics| metrics.cache_tokens) {
            Some(size) => Finding::ok("metrics", format!("a cache of {size} tokens")),
            None => Finding::warning(
                "metrics",
                "/metrics doesn't give the cache's size, so brant has to find it by trial",
                "Use vLLM, without --disable-log-stats, and let /metrics through any proxy.",
            ),
        });
    }

    /// Has the model call a tool, and sends the result back.
    async fn round_trip(&self, client: &Client, model: &Model, findings: &mut Vec<Finding>) -> Result<(Reply, Reply)> {
        let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
        let tools = json!([{"type": "function", "function": {"name": "read_file", "description": "Read a file.", "parameters": parameters}}]);
        let tools = serde_json::value::to_raw_value(&tools).or_fail(Code::Crashed, "the tool")?;
        let config = &self.config().engine;
        let ask = async |messages: &Transcript| {
            let mut dialect = model.dialect.clone();
            loop {
                let request = Request {
                    model: &model.name,
                    messages,
                    tools: &tools,
                    tool_choice: ToolChoice::Free,
                    effort: &config.reasoning_effort,
                    is_effort_chosen: config.is_effort_chosen(),
                    dialect: &dialect,
                    extra: &config.extra,
                };
                let mut go_on = |reply: &Reply| reply.reasoning.len() + reply.text.len() < 16_000;
                let reply =
                    tokio::time::timeout(REPLY_TIME, client.complete(request.to_json(), Labels::default(), &mut go_on));
                match reply.await.or_fail(Code::EngineFailed, "no reply in three minutes")? {
                    Ok(reply) => return Ok(reply),
                    Err(fault) => {
                        let failure = fault.into_failure();
                        dialect = request.plainer_after(&failure).ok_or(failure)?;
                    }
                }
            }
        };
        // Hybrid models cache in blocks of some thousand tokens.
        let filler = " a".repeat(4096.min(model.context_tokens / 4) as usize);
        let mut messages = Transcript::default();
        messages.push(Message::System(format!("Ignore this line: {}{filler}\nYou are a coding agent.", random_hex(8))));
        messages.push(Message::User(
            "Call read_file with the path hello.txt, and then say what the file holds.".to_owned(),
        ));
        let first = ask(&messages).await?;
        let call = first.calls.first().filter(|call| call.name == "read_file" && parse_object(&call.arguments).is_ok());
        let (reasoning, text) = (first.reasoning.clone(), first.text.clone());
        messages.push(Message::Assistant { reasoning, text, calls: Vec::from_iter(call.cloned()) });
        messages.push(match call {
            Some(call) => Message::Tool { call_id: call.id.clone(), text: "Hello.".to_owned() },
            None => Message::User("Say OK.".to_owned()),
        });
        let second = ask(&messages).await?;
        let came_as_text = [&first.text, &first.reasoning].iter().any(|text| text.contains("<tool_call>"));
        findings.push(match call {
            Some(_) => Finding::ok("tool_calls", "the model called a tool, and the server took its result"),
            None if came_as_text => Finding::warning(
                "tool_calls",
                "the model's call came as text, which the server did not parse",
                TOOL_FLAGS,
            ),
            None => {
                let message = format!("the model was asked to call a tool, and said: {}", headline(&first.text, 100));
                Finding::failed(
                    "tool_calls",
                    Failure::new(Code::BadReplies, message)
                        .hint(format!("Use a model that can call tools. {TOOL_FLAGS}")),
                )
            }
        });
        Ok((first, second))
    }
}
