//! The command line's grammar. The comments here are its help text.

use std::path::PathBuf;

use brant::server::Toolset;
use clap::{Args, Parser, Subcommand};

/// Runs coding agents in parallel on a local model, and lands only work that passes your tests.
#[derive(Parser)]
#[command(
    version,
    after_help = "To see it work without a model, run `brant demo`. To set it up, run `brant init` and `brant doctor`."
)]
pub struct Cli {
    /// Act as if started in DIR
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        default_value = ".",
        hide_default_value = true,
        display_order = 100
    )]
    pub dir: PathBuf,
    /// Print exactly one JSON document on stdout
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the whole pipeline on a bundled sample project
    Demo {
        /// Use this model server in place of the bundled script
        #[arg(long, value_name = "URL")]
        engine: Option<String>,
    },
    /// Run one task
    #[command(
        after_help = "Example:\n  brant run \"Make parse_date reject month 13\" --check \"cargo test\" --scope 'src/date/**'"
    )]
    Run(Run),
    /// Run a plan of tasks, and land their work on one branch
    #[command(after_help = "Examples:\n  brant plan refactor.toml --dry-run\n  brant plan refactor.toml")]
    Plan {
        /// The plan, in TOML; - reads it from stdin
        file: PathBuf,
        /// Check the plan and show its tasks, without running anything
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        landing: Landing,
    },
    /// Work until a command passes: each file that it complains of gets a worker, round after round
    #[command(after_help = "Example:\n  brant fix \"mypy --strict src\" --check pytest")]
    Fix(Fix),
    /// Explore the repository, and print a plan for you to review
    #[command(after_help = "Example:\n  brant draft \"Replace every unwrap() with a real error\" > plan.toml")]
    Draft {
        /// What the plan should achieve
        goal: String,
    },
    /// Improve a measured figure, and keep only gains beyond the noise
    #[command(
        after_help = "Example:\n  brant evolve \"Make parsing faster\" --test-command ./bench --metric ops_per_sec --check \"cargo test\""
    )]
    Evolve(Evolve),
    /// Talk to a worker, and take or undo its changes
    #[command(after_help = "Example:\n  brant chat --check \"cargo test\"")]
    Chat(Chat),
    /// List this repository's tasks and plans
    #[command(after_help = "Example:\n  brant list --status failed,check_failed --since 12h")]
    List(List),
    /// Show what needs you, and how a task or plan stands
    Show {
        #[command(flatten)]
        work: Work,
        /// List every task of a large plan
        #[arg(long)]
        all: bool,
        /// Only what needs you; with --json, the overview in place of the outcome
        #[arg(long, conflicts_with = "all")]
        needs: bool,
    },
    /// Print every step of a task or plan
    Logs {
        #[command(flatten)]
        work: Work,
        /// Go on printing until the work has ended
        #[arg(short, long)]
        follow: bool,
        /// One line for each step, without the conversation
        #[arg(long)]
        brief: bool,
    },
    /// Print what a task or plan changed
    Diff {
        #[command(flatten)]
        work: Work,
        /// Only how much of each file changed
        #[arg(long)]
        stat: bool,
    },
    /// Print a description of the work in Markdown, for a reviewer or a pull request
    #[command(after_help = "Example:\n  brant report last | gh pr create --head BRANCH --title TITLE --body-file -")]
    Report(Work),
    /// Draw where the time of a task or plan went
    #[command(
        after_help = "Examples:\n  brant trace p-3f9\n  brant trace p-3f9 --export trace.json    # for Upload in Jaeger's UI\n  OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 brant trace p-3f9 --send"
    )]
    Trace {
        #[command(flatten)]
        work: Work,
        /// Also write a file that Jaeger's UI opens; --json prints the same
        #[arg(long, value_name = "FILE")]
        export: Option<PathBuf>,
        /// Send it to the collector at OTEL_EXPORTER_OTLP_ENDPOINT, in place of drawing it
        #[arg(long, conflicts_with = "export")]
        send: bool,
    },
    /// Show tokens, cache hits, throughput, and where the time went
    Stats {
        /// One task or plan [default: all of this repository's work]
        id: Option<String>,
        /// The work of every repository
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Print the address of the live page, and start the daemon that serves it
    #[command(after_help = "Example:\n  xdg-open \"$(brant page)\"")]
    Page,
    /// Wait until a task or plan has ended, and print its outcome
    Wait(Work),
    /// Tell a running task's worker something, at its next step
    #[command(after_help = "Example:\n  brant steer t-8c1 \"Leave the public API as it is\"")]
    Steer {
        #[command(flatten)]
        work: Work,
        /// What to tell it
        text: String,
    },
    /// Stop a task or plan, and keep its work
    Cancel(Work),
    /// Continue a task or plan that was interrupted, cancelled or failed
    #[command(after_help = "Examples:\n  brant resume p-3f9\n  brant resume p-3f9 edited-plan.toml")]
    Resume {
        #[command(flatten)]
        work: Work,
        /// An edited plan; tasks that have landed are kept by name
        file: Option<PathBuf>,
        /// Hand the work to the daemon, and return at once
        #[arg(long)]
        detach: bool,
    },
    /// Run tasks again inside their plan, landed ones too
    #[command(
        after_help = "Examples:\n  brant retry parser --hint \"Keep the old name as an alias\"\n  brant retry last    # all that did not complete"
    )]
    Retry {
        /// Tasks of one plan; a plan stands for all that did not complete
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// What to tell their workers
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        hint: Option<String>,
        /// Start without the earlier attempt's files and conversation
        #[arg(long)]
        fresh: bool,
        #[command(flatten)]
        detach: Detach,
    },
    /// Take a task's work, and what depends on it, off its plan's branch
    Reject {
        #[command(flatten)]
        work: Work,
        /// Why, for the report and for a later retry
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
        #[command(flatten)]
        detach: Detach,
    },
    /// Say that you did a task by hand, or that it isn't needed, so that its dependants go on
    Settle {
        #[command(flatten)]
        work: Work,
        #[command(flatten)]
        detach: Detach,
    },
    /// Move a plan's work onto a newer base, and migrate the code that arrived meanwhile
    Rebase {
        #[command(flatten)]
        work: Work,
        /// The new base [default: the tip of the branch that the plan started from]
        #[arg(long, value_name = "REV")]
        onto: Option<String>,
        #[command(flatten)]
        detach: Detach,
    },
    /// Start a new task with the conversation and files that a task had after one of its turns
    #[command(after_help = "Example:\n  brant fork t-3f9 --turn 4 --hint 'The parser is in lib/, not src/'")]
    Fork {
        #[command(flatten)]
        work: Work,
        /// The last turn to keep, from 1; `brant logs` and the spans' brant.turn give the numbers
        #[arg(long, value_name = "N")]
        turn: u32,
        /// What to tell the worker before it goes on
        #[arg(long, value_name = "TEXT")]
        hint: Option<String>,
        #[command(flatten)]
        detach: Detach,
    },
    /// Delete idle worktrees, and the records of old work that has landed
    Gc {
        /// Only work that has been idle for this many days [default: retention.days]
        #[arg(long, value_name = "DAYS")]
        older_than: Option<u32>,
        /// Also delete old work that has not landed
        #[arg(long)]
        unlanded: bool,
    },
    /// Put finished work into your working files, uncommitted
    Land {
        #[command(flatten)]
        work: Work,
        /// Take work that did not complete
        #[arg(long)]
        force: bool,
    },
    /// Apply a patch to this directory's files, all or nothing
    #[command(
        after_help = "The format is detected: SEARCH/REPLACE, Codex's, or a unified diff.\n\nExample:\n  git diff | brant -C ../copy patch"
    )]
    Patch {
        /// The patch [default: stdin]
        file: Option<PathBuf>,
        #[command(flatten)]
        edit: Edit,
    },
    /// Search or rewrite code by its syntax
    #[command(subcommand)]
    Ast(Ast),
    /// List, show or run the commands that you have declared
    #[command(subcommand)]
    Tool(Tool),
    /// Look at, start or stop the model server
    #[command(subcommand)]
    Engine(Engine),
    /// Serve MCP on stdin and stdout, for a lead agent
    #[command(
        after_help = "Examples:\n  claude mcp add brant -- brant mcp\n  codex mcp add brant -- brant mcp --toolset core --toolset edit"
    )]
    Mcp {
        /// Offer these tools: core (the default), edit, tools, evolve, anser or wlb; may be repeated
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        toolset: Vec<Toolset>,
    },
    /// Run the daemon in the foreground: HTTP and MCP on loopback
    Serve {
        /// The tools at /mcp, as for `brant mcp`
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        toolset: Vec<Toolset>,
        #[arg(long, hide = true)]
        on_demand: bool,
    },
    /// Take tasks from other machines, through the NATS server at nats.url
    #[command(after_help = "Example:\n  BRANT_NATS__URL=nats://10.0.0.5:4222 brant runner --name gpu-1 --label cuda")]
    Runner {
        /// Its name [default: nats.name, or else one made from the host's]
        #[arg(long)]
        name: Option<String>,
        /// What it offers, beside nats.labels; may be repeated
        #[arg(long)]
        label: Vec<String>,
    },
    /// Stop the daemon; the next one goes on with its work
    Stop,
    /// Find your model server and your tests, and write the settings
    Init {
        /// Show the files, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Don't try the check in the sandbox
        #[arg(long)]
        skip_check: bool,
    },
    /// Try git, the sandbox, the project's check and the model server, and say how to mend each
    Doctor,
    /// Print the settings in force
    Config,
    /// Print a shell's completion script
    #[command(
        after_help = "Examples:\n  source <(brant completions bash)\n  brant completions fish > ~/.config/fish/completions/brant.fish"
    )]
    Completions {
        /// The shell [default: that of $SHELL]
        #[arg(ignore_case = true)]
        shell: Option<clap_complete::Shell>,
    },
    /// Print the JSON Schema of plan files, or the OpenAPI description of the daemon
    #[command(after_help = "Examples:\n  brant schema plan > plan.schema.json\n  brant schema openapi > openapi.json")]
    Schema {
        /// What to describe
        of: Described,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Described {
    /// Plan files, for an editor
    Plan,
    /// The daemon's routes, for a client generator
    Openapi,
}

#[derive(Subcommand)]
pub enum Tool {
    /// List the declared tools, and warn of faults in their file
    List,
    /// Print one tool's declaration
    Show {
        /// The tool's name
        name: String,
    },
    /// Run a tool on its host, outside the sandbox
    #[command(after_help = "Example:\n  brant tool run flash --arg port=COM3 --arg 'image=C:\\My Builds\\a.bin'")]
    Run {
        /// The tool's name
        name: String,
        /// One of its arguments; may be repeated
        #[arg(long, value_name = "K=V", value_parser = key_and_value)]
        arg: Vec<(String, String)>,
    },
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

#[derive(Subcommand)]
pub enum Engine {
    /// Show whether each server works, and its load
    Status,
    /// Run engine.start_command, and wait until the server is warm
    Start,
    /// Run engine.stop_command
    Stop {
        /// Stop it although work is using it
        #[arg(long)]
        force: bool,
    },
}

#[derive(Subcommand)]
pub enum Ast {
    /// Find code that matches a pattern
    #[command(
        override_usage = "brant ast search [OPTIONS] PATTERN [PATH]...\n       brant ast search [OPTIONS] --rule FILE [PATH]..."
    )]
    #[command(after_help = "Example:\n  brant ast search '$X.unwrap()' src")]
    Search(AstQuery),
    /// Rewrite code that matches a pattern, all or nothing
    #[command(
        override_usage = "brant ast replace [OPTIONS] PATTERN REWRITE [PATH]...\n       brant ast replace [OPTIONS] --rule FILE [PATH]..."
    )]
    #[command(after_help = "Example:\n  brant ast replace '$X.len() == 0' '$X.is_empty()' src --dry-run")]
    Replace {
        #[command(flatten)]
        query: AstQuery,
        #[command(flatten)]
        edit: Edit,
    },
}

#[derive(Args)]
pub struct AstQuery {
    /// The pattern, in which $X is one node and $$$X a list; for `replace` its rewrite; then files, folders or globs
    #[arg(value_name = "ARGUMENT", required_unless_present = "rule")]
    pub words: Vec<String>,
    /// The language [default: by each file's extension]
    #[arg(long)]
    pub lang: Option<String>,
    /// A file of ast-grep rules in YAML, in place of the pattern and the rewrite
    #[arg(long, value_name = "FILE", conflicts_with = "lang")]
    pub rule: Option<PathBuf>,
}

#[derive(Args)]
pub struct Edit {
    /// Show the result, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Allow an edit that adds parse errors
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Work {
    /// A task or plan: its id, the first characters of that, its name, or `last`
    pub id: String,
}

#[derive(Args)]
pub struct Detach {
    /// Hand the work to the daemon, and return at once
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct List {
    /// List those of every repository
    #[arg(long)]
    pub all: bool,
    /// Only work with this status; may be repeated
    #[arg(long, value_name = "S", value_delimiter = ',', value_parser = status)]
    pub status: Vec<brant::Status>,
    /// Only work that something has happened to in this time, such as 12h or 3d
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub since: Option<std::time::Duration>,
    /// Leave out the tasks of plans
    #[arg(long)]
    pub brief: bool,
}

fn status(text: &str) -> Result<brant::Status, serde_json::Error> {
    serde_json::from_value(text.into())
}

#[derive(Args)]
pub struct Run {
    /// What to do; - reads it from stdin
    pub prompt: String,
    /// The command that must pass before the work lands [default: project.check]
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Continue this conversation, or begin it
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Allow changes only to paths that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub scope: Vec<String>,
    /// Allow no changes
    #[arg(long, conflicts_with = "scope")]
    pub read_only: bool,
    /// The reasoning effort, such as low, medium or xhigh
    #[arg(long, value_name = "E")]
    pub effort: Option<String>,
    /// Give the worker an outside MCP server's tools, such as search or context7; may be repeated
    #[arg(long, value_name = "NAME")]
    pub extension: Vec<String>,
    /// Give the worker a declared tool, of those in tools.workers; may be repeated
    #[arg(long, value_name = "NAME")]
    pub tool: Vec<String>,
    /// Only a runner with this label may take it; may be repeated
    #[arg(long)]
    pub label: Vec<String>,
    /// Try up to N times, each from a clean start
    #[arg(long, value_name = "N")]
    pub attempts: Option<u32>,
    /// Have a second worker judge the diff
    #[arg(long)]
    pub review: bool,
    /// Use one of your [engines.NAME]
    #[arg(long, value_name = "NAME")]
    pub engine: Option<String>,
    /// The answer must fit this JSON Schema, and is the outcome's `output`
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
    /// Let it add suppressions, remove tests and change the check's settings, with no warning
    #[arg(long)]
    pub allow_weakening: bool,
    #[command(flatten)]
    pub landing: Landing,
}

#[derive(Args)]
pub struct Fix {
    /// A compiler, linter or test command whose output names files
    pub command: String,
    /// The command that must pass before work lands [default: project.check]
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// What to tell each worker; {item} is its file, and {findings} what is reported there
    #[arg(long, value_name = "TEXT")]
    pub prompt: Option<String>,
    /// Let each worker change the paths that match; may be repeated [default: its own file]
    #[arg(long, value_name = "GLOB")]
    pub scope: Vec<String>,
    /// Check the arguments and show the plan, without running anything
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub landing: Landing,
}

#[derive(Args)]
pub struct Chat {
    /// Continue this conversation, or begin it
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// The command that each turn's changes must pass [default: project.check]
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// The reasoning effort, such as low, medium or xhigh
    #[arg(long, value_name = "E")]
    pub effort: Option<String>,
}

#[derive(Args)]
pub struct Evolve {
    /// What to improve, and where
    pub goal: String,
    /// The command that prints the metric; the files that it names are protected
    #[arg(long, value_name = "CMD")]
    pub test_command: String,
    /// The metric's name in that output
    #[arg(long, value_name = "NAME")]
    pub metric: String,
    /// Find the metric as group 1 of this regex's last match
    #[arg(long, value_name = "REGEX")]
    pub metric_regex: Option<String>,
    /// For a time or a size
    #[arg(long)]
    pub lower_is_better: bool,
    /// The command that every candidate must pass [default: project.check]
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// The most rounds
    #[arg(long, value_name = "N", default_value_t = brant::Evolve::default().generations)]
    pub generations: u32,
    /// The workers in each round
    #[arg(long, value_name = "N", default_value_t = brant::Evolve::default().population)]
    pub population: u32,
    /// Stop after this many rounds in a row without a gain
    #[arg(long, value_name = "N", default_value_t = brant::Evolve::default().plateau)]
    pub plateau: u32,
    /// Stop once the metric is this good
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    pub target: Option<f64>,
    /// Start no round after this many tokens
    #[arg(long, value_name = "N")]
    pub budget_tokens: Option<u64>,
    /// Start no round after this many seconds
    #[arg(long, value_name = "N")]
    pub budget_secs: Option<u64>,
    /// More paths that no candidate may change; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub protect: Vec<String>,
    /// Paths that may be changed although a command names them; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub unprotect: Vec<String>,
    /// The reasoning effort, such as low, medium or xhigh
    #[arg(long, value_name = "E")]
    pub effort: Option<String>,
    #[command(flatten)]
    pub landing: Landing,
}

#[derive(Args, Default)]
pub struct Landing {
    /// Start from this revision, and leave uncommitted files out
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Also put the result into your working files, uncommitted
    #[arg(long)]
    pub apply: bool,
    /// Hand the work to the daemon, and return at once
    #[arg(long)]
    pub detach: bool,
}
