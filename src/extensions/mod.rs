//! Outside MCP servers, whose tools workers can use. They run outside the sandbox, so the user's
//! configuration decides which may start.

mod server;

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::Mutex;

pub use server::Server;

use self::server::split;
use crate::config::{Config, Extension, ExtensionsConfig};
use crate::model::{Code, Failure, Result};
use crate::protocols::text::{clip, some_of};

/// The servers of one job. Each starts when a task first asks for it, and all end with the job.
#[derive(Default)]
pub struct Extensions(DashMap<String, Arc<Mutex<LastStart>>>);

type LastStart = Option<Result<Arc<Server>>>;

impl Extensions {
    /// One that has died is started again. One that never started is not, since every task would wait for it.
    pub async fn connect(&self, asked: &str, config: &Config) -> Result<Arc<Server>> {
        let (name, extension) = find(asked, &config.extensions)?;
        let slot = self.0.entry(extension.command.clone().unwrap_or_default() + &name).or_default().clone();
        let mut slot = slot.lock().await;
        match slot.clone().filter(|known| !known.as_ref().is_ok_and(|server| server.is_gone())) {
            Some(known) => known,
            None => slot.insert(Box::pin(Server::start(name, &extension, config)).await.map(Arc::new)).clone(),
        }
    }
}

/// The name and definition of the server that a task asks for, by name or by command line.
pub fn find(asked: &str, config: &ExtensionsConfig) -> Result<(String, Extension)> {
    let words = split(asked);
    let is_it = |name: &str, server: &Extension| {
        name == asked || server.command.as_deref().is_some_and(|own| split(own) == words)
    };
    let allowed = || config.servers.iter().filter(|(_, server)| !server.disabled);
    if let Some((name, server)) = allowed().find(|(name, server)| is_it(name, server)) {
        return Ok((name.clone(), server.clone()));
    }
    let is_disabled = config.servers.iter().any(|(name, server)| is_it(name, server));
    if config.allow_any && !is_disabled && !words.is_empty() {
        return Ok((name_of(&words), Extension { command: Some(asked.to_owned()), ..Extension::default() }));
    }
    let names: Vec<_> = allowed().map(|(name, _)| name).collect();
    let message =
        format!("the extension `{}` is not among those that the user allows: {}", clip(asked, 200), some_of(&names));
    Err(Failure::new(Code::NotAllowed, message)
        .hint("Use one of those, or have the user add it under [extensions.servers] in ~/.config/brant/config.toml."))
}

/// The package or script that a command line runs.
fn name_of(words: &[String]) -> String {
    const LAUNCHERS: &[&str] = &["npx", "uvx", "bunx", "node", "python", "python3", "uv", "run", "sh", "bash", "env"];
    let files = words.iter().filter(|word| !word.starts_with('-')).filter_map(|word| word.rsplit('/').next());
    let mut stems = files.filter_map(|file| file.split(['.', '@']).next());
    stems.find(|stem| !stem.is_empty() && !LAUNCHERS.contains(stem)).unwrap_or("server").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_user_allows_is_found() {
        let mut config = Config::defaults("").extensions;
        let name = |asked: &str, config: &ExtensionsConfig| {
            find(asked, config).map(|(name, _)| name).map_err(|failure| failure.code)
        };
        assert_eq!(name("search", &config), Ok("search".into()));
        assert_eq!(name(r#"npx  -y "@upstash/context7-mcp""#, &config), Ok("context7".into()));
        assert_eq!(name("uvx free-search-mcp --more", &config), Err(Code::NotAllowed));
        config.allow_any = true;
        config.servers.get_mut("search").unwrap().disabled = true;
        assert_eq!(name("npx -y @scope/notes@1.2 /data", &config), Ok("notes".into()));
        assert_eq!(name("uvx free-search-mcp", &config), Err(Code::NotAllowed));
        assert_eq!(split(r#"a "b c"d "" C:\x"#), ["a", "b cd", "", r"C:\x"]);
    }
}
