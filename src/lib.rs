//! An orchestrator for coding agents on a local model server.
//!
//! Hand it single-concern tasks. Each gets a worker with its own git worktree and kernel sandbox.
//! Their work is merged, checked by your own tests, and landed on one branch.
//!
//! ```no_run
//! use brant::{Config, Options, Orchestrator, Plan, Task};
//!
//! # async fn example() -> brant::Result<()> {
//! let orchestrator = Orchestrator::start(Config::load(".")?).await?;
//! let plan = Plan::new([
//!     Task::prompt("Make the parser return errors instead of panicking.").named("parser").scope("src/parser/**"),
//!     Task::run("cargo fmt").named("format").after("parser"),
//! ]);
//! let id = orchestrator.dispatch_plan(plan.check("cargo test"), Options::new(".")).await?;
//! println!("{}", orchestrator.wait(&id).await?.status());
//! orchestrator.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! | to | use |
//! | --- | --- |
//! | start work | [`Orchestrator::dispatch`], [`Orchestrator::dispatch_plan`], [`Orchestrator::evolve`] |
//! | follow it | [`Orchestrator::wait`], [`Orchestrator::events`], [`Orchestrator::live`], [`Orchestrator::timeline`] |
//! | act on it | [`Orchestrator::steer`], [`Orchestrator::cancel`], [`Orchestrator::resume`], [`Orchestrator::land`] |
//! | review it | [`Orchestrator::overview`], [`Orchestrator::diff`], [`Orchestrator::report`] |
//! | correct it | [`Orchestrator::retry`], [`Orchestrator::reject`], [`Orchestrator::settle`], [`Orchestrator::rebase`] |
//! | debug it | [`Orchestrator::fork`], [`Orchestrator::send_trace`] |
//! | add tools | [`Builder::tool`], [`Orchestrator::with_tools`] |
//! | vet calls and work | [`Builder::approve`], [`Builder::after_tool`], [`Builder::on_finish`], [`Builder::before_landing`] |
//! | reach the model your own way | [`Builder::http_client`], [`Builder::model_client`] |
//! | serve several customers | [`Orchestrator::tenant`] |
//! | edit files without a worker | [`Files`] |
//!
//! Every error is a [`Failure`] with a [`Code`]. Work that fails is no error: its [`Outcome`] says why.
//!
//! The library installs no globals, prints nothing and never exits. Its spans go to the program's global `tracing`
//! subscriber, under the span that is current at dispatch. Filter out the `ractor` target, or use [`Telemetry`].
//! With `default-features = false` there is no command line, server or NATS client.

// To prove that the plan actor's future is `Send`, the compiler walks every future inside it.
#![recursion_limit = "256"]
#![deny(missing_docs, unsafe_code)]
// The daemon is the only user of some of the orchestrator.
#![cfg_attr(not(all(feature = "cli", feature = "nats")), allow(dead_code))]

#[cfg(not(target_os = "linux"))]
compile_error!("brant confines commands with Linux's kernel. On Windows, build it under WSL2.");

mod actors;
mod agent;
mod ast;
mod bridge;
mod config;
mod embedding;
mod engine;
mod evolve;
mod extensions;
mod files;
#[cfg_attr(not(feature = "nats"), path = "fleet/absent.rs")]
mod fleet;
mod git;
mod job;
mod landing;
mod model;
mod orchestrator;
mod policy;
mod protocols;
#[allow(unsafe_code)]
mod sandbox;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod server;
mod store;
mod telemetry;
mod toolchain;
mod worktree;

pub use ast::{AstMatch, Query};
pub use bridge::{DeclaredTools, ToolCode, ToolEnvelope, ToolError, ToolProgress};
pub use config::{
    BudgetConfig, Config, EngineConfig, Environment, Extension, ExtensionsConfig, LandingConfig, NamedEngine,
    NatsConfig, ProjectConfig, Replica, RetentionConfig, SandboxConfig, SandboxMode, Secret, ServerConfig,
    SessionConfig, ToolHost, ToolsConfig, Transport,
};
pub use embedding::{CommandOutput, CustomTool, Handover, Proposal, Tenant, ToolContext, ToolResult};
pub use engine::{
    EngineState, EngineStatus, ModelClient, ModelError, ModelRequest, ReplyPart, ReplyParts, RunnerStatus,
};
pub use files::{Change, EditOptions, EditReport, FileChange, Files};
pub use model::{
    Action, BranchState, Budget, Build, Candidate, CheckResult, Checkpoint, Code, Event, EventKind, Evolution, Evolve,
    Failure, FileStat, Fix, Guards, Id, Listing, Live, Need, NeedKind, Notice, NoticeCode, Oid, Origin, Outcome,
    Overview, Phase, PhaseKind, Plan, PlanOutcome, Remaining, Response, Result, Rewrite, SandboxLevel, Source, Stats,
    Status, Stop, Sweep, SweepReport, SweepRound, Task, Timeline, Timing, ToolCall, Usage, Verdict, Work,
};
pub use orchestrator::{
    Builder, CheckTrial, Cleanup, Cleared, Finding, Health, Options, Orchestrator, PlannedTask, Preview, Retry,
    SentTrace, Setting,
};
pub use protocols::text::{decode_document, printable};
pub use telemetry::Telemetry;
