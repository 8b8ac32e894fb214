//! `brant doctor`, `brant schema` and `brant completions`.

use brant::{Code, Failure, Finding, Health, Plan, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::args::{Cli, Described};
use super::context::{Context, Exit};
use super::output;

pub async fn doctor(context: &Context) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    output::say("Trying git, the sandbox, the project's check and the engine, with some short model calls.");
    let findings = orchestrator.diagnose(&context.dir).await?;
    orchestrator.shutdown().await;
    let ok = findings.iter().all(|finding| finding.status != Health::Failed);
    let report = json!({"ok": ok, "findings": findings});
    context.out.result(&report, |_| findings.iter().map(describe).collect::<Vec<_>>().join("\n"));
    Ok(if ok { Exit::Success } else { Exit::Unsuccessful })
}

fn describe(Finding { name, status, detail, fix, .. }: &Finding) -> String {
    let status = json!(status);
    let fix = fix.as_ref().map(|fix| format!("\n{:22}Fix: {fix}", "")).unwrap_or_default();
    format!("{:8}{name:14}{detail}{fix}", status.as_str().unwrap_or_default())
}

pub fn schema(context: &Context, of: Described) -> Result<Exit> {
    let schema = match of {
        Described::Plan => Plan::file_schema(),
        Described::Openapi => brant::server::openapi(),
    };
    context.out.result(&schema, |schema| format!("{schema:#}"));
    Ok(Exit::Success)
}

pub fn completions(context: &Context, shell: Option<Shell>) -> Result<Exit> {
    let shell = shell.or_else(Shell::from_env).ok_or_else(|| {
        Failure::new(Code::InvalidInput, "$SHELL names no shell that brant knows")
            .hint("Name one: bash, zsh, fish, elvish or powershell.")
    })?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "brant", &mut script);
    let script = String::from_utf8_lossy(&script);
    context.out.result(&json!({"shell": shell.to_string(), "script": script}), |_| script.to_string());
    Ok(Exit::Success)
}
