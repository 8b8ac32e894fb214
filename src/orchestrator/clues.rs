//! Reads a failed check's output for what the sandbox may have kept from it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::sandbox::Host;
use crate::toolchain::{self, name_of};

/// More of one kind than this are no clue.
const MOST: usize = 6;
const LITTER: &[&str] = &["cache", ".pyc", ".log", "coverage", ".idea", ".vscode", ".DS_Store", ".egg-info"];
const NETWORK: &[&str] = &[
    "name resolution",
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "connection refused",
    "eai_again",
    " enotfound",
    "from versions: none",
    "enetunreach",
    "econnrefused",
    "unknownhost",
    "offline",
    "goproxy=off",
    "network connectivity",
    "socketexception",
    "listen eperm",
    "local ip",
    "wildcard ip",
];

/// One thing that a sandbox can be given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    Share(String),
    Read(PathBuf),
    Variable(String),
    Copies,
    Network,
}

impl Grant {
    pub fn apply_to(&self, config: &mut Config) {
        match self.clone() {
            Self::Share(path) => config.project.shared.push(globset::escape(&path)),
            Self::Read(path) => config.sandbox.read.push(path),
            Self::Variable(name) => config.sandbox.env.push(name),
            Self::Copies => config.project.copy_shared = true,
            Self::Network => config.sandbox.network = true,
        }
    }

    pub fn key(&self) -> &'static str {
        match self {
            Self::Share(_) => "project.shared",
            Self::Read(_) => "sandbox.read",
            Self::Variable(_) => "sandbox.env",
            Self::Copies => "project.copy_shared",
            Self::Network => "sandbox.network",
        }
    }

    /// What the check lacked.
    pub fn lack(&self) -> String {
        match self {
            Self::Share(path) => format!("{path}, which git ignores"),
            Self::Read(path) => format!("the path {}", path.display()),
            Self::Variable(name) => format!("the variable {name}"),
            Self::Copies => "dependency folders of its own to write in".to_owned(),
            Self::Network => "the network, or under Landlock a loopback".to_owned(),
        }
    }

    /// Whether a model's commands would get something of the user's that may be secret.
    pub fn is_the_users_choice(&self) -> bool {
        match self {
            Self::Share(path) => !is_code(Path::new(path)),
            Self::Read(_) | Self::Variable(_) | Self::Network => true,
            Self::Copies => false,
        }
    }
}

fn is_code(path: &Path) -> bool {
    let is_settings = ["config", "env", "secret", "setting", "credential", "key", "local"]
        .iter()
        .any(|word| path.to_string_lossy().to_lowercase().contains(word));
    let endings = ["py", "pyi", "so", "js", "ts", "go", "rs", "c", "h", "java"];
    !is_settings && path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
}

pub struct Clues<'a> {
    /// The check's command and its output.
    pub text: String,
    pub checkout: &'a Path,
    /// The ignored paths that worktrees don't get.
    pub unshared: &'a [String],
    pub has_dependencies: bool,
    pub config: &'a Config,
    pub host: &'a Host,
}

impl Clues<'_> {
    /// What may mend the check without the network.
    pub fn offline_grants(&self) -> BTreeSet<Grant> {
        let mut grants = BTreeSet::new();
        grants.extend(self.paths().into_iter().take(MOST).map(Grant::Read));
        grants.extend(self.variables().take(MOST).map(Grant::Variable));
        // A missing `.env` shows as a missing setting, so files are tried even if the output doesn't name them.
        let is_wanted = |path: &&String| !LITTER.iter().any(|litter| path.contains(litter)) && !self.is_output(path);
        let mut ignored: Vec<_> = self.unshared.iter().filter(is_wanted).collect();
        ignored.retain(|path| self.names(path) || self.checkout.join(path).is_file());
        ignored.sort_by_key(|path| !self.names(path));
        grants.extend(ignored.into_iter().take(MOST).cloned().map(Grant::Share));
        let has_links = self.has_dependencies && !self.host.has_overlays() && !self.config.project.copy_shared;
        grants.extend(has_links.then_some(Grant::Copies));
        grants
    }

    pub fn wants_network(&self) -> bool {
        let text = self.text.to_lowercase();
        // Under Landlock, this is all that some programs say of a socket.
        let is_refused = !self.host.keeps_paths() && text.contains("operation not permitted");
        !self.config.sandbox.network && (is_refused || NETWORK.iter().any(|sign| text.contains(sign)))
    }

    /// Whether it writes to `/tmp` by that name, which only namespaces can give it.
    pub fn wants_tmp(&self) -> bool {
        let is_denied =
            |line: &str| line.contains("/tmp") && (line.contains("ermission denied") || line.contains("EACCES"));
        !self.host.keeps_paths() && self.text.lines().any(is_denied)
    }

    /// Whether it opens a terminal, which under Landlock would give it the user's others too.
    pub fn wants_terminal(&self) -> bool {
        !self.host.keeps_paths()
            && ["openpty", "pty devices", "pseudo-terminal", "/dev/ptmx"].iter().any(|sign| self.text.contains(sign))
    }

    pub fn is_output(&self, path: &str) -> bool {
        toolchain::holds_output(&self.checkout.join(path))
    }

    pub fn names(&self, path: &str) -> bool {
        let stem = Path::new(name_of(path)).file_stem().unwrap_or_default().to_string_lossy();
        self.text
            .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
            .any(|word| word == stem.trim_start_matches('.'))
    }

    fn variables(&self) -> impl Iterator<Item = String> {
        let words: BTreeSet<_> = self.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let is_withheld = |name: &&str| name.len() > 2 && self.config.env.get(name).is_some() && !self.host.sets(name);
        words.into_iter().filter(is_withheld).map(str::to_owned)
    }

    /// The paths that it names which exist here, and not in the sandbox.
    fn paths(&self) -> Vec<PathBuf> {
        let home = Path::new(self.config.env.get("HOME").unwrap_or("/"));
        let real = |word: &str| {
            let word = word.trim_end_matches('.').trim_start_matches("file://");
            // Under Landlock the private home and the worktree are in brant's state.
            let in_home = ["/scratch/home/", "~/", "$HOME/"].iter().find_map(|own| Some(word.split_once(own)?.1));
            let path = in_home.map_or_else(|| PathBuf::from(word), |inside| home.join(inside));
            let path = if word.starts_with("../") { self.checkout.join(path) } else { path };
            path.is_absolute().then(|| path.canonicalize().ok()).flatten()
        };
        let is_withheld = |path: &PathBuf| {
            let is_apart = |folder: &Path| !path.starts_with(folder) && !folder.starts_with(path);
            let is_virtual = ["/dev", "/proc", "/run", "/sys"].iter().any(|folder| path.starts_with(folder));
            let is_own = path == Path::new("/tmp") || home.starts_with(path);
            is_apart(self.checkout) && is_apart(&self.config.home) && !is_virtual && !is_own && !self.host.shows(path)
        };
        let words = self.text.split(|c: char| c.is_whitespace() || "'\"`()[]<>,;:=".contains(c));
        let mut paths: Vec<_> =
            words.collect::<BTreeSet<_>>().into_iter().filter_map(real).filter(is_withheld).collect();
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        paths
    }
}
