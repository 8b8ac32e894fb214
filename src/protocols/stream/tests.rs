use std::convert::Infallible;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde_json::json;

use super::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/replies").join(name)
}

fn read(pieces: Vec<Vec<u8>>) -> Result<Reply, StreamError> {
    let mut stream =
        ReplyStream::new(futures_util::stream::iter(pieces).map(|piece| Ok::<_, Infallible>(Bytes::from(piece))));
    let whole = async {
        while stream.advance().await? {}
        Ok(stream.into_reply())
    };
    futures_util::FutureExt::now_or_never(whole).expect("every piece is there already")
}

fn as_json(result: Result<Reply, StreamError>) -> Value {
    match result {
        Ok(Reply { reasoning, text, calls, cut_off, usage, .. }) => {
            let usage = usage.map(|usage| [usage.input_tokens, usage.cached_tokens, usage.output_tokens]);
            json!({"reasoning": reasoning, "text": text, "calls": calls, "cut_off": cut_off, "usage": usage})
        }
        Err(StreamError::Server(error)) => json!({"error": error.message}),
        Err(StreamError::Broken(why)) => json!({"broken": why}),
    }
}

fn body_of(deltas: &[Value]) -> Vec<u8> {
    let chunks = deltas
        .iter()
        .map(|delta| json!({"choices": [{"delta": delta}]}))
        .chain([json!({"choices": [{"finish_reason": "stop"}]})]);
    chunks.map(|chunk| format!("data: {chunk}\r\n\r\n")).collect::<String>().into_bytes()
}

#[test]
fn captured_replies_read_the_same_however_they_are_split() {
    let expected: serde_json::Map<String, Value> =
        serde_json::from_slice(&std::fs::read(fixture("expected.json")).unwrap()).unwrap();
    assert!(expected.len() > 20);
    let mut rng = fastrand::Rng::with_seed(2);
    for (name, expected) in expected {
        let body = std::fs::read(fixture(&name)).unwrap();
        for longest in [1, 2, 7, 64, 500, body.len()] {
            let mut rest = &body[..];
            let pieces = std::iter::from_fn(|| {
                (!rest.is_empty()).then(|| rest.split_off(..rng.usize(1..=longest).min(rest.len())).unwrap().to_vec())
            });
            assert_eq!(as_json(read(pieces.collect())), expected, "{name} in pieces of up to {longest}");
        }
    }
}

#[test]
fn a_split_inside_a_character_or_a_line_ending_changes_nothing() {
    let body = body_of(&[json!({"reasoning_content": "héllo 🦆"}), json!({"content": "日本"})]);
    for at in 1..body.len() {
        let reply = read(vec![body[..at].to_vec(), body[at..].to_vec()]).unwrap();
        assert_eq!((&*reply.reasoning, &*reply.text), ("héllo 🦆", "日本"));
    }
}

#[test]
fn a_stream_that_ends_before_its_finish_reason_is_broken() {
    let body = std::fs::read(fixture("vllm-0.35.0/tool-call.body")).unwrap();
    let finish = memchr::memmem::find(&body, b"\"finish_reason\":\"tool_calls\"").unwrap();
    for end in (1..finish).step_by(37) {
        assert!(matches!(read(vec![body[..end].to_vec()]), Err(StreamError::Broken(_))), "cut at {end}");
    }
}

#[test]
fn calls_are_merged_whatever_comes_late_or_never() {
    let part = |index: Option<u64>, id: Option<&str>, name: Option<&str>, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let check = |deltas: &[Value], expected: &[(&str, &str, &str)]| {
        let calls = read(vec![body_of(deltas)]).unwrap().calls;
        assert_eq!(calls.iter().map(|call| (&*call.id, &*call.name, &*call.arguments)).collect::<Vec<_>>(), expected);
    };
    check(&[part(Some(0), None, None, "{}"), part(Some(0), Some("a"), Some("x"), "")], &[("a", "x", "{}")]);
    check(&[part(None, Some("a"), Some("x"), "{"), part(Some(0), None, None, "}")], &[("a", "x", "{}")]);
    check(
        &[part(Some(0), Some("a"), Some("x"), "{}"), part(Some(0), Some("b"), Some("y"), "{}")],
        &[("a", "x", "{}"), ("b", "y", "{}")],
    );
    check(&[part(None, None, Some("x"), "{}"), part(None, None, Some("x"), "{}")], &[("", "x", "{}"), ("", "x", "{}")]);
    check(&[part(Some(0), Some("a"), Some("x"), "{"), part(Some(0), Some("a"), Some("x"), "}")], &[("a", "x", "{}")]);
    let interleaved = [
        part(Some(0), Some("a"), Some("x"), "{"),
        part(Some(1), Some("b"), Some("y"), "{}"),
        part(Some(0), None, None, "}"),
    ];
    check(&interleaved, &[("a", "x", "{}"), ("b", "y", "{}")]);
}

#[test]
fn captured_errors_are_told_apart() {
    let cases = [
        ("llama.cpp-9222/overflow.body", true),
        ("vllm-0.35.0/error-overflow-chars.body", true),
        ("vllm-0.35.0/error-overflow-prompt.body", true),
        ("vllm-0.35.0-qwen3_coder/error-context-exactly-full.body", true),
        ("vllm-0.35.0-qwen3_coder/error-queue-full.body", false),
        ("vllm-0.35.0/error-max-tokens-over-window.body", false),
        ("vllm-0.35.0/error-bad-effort.body", false),
        ("vllm-0.35.0/error-unknown-model.body", false),
    ];
    for (name, overflow) in cases {
        assert_eq!(ServerError::from_body(&std::fs::read(fixture(name)).unwrap()).overflow, overflow, "{name}");
    }
}

#[test]
fn odd_counts_are_read_as_well_as_they_can_be() {
    let details = serde_json::json!({"cached_tokens": -1});
    let wire =
        serde_json::json!({"prompt_tokens": 1365.0, "completion_tokens": 1e30, "prompt_tokens_details": details});
    let expected = Usage { turns: 1, input_tokens: 1365, cached_tokens: 0, output_tokens: u32::MAX.into() };
    assert_eq!(read_usage(&wire), expected);
}
