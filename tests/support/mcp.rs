//! An MCP client that speaks raw JSON-RPC to `brant mcp`, and a handle on a project's daemon.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::{Project, eventually, text};

pub struct Mcp {
    pub child: Child,
    pub notifications: Vec<Value>,
    /// Sent with every request.
    pub meta: Value,
    output: BufReader<ChildStdout>,
    requests: u64,
}

impl Project {
    pub fn mcp(&self, toolsets: &str) -> Mcp {
        let mut client = self.mcp_without_handshake(toolsets);
        client.initialize("2025-06-18");
        client
    }

    pub fn mcp_without_handshake(&self, toolsets: &str) -> Mcp {
        let mut command = self.command(env!("CARGO_BIN_EXE_brant"));
        let mut child = command.args(["mcp", "--toolset", toolsets]).stdin(Stdio::piped()).spawn().unwrap();
        Mcp {
            output: BufReader::new(child.stdout.take().unwrap()),
            child,
            notifications: Vec::new(),
            meta: json!({}),
            requests: 0,
        }
    }

    /// The daemon that has most lately made itself known.
    pub fn daemon(&self) -> Daemon {
        let read = |name: &str| std::fs::read_to_string(self.top.join("state/daemon").join(name));
        eventually("a daemon listens", || read("info.json").is_ok());
        let info: Value = serde_json::from_str(&read("info.json").unwrap()).unwrap();
        Daemon {
            url: format!("http://127.0.0.1:{}", info["port"]),
            pid: info["pid"].as_i64().unwrap() as i32,
            token: read("token").unwrap(),
        }
    }

    /// Runs `brant serve` until the project is dropped.
    pub fn serve(&self, arguments: &[&str]) -> Daemon {
        let mut child = self.spawn(&[&["serve"], arguments].concat());
        let mut errors = BufReader::new(child.stderr.take().unwrap()).lines();
        let first = errors.next().unwrap().unwrap();
        assert!(first.starts_with("Listening"), "{first}");
        std::thread::spawn(move || (errors.count(), child.wait()));
        self.daemon()
    }

    /// What a plain shell prints for `command`.
    pub fn shell(&self, command: &Value) -> Child {
        std::process::Command::new("/bin/sh")
            .args(["-c", text(command)])
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }
}

impl Mcp {
    pub fn initialize(&mut self, version: &str) -> Value {
        let hello =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let reply = self.request("initialize", hello);
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        reply["result"].clone()
    }

    pub fn send(&mut self, message: Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        (self.requests, params["_meta"]) = (self.requests + 1, self.meta.clone());
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        loop {
            let mut line = String::new();
            self.output.read_line(&mut line).unwrap();
            match serde_json::from_str::<Value>(&line).unwrap_or_else(|_| panic!("not protocol: {line:?}")) {
                reply if reply["id"] == id => return reply,
                other => self.notifications.push(other),
            }
        }
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    pub fn result(&mut self, tool: &str, arguments: Value) -> Value {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(reply["result"]["content"].as_array().map(Vec::len), Some(1), "{reply}");
        reply["result"].clone()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.result(tool, arguments);
        assert_eq!(result["isError"], false, "{result:#}");
        result["structuredContent"].clone()
    }

    /// The error of a call that must fail.
    #[track_caller]
    pub fn error(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.result(tool, arguments);
        assert_eq!(result["isError"], true, "{result:#}");
        result["structuredContent"]["error"].clone()
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
    }
}

pub struct Daemon {
    pub url: String,
    pub token: String,
    pub pid: i32,
}

impl Daemon {
    /// A request without the token.
    pub fn request(&self, method: &str, path: &str) -> reqwest::blocking::RequestBuilder {
        let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap();
        http.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub fn text(&self, path: &str) -> String {
        self.request("GET", path).bearer_auth(&self.token).send().unwrap().text().unwrap()
    }

    pub fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    pub fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let response = self.request("POST", path).bearer_auth(&self.token).json(&body).send().unwrap();
        (response.status().as_u16(), response.json().unwrap())
    }

    pub fn is_alive(&self) -> bool {
        std::fs::read(format!("/proc/{}/cmdline", self.pid)).is_ok_and(|words| !words.is_empty())
    }

    pub fn kill(&self) {
        rustix::process::kill_process(rustix::process::Pid::from_raw(self.pid).unwrap(), rustix::process::Signal::KILL)
            .unwrap();
        eventually("the daemon is gone", || !self.is_alive());
    }
}

/// A program from the Python environment that `.ci/run` makes.
pub fn python_program(name: &str) -> String {
    let path = format!("{}/target/python/bin/{name}", env!("CARGO_MANIFEST_DIR"));
    assert!(std::path::Path::new(&path).exists(), "{path} is missing: .ci/run installs it");
    path
}

pub fn test_program(name: &str) -> String {
    format!("{}/tests/programs/{name}", env!("CARGO_MANIFEST_DIR"))
}
