//! One outside MCP server, through rmcp's client.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, CallToolResult, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::config::{Config, Extension};
use crate::model::{Code, Failure, Result, digest_of};
use crate::protocols::text::{clip, printable};
use crate::sandbox::Outside;

/// Every request of the task pays for each tool's definition.
const MAX_TOOLS: usize = 64;
const MAX_DEFINITION_BYTES: usize = 64 << 10;
const MAX_DESCRIPTION_BYTES: usize = 2048;

pub struct Server {
    pub tools: Vec<Tool>,
    name: String,
    client: RunningService<RoleClient, ()>,
    call_time: Duration,
    process: Option<Process>,
}

pub struct Tool {
    /// `ext_<server>_<tool>`.
    pub name: String,
    pub own_name: String,
    pub description: String,
    pub schema: Value,
}

struct Process {
    outside: Outside,
    reading: AbortOnDropHandle<()>,
    /// The end of what it wrote on stderr.
    log: watch::Receiver<Vec<u8>>,
}

fn last_words(log: &watch::Receiver<Vec<u8>>) -> String {
    let words = printable(&String::from_utf8_lossy(&log.borrow()));
    if words.trim().is_empty() { String::new() } else { format!("; it said: {}", words.trim()) }
}

impl Server {
    pub async fn start(name: String, extension: &Extension, config: &Config) -> Result<Self> {
        let (seconds, mut process) = (config.extensions.startup_secs, None);
        let started = async {
            let client = connect(extension, config, &mut process).await?;
            let listed = client.list_all_tools().await.map_err(|error| error.to_string())?;
            let tools: Vec<_> = listed.iter().map(|tool| Tool::new(&name, tool)).collect();
            let bytes: usize = tools.iter().map(|tool| tool.description.len() + tool.schema.to_string().len()).sum();
            if tools.len() > MAX_TOOLS || bytes > MAX_DEFINITION_BYTES {
                return Err(format!(
                    "its {} tools take {bytes} bytes, and the limits are {MAX_TOOLS} and 64 KiB",
                    tools.len()
                ));
            }
            Ok((client, tools))
        };
        let late = |_| Err(format!("it gave no answer in {seconds} s"));
        match timeout(Duration::from_secs(seconds), started).await.unwrap_or_else(late) {
            Ok((client, tools)) => {
                let call_time = Duration::from_secs(config.extensions.timeout_secs);
                Ok(Self { tools, name, client, call_time, process })
            }
            Err(mut why) => {
                if let Some(Process { outside, reading, log }) = process {
                    outside.stop().await;
                    let _ = reading.await;
                    why.push_str(&last_words(&log));
                }
                Err(Failure::new(
                    Code::ExtensionFailed,
                    format!("the extension `{name}` did not start: {}", clip(&why, 1000)),
                ))
            }
        }
    }

    pub fn is_gone(&self) -> bool {
        self.client.is_transport_closed()
    }

    pub async fn call(self: Arc<Self>, tool: String, arguments: Value) -> Result<String> {
        let mut request = CallToolRequestParams::new(tool);
        request.arguments = arguments.as_object().cloned();
        let refused = |message: String| Failure::new(Code::CommandFailed, message).hint("");
        let failed = |why: String| {
            Failure::new(Code::ExtensionFailed, format!("the extension `{}` {why}", self.name))
                .hint("Go on without it.")
        };
        match timeout(self.call_time, self.client.call_tool(request)).await {
            Ok(Ok(result)) if result.is_error == Some(true) => Err(refused(text_of(&result))),
            Ok(Ok(result)) => Ok(text_of(&result)),
            Ok(Err(ServiceError::McpError(error))) => Err(refused(error.message.into_owned())),
            Ok(Err(error)) => {
                let said = self.process.as_ref().map(|process| last_words(&process.log)).unwrap_or_default();
                Err(failed(format!("failed: {}{said}", clip(&error.to_string(), 300))))
            }
            Err(_) => Err(failed(format!("gave no answer in {} s", self.call_time.as_secs()))),
        }
    }
}

async fn connect(
    extension: &Extension,
    config: &Config,
    process: &mut Option<Process>,
) -> Result<RunningService<RoleClient, ()>, String> {
    let lifecycle =
        ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::V_2026_07_28], legacy_version: None };
    if let Some(url) = &extension.url {
        let mut endpoint = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        endpoint.auth_header = extension.token.as_ref().map(|token| token.expose().to_owned());
        let http = crate::engine::http_client(url).map_err(|failure| failure.message)?;
        let transport = StreamableHttpClientTransport::with_client(http, endpoint);
        return ().serve_with_lifecycle(transport, lifecycle).await.map_err(|error| error.to_string());
    }
    let (words, mut env) = (split(extension.command.as_deref().unwrap_or_default()), config.env.clone());
    extension.env.iter().for_each(|(name, value)| env.set(name, value.expose()));
    // Not the worktree, where `npx` or `uvx` would read settings and code that a worker wrote.
    let dir = config.home.join("extensions");
    let spawned = std::fs::create_dir_all(&dir).and_then(|()| Outside::spawn(&words, &dir, &env));
    let (outside, stdin, stdout, stderr) =
        spawned.map_err(|error| format!("`{}` can't be run: {error}", words.first().map_or("", String::as_str)))?;
    let (tail, log) = watch::channel(Vec::new());
    *process = Some(Process { outside, reading: AbortOnDropHandle::new(tokio::spawn(keep_tail(stderr, tail))), log });
    ().serve_with_lifecycle((stdout, stdin), lifecycle).await.map_err(|error| error.to_string())
}

/// Keeps reading, so that the server never blocks on its log.
async fn keep_tail(mut stderr: ChildStderr, tail: watch::Sender<Vec<u8>>) {
    const KEPT: usize = 500;
    let mut chunk = vec![0; 4096];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        tail.send_modify(|tail| {
            tail.extend_from_slice(&chunk[..length]);
            tail.drain(..tail.len().saturating_sub(KEPT));
        });
    }
}

impl Tool {
    fn new(server: &str, tool: &rmcp::model::Tool) -> Self {
        let wanted = format!("ext_{server}_{}", tool.name);
        let mut name: String =
            wanted.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
        // Two names that differ only in what was replaced or cut must stay apart.
        if name.len() > 64 || name != wanted {
            name = format!("{}_{}", &name[..name.len().min(57)], &digest_of(wanted.as_bytes())[..6]);
        }
        let description = clip(tool.description.as_deref().unwrap_or_default(), MAX_DESCRIPTION_BYTES).into_owned();
        Self { name, own_name: tool.name.to_string(), description, schema: tool.schema_as_json_value() }
    }
}

/// The model reads only text. The worker bounds it.
fn text_of(result: &CallToolResult) -> String {
    let block = |block: Value| {
        let text = [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
        text.map_or_else(
            || format!("[{} content, which you can't be shown]", block["type"].as_str().unwrap_or("other")),
            str::to_owned,
        )
    };
    let blocks: Vec<_> = result.content.iter().map(|content| block(json!(content))).collect();
    match (&result.structured_content, blocks.is_empty()) {
        (Some(structured), true) => structured.to_string(),
        (None, true) => "[no output]".to_owned(),
        (_, false) => blocks.join("\n"),
    }
}

/// Splits at spaces outside double quotes. A backslash is an ordinary character, as in a Windows path.
pub fn split(line: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<String>, false);
    for c in line.chars() {
        match c {
            '"' => (is_quoted, _) = (!is_quoted, word.get_or_insert_default()),
            _ if c.is_whitespace() && !is_quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.into_iter().chain(word).collect()
}
