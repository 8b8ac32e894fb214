//! `brant init`: finds the engine and the tests, tries those, and writes settings files where there are none.

use std::io::Write;
use std::path::{Path, PathBuf};

use brant::{CheckTrial, Code, Config, EngineStatus, Failure, Orchestrator, Result};
use serde::Serialize;

use super::context::{Context, Exit};
use super::output::{self, indent};
use super::proposal::propose_check;

const USER_FILE: &str = include_str!("../../config/init/user.toml");
const REPOSITORY_FILE: &str = include_str!("../../config/init/repository.toml");
const REGISTRATIONS: [&str; 2] = ["claude mcp add brant -- brant mcp", "codex mcp add brant -- brant mcp"];

#[derive(Serialize)]
struct Report {
    engine: Option<EngineStatus>,
    check: Option<String>,
    /// How the check did in the sandbox, before the files were written.
    trial: Option<CheckTrial>,
    files: Vec<SettingsFile>,
    mcp: [&'static str; 2],
}

#[derive(Serialize)]
struct SettingsFile {
    path: PathBuf,
    text: String,
    existed: bool,
    written: bool,
    /// The line that a file which existed would need.
    missing: Option<String>,
}

pub async fn run(context: &Context, dry_run: bool, skip_check: bool) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let (config, engine) = (orchestrator.config(), find_engine(&orchestrator).await?);
    let [user_file, repository_file] = Config::files(&context.dir, &config.env);
    let root = repository_file.as_deref().and_then(Path::parent).unwrap_or(&context.dir);
    let check = config.project.check.clone().or_else(|| propose_check(root));
    let url = engine.as_ref().map(|engine| engine.url.as_str());
    let is_known = url.is_none_or(|url| url.starts_with(config.engine.url.trim_end_matches('/')));

    let trial = match &check {
        Some(check) if !skip_check && !dry_run => try_check(&orchestrator, &context.dir, check).await,
        _ => None,
    };
    let found = trial.iter().flat_map(|trial| &trial.settings).filter(|setting| !setting.needs_consent);
    let found: String =
        found.filter_map(|setting| Some(setting.to_string().strip_prefix("project.")?.to_owned() + "\n")).collect();
    let repository_template = match found.is_empty() {
        true => REPOSITORY_FILE.to_owned(),
        false => format!("{REPOSITORY_FILE}# The check needs this in the sandbox.\n{found}"),
    };

    let mut files = Vec::new();
    for (path, template, key, value, is_set) in [
        (user_file, USER_FILE, "url", url, is_known),
        (repository_file.clone(), &*repository_template, "check", check.as_deref(), config.project.check.is_some()),
    ] {
        let Some(path) = path else { continue };
        let setting = value.map(|value| format!("{key} = {}", toml::Value::from(value)));
        let fill = |line| setting.as_deref().filter(|_| str::starts_with(line, &format!("# {key} = "))).unwrap_or(line);
        let text = template.lines().flat_map(|line| [fill(line), "\n"]).collect::<String>();
        let existed = path.symlink_metadata().is_ok();
        if !existed && !dry_run {
            create(&path, &text)?;
        }
        let missing = setting.filter(|_| existed && !is_set);
        files.push(SettingsFile { path, text, existed, written: !existed && !dry_run, missing });
    }
    context.out.result(&Report { engine, check, trial, files, mcp: REGISTRATIONS }, |report| describe(report, config));
    Ok(Exit::Success)
}

/// The files are worth writing even where nothing can run yet.
async fn try_check(orchestrator: &Orchestrator, dir: &Path, check: &str) -> Option<CheckTrial> {
    output::say(&format!("Trying `{check}` in the sandbox. --skip-check goes without."));
    let trial = orchestrator.try_check(dir, check).await;
    trial
        .inspect_err(|failure| output::say(&format!("It could not be tried: {}. {}", failure.message, failure.hint)))
        .ok()
}

fn describe_trial(CheckTrial { failure, missing, settings, .. }: &CheckTrial, has_written: bool) -> String {
    let Some(failure) = failure else { return "It passes in the sandbox.".to_owned() };
    let is_mended = has_written && !settings.is_empty() && settings.iter().all(|setting| !setting.needs_consent);
    match missing.join(", and ") {
        missing if missing.is_empty() => format!("In the sandbox {}\n{}", failure.message, failure.hint),
        missing if is_mended => {
            format!("In the sandbox it needs {missing}, and passes with the settings written below.")
        }
        missing => format!("In the sandbox it lacks {missing}.\n{}", failure.hint),
    }
}

/// The configured server if there is one, or else the first on the usual ports.
async fn find_engine(orchestrator: &Orchestrator) -> Result<Option<EngineStatus>> {
    let (own, defaults) = (orchestrator.config(), Config::defaults(&orchestrator.config().home).engine);
    let mut candidates = Vec::from_iter((own.engine.url != defaults.url).then(|| own.clone()));
    for port in &own.engine.search_ports {
        // With the defaults, so that the user's key goes to no stranger.
        let mut config = own.clone();
        config.engine = defaults.clone();
        config.engine.url = format!("http://127.0.0.1:{port}/v1");
        candidates.push(config);
    }
    let probe = async |config| orchestrator.with_config(config)?.engine_status().await;
    let found = futures_util::future::try_join_all(candidates.into_iter().map(probe)).await?;
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    found.retain(|engine| engine.error.as_ref().is_none_or(|error| error.code == Code::InvalidConfig));
    Ok(found.into_iter().min_by_key(|engine| engine.error.is_some()))
}

fn create(path: &Path, text: &str) -> Result<()> {
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        std::fs::File::create_new(path)?.write_all(text.as_bytes())
    };
    write().map_err(|error| Failure::new(Code::Io, format!("{} can't be written: {error}", path.display())))
}

fn describe(report: &Report, config: &Config) -> String {
    let ports: Vec<_> = config.engine.search_ports.iter().map(u16::to_string).collect();
    let mut lines = vec![
        match &report.engine {
            Some(EngineStatus { url, model: Some(model), .. }) => format!("Engine: {model} at {url}."),
            Some(EngineStatus { url, .. }) => format!("Engine: {url}, which wants a key. Set engine.api_key."),
            None => format!(
                "Engine: none answers on port {} of this machine. Start one, or set engine.url.",
                ports.join(", ")
            ),
        },
        match &report.check {
            Some(check) => format!("Check: `{check}`. Work lands only if this passes."),
            None => "Check: no tests were found. Set project.check, or work will land untested.".to_owned(),
        },
    ];
    let has_written = report.files.last().is_some_and(|file| file.written);
    lines.extend(report.trial.iter().map(|trial| describe_trial(trial, has_written)));
    lines.push(String::new());
    for SettingsFile { path, text, existed, written, missing } in &report.files {
        let path = path.display();
        lines.push(match (existed, written, missing) {
            (_, true, _) => format!("Wrote {path}."),
            (false, ..) => format!("Would write {path}:\n{}\n", indent(text)),
            (.., Some(line)) => format!("Left {path} as it is. It needs:\n{}", indent(line)),
            _ => format!("Left {path} as it is."),
        });
    }
    lines.push(format!("\nTo let a lead agent hand off work:\n{}", indent(&report.mcp.join("\n"))));
    lines.push("\nNext, `brant doctor` tries it all.".to_owned());
    lines.join("\n")
}
