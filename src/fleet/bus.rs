//! The connection to NATS, and what brant keeps there.

use std::path::Path;
use std::time::Duration;

use async_nats::jetstream::object_store::{self, GetErrorKind, ObjectStore};
use async_nats::jetstream::{self, kv, stream};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout, timeout_at};

use crate::config::Config;
use crate::engine::RunnerStatus;
use crate::model::{Code, Failure, Id, OrFail, Result, random_hex};

/// An offer that nobody renews is gone after this long.
pub const OFFER_LIFE: Duration = Duration::from_secs(60);
/// How long results wait for a coordinator that has died.
const MAIL_LIFE: Duration = Duration::from_secs(7 * 86_400);
const PATIENCE: Duration = Duration::from_secs(5);
const ROLL_CALL: Duration = Duration::from_millis(500);

pub struct Bus {
    pub(super) client: Client,
    pub(super) jetstream: jetstream::Context,
    pub(super) prefix: String,
    pub(super) offers: kv::Store,
    pub(super) leases: kv::Store,
    pub(super) mail: stream::Stream,
    objects: ObjectStore,
    pub(super) reconnections: watch::Receiver<()>,
    roster: Mutex<Option<(Instant, Vec<RunnerStatus>)>>,
}

pub trait OrRetry<T> {
    /// The server may be restarting, so the same call can succeed later.
    fn or_retry(self) -> Result<T>;
}

impl<T, E: std::fmt::Display> OrRetry<T> for std::result::Result<T, E> {
    fn or_retry(self) -> Result<T> {
        self.or_fail(Code::NatsFailed, "NATS")
    }
}

impl Bus {
    /// Makes the stream and the buckets where they are missing. Those that an operator has made are left as they are.
    pub async fn connect(config: &Config) -> Result<Self> {
        let (reconnected, reconnections) = watch::channel(());
        let client = dial(config, reconnected).await?;
        let (prefix, mut jetstream) = (config.nats.prefix.clone(), jetstream::new(client.clone()));
        jetstream.set_timeout(PATIENCE);
        // By hand, since the client's own way reads account figures that NATS 2.9 doesn't have.
        let bucket = async |name: &str, max_age| {
            let stream = stream::Config {
                name: format!("KV_{prefix}_{name}"),
                subjects: vec![format!("$KV.{prefix}_{name}.>")],
                max_messages_per_subject: 1,
                max_age,
                discard: stream::DiscardPolicy::New,
                allow_rollup: true,
                ..Default::default()
            };
            jetstream.get_or_create_stream(stream).await.or_retry()?;
            jetstream.get_key_value(format!("{prefix}_{name}")).await.or_retry()
        };
        let objects = async {
            let bucket = format!("{prefix}_objects");
            match jetstream.get_object_store(&bucket).await {
                Ok(found) => Ok(found),
                Err(_) => jetstream
                    .create_object_store(object_store::Config { bucket, max_age: MAIL_LIFE, ..Default::default() })
                    .await
                    .or_retry(),
            }
        };
        let mail = stream::Config {
            name: format!("{prefix}_mail"),
            subjects: vec![format!("{prefix}.mail.>")],
            max_age: MAIL_LIFE,
            duplicate_window: Duration::from_secs(3600),
            ..Default::default()
        };
        let made = async {
            let mail = jetstream.get_or_create_stream(mail).await.or_retry()?;
            Ok::<_, Failure>((
                mail,
                bucket("offers", OFFER_LIFE).await?,
                bucket("leases", MAIL_LIFE).await?,
                objects.await?,
            ))
        };
        let (mail, offers, leases, objects) = Box::pin(made)
            .await
            .map_err(|failure| failure.hint("Start nats-server with -js, and let this account use JetStream."))?;
        Ok(Self { client, jetstream, prefix, offers, leases, mail, objects, reconnections, roster: Mutex::default() })
    }

    /// The runners that answer now. All of a plan's waiting tasks share one roll call.
    pub async fn roster(&self) -> Result<Vec<RunnerStatus>> {
        let mut known = self.roster.lock().await;
        if let Some((_, runners)) = known.as_ref().filter(|(at, _)| at.elapsed() < 2 * ROLL_CALL) {
            return Ok(runners.clone());
        }
        timeout(PATIENCE, self.client.flush()).await.or_retry()?.or_retry()?;
        let (inbox, until, mut runners) =
            (self.client.new_inbox(), Instant::now() + ROLL_CALL, Vec::<RunnerStatus>::new());
        let mut answers = self.client.subscribe(inbox.clone()).await.or_retry()?;
        self.client.publish_with_reply(self.roll_call(), inbox, "".into()).await.or_retry()?;
        while let Ok(Some(answer)) = timeout_at(until, answers.next()).await {
            runners.extend(serde_json::from_slice(&answer.payload).ok());
        }
        runners.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(known.insert((Instant::now(), runners)).1.clone())
    }

    pub(super) fn roll_call(&self) -> String {
        format!("{}.runners", self.prefix)
    }

    /// Returns the object's name.
    pub(super) async fn upload(&self, ticket: &Id, mut content: impl AsyncRead + Unpin) -> Result<String> {
        let name = format!("{ticket}/{}", random_hex(12));
        Box::pin(self.objects.put(name.as_str(), &mut content)).await.or_retry().map(|_| name)
    }

    pub(super) async fn download(&self, name: &str, mut to: impl AsyncWrite + Unpin) -> Result<()> {
        let mut object = self.objects.get(name).await.map_err(|error| match error.kind() {
            GetErrorKind::NotFound | GetErrorKind::InvalidName => {
                Failure::new(Code::RunnerFailed, format!("NATS has lost {name}"))
            }
            _ => Failure::new(Code::NatsFailed, format!("NATS: {error}")),
        })?;
        let mut chunk = Vec::with_capacity(256 << 10);
        while timeout(3 * PATIENCE, object.read_buf(&mut chunk)).await.or_retry()?.or_retry()? > 0 {
            to.write_all(&chunk).await.or_fail(Code::Io, "a download")?;
            chunk.clear();
        }
        to.flush().await.or_fail(Code::Io, "a download")
    }

    /// Whatever can't be deleted expires.
    pub(super) async fn discard(&self, object: &str) {
        let _ = self.objects.delete(object).await;
    }

    /// Ends an attempt: its offer, its lease, and its mail.
    pub(super) async fn revoke(&self, ticket: &Id) {
        let mail = self.mail.purge().filter(format!("{}.mail.{ticket}.*", self.prefix));
        let _ =
            tokio::join!(self.offers.delete(ticket.as_str()), self.leases.delete(ticket.as_str()), mail.into_future());
    }
}

async fn dial(config: &Config, reconnected: watch::Sender<()>) -> Result<Client> {
    let (nats, url) = (&config.nats, config.nats.url.as_deref().unwrap_or_default());
    let file = |path: &Path| {
        let path = config.env.expand(path);
        std::fs::File::open(&path).or_fail(Code::InvalidConfig, path.display()).map(|_| path)
    };
    if nats.user.is_some() != nats.password.is_some() || nats.cert.is_some() != nats.key.is_some() {
        return Err(Failure::new(Code::InvalidConfig, "nats.user needs nats.password, and nats.cert needs nats.key"));
    }
    let mut options = ConnectOptions::new()
        .name("brant")
        .connection_timeout(PATIENCE)
        .request_timeout(Some(PATIENCE))
        .ping_interval(PATIENCE)
        .reconnect_delay_callback(|tries| Duration::from_millis(100) * tries.saturating_sub(1).min(10) as u32)
        .event_callback(move |event| {
            if event == Event::Connected {
                reconnected.send_replace(());
            }
            std::future::ready(())
        });
    if let Some(credentials) = &nats.credentials {
        options =
            options.credentials_file(file(credentials)?).await.or_fail(Code::InvalidConfig, "nats.credentials")?;
    }
    if let Some(token) = &nats.token {
        options = options.token(token.expose().to_owned());
    }
    if let Some((user, password)) = nats.user.as_ref().zip(nats.password.as_ref()) {
        options = options.user_and_password(user.clone(), password.expose().to_owned());
    }
    if let Some(ca) = &nats.ca {
        options = options.add_root_certificates(file(ca)?).require_tls(true);
    }
    if let Some((cert, key)) = nats.cert.as_ref().zip(nats.key.as_ref()) {
        options = options.add_client_certificate(file(cert)?, file(key)?).require_tls(true);
    }
    let servers: Result<Vec<ServerAddr>, _> = url.split(',').map(|server| server.trim().parse()).collect();
    Box::pin(options.connect(servers.or_fail(Code::InvalidConfig, "nats.url")?)).await.map_err(|error| {
        match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                Failure::new(Code::InvalidConfig, format!("NATS at {url} refused the login"))
                    .hint("Check nats.credentials, nats.token, or nats.user and nats.password.")
            }
            _ => Failure::new(Code::NatsFailed, format!("NATS at {url} can't be reached: {error}")),
        }
    })
}
