//! What a caller asks for: tasks, and plans of them.

use serde::{Deserialize, Serialize};

/// A graph of tasks whose work lands on one branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// Must pass on the merged tree before each landing. The default is `project.check`.
    pub check: Option<String>,
    /// Where the work lands. The default is `brant/<plan id>`.
    pub branch: Option<String>,
    /// Globs of paths that no task may change.
    pub protect: Vec<String>,
    /// Go on although the check fails before any change.
    pub allow_red_base: bool,
    /// The tasks, in the order in which they are preferred.
    pub tasks: Vec<Task>,
}

impl Plan {
    /// A plan of these tasks.
    pub fn new(tasks: impl IntoIterator<Item = Task>) -> Self {
        Self { tasks: tasks.into_iter().collect(), ..Self::default() }
    }

    /// Sets the check that guards the branch.
    #[must_use]
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.check = Some(command.into());
        self
    }
}

/// One dispatch with one concern.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Task {
    /// Unique within a plan. A lone task without one is named after its prompt.
    #[serde(default)]
    pub name: String,
    /// What to do.
    #[serde(flatten)]
    pub action: Action,
    /// Names of the tasks that must land first.
    #[serde(default)]
    pub after: Vec<String>,
    /// A glob: the task is repeated for each match, which replaces `{item}`.
    pub for_each: Option<String>,
    /// Globs of the paths that it may change. Empty means all.
    #[serde(default)]
    pub scope: Vec<String>,
    /// Its own check. A failure goes back to the worker.
    pub check: Option<String>,
    /// It lands together with its direct dependants, or not at all.
    #[serde(default)]
    pub staged: bool,
    /// Changing nothing is fine, and a lone task that changes nothing is not checked.
    #[serde(default)]
    pub allow_empty: bool,
    /// It may change nothing.
    #[serde(default)]
    pub read_only: bool,
    /// The conversation that it continues.
    pub session: Option<String>,
    /// The reasoning effort, in place of `engine.reasoning_effort`.
    pub effort: Option<String>,
    /// Limits in place of the configured ones.
    #[serde(default)]
    pub budget: Budget,
    /// Outside MCP servers whose tools the worker gets, each by its configured name or its command line.
    #[serde(default)]
    pub extensions: Vec<String>,
    /// Declared tools that the worker gets, of those in `tools.workers`.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Only a runner with all of these in its `nats.labels` takes it. Without runners they mean nothing.
    #[serde(default)]
    pub labels: Vec<String>,
    /// The file and line that declared it, for error messages.
    #[serde(skip)]
    pub(crate) origin: Option<String>,
}

impl Task {
    /// A task for the model.
    pub fn prompt(text: impl Into<String>) -> Self {
        Self::new(Action::Prompt(text.into()))
    }

    /// A shell command, run in the sandbox. It needs no model.
    pub fn run(command: impl Into<String>) -> Self {
        Self::new(Action::Run(command.into()))
    }

    /// A structural rewrite. It needs no model.
    pub fn rewrite(rewrite: Rewrite) -> Self {
        Self::new(Action::Rewrite(rewrite))
    }

    pub(crate) fn new(action: Action) -> Self {
        Self {
            name: String::new(),
            action,
            after: Vec::new(),
            for_each: None,
            scope: Vec::new(),
            check: None,
            staged: false,
            allow_empty: false,
            read_only: false,
            session: None,
            effort: None,
            budget: Budget::default(),
            extensions: Vec::new(),
            tools: Vec::new(),
            labels: Vec::new(),
            origin: None,
        }
    }

    /// Sets the name.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Adds a task that must land first.
    #[must_use]
    pub fn after(mut self, name: impl Into<String>) -> Self {
        self.after.push(name.into());
        self
    }

    /// Adds a glob of paths that it may change.
    #[must_use]
    pub fn scope(mut self, glob: impl Into<String>) -> Self {
        self.scope.push(glob.into());
        self
    }

    /// Sets its own check.
    #[must_use]
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.check = Some(command.into());
        self
    }

    /// The name of a lone task that was given none.
    pub(crate) fn default_name(&self) -> &str {
        let (Action::Prompt(text) | Action::Run(text)) = &self.action else { return "rewrite" };
        text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default()
    }

    /// Its name for a trace, which must not quote its prompt.
    pub(crate) fn traced_name(&self) -> &str {
        let quotes_it = self.default_name().starts_with(self.name.trim_end_matches('…'));
        if quotes_it { self.action.kind() } else { &self.name }
    }

    pub(crate) fn needs_model(&self) -> bool {
        matches!(self.action, Action::Prompt(_))
    }
}

/// What a task does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// The model works on these instructions.
    Prompt(String),
    /// Every match of a pattern is rewritten.
    Rewrite(Rewrite),
    /// This command runs in the sandbox.
    Run(String),
}

impl Action {
    /// `prompt`, `rewrite` or `run`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Prompt(_) => "prompt",
            Self::Rewrite(_) => "rewrite",
            Self::Run(_) => "run",
        }
    }
}

/// A structural search, and what to put in place of its matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rewrite {
    /// An ast-grep pattern and its replacement.
    Pattern {
        /// Code in which `$NAME` stands for a node and `$$$NAME` for a list.
        pattern: String,
        /// The replacement, which may use the pattern's metavariables.
        to: String,
        /// The language. Without it, each file's extension decides.
        lang: Option<String>,
    },
    /// ast-grep rules in YAML, each with a `fix`.
    Rules(String),
}

/// A task's own limits. Where one is absent, the configured one holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// Model calls.
    pub turns: Option<u32>,
    /// Tokens, in and out, over all calls.
    pub tokens: Option<u64>,
    /// Seconds of work. Waiting doesn't count.
    pub timeout_secs: Option<u64>,
}
