//! The doctor's trials of an engine: whether it works, and what would make it faster for many agents.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;

use super::doctor::Finding;
use super::handle::Orchestrator;
use crate::engine::{Client, Labels, Model};
use crate::model::{Code, Failure, OrFail, Result, random_hex};
use crate::protocols::arguments::parse_object;
use crate::protocols::chat::{Message, Request, ToolChoice, Transcript};
use crate::protocols::metrics::Metrics;
use crate::protocols::stream::Reply;
use crate::protocols::text::headline;

const REPLY_TIME: Duration = Duration::from_secs(180);
const TOOL_FLAGS: &str = "Start vLLM with --enable-auto-tool-choice and your model's --tool-call-parser, \
    which is qwen3_coder for Qwen3.8. llama.cpp needs --jinja.";
const AT_ONCE: usize = 8;
/// Replies that are written faster than this may miss each other by chance.
const TELLING_REPLY: Duration = Duration::from_millis(100);
/// With room for fewer full conversations than this, agents will wait for each other.
const ROOMY_WINDOWS: u64 = 4;

impl Orchestrator {
    pub(super) async fn try_engine(&self, client: &Client, model: &Model, findings: &mut Vec<Finding>) {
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
        findings.extend(try_batching(client, model).await);
        findings.extend(client.metrics().await.and_then(|metrics| judge_room(metrics, model)));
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

/// Sends several requests, and sees how many are answered side by side. Nothing if that can't be told.
async fn try_batching(client: &Client, model: &Model) -> Option<Finding> {
    let ask = async |number: usize| {
        let message = json!({"role": "user", "content": format!("Count from {number} to 100.")});
        let request = json!({"model": model.name, "messages": [message], "max_tokens": 32, "stream": true});
        let mut began = None;
        let mut go_on = |_: &Reply| began.get_or_insert_with(Instant::now).elapsed() < REPLY_TIME;
        let reply = client.complete(vec![request.to_string().into()], Labels::default(), &mut go_on);
        tokio::time::timeout(REPLY_TIME, reply).await.ok()?.ok()?;
        Some(began?..Instant::now())
    };
    // A server with too few slots may refuse the rest.
    let writings: Vec<_> = join_all((0..AT_ONCE).map(ask)).await.into_iter().flatten().collect();
    if writings.iter().any(|writing| writing.end - writing.start < TELLING_REPLY) {
        return None;
    }
    let at_once = |moment: Instant| writings.iter().filter(|writing| writing.contains(&moment)).count();
    let most = writings.iter().map(|writing| at_once(writing.start)).max()?;
    let detail = format!("it wrote {most} of {AT_ONCE} replies at once");
    let fix = "Unless it is busy with other work, raise vLLM's --max-num-seqs, SGLang's --max-running-requests, \
        llama.cpp's --parallel or OLLAMA_NUM_PARALLEL. Replies in one batch cost little more than one.";
    Some(if most > AT_ONCE / 2 { Finding::ok("batching", detail) } else { Finding::warning("batching", detail, fix) })
}

fn judge_room(metrics: Metrics, model: &Model) -> Option<Finding> {
    let windows = metrics.cache_tokens? as f64 / model.known_window()? as f64;
    let detail = format!("the GPU's cache holds {:.1} full windows", (windows * 10.0).floor() / 10.0);
    let fix = "Keep what it evicts in main memory, with vLLM's --kv-offloading-size GIB or SGLang's \
        --enable-hierarchical-cache. Or make room with --kv-cache-dtype fp8.";
    Some(match metrics.is_offloaded {
        true => Finding::ok("room", format!("{detail}, and a second tier keeps what it evicts")),
        false if windows >= ROOMY_WINDOWS as f64 => Finding::ok("room", detail),
        false if windows < 1.0 => Finding::warning("room", format!("{detail}, so even one long task outgrows it"), fix),
        false => Finding::warning("room", format!("{detail}, so long tasks will wait for each other"), fix),
    })
}
