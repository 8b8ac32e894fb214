//! How an orchestrator starts, and what the embedding program adds to it.

use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;

use super::handle::Orchestrator;
use crate::actors::root::Root;
use crate::agent::tools::Toolbox;
use crate::config::Config;
use crate::embedding::{CustomTool, Handover, Hook, Hooks, Proposal, ToolResult};
use crate::engine::{ModelClient, Transport};
use crate::git;
use crate::job::Services;
use crate::model::{Code, OrFail, Result};
use crate::store::Store;

impl Orchestrator {
    /// Starts one with the built-in tools.
    pub async fn start(config: Config) -> Result<Self> {
        Self::builder(config).start().await
    }

    /// Sets one up.
    pub fn builder(config: Config) -> Builder {
        Builder {
            config,
            tools: Vec::new(),
            hooks: Hooks::default(),
            transport: Transport::default(),
            is_daemon: false,
        }
    }
}

/// Sets up an [`Orchestrator`].
#[derive(Debug)]
pub struct Builder {
    config: Config,
    tools: Vec<CustomTool>,
    hooks: Hooks,
    transport: Transport,
    pub(crate) is_daemon: bool,
}

impl Builder {
    /// Gives every worker one more tool.
    #[must_use]
    pub fn tool(mut self, tool: CustomTool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Has `judge` see each of a model's tool calls before it runs. The model reads a refusal's reason.
    /// The wait, for a person too, doesn't count against the task's time.
    #[must_use]
    pub fn approve<F>(mut self, judge: impl Fn(Proposal) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.hooks.approve = Some(Hook::new(judge));
        self
    }

    /// Has `judge` see each tool's result, and give the text that the model reads in its place.
    /// With an error, the model reads that reason, and is asked to mend what the call did.
    #[must_use]
    pub fn after_tool<F>(mut self, judge: impl Fn(ToolResult) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        self.hooks.after_tool = Some(Hook::new(judge));
        self
    }

    /// Has `judge` see each task's work once that has passed the task's own check. An error returns the work to the
    /// model with that reason, up to `budget.repairs` times. Then the task fails with `hook_refused`.
    #[must_use]
    pub fn on_finish<F>(mut self, judge: impl Fn(Handover) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.hooks.on_finish = Some(Hook::new(judge));
        self
    }

    /// Has `judge` see each task's work after all checks, just before the branch moves. An error returns the work to
    /// its task with that reason, as a failed check would.
    #[must_use]
    pub fn before_landing<F>(mut self, judge: impl Fn(Handover) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.hooks.before_landing = Some(Hook::new(judge));
        self
    }

    /// Sends the engine's requests through this client, as for a proxy, a private authority or headers of your own.
    /// It should have no total timeout, since a reply may take many minutes.
    #[must_use]
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.transport = Transport::Http(client);
        self
    }

    /// Asks `client` for replies, in place of a server. `engine.model` and `engine.context_tokens` must be set.
    #[must_use]
    pub fn model_client(mut self, client: impl ModelClient) -> Self {
        self.transport = Transport::Own(Arc::new(client));
        self
    }

    /// Opens the journal and starts the shared actors. The engine is not asked anything yet.
    pub async fn start(self) -> Result<Orchestrator> {
        let Self { mut config, tools, hooks, transport, is_daemon } = self;
        config.validate()?;
        // The journal holds prompts and source code.
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&config.home);
        let home = made.and_then(|()| config.home.canonicalize()).or_fail(Code::InvalidConfig, config.home.display());
        config.home = home.map_err(|failure| failure.hint("Set BRANT_HOME to a folder that you can write."))?;
        let store = Store::open(&config.home).await?;
        git::undo_interrupted(&store).await?;
        let root = Root::start(store.clone(), Toolbox::new(tools)?).await?;
        let mut services = Services::new(config, store);
        services.hooks = Arc::new(hooks);
        services.transport = transport;
        Ok(Orchestrator::new(root, services, is_daemon))
    }
}
