//! The one error type, and the list of its codes.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of anything in brant that can fail.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// What went wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The kind of failure, for programs.
    pub code: Code,
    /// The cause, for people.
    pub message: String,
    /// Whether the same request may succeed later, unchanged.
    pub retryable: bool,
    /// The fix.
    pub hint: String,
}

impl Failure {
    /// A failure with its code's usual hint.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let (class, hint) = code.traits();
        Self { code, message: message.into(), retryable: class == Class::Passing, hint: hint.to_owned() }
    }

    /// Replaces the hint with one that fits the case.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self
    }

    /// Says where the failure happened, ahead of its message.
    #[must_use]
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(Code::Cancelled, "the work was cancelled")
    }

    pub(crate) fn never_began() -> Self {
        Self::new(Code::DependencyFailed, "the plan was stopped before this task began")
            .hint("The plan's error says why.")
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// The request was wrong.
    Input,
    /// The request was sound, and the work did not succeed.
    Work,
    /// Something outside was unwell.
    Passing,
}

macro_rules! codes {
    ($($variant:ident $name:literal $class:ident $doc:literal $hint:literal;)*) => {
        /// The kind of a [`Failure`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $doc] #[serde(rename = $name)] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Code] = &[$(Code::$variant),*];

            /// The code as JSON spells it.
            pub fn as_str(self) -> &'static str {
                match self { $(Code::$variant => $name,)* }
            }

            fn traits(self) -> (Class, &'static str) {
                match self { $(Code::$variant => (Class::$class, $hint),)* }
            }
        }
    };
}

// A new code goes last, because programs can cast a code to its number.
codes! {
    InvalidInput "invalid_input" Input "An argument is missing or wrong." "Correct it and try again.";
    InvalidConfig "invalid_config" Input "A setting is unknown or has a wrong value." "Correct the setting; docs/configuration.md lists them all.";
    InvalidPlan "invalid_plan" Input "The plan can't be run as written." "Correct the plan; `brant plan FILE --dry-run` checks it without running it.";
    InvalidPattern "invalid_pattern" Input "A pattern, rule or glob doesn't parse." "A pattern is one whole piece of code, with $NAME for a node and $$$NAME for a list.";
    InvalidPatch "invalid_patch" Input "A patch doesn't follow its format." "Correct the patch and send all of it again.";
    NotFound "not_found" Input "There is no such work, file or revision." "Check the name.";
    TooLarge "too_large" Input "The input is past a stated limit." "Split it into smaller parts.";
    UnknownModel "unknown_model" Input "The engine doesn't serve the model." "Set engine.model to a model that the engine serves.";
    SandboxUnavailable "sandbox_unavailable" Input "The kernel can't confine commands as configured." "Install bubblewrap, or use a kernel with Landlock.";
    BranchInUse "branch_in_use" Input "The result branch exists already, is checked out, or was moved by someone else." "Name another branch.";
    SettingsDiffer "settings_differ" Input "The caller's settings can't be honoured beside work that is running." "Use the same settings, or wait for that work.";
    NotAllowed "not_allowed" Input "The user's configuration doesn't allow this." "Ask the user to allow it in ~/.config/brant/config.toml.";
    Unauthorized "unauthorized" Input "A request to the daemon lacks its token, or comes from another site." "Send `Authorization: Bearer <token>`, with the content of daemon/token in BRANT_HOME.";
    QueueFull "queue_full" Passing "The daemon has as much unfinished work as it takes." "Wait for some work to end, or raise server.max_jobs.";
    DaemonFailed "daemon_failed" Passing "The daemon did not start, or did not answer." "Read daemon/log in BRANT_HOME.";
    ExtensionFailed "extension_failed" Passing "An outside MCP server did not start, or stopped answering." "Run its command by hand to see why.";
    NatsFailed "nats_failed" Passing "The NATS server can't be reached, or has no JetStream." "Start it with `nats-server -js`, or correct nats.url. With TLS, check nats.ca, nats.cert and nats.key.";
    RunnerFailed "runner_failed" Passing "Runner after runner lost the task, or sent back something unusable." "Read the runners' output. `brant resume` offers the task again.";
    EngineUnreachable "engine_unreachable" Passing "Nothing answers at the engine's URL." "Start the server, or set engine.url (BRANT_ENGINE__URL) to where it listens.";
    EngineFailed "engine_failed" Passing "The engine kept failing a request." "Read the server's log.";
    EngineBusy "engine_busy" Passing "The engine was to be stopped while work is using it." "Wait for the work, cancel it, or stop the engine by force.";
    EngineRefused "engine_refused" Work "The engine refused a request that it will never accept." "Read the server's message and correct its flags or brant's engine settings.";
    ContextOverflow "context_overflow" Work "The conversation doesn't fit the model's window." "Shorten the prompt or AGENTS.md, or serve the model with a longer window.";
    BadReplies "bad_replies" Work "The model's replies were empty or cut off, several times running." "Check the server's reasoning and tool-call parsers.";
    Looping "looping" Work "The model went on repeating itself after a warning." "Make the task smaller or more specific.";
    GaveUp "gave_up" Work "The worker said that it can't do the task." "Read its reason, then narrow or correct the task.";
    NoChanges "no_changes" Work "A task that had to change something changed nothing." "Make the task more specific, or set allow_empty = true.";
    OutOfScope "out_of_scope" Work "A change lies outside the task's scope, or in a protected path." "Widen the task's scope, or tell the worker to leave those files alone.";
    CommandFailed "command_failed" Work "The command of a `run` task failed, or that of a sweep named no file." "Read its output with `brant logs`.";
    SetupFailed "setup_failed" Work "The project's setup command failed." "Read its log, and correct project.setup or the manifest.";
    DiskFull "disk_full" Passing "The free space under BRANT_HOME is below its floor." "Free some space, or lower sandbox.min_free_disk_mib.";
    CheckFailed "check_failed" Work "The check failed on the work." "Read the check's log; `brant diff` shows the work, which is kept.";
    BaseCheckFailed "base_check_failed" Work "The plan's check fails before any change." "Make the check pass first, or set allow_red_base = true.";
    Conflict "conflict" Work "The work doesn't merge." "Give tasks that change the same lines an order with `after`.";
    BudgetExhausted "budget_exhausted" Work "The task used up its turns, tokens or time." "`brant resume` gives it as much again.";
    NotBetter "not_better" Work "No gain beyond the noise was measured." "Every candidate is kept, and `brant resume` with the run's id tries as many again.";
    Unmeasurable "unmeasurable" Work "The test command failed, or printed no finite metric." "Run it by hand, and check the metric's name.";
    DependencyFailed "dependency_failed" Work "A task that this one needs did not complete." "Mend that task first.";
    TasksFailed "tasks_failed" Work "Some of the plan's tasks did not complete." "`brant show` gives each task's reason.";
    NotRunning "not_running" Work "Work that has ended was to be steered." "`brant resume` takes it up again.";
    AlreadyRunning "already_running" Passing "Work that a process is running was to be resumed or corrected." "Wait for it, or cancel it first.";
    NotCompleted "not_completed" Work "Work that did not complete was to be landed." "Finish it first, or force it.";
    NoMatch "no_match" Work "The text or pattern to change isn't there." "Read the file again and copy the text exactly.";
    AmbiguousMatch "ambiguous_match" Work "The text to change is there more than once." "Include more of the lines around it, so that it matches one place.";
    SyntaxError "syntax_error" Work "An edit would add parse errors." "Correct the edit. If the code is valid and the parser is wrong, repeat it with force.";
    PathRefused "path_refused" Work "A path leads outside the directory, or may not be written." "Use a path inside the project.";
    FileExists "file_exists" Work "A file to be created is there already." "Update the file, or delete it first.";
    NotText "not_text" Work "A file is binary, or its encoding can't hold the new text." "Use a program that knows the file's format.";
    Cancelled "cancelled" Passing "The work was cancelled." "The work so far is kept, and `brant resume` takes it up.";
    Interrupted "interrupted" Passing "The process that ran the work is gone." "`brant resume` with its id takes it up.";
    Crashed "crashed" Passing "A part of brant stopped unexpectedly." "The work so far is kept. Please report this.";
    SandboxFailed "sandbox_failed" Passing "The sandbox did not start." "Try again, or choose another sandbox.mode.";
    GitFailed "git_failed" Work "Git is missing, too old, or refused an operation." "Read git's message; brant needs git 2.38 or later.";
    JournalFailed "journal_failed" Passing "The journal can't be read or written." "Check the free space and permissions of BRANT_HOME.";
    JournalTooNew "journal_too_new" Input "A newer brant wrote the journal." "Upgrade brant, or set BRANT_HOME to another folder.";
    Io "io" Work "The file system refused an operation." "Check the path, its permissions and the free space.";
    CollectorFailed "collector_failed" Passing "The OTLP collector can't be reached, or refused the spans." "Start it, or set OTEL_EXPORTER_OTLP_ENDPOINT to its OTLP/HTTP port, usually 4318.";
    GoalNotMet "goal_not_met" Work "Every task is done, and the plan's goal still fails." "Resume the plan with a task that mends what is left.";
    FindingsLeft "findings_left" Work "Findings remain that the workers did not mend." "`brant resume` tries them again.";
    GuardRefused "guard_refused" Work "The work passes by weakening its check." "If that is meant, give the task allow_weakening = true.";
    BadOutput "bad_output" Work "The worker's answer kept missing the task's output schema." "Simplify the schema, or describe its fields. The work is kept.";
    HookRefused "hook_refused" Work "A hook of the embedding program kept returning the work." "Read its reason; `brant diff` shows the work, which is kept.";
    ReviewRefused "review_refused" Work "The reviewer kept returning the work." "Read its reasons; `brant diff` shows the work, which is kept.";
    Rejected "rejected" Work "The user rejected the task, reverted it, or removed it from the plan." "`brant retry` with its id takes it up again.";
    BranchChanged "branch_changed" Work "The user changed the plan's branch, and brant can't tell what that means for a task." "Say it with `brant settle`, `brant reject` or `brant retry`.";
}

impl Code {
    /// Whether the caller's usage, configuration or input was at fault.
    pub fn is_bad_input(self) -> bool {
        self.traits().0 == Class::Input
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Turns another library's error into a [`Failure`] that says what was being done.
pub trait OrFail<T> {
    fn or_fail(self, code: Code, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> OrFail<T> for std::result::Result<T, E> {
    fn or_fail(self, code: Code, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Failure::new(code, format!("{doing}: {error}")))
    }
}

/// A hint that offers the known name nearest to a misspelt one.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(given, name), name));
    let (score, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.8).then(|| format!("Did you mean `{name}`?"))
}
