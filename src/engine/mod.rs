//! The HTTP client for one model server. It makes single attempts: the caller decides about retries.

mod control;
mod model;
mod own;
mod roster;

pub use roster::RunnerStatus;
#[cfg(any(feature = "cli", feature = "nats"))]
pub use roster::all_failed;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Body, RequestBuilder, Response, Url};
use tokio::time::timeout;

pub use control::{EngineState, EngineStatus};
pub use model::{Model, model_of};
pub use own::{ModelClient, ModelError, ModelRequest, ReplyPart, ReplyParts};

use crate::config::{Config, EngineConfig, Environment, Replica, Secret};
use crate::model::{Code, Failure, OrFail, Result};
use crate::protocols::chat::ServerError;
use crate::protocols::stream::{Reply, ReplyStream, StreamError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(10);
/// vLLM closes an idle connection after 5 s, and a request that races with that is lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_BODY_BYTES: usize = 8 << 20;
/// By these, routers keep a conversation on one engine. Unlike a field, an unknown header upsets no server.
const SESSION_HEADERS: [&str; 3] = ["x-session-id", "x-session-affinity", "x-smg-routing-key"];

#[derive(Clone, Debug)]
pub struct Client(Arc<Server>);

impl std::ops::Deref for Client {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}

/// How the model is reached.
#[derive(Clone, Default)]
pub enum Transport {
    #[default]
    Usual,
    Http(reqwest::Client),
    Own(Arc<dyn ModelClient>),
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Usual => "Usual",
            Self::Http(_) => "Http",
            Self::Own(_) => "Own",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Server {
    transport: Transport,
    http: reqwest::Client,
    /// Without `/v1`.
    root: String,
    config: EngineConfig,
    server: Replica,
    /// For the user's start and stop commands.
    env: Environment,
    log: PathBuf,
}

/// What a request's headers say of it.
#[derive(Default)]
pub struct Labels<'a> {
    pub traceparent: Option<String>,
    pub conversation: Option<&'a str>,
}

/// Why one attempt failed.
#[derive(Debug)]
pub enum Fault {
    /// It may work next time.
    Passing { failure: Failure, retry_after: Option<Duration> },
    /// It never will.
    Final(Failure),
}

impl Fault {
    fn passing(code: Code, message: String) -> Self {
        Self::Passing { failure: Failure::new(code, message), retry_after: None }
    }

    pub fn into_failure(self) -> Failure {
        let (Self::Passing { failure, .. } | Self::Final(failure)) = self;
        failure
    }
}

impl From<ModelError> for Fault {
    fn from(error: ModelError) -> Self {
        match error {
            ModelError::Passing { message, retry_after } => {
                Self::Passing { failure: Failure::new(Code::EngineFailed, message), retry_after }
            }
            ModelError::Overflow(message) => Self::Final(Failure::new(Code::ContextOverflow, message)),
            ModelError::Final(message) => Self::Final(Failure::new(Code::EngineRefused, message)),
        }
    }
}

pub fn http_client(url: &str) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(IDLE_TIMEOUT);
    if url.starts_with("http:") {
        // Plain HTTP is a local server: no proxy should see it, and loading certificates takes time.
        builder = builder.no_proxy().tls_certs_only([]);
    }
    builder.build().or_fail(Code::InvalidConfig, "the HTTP client")
}

impl Client {
    /// One for each configured server.
    pub fn all(config: &Config, transport: &Transport) -> Result<Vec<Self>> {
        config.engine.servers().map(|server| Self::new(server, config, transport)).collect()
    }

    fn new(server: Replica, config: &Config, transport: &Transport) -> Result<Self> {
        let url = Url::parse(&server.url).or_fail(Code::InvalidConfig, "engine.url")?;
        let root = url.as_str().trim_end_matches('/');
        let root = root.strip_suffix("/v1").unwrap_or(root).to_owned();
        let http = match transport {
            Transport::Http(given) => given.clone(),
            Transport::Usual | Transport::Own(_) => http_client(url.as_str())?,
        };
        Ok(Self(Arc::new(Server {
            transport: transport.clone(),
            http,
            root,
            config: config.engine.clone(),
            server,
            env: config.env.clone(),
            log: config.home.join("engine.log"),
        })))
    }

    pub fn with_key(&self, key: Secret) -> Self {
        let mut server = Server::clone(self);
        server.config.api_key = Some(key);
        Self(Arc::new(server))
    }

    /// Whether the embedding program answers in place of a server.
    fn is_own(&self) -> bool {
        matches!(self.transport, Transport::Own(_))
    }

    /// The server's address without any password, for messages.
    pub fn address(&self) -> String {
        let mut url = Url::parse(&self.root).ok();
        url.iter_mut().for_each(|url| _ = url.set_password(None));
        format!("{}/v1", url.as_ref().map_or("", Url::as_str).trim_end_matches('/'))
    }

    /// Streams one completion. Dropping the future closes the connection, which aborts the request.
    /// `go_on` sees the reply as it grows, and can cut it off.
    pub async fn complete(
        &self,
        parts: Vec<Bytes>,
        Labels { traceparent, conversation }: Labels<'_>,
        go_on: &mut (dyn FnMut(&Reply) -> bool + Send),
    ) -> Result<Reply, Fault> {
        if let Transport::Own(client) = &self.transport {
            let request = ModelRequest {
                body: serde_json::from_slice(&parts.concat())
                    .or_fail(Code::Crashed, "a request")
                    .map_err(Fault::Final)?,
                conversation: conversation.map(str::to_owned),
                traceparent,
                api_key: self.config.api_key.as_ref().map(|key| key.expose().to_owned()),
            };
            return Ok(own::gather(client.complete(request), go_on).await?);
        }
        let mut request = self
            .http
            .post(format!("{}/v1/chat/completions", self.root))
            .header(CONTENT_TYPE, "application/json")
            .header(CONTENT_LENGTH, parts.iter().map(Bytes::len).sum::<usize>())
            .body(Body::wrap_stream(futures_util::stream::iter(parts.into_iter().map(Ok::<_, std::io::Error>))));
        if let Some(traceparent) = traceparent {
            request = request.header("traceparent", traceparent);
        }
        if let Some(conversation) = conversation {
            request = SESSION_HEADERS.iter().fold(request, |request, name| request.header(*name, conversation));
        }
        // The first token has no deadline here: the request may be queued, and the engine actor watches for a hang.
        let mut stream = ReplyStream::new(accepted(self.send(request).await?).await?.bytes_stream());
        let mut more = stream.advance().await.map_err(stream_fault)?;
        let patience = Duration::from_secs(self.config.first_token_secs.max(self.config.stall_secs)).saturating_mul(2);
        while more {
            if !go_on(stream.so_far()) {
                return Ok(Reply { cut_off: true, ..stream.into_reply() });
            }
            let lost = |_| {
                Fault::passing(Code::EngineFailed, "the engine went on with other replies and left this one".into())
            };
            more = timeout(patience, stream.advance()).await.map_err(lost)?.map_err(stream_fault)?;
        }
        Ok(stream.into_reply())
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Response, Fault> {
        if let Some(key) = &self.config.api_key {
            request = request.bearer_auth(key.expose());
        }
        request.send().await.map_err(|error| {
            let code =
                if error.is_connect() || error.is_timeout() { Code::EngineUnreachable } else { Code::EngineFailed };
            let error = error.without_url();
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
            Fault::passing(
                code,
                format!("the engine at {} doesn't answer: {}", self.address(), cause.unwrap_or(&error)),
            )
        })
    }
}

async fn accepted(response: Response) -> Result<Response, Fault> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| parse_retry_after(value.to_str().ok()?));
    let error = ServerError::from_body(&body(response).await);
    let failure = |code| Failure::new(code, format!("the engine answered {status}: {}", error.message));
    Err(match status.as_u16() {
        _ if error.overflow => Fault::Final(failure(Code::ContextOverflow)),
        408 | 429 | 500.. => Fault::Passing { failure: failure(Code::EngineFailed), retry_after },
        401 | 403 => Fault::Final(
            failure(Code::InvalidConfig).hint("Set engine.api_key (BRANT_ENGINE__API_KEY) to the server's key."),
        ),
        404 if error.message.contains("model") => Fault::Final(failure(Code::UnknownModel)),
        _ if error.message.contains("enable-auto-tool-choice") => Fault::Final(
            failure(Code::EngineRefused)
                .hint("Start vLLM with --enable-auto-tool-choice and your model's --tool-call-parser."),
        ),
        _ if error.message.contains("reasoning_effort") || error.message.contains("reasoning effort") => Fault::Final(
            failure(Code::EngineRefused)
                .hint("Use an effort that the model knows, or set engine.reasoning_effort = \"\" to send none."),
        ),
        _ => Fault::Final(failure(Code::EngineRefused)),
    })
}

fn parse_retry_after(value: &str) -> Option<Duration> {
    let seconds = value.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok())
}

fn stream_fault(error: StreamError) -> Fault {
    match error {
        StreamError::Server(error) if error.overflow => {
            Fault::Final(Failure::new(Code::ContextOverflow, error.message))
        }
        StreamError::Server(error) => {
            Fault::passing(Code::EngineFailed, format!("the engine failed in mid-reply: {}", error.message))
        }
        StreamError::Broken(why) => Fault::passing(Code::EngineFailed, why),
    }
}

/// As much of a body as arrives, up to a bound.
async fn body(mut response: Response) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < MAX_BODY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend_from_slice(&chunk);
    }
    bytes
}
