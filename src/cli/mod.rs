//! The command line: it parses arguments, calls the library, and prints.

mod args;
mod chat;
mod context;
mod control;
mod correct;
mod demo;
mod edit;
mod engine;
mod init;
mod inspect;
mod lineage;
mod listing;
mod output;
mod progress;
mod proposal;
mod report;
mod serve;
mod setup;
mod tool;
mod trace;
mod work;

use std::process::ExitCode;

use brant::server::Correction;
use brant::{Code, Failure, Result, Telemetry};
use clap::Parser;

use self::args::{Ast, Cli, Command};
use self::context::{Context, Exit};
use self::output::Output;

pub fn main() -> ExitCode {
    let Cli { dir, json, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|word| word == "--json") => {
            let message = error.render().to_string();
            let message = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            Output { json: true }.failure(&Failure::new(Code::InvalidInput, message).hint("See `brant --help`."));
            return ExitCode::from(Exit::BadInput as u8);
        }
        Err(error) => error.exit(),
    };
    let context = Context { dir, out: Output { json } };
    let exit = run(&context, command).unwrap_or_else(|failure| {
        context.out.failure(&failure);
        // A server that isn't there at the start is a matter of configuration.
        if failure.code.is_bad_input() || matches!(failure.code, Code::EngineUnreachable | Code::NatsFailed) {
            Exit::BadInput
        } else {
            Exit::Unsuccessful
        }
    });
    ExitCode::from(exit as u8)
}

fn run(context: &Context, command: Command) -> Result<Exit> {
    if !context.dir.is_dir() {
        return Err(Failure::new(Code::NotFound, format!("{} is not a folder", context.dir.display()))
            .hint("Give -C a folder that exists."));
    }
    let tries_the_collector = matches!(command, Command::Trace { send: true, .. } | Command::Doctor);
    let telemetry = Telemetry::from_env().unwrap_or_else(|Failure { message, hint, .. }| {
        if !tries_the_collector {
            output::warn(&format!("no spans will be sent: {message}. {}", hint.trim_end_matches('.')));
        }
        Telemetry::default()
    });
    let _ = tracing::dispatcher::set_global_default(telemetry.dispatch());
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Failure::new(Code::Io, format!("no threads can be started: {error}")))?;
    let exit = runtime.block_on(async {
        match command {
            Command::Demo { engine } => demo::run(context, engine).await,
            Command::Run(arguments) => work::run(context, arguments).await,
            Command::Plan { file, dry_run, landing } => Box::pin(work::plan(context, &file, dry_run, landing)).await,
            Command::Fix(arguments) => work::fix(context, arguments).await,
            Command::List(filter) => listing::list(context, &filter).await,
            Command::Show { work, needs: true, .. } => inspect::needs(context, &work.id).await,
            Command::Show { work, all, .. } => inspect::show(context, &work.id, all).await,
            Command::Logs { work, follow, brief } => inspect::logs(context, &work.id, follow, brief).await,
            Command::Diff { work, stat: false } => inspect::diff(context, &work.id).await,
            Command::Diff { work, stat: true } => inspect::diff_stat(context, &work.id).await,
            Command::Report(work) => inspect::report(context, &work.id).await,
            Command::Retry { ids, hint, fresh, detach } => {
                correct::run(context, Correction::Retry { ids, hint, fresh }, detach).await
            }
            Command::Reject { work, reason, detach } => {
                Box::pin(correct::reject(context, &work.id, reason, detach)).await
            }
            Command::Settle { work, detach } => correct::run(context, Correction::Settle { id: work.id }, detach).await,
            Command::Rebase { work, onto, detach } => {
                correct::run(context, Correction::Rebase { id: work.id, onto }, detach).await
            }
            Command::Fork { work, turn, hint, detach } => {
                correct::run(context, Correction::Fork { id: work.id, turn, hint }, detach).await
            }
            Command::Land { work, force } => control::land(context, &work.id, force).await,
            Command::Patch { file, edit } => edit::patch(context, file.as_deref(), &edit),
            Command::Ast(Ast::Search(query)) => edit::search(context, query),
            Command::Ast(Ast::Replace { query, edit }) => edit::replace(context, query, &edit),
            Command::Engine(action) => engine::run(context, action).await,
            Command::Draft { goal } => work::draft(context, &goal).await,
            Command::Resume { work, file, detach } => work::resume(context, work.id, file.as_deref(), detach).await,
            Command::Wait(work) => control::wait(context, &work.id).await,
            Command::Steer { work, text } => control::steer(context, &work.id, &text).await,
            Command::Cancel(work) => control::cancel(context, &work.id).await,
            Command::Gc { older_than, unlanded } => control::gc(context, older_than, unlanded).await,
            Command::Mcp { toolset } => serve::mcp(context, toolset).await,
            Command::Serve { toolset, on_demand } => serve::serve(context, toolset, on_demand).await,
            Command::Tool(action) => tool::run(context, action).await,
            Command::Evolve(arguments) => work::evolve(context, arguments).await,
            Command::Runner { name, label } => engine::runner(context, name, label).await,
            Command::Stop => serve::stop(context).await,
            Command::Config => inspect::config(context),
            Command::Chat(arguments) => chat::run(context, arguments).await,
            Command::Trace { work, send: true, .. } => trace::send(context, &work.id).await,
            Command::Trace { work, export, .. } => trace::trace(context, &work.id, export.as_deref()).await,
            Command::Stats { id, all } => trace::stats(context, id.as_deref(), all).await,
            Command::Page => serve::page(context).await,
            Command::Init { dry_run, skip_check } => Box::pin(init::run(context, dry_run, skip_check)).await,
            Command::Doctor => setup::doctor(context).await,
            Command::Schema { of } => setup::schema(context, of),
            Command::Completions { shell } => setup::completions(context, shell),
        }
    });
    // The last spans end when the tasks that hold them are dropped.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    telemetry.shutdown();
    exit
}
