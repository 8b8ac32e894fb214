//! What a caller asks for: tasks, and plans of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::{Item, Source, Sweep};

/// A graph of tasks whose work lands on one branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// For lists and the page. It will do in place of the plan's id.
    #[serde(default)]
    pub name: Option<String>,
    /// Must pass on the merged tree before each landing. The default is `project.check`.
    pub check: Option<String>,
    /// May fail before the work. The plan completes only if it passes on the tip.
    #[serde(default)]
    pub goal: Option<String>,
    /// What becomes of work that weakens its check. By default that is a warning, unless it silences a finding.
    #[serde(default)]
    pub guards: Option<Guards>,
    /// Where the work lands. The default is `brant/<plan id>`.
    pub branch: Option<String>,
    /// Globs of paths that no task may change.
    pub protect: Vec<String>,
    /// Go on although the check fails before any change.
    pub allow_red_base: bool,
    /// The tasks, in the order in which they are preferred.
    pub tasks: Vec<Task>,
}

/// What becomes of work that passes by weakening its check, once its worker has been told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Guards {
    /// It lands, with a warning.
    Warn,
    /// It fails.
    Refuse,
}

/// Work until a command passes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fix {
    /// A compiler, linter or test command. Each file that it names gets a worker.
    pub command: String,
    /// Must pass before work lands. The default is `project.check`.
    pub check: Option<String>,
    /// What to tell each worker besides its findings.
    pub prompt: Option<String>,
    /// Globs of what each worker may change. The default is its own file, or any for a failed test.
    #[serde(default)]
    pub scope: Vec<String>,
}

impl Fix {
    /// For this command.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }
}

impl From<Fix> for Plan {
    fn from(Fix { command, check, prompt, scope }: Fix) -> Self {
        let prompt =
            prompt.unwrap_or_else(|| "Mend what is reported in {item}, and change no more than that needs.".into());
        let task = Task { scope, ..Task::prompt(prompt).named("fix").for_each_finding(&command) };
        Self {
            name: Some("fix".into()),
            check,
            goal: Some(command),
            guards: Some(Guards::Refuse),
            allow_red_base: true,
            ..Self::new([task])
        }
    }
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

/// One dispatch with one concern. In JSON it has exactly one of `prompt`, `rewrite` and `run`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// The task is repeated for each file in which this finds something, round after round, until it finds nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Sweep>,
    /// The most rounds of a `sweep`. The default is 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rounds: Option<u32>,
    /// This many of a `for_each` or a `sweep` go first. If none succeeds, the rest never start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pilot: Option<usize>,
    /// How often it may be tried from a clean start. The default is once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// A second worker judges the diff against the prompt, with these further instructions, which may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<String>,
    /// It may add suppressions, remove tests and change the check's settings, with no warning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_weakening: bool,
    /// A JSON Schema that its answer must fit. The answer is then the outcome's `output`.
    /// In a plan it may also be a string, which names a file of the repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<serde_json::Value>,
    /// One of the user's `[engines.NAME]`, in place of `[engine]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    /// The engine of the last of several attempts, in place of `budget.last_engine`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_engine: Option<String>,
    /// Its commit's subject, and perhaps a body. `{item}` is replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The items of its `for_each` or `sweep` end up in one commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub squash: bool,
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
    /// Why its plan added it while running, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub(crate) added: Option<Added>,
    /// The file and line that declared it, for error messages.
    #[serde(skip)]
    pub(crate) origin: Option<String>,
}

/// A task that no plan file has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Added {
    /// It mends some findings of a sweep.
    Item(Box<Item>),
    /// It makes a staged group pass.
    Closing,
    /// It mends a tip that passed only on cached build output.
    CleanBuild,
    /// It puts a commit of the user's back on a branch that is being rebuilt.
    ByHand,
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
            sweep: None,
            rounds: None,
            pilot: None,
            attempts: None,
            review: None,
            allow_weakening: false,
            output_schema: None,
            engine: None,
            last_engine: None,
            message: None,
            squash: false,
            added: None,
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

    /// Asks for an answer of type `T`, which [`Outcome::output_as`](super::Outcome::output_as) then gives.
    #[must_use]
    pub fn output<T: JsonSchema>(mut self) -> Self {
        self.output_schema = Some(schemars::schema_for!(T).into());
        self
    }

    /// Repeats it for each file that `command` reports something in, until it reports nothing.
    #[must_use]
    pub fn for_each_finding(mut self, command: impl Into<String>) -> Self {
        self.sweep = Some(Sweep::new(Source::Command(command.into())));
        self
    }

    /// A task that finishes this one's work, with the same model and limits.
    pub(crate) fn follow_up(&self, prompt: String, why: Added) -> Self {
        let Self { effort, budget, labels, engine, last_engine, attempts, allow_weakening, .. } = self.clone();
        Self {
            effort,
            budget,
            labels,
            engine,
            last_engine,
            attempts,
            allow_weakening,
            added: Some(why),
            ..Self::prompt(prompt)
        }
    }

    pub(crate) fn item(&self) -> Option<&Item> {
        if let Some(Added::Item(item)) = &self.added { Some(item) } else { None }
    }

    /// The name of the task in the plan file that it was made from.
    pub(crate) fn family(&self) -> &str {
        self.name.split_once(':').map_or(&self.name, |(template, _)| template)
    }

    /// The path that stands for `{item}`.
    pub(crate) fn item_path(&self) -> Option<&str> {
        let of_glob = || self.name.split_once(':').map(|(_, path)| path);
        self.item().map(|item| item.path.as_str()).or_else(of_glob)
    }

    pub(crate) fn is_by_hand(&self) -> bool {
        self.added == Some(Added::ByHand)
    }

    /// Whether a model does its work. A sweep only hands work out.
    pub(crate) fn has_worker(&self) -> bool {
        self.needs_model() && self.sweep.is_none()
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
