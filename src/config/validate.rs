//! What a setting's type can't say about it.

use super::Config;
use crate::model::{Code, Failure, Globs, Result};

impl Config {
    /// Refuses values that have the right type and still can't work.
    pub(crate) fn validate(&self) -> Result<()> {
        let Self { engine, session, sandbox, project, budget, server, extensions, tools, nats, .. } = self;
        let invalid = |message: String| Failure::new(Code::InvalidConfig, message);
        let counts = [
            ("engine.max_concurrent", Some(engine.max_concurrent as u64)),
            ("engine.context_tokens", engine.context_tokens),
            ("engine.requests_per_minute", engine.requests_per_minute),
            ("engine.tokens_per_minute", engine.tokens_per_minute),
            ("engine.first_token_secs", Some(engine.first_token_secs)),
            ("engine.startup_secs", Some(engine.startup_secs)),
            ("engine.stall_secs", Some(engine.stall_secs)),
            ("sandbox.command_timeout_secs", Some(sandbox.command_timeout_secs)),
            ("sandbox.max_processes", Some(sandbox.max_processes as u64)),
            ("project.check_timeout_secs", Some(project.check_timeout_secs)),
            ("budget.turns", Some(budget.turns.into())),
            ("budget.workers", Some(budget.workers as u64)),
            ("session.roll_after", Some(session.roll_after as u64)),
            ("server.idle_secs", Some(server.idle_secs)),
            ("server.max_jobs", Some(server.max_jobs as u64)),
            ("extensions.startup_secs", Some(extensions.startup_secs)),
            ("extensions.timeout_secs", Some(extensions.timeout_secs)),
            ("nats.lease_secs", Some(nats.lease_secs.into())),
            ("budget.tokens", budget.tokens),
            ("budget.timeout_secs", Some(budget.timeout_secs)),
        ];
        if let Some((key, _)) = counts.iter().find(|(_, value)| *value == Some(0)) {
            return Err(invalid(format!("{key} can't be 0")).hint("Set it to 1 or more, or leave it out."));
        }
        let is_http = |url: &str| reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if let Some(server) = engine.servers().find(|server| !is_http(&server.url)) {
            let message = format!("the engine's URL `{}` is not an HTTP address", server.url);
            return Err(invalid(message).hint("Write it like http://127.0.0.1:8000/v1."));
        }
        if engine.api_key.as_ref().is_some_and(|key| !key.expose().bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(invalid("engine.api_key holds a space, a line break or a character outside ASCII".into()));
        }
        if let Some(key) = ["model", "messages", "tools", "stream"].iter().find(|key| engine.extra.contains_key(**key))
        {
            return Err(
                invalid(format!("engine.extra can't set `{key}`")).hint("Remove it: brant sends that field itself.")
            );
        }
        if let Some(path) = sandbox
            .read
            .iter()
            .chain(&sandbox.write)
            .chain(&sandbox.setup_read)
            .chain(&server.roots)
            .chain([&tools.file, &nats.credentials, &nats.ca, &nats.cert, &nats.key].into_iter().flatten())
            .find(|path| !path.is_absolute() && !path.starts_with("~"))
        {
            return Err(invalid(format!("the path `{}` is relative", path.display())).hint("Start it with / or ~/."));
        }
        if !(0.0..=86_400.0).contains(&server.sync_window_secs) {
            return Err(invalid("server.sync_window_secs is not between 0 and 86,400".into()));
        }
        if let Some((name, _)) = extensions
            .servers
            .iter()
            .find(|(_, server)| server.url.as_deref().is_some_and(|url| server.command.is_some() || !is_http(url)))
        {
            return Err(invalid(format!("the extension `{name}` needs either a `command` or an HTTP `url`")));
        }
        if nats.url.as_ref().is_some_and(|url| url.contains('@')) {
            return Err(
                invalid("nats.url holds a login".into()).hint("Move it to nats.token, or nats.user and nats.password.")
            );
        }
        if nats.prefix.is_empty()
            || !nats.prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        {
            return Err(invalid("nats.prefix is not a plain word".into()).hint("Use letters, digits, _ and -."));
        }
        let is_word = |text: &&String| {
            (1..=100).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "._:-".contains(c))
        };
        if let Some(text) = nats.labels.iter().chain(&nats.name).find(|text| !is_word(text)) {
            return Err(invalid(format!("`{text}` can't be a runner's name or label"))
                .hint("Use up to 100 letters, digits and `._:-`."));
        }
        if project.digest_bytes < 256 {
            return Err(
                invalid("project.digest_bytes is too small to say anything".into()).hint("Set it to 256 or more.")
            );
        }
        if project.check.as_ref().is_some_and(|check| check.trim().is_empty()) {
            return Err(invalid("project.check is empty, so it could never fail".into())
                .hint("Give a command, or leave it out."));
        }
        Globs::new(&project.protect).and(Globs::new(&project.shared)).map(drop)
    }
}
