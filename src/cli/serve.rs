//! The daemon's and the MCP server's commands.

use std::os::unix::process::CommandExt;

use brant::server::{self, Daemon, Ending, Role, Toolset};
use brant::{Code, Failure, Result};
use serde_json::json;

use super::context::{Context, Exit};
use super::output::{self, count};
use super::work::{Signals, raise_open_file_limit};

pub async fn mcp(context: &Context, toolsets: Vec<Toolset>) -> Result<Exit> {
    server::serve_stdio(context.orchestrator().await?, context.absolute_dir()?, toolsets).await.map(|()| Exit::Success)
}

pub async fn serve(context: &Context, toolsets: Vec<Toolset>, on_demand: bool) -> Result<Exit> {
    raise_open_file_limit();
    if on_demand {
        // Out of its client's session, so that neither a Ctrl-C nor a closed terminal reaches it.
        let _ = rustix::process::setsid();
    }
    let role = if on_demand { Role::OnDemand } else { Role::Foreground(context.absolute_dir()?, toolsets) };
    let (config, mut signals) = (context.config()?, Signals::listen());
    let (wanted, token_file) = (config.server.port, config.home.join("daemon/token"));
    let listening = |port: u16, _: &str| {
        let url = format!("http://127.0.0.1:{port}");
        let instead = if ![0, port].contains(&wanted) { format!(", in place of port {wanted}") } else { String::new() };
        output::say(&format!(
            "Listening on {url}{instead}. MCP is at {url}/mcp, and the token is in {}. `brant page` has the live page.",
            token_file.display()
        ));
        context
            .out
            .result(&json!({"url": url, "port": port, "pid": std::process::id(), "token_file": token_file}), |_| {
                String::new()
            });
    };
    match server::serve(config, role, listening, signals.next()).await? {
        Ending::Exit => Ok(Exit::Success),
        Ending::Replace(program) => {
            output::say(&format!("Restarting as the newer {}.", program.display()));
            let error = std::process::Command::new(&program).args(std::env::args_os().skip(1)).exec();
            Err(Failure::new(Code::DaemonFailed, format!("{} can't be run: {error}", program.display())))
        }
    }
}

pub async fn page(context: &Context) -> Result<Exit> {
    let url = Daemon::ensure(&context.orchestrator().await?).await?.page();
    context.out.result(&json!({"url": url}), |_| url.clone());
    output::say("That address holds the daemon's token. Whoever has it can run commands as you.");
    Ok(Exit::Success)
}

pub async fn stop(context: &Context) -> Result<Exit> {
    let unfinished = Daemon::stop().await?;
    context.out.result(&json!({"stopped": unfinished.is_some(), "unfinished": unfinished.unwrap_or(0)}), |_| {
        match unfinished {
            None => "No daemon is running.".to_owned(),
            Some(0) => "The daemon has stopped.".to_owned(),
            Some(jobs) => format!(
                "The daemon has stopped. The next one goes on with {}, unless you cancel that work.",
                count(jobs, "unfinished job")
            ),
        }
    });
    Ok(Exit::Success)
}
