//! Gives a worker a tool of this program's own, and refuses some of its shell commands.
//!
//! `BRANT_ENGINE__URL=http://127.0.0.1:8000/v1 cargo run --example custom_tool -- path/to/repository`

use brant::{Config, CustomTool, Options, Orchestrator, Proposal, Task};
use serde_json::{Value, json};

async fn read_ticket(arguments: Value) -> Result<String, String> {
    match arguments["number"].as_u64() {
        Some(7) => Ok("The README should say how to run the tests.".to_owned()),
        _ => Err("there is no such ticket".to_owned()),
    }
}

/// It could as well ask a person: the task's clock stands still meanwhile.
async fn judge(call: Proposal) -> Result<(), String> {
    match call.arguments["command"].as_str() {
        Some(command) if command.contains("cargo bench") => Err("benchmarks take too long here".to_owned()),
        _ => Ok(()),
    }
}

#[tokio::main]
async fn main() -> brant::Result<()> {
    let repository = std::env::args().nth(1).unwrap_or_else(|| ".".to_owned());
    let schema = json!({"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]});
    let tool = CustomTool::new("read_ticket", "Read a ticket from the tracker.", schema, read_ticket);
    let orchestrator = Orchestrator::builder(Config::load(&repository)?).tool(tool).approve(judge).start().await?;

    let id = orchestrator.dispatch(Task::prompt("Do what ticket 7 asks."), Options::new(repository)).await?;
    for task in orchestrator.wait(&id).await?.tasks() {
        println!("{}: {}", task.status, brant::printable(&task.summary));
    }
    orchestrator.shutdown().await;
    Ok(())
}
