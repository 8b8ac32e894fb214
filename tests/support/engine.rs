//! A scripted model server on loopback. Each request has a thread, so a script may block.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Gate;

pub const MODELS: &str = r#"{"data": [{"id": "scripted", "max_model_len": 200000}]}"#;

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub raw: Vec<u8>,
    pub body: Value,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn contents(&self, role: &str) -> Vec<&str> {
        self.messages()
            .iter()
            .filter(|message| message["role"] == role)
            .map(|message| message["content"].as_str().unwrap())
            .collect()
    }

    pub fn is_warm_up(&self) -> bool {
        self.body["tools"].is_null()
    }

    /// The first line of the first user message.
    pub fn task(&self) -> &str {
        self.contents("user")[0].lines().next().unwrap()
    }

    /// How many replies the conversation has had.
    pub fn turn(&self) -> usize {
        self.contents("assistant").len()
    }

    pub fn last(&self) -> &str {
        self.messages().last().unwrap()["content"].as_str().unwrap()
    }
}

#[derive(Clone)]
pub enum Reply {
    Stream {
        deltas: Vec<Value>,
        finish: &'static str,
    },
    Http {
        status: u16,
        headers: &'static str,
        body: String,
    },
    /// Closes the connection without a word.
    Reset,
    /// Sends one token, then only keep-alives, and arrives at the gate when the client hangs up.
    Hang(Gate),
    /// Sends one phrase for as long as the client listens.
    Ramble,
}

pub fn say(text: &str) -> Reply {
    Reply::Stream { deltas: vec![json!({"reasoning": "Thinking."}), json!({"content": text})], finish: "stop" }
}

pub fn calls(calls: &[(&str, Value)]) -> Reply {
    let delta = |(index, (name, arguments)): (usize, &(&str, Value))| {
        let arguments = arguments.as_str().map_or(arguments.to_string(), str::to_owned);
        json!({"tool_calls": [{"index": index, "id": format!("call_{index}"), "function": {"name": name, "arguments": arguments}}]})
    };
    let deltas = std::iter::once(json!({"reasoning": "Thinking."})).chain(calls.iter().enumerate().map(delta));
    Reply::Stream { deltas: deltas.collect(), finish: "tool_calls" }
}

pub fn call(name: &str, arguments: Value) -> Reply {
    calls(&[(name, arguments)])
}

pub fn bash(command: &str) -> Reply {
    call("bash", json!({"command": command}))
}

pub fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({"path": path, "content": content}))
}

pub fn http_error(status: u16, message: &str) -> Reply {
    Reply::Http { status, headers: "", body: json!({"error": {"message": message}}).to_string() }
}

/// The reply for this turn of a conversation, and after the last one "Done."
pub fn steps(request: &Request, replies: &[Reply]) -> Reply {
    replies.get(request.turn()).cloned().unwrap_or_else(|| say("Done."))
}

pub struct Server {
    pub url: String,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(answer: impl Fn(Request, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), stopped: Arc::default() };
        let (answer, stopped) = (Arc::new(answer), server.stopped.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take_while(|_| !stopped.load(SeqCst)) {
                let answer = answer.clone();
                std::thread::spawn(move || read_request(&stream).map(|request| answer(request, &mut stream)));
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?.to_owned();
    let headers: HashMap<_, _> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut raw = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut raw).ok()?;
    Some(Request { path, headers, body: serde_json::from_slice(&raw).unwrap_or_default(), raw })
}

pub fn respond(stream: &mut TcpStream, status: u16, headers: &str, body: &str) {
    let _ =
        stream.write_all(format!("HTTP/1.1 {status} Scripted\r\nConnection: close\r\n{headers}\r\n{body}").as_bytes());
}

/// It has only `/v1/models` and `/v1/chat/completions`.
pub struct Engine {
    pub url: String,
    state: Arc<State>,
    _server: Server,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<Request>>,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
}

impl Engine {
    pub fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let state = Arc::new(State::default());
        let shared = state.clone();
        let server = Server::start(move |request, stream| match request.path.as_str() {
            "/v1/models" => respond(stream, 200, "", MODELS),
            "/v1/chat/completions" => {
                shared.requests.lock().unwrap().push(request.clone());
                shared.peak.fetch_max(shared.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
                let reply = script(&request);
                shared.in_flight.fetch_sub(1, SeqCst);
                send(stream, &request, reply);
            }
            _ => respond(stream, 404, "", r#"{"detail": "Not Found"}"#),
        });
        Self { url: format!("{}/v1", server.url), state, _server: server }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    /// The most requests that were ever in flight together.
    pub fn peak(&self) -> usize {
        self.state.peak.load(SeqCst)
    }

    /// The tool results in the last request.
    pub fn results(&self) -> Vec<String> {
        self.requests().last().unwrap().contents("tool").into_iter().map(str::to_owned).collect()
    }
}

pub fn thought(text: &str) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": {"reasoning": text}}]}))
}

pub fn send(stream: &mut TcpStream, request: &Request, reply: Reply) {
    match reply {
        Reply::Http { status, headers, body } => respond(stream, status, headers, &body),
        Reply::Reset => {}
        Reply::Hang(hung_up) => {
            respond(stream, 200, "", &thought("Hm"));
            while stream.write_all(b": keep-alive\n\n").is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            hung_up.arrive();
        }
        Reply::Ramble => {
            respond(stream, 200, "", "");
            while stream.write_all(thought("But wait. ").as_bytes()).is_ok() {}
        }
        Reply::Stream { deltas, finish } => {
            let usage = json!({"prompt_tokens": request.raw.len() / 4, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 5}});
            let end =
                [json!({"choices": [{"delta": {}, "finish_reason": finish}]}), json!({"choices": [], "usage": usage})];
            let chunks = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).chain(end);
            respond(
                stream,
                200,
                "",
                &(chunks.map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + "data: [DONE]\n\n"),
            );
        }
    }
}
