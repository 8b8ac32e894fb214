//! Stops a sandbox that takes too many processes, too much memory or the last of the disk.
//!
//! It looks several times a second. Resource limits would not do: they count per process or per
//! user, they don't bind root, and they break runtimes that reserve address space.

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::keeper::{Keeper, children};
use crate::config::Config;

const INTERVAL: Duration = Duration::from_millis(200);
const MIB: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Limits {
    processes: usize,
    memory_mib: u64,
    free_disk_mib: u64,
    disk: PathBuf,
}

impl Limits {
    pub fn new(config: &Config) -> Self {
        let machine = rustix::system::sysinfo();
        let half = machine.totalram * u64::from(machine.mem_unit) / 2 / MIB;
        Self {
            processes: config.sandbox.max_processes,
            memory_mib: Some(config.sandbox.max_memory_mib).filter(|mib| *mib > 0).unwrap_or(half),
            free_disk_mib: config.sandbox.min_free_disk_mib,
            disk: config.home.clone(),
        }
    }

    pub fn disk_shortage(&self) -> Option<String> {
        let disk = rustix::fs::statvfs(&self.disk).ok()?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize) / MIB;
        (free < self.free_disk_mib)
            .then(|| format!("only {free} MiB of disk are free, and {} must stay free", self.free_disk_mib))
    }

    fn breach(&self, processes: &[u32], own: usize) -> Option<String> {
        if processes.len().saturating_sub(own) > self.processes {
            return Some(format!("it started more than {} processes", self.processes));
        }
        // Forked processes share pages, so the cheap figure is only a reason to get the exact one.
        let over = |file, fields| {
            processes.iter().map(|id| kibibytes(*id, file, fields)).sum::<u64>() / 1024 > self.memory_mib
        };
        if over("status", ["RssAnon:", "RssShmem:"]) && over("smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"]) {
            return Some(format!("it used more than {} MiB of memory", self.memory_mib));
        }
        self.disk_shortage()
    }
}

fn kibibytes(process: u32, file: &str, fields: [&str; 2]) -> u64 {
    let read = |file| std::fs::read_to_string(format!("/proc/{process}/{file}"));
    let Ok(text) = read(file) else {
        // A process can hide its maps, and is then counted in full.
        return if file == "status" { 0 } else { kibibytes(process, "status", ["RssAnon:", "RssShmem:"]) };
    };
    let lines = text.lines().filter(|line| fields.iter().any(|field| line.starts_with(field)));
    lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum()
}

/// Owns a sandbox's keeper. Dropping it stops the sandbox too.
pub struct Watchdog {
    /// Whether a command is running.
    busy: watch::Sender<bool>,
    task: JoinHandle<Option<String>>,
}

impl Watchdog {
    pub fn start(keeper: Keeper, limits: Limits) -> Self {
        let (busy, watching) = watch::channel(false);
        Self { busy, task: tokio::spawn(watch_over(keeper, limits, watching)) }
    }

    pub fn set_busy(&self, busy: bool) {
        self.busy.send_replace(busy);
    }

    /// Stops the sandbox, and says which limit had stopped it already, if one had.
    pub async fn stop(self) -> Option<String> {
        drop(self.busy);
        self.task.await.ok().flatten()
    }
}

async fn watch_over(keeper: Keeper, limits: Limits, mut busy: watch::Receiver<bool>) -> Option<String> {
    // The keeper's subshell, the sandbox's shell, and with bubblewrap two of its own.
    let own = descendants(keeper.id(), usize::MAX).len();
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + INTERVAL, INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut quiet = true;
    let breach = loop {
        tokio::select! {
            changed = busy.changed() => {
                if changed.is_err() { break None }
                if std::mem::take(&mut quiet) { ticks.reset() }
            }
            _ = ticks.tick(), if !quiet => {
                let processes = descendants(keeper.id(), limits.processes.saturating_add(own));
                quiet = processes.len() <= own && !*busy.borrow();
                if !quiet && let Some(breach) = limits.breach(&processes, own) { break Some(breach) }
            }
        }
    };
    keeper.stop().await;
    breach
}

fn descendants(root: u32, enough: usize) -> Vec<u32> {
    let mut found = children(root);
    let mut next = 0;
    while next < found.len() && found.len() <= enough {
        found.extend(children(found[next]));
        next += 1;
    }
    found
}
