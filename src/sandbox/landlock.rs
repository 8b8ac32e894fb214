//! The `landlock` level: the machine's own file system, with access only to what is granted.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    Scope,
};
use tokio::process::Command;

use super::Spec;
use super::caches::{self, CACHES};
use super::grants::Grants;
use crate::config::Config;

const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Holds brant to an older kernel's features, to see what a project would get there.
const ABI_CEILING: &str = "BRANT_LANDLOCK_ABI";

#[derive(Clone, Copy, Debug)]
pub struct Abi(i32);

impl Abi {
    /// Before this, Landlock lets a command connect to any Unix socket that it can name.
    pub fn guards_sockets(self) -> bool {
        self.0 >= 9
    }
}

pub fn probe(config: &Config) -> Result<Abi, String> {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, ASK_FOR_VERSION) }
            as i32;
    match version.min(config.env.get(ABI_CEILING).and_then(|ceiling| ceiling.parse().ok()).unwrap_or(i32::MAX)) {
        ..=0 => Err("this kernel has no Landlock".into()),
        // Without version 3, any file of the user's can be truncated.
        old @ 1..=2 => Err(format!("this kernel's Landlock (ABI {old}) is too old")),
        _ if !Path::new("/proc/thread-self/children").exists() => {
            Err("this kernel can't list a process's children".into())
        }
        version => Ok(Abi(version)),
    }
}

/// The shell for a worktree at its real path, which the `none` level uses too.
pub fn command(grants: &Grants, spec: &Spec) -> io::Result<Command> {
    let home = spec.home();
    let private = cap_std::fs::Dir::open_ambient_dir(&home, cap_std::ambient_authority())?;
    let mut env = grants.variables.for_sandbox(&home, &spec.temp(), spec);
    for cache in CACHES.iter().filter(|cache| !spec.is_setup && cache.is_of_use_in(&spec.tree)) {
        let users = grants.caches.iter().find(|(own, _)| own.name == cache.name).map(|(_, folder)| folder.as_path());
        let Some(source) = spec.fetched(cache.name).or(users) else { continue };
        // An earlier command may have put something in its way, and then goes without.
        let _ = cache.lend(source, source, &private);
        if cache.name == caches::GRADLE {
            env.insert("GRADLE_RO_DEP_CACHE".into(), source.display().to_string());
        }
    }
    for path in grants.readable.iter().chain(&grants.writable).chain(grants.also_readable(spec)) {
        if let Ok(inside) = path.strip_prefix(&grants.user_home) {
            // Tools look for themselves under $HOME. After a restart the link is there already.
            let _ = private.create_dir_all(inside.parent().unwrap_or(inside));
            let _ = private.symlink_contents(path, inside);
        }
    }
    // The JVM takes neither HOME nor TMPDIR, and keeps its counters in /tmp.
    let folders = format!("'-Duser.home={}' '-Djava.io.tmpdir={}'", home.display(), spec.temp().display());
    let java = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    *java = format!("{java} {folders} -XX:-UsePerfData").trim().to_owned();
    let cargo_home = grants.user_home.join(".cargo");
    if !spec.has_own_crates()
        && cargo_home.is_dir()
        && grants.cargo_settings().is_none_or(|settings| settings.is_harmless)
    {
        // Cargo rebuilds every dependency whose source has moved.
        env.entry("CARGO_HOME".into()).or_insert_with(|| cargo_home.display().to_string());
    }
    for value in
        env.iter_mut().filter(|(name, _)| matches!(name.as_str(), "PATH" | "VIRTUAL_ENV")).map(|(_, value)| value)
    {
        let moved = |path: &str| {
            Path::new(path)
                .strip_prefix(&spec.checkout)
                .map_or(path.to_owned(), |inside| spec.tree.join(inside).display().to_string())
        };
        *value = value.split(':').map(moved).collect::<Vec<_>>().join(":");
    }
    let mut command = Command::new("/bin/sh");
    command.env_clear().envs(env).current_dir(&spec.tree);
    Ok(command)
}

pub fn ruleset(abi: Abi, grants: &Grants, spec: &Spec) -> io::Result<OwnedFd> {
    let abi = ABI::from(abi.0);
    let (all, read) = (AccessFs::from_all(abi), AccessFs::from_read(abi));
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let open_files = all & (AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate);
    let mut ruleset = Ruleset::default().handle_access(all).map_err(io::Error::other)?;
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi)).map_err(io::Error::other)?;
    }
    let hidden: Vec<_> = grants.hidden.iter().chain([&spec.checkout]).collect();
    let mut rules =
        Rules { ruleset: ruleset.create().map_err(io::Error::other)?, file_rights: AccessFs::from_file(abi) };

    let caches = grants.caches.iter().map(|(_, folder)| folder);
    // Tools look for these in each folder above the worktree, and stop at one that they may not read.
    let registries = grants.registries.iter().map(|settings| &settings.path);
    for (paths, rights) in [
        (grants.readable.iter().chain(caches).chain(registries).collect::<Vec<_>>(), read),
        (grants.writable.iter().collect(), write),
    ] {
        for path in paths
            .into_iter()
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| !path.starts_with(&spec.checkout))
        {
            rules.allow_except(path, rights, &hidden)?;
        }
    }
    let private = [
        (spec.tree.clone(), write),
        (spec.home(), write),
        (spec.temp(), write),
        (spec.control(), open_files),
        (spec.git_dir.clone(), write),
        ("/proc".into(), read),
        // POSIX semaphores live here and nowhere else, and Python's multiprocessing needs them.
        ("/dev/shm".into(), open_files | AccessFs::MakeReg | AccessFs::RemoveFile),
    ];
    let lent = spec.borrowed.iter().map(|(objects, _)| objects).chain(spec.fetched.iter().map(|(_, cache)| cache));
    let readable = lent.chain(grants.also_readable(spec)).map(|path| (path.clone(), read));
    for (path, rights) in
        private.into_iter().chain(readable).chain(DEVICES.iter().map(|device| (device.into(), open_files)))
    {
        rules.allow(&path, rights)?;
    }
    Option::from(rules.ruleset).ok_or_else(|| io::Error::other("the kernel made no Landlock ruleset"))
}

struct Rules {
    ruleset: RulesetCreated,
    file_rights: BitFlags<AccessFs>,
}

impl Rules {
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
        let Ok(handle) = PathFd::new(path) else { return Ok(()) };
        let rights = if path.is_dir() { rights } else { rights & self.file_rights };
        (&mut self.ruleset).add_rule(PathBeneath::new(handle, rights)).map(drop).map_err(io::Error::other)
    }

    /// Landlock can't deny, so a folder that holds something hidden is granted entry by entry.
    fn allow_except(&mut self, path: PathBuf, rights: BitFlags<AccessFs>, hidden: &[&PathBuf]) -> io::Result<()> {
        if !hidden.iter().any(|secret| secret.starts_with(&path)) {
            return self.allow(&path, rights);
        }
        let entries = path.read_dir().into_iter().flatten().flatten().filter(|_| !hidden.contains(&&path));
        entries
            .map(|entry| entry.path())
            .filter(|entry| !entry.is_symlink())
            .try_for_each(|entry| self.allow_except(entry, rights, hidden))
    }
}
