//! Has one worker for each folder under `src/` make the same change, and lands what passes `cargo test`.
//!
//! `BRANT_ENGINE__URL=http://127.0.0.1:8000/v1 cargo run --example parallel_refactor -- path/to/repository`

use brant::{Config, Options, Orchestrator, Plan, Task};
use futures_util::TryStreamExt;

#[tokio::main]
async fn main() -> brant::Result<()> {
    let repository = std::env::args().nth(1).unwrap_or_else(|| ".".to_owned());
    let orchestrator = Orchestrator::start(Config::load(&repository)?).await?;

    let mut errors =
        Task::prompt("In {item}, return errors in place of calling unwrap().").named("errors").scope("{item}/**");
    (errors.for_each, errors.allow_empty) = (Some("src/*/".to_owned()), true);
    let plan = Plan::new([errors, Task::run("cargo fmt").named("format").after("errors")]).check("cargo test");
    let id = orchestrator.dispatch_plan(plan, Options::new(repository)).await?;

    let mut events = orchestrator.events(&id).await?;
    while let Some(event) = events.try_next().await? {
        if let Some(headline) = event.kind.headline() {
            println!("{}: {headline}", event.name);
        }
    }
    if let Some(plan) = orchestrator.wait(&id).await?.into_plan() {
        println!("{}, on {}", plan.status, plan.branch.as_deref().unwrap_or("no branch"));
    }
    orchestrator.shutdown().await;
    Ok(())
}
