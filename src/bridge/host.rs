//! Where a tool runs, and what kind of machine that is.

use std::path::Path;

use super::arguments::Arguments;
use super::ssh::Ssh;
use super::{ToolCode, ToolError};
use crate::config::{Config, ToolHost, Transport};
use crate::protocols::declared::{CodePage, Kind, Tool};
use crate::protocols::windows_path::Wsl;

const POWERSHELLS: [&str; 2] = ["pwsh.exe", "powershell.exe"];

pub struct Host {
    /// Safe as a folder's name.
    pub name: String,
    pub route: Route,
    pub is_windows: bool,
    pub powershell: Option<String>,
    pub code_page: CodePage,
}

pub enum Route {
    Local,
    Wsl(Wsl),
    Ssh(Ssh),
}

fn misconfigured(message: String) -> ToolError {
    ToolError::new(ToolCode::ToolsConfigError, message)
}

impl Host {
    pub async fn connect(named: Option<&str>, config: &Config) -> Result<Self, ToolError> {
        let (name, settings) = choose(named.or(config.tools.host.as_deref()), config)?;
        let page = settings.code_page.unwrap_or(config.tools.code_page);
        let code_page = CodePage::numbered(page)
            .ok_or_else(|| misconfigured(format!("brant doesn't know the code page {page}")))?;
        let on_path = |names: &[&str]| {
            names.iter().find_map(|name| config.env.find_program(name)).map(|path| path.to_string_lossy().into_owned())
        };
        let (route, is_windows, powershell) = match settings.transport {
            Transport::Local => (Route::Local, false, on_path(&["pwsh"])),
            Transport::Wsl => {
                let wsl = config.env.wsl().ok_or_else(|| {
                    misconfigured(format!("the host `{name}` needs WSL, and brant is not running under it"))
                })?;
                // Windows's own folders are on PATH only if wsl.conf leaves them there.
                let usual = wsl.mounts.join("c/Windows/System32/WindowsPowerShell/v1.0/powershell.exe");
                (
                    Route::Wsl(wsl),
                    true,
                    on_path(&POWERSHELLS).or_else(|| usual.exists().then(|| usual.to_string_lossy().into_owned())),
                )
            }
            Transport::Ssh => {
                let ssh = Ssh::new(&name, &settings, config)?;
                // cmd expands the first, PowerShell the second, and a POSIX shell neither.
                let is_windows = ssh.ask("echo %OS%$env:OS").await?.contains("Windows_NT");
                let look = if is_windows {
                    "where.exe pwsh.exe powershell.exe"
                } else {
                    "sh -c 'for name in pwsh.exe powershell.exe pwsh; do command -v $name; done'"
                };
                let found = ssh.ask(look).await?.to_lowercase();
                let powershell = POWERSHELLS
                    .into_iter()
                    .chain(["pwsh"])
                    .find(|name| found.lines().any(|path| path.trim_end().ends_with(name)));
                (Route::Ssh(ssh), is_windows, powershell.map(str::to_owned))
            }
        };
        let name = name.trim_start_matches('.').replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
        Ok(Self { name, route, is_windows, powershell, code_page })
    }

    pub fn transport(&self) -> Transport {
        match self.route {
            Route::Local => Transport::Local,
            Route::Wsl(_) => Transport::Wsl,
            Route::Ssh(_) => Transport::Ssh,
        }
    }

    /// A path as the host spells it.
    pub fn translate(&self, path: &str) -> String {
        match &self.route {
            Route::Wsl(wsl) if path.starts_with('/') => wsl.to_windows(Path::new(path)),
            Route::Wsl(_) => path.replace('/', "\\"),
            Route::Local | Route::Ssh(_) => path.to_owned(),
        }
    }

    pub fn translate_paths(&self, tool: &Tool, arguments: &mut Arguments) {
        for (name, _) in tool.parameters.iter().filter(|(_, parameter)| parameter.kind == Kind::Path) {
            arguments.entry(name.clone()).and_modify(|argument| argument.text = self.translate(&argument.text));
        }
    }
}

fn choose(named: Option<&str>, config: &Config) -> Result<(String, ToolHost), ToolError> {
    let by_transport = |transport| ToolHost { transport, ..ToolHost::default() };
    let variable = |name: &str| config.env.get(&format!("WLB_{name}")).map(str::to_owned);
    match (named, variable("TRANSPORT").map(|name| name.to_lowercase()).as_deref(), variable("SSH_HOST")) {
        (Some(name), ..) if config.tools.hosts.contains_key(name) => {
            Ok((name.into(), config.tools.hosts[name].clone()))
        }
        (Some("wsl"), ..) => Ok(("wsl".into(), by_transport(Transport::Wsl))),
        (Some("local"), ..) | (None, Some("local"), _) | (None, None | Some("ssh"), None) => {
            Ok(("local".into(), by_transport(Transport::Local)))
        }
        (Some(name), ..) => Err(misconfigured(format!("there is no host `{name}` under [tools.hosts]"))),
        (None, None | Some("ssh"), Some(address)) => {
            let port = variable("SSH_PORT")
                .map(|port| {
                    port.parse().map_err(|_| misconfigured(format!("WLB_SSH_PORT is `{port}`, which is no port")))
                })
                .transpose()?;
            let [key, known_hosts] = ["SSH_KEY", "SSH_KNOWN_HOSTS"].map(|name| variable(name).map(Into::into));
            Ok((
                address,
                ToolHost { port, user: variable("SSH_USER"), key, known_hosts, ..by_transport(Transport::Ssh) },
            ))
        }
        (None, Some(other), _) => Err(misconfigured(format!("WLB_TRANSPORT is `{other}`, and not `ssh` or `local`"))),
    }
}
