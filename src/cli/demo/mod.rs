//! `brant demo`: the whole pipeline on a small bundled project.

mod script;

use std::path::Path;
use std::process::Command;

use brant::{Code, Config, Failure, Orchestrator, Plan, Result};

use super::args::Landing;
use super::{Context, Exit, output, work};

macro_rules! bundle {
    ($($path:literal => $source:literal,)*) => {
        &[$(($path, include_str!(concat!("../../../config/demo/", $source)))),*]
    };
}

const PLAN: &str = "plan.toml";

/// Cargo would leave a folder with a real `Cargo.toml` out of brant's package.
const PROJECT: &[(&str, &str)] = bundle! {
    ".gitignore" => "project/gitignore",
    "AGENTS.md" => "project/agents.md",
    "Cargo.toml" => "project/manifest.toml",
    "plan.toml" => "plan.toml",
    "src/lib.rs" => "project/src/lib.rs",
    "src/account/mod.rs" => "project/src/account/mod.rs",
    "src/amount/mod.rs" => "project/src/amount/mod.rs",
    "src/date/mod.rs" => "project/src/date/mod.rs",
    "tests/parse.rs" => "project/tests/parse.rs",
};

const SCRIPTED: &str = "No model is used here: every reply comes from a bundled script, through the ordinary engine client.\n\
    The worktrees, sandbox, edits, merges and `cargo test` runs are real.";

const ON_YOUR_OWN: &str = "\nTo do the same on your own repository and engine:\n    \
    export BRANT_ENGINE__URL=http://127.0.0.1:8000/v1    # your vLLM server\n    \
    cd your-repository\n    \
    brant run \"Describe one change\" --check \"your test command\"\n    \
    brant plan your-plan.toml                            # start from a copy of the plan above";

pub async fn run(context: &Context, engine: Option<String>) -> Result<Exit> {
    let dir = create_project()
        .map_err(|error| Failure::new(Code::Io, format!("the sample project can't be made: {error}")))?;
    let context = Context { dir, out: context.out };
    let plan = Plan::from_toml(PLAN, &context.read(Path::new(PLAN))?)?;
    let mut config = context.config()?;
    let defaults = Config::defaults(&config.home);
    config.project = defaults.project;
    output::say(&format!("The sample project is in {0}, and its plan is {0}/{PLAN}.", context.dir.display()));
    let is_scripted = engine.is_none();
    match engine {
        Some(url) => config.engine.url = url,
        None => {
            output::say(SCRIPTED);
            config.engine = defaults.engine;
            config.engine.url = script::serve().await?;
            config.engine.context_tokens = Some(32_768);
        }
    }
    output::say("");
    let options = work::submission(&context, &Landing::default()).options();
    let exit = work::attend(&context, Orchestrator::start(config).await?, async |orchestrator| {
        orchestrator.dispatch_plan(plan, options).await
    })
    .await?;
    let scripted =
        if is_scripted { " The replies were scripted: they show the pipeline, and nothing about a model." } else { "" };
    let closing = format!("\nRun those in {}.{scripted}\n{ON_YOUR_OWN}", context.dir.display());
    if context.out.json {
        output::say(&closing)
    } else {
        output::print(&closing)
    }
    Ok(exit)
}

fn create_project() -> std::io::Result<std::path::PathBuf> {
    let dir = tempfile::Builder::new().prefix("brant-demo-").tempdir()?.keep();
    for (path, content) in PROJECT {
        let path = dir.join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(&dir))?;
        std::fs::write(path, content)?;
    }
    let identity = ["-c", "user.name=brant", "-c", "user.email=brant@localhost"];
    for step in [
        &["init", "--quiet", "--template=", "--initial-branch=main"][..],
        &["add", "."],
        &["commit", "--quiet", "-m", "Add the sample project"],
    ] {
        // Without the user's settings, so that no hook or signing key gets in the way.
        let mut git = Command::new("git");
        git.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH")).env("GIT_CONFIG_NOSYSTEM", "1");
        let output = git
            .current_dir(&dir)
            .args(identity)
            .args(step)
            .output()
            .map_err(|error| std::io::Error::other(format!("git: {error}")))?;
        if !output.status.success() {
            return Err(std::io::Error::other(String::from_utf8_lossy(&output.stderr).into_owned()));
        }
    }
    Ok(dir)
}
