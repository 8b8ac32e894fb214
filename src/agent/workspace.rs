//! A task's worktree with its sandbox: where tools act, and from where work is saved.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use regex::Regex;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::checkpoints::Checkpoints;
use crate::actors::ast::{Ast, Edit, Read};
use crate::actors::git::{Checkout, UNFINISHED};
use crate::actors::sandbox::Shell;
use crate::ast::{AstMatch, Query};
use crate::files::{Change, EditOptions, EditReport, Files};
use crate::git::task_ref;
use crate::job::{Executor, ended};
use crate::model::{Checkpoint, Code, Failure, Oid, OrFail, Result, Scope};
use crate::sandbox::{Command, Output, Spec};
use crate::worktree::{View, Worktree, setup_inputs};

pub struct Workspace {
    pub executor: Executor,
    pub scope: Scope,
    /// The path at which the model sees the project.
    pub root: PathBuf,
    /// The worker's last own commit, or its base.
    pub head: Oid,
    /// The time that commands have run for, since it was last taken.
    pub busy: Duration,
    /// What may have written files, since it was last taken.
    pub writes: Writes,
    shell: Shell,
    ast: Ast,
    read_only: bool,
    opening: Option<AbortOnDropHandle<Result<Worktree>>>,
    /// Locked while it is saved, so that an earlier save can't overtake a later one.
    worktree: Option<Arc<Mutex<Worktree>>>,
    checkpoints: Checkpoints,
    /// Each manifest, and when it was last modified. Empty without a setup command.
    manifests: Vec<(PathBuf, Option<SystemTime>)>,
}

#[derive(Default)]
pub struct Writes {
    /// Those that edits wrote.
    pub paths: Vec<String>,
    pub command: Option<String>,
}

impl Writes {
    /// Whether the command looks like one that makes files. Builds and tests are not meant.
    pub fn has_writing_command(&self) -> bool {
        static WRITING: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"[^2&]>\s*[^&\s]|\b(tee|mv|cp|touch|add|apply|patch|open|write\w*)\b";
            Regex::new(pattern).expect("the pattern is valid")
        });
        self.command.as_ref().is_some_and(|command| WRITING.is_match(command))
    }
}

/// What a workspace starts with.
pub struct Opening {
    pub head: Oid,
    /// The files, which may be unfinished work on top of `head`.
    pub files: Oid,
    pub scope: Scope,
    pub read_only: bool,
}

impl Workspace {
    /// Returns once there is a worktree. It is filled in the background, while the model thinks.
    pub async fn open(executor: Executor, shell: Shell, ast: Ast, opening: Opening) -> Result<Self> {
        let job = executor.job.clone();
        job.host.require_free_disk()?;
        let worktree = job.git.lease().await?;
        let root = job.host.visible_root(&worktree.tree(), &job.git.repo.root).to_owned();
        let Opening { head, files, scope, read_only } = opening;
        let mut workspace = Self {
            executor,
            scope,
            root,
            head,
            busy: Duration::ZERO,
            writes: Writes::default(),
            shell,
            ast,
            read_only,
            opening: None,
            worktree: None,
            checkpoints: Checkpoints::new(files.clone()),
            manifests: Vec::new(),
        };
        workspace.fill(worktree, files);
        Ok(workspace)
    }

    fn fill(&mut self, worktree: Worktree, files: Oid) {
        let (executor, shell, head) = (self.executor.clone(), self.shell.clone(), self.head.clone());
        let fill = async move {
            let layer = match executor.layer_for(&files).await {
                // The worker needs a place in which to mend the manifest that it broke.
                Err(failure) if failure.code == Code::SetupFailed && files != executor.job.request.base => {
                    executor.layer_for(&executor.job.request.base).await?
                }
                layer => layer?,
            };
            let checkout =
                Checkout { files, head, sharing: executor.sharing(layer, View::Work), host: executor.job.host.clone() };
            let worktree = executor.job.git.check_out(worktree, checkout).await?;
            let mut spec = Spec { prefers_programs: true, ..executor.spec(&worktree)? };
            std::fs::create_dir_all(executor.logs()).or_fail(Code::Io, executor.logs().display())?;
            spec.readable.push(executor.logs());
            shell.open(spec);
            Ok(worktree)
        };
        self.opening = Some(AbortOnDropHandle::new(tokio::spawn(fill.in_current_span())));
    }

    /// Waits until the files are there.
    pub async fn ready(&mut self) -> Result<Arc<Mutex<Worktree>>> {
        if let Some(opening) = self.opening.take() {
            let worktree = opening.await.or_fail(Code::Crashed, "preparing the worktree")??;
            if !self.read_only {
                worktree.claim(&self.executor.id, &self.head)?;
            }
            self.scope.protect(worktree.submodule_paths())?;
            if let Some(setup) = &self.executor.job.config().project.setup {
                let inputs = setup_inputs(&self.executor.job.git.repo, setup, &self.head).await?;
                let paths =
                    inputs.iter().filter(|(_, content)| content.is_some()).map(|(path, _)| worktree.tree().join(path));
                self.manifests = paths.map(|path| (path.clone(), modified(&path))).collect();
            }
            self.worktree = Some(Arc::new(Mutex::new(worktree)));
        }
        self.worktree.clone().ok_or_else(|| Failure::new(Code::Crashed, "the worktree is gone"))
    }

    pub async fn files(&mut self) -> Result<Files> {
        self.ready().await?;
        Ok(Files::within(self.shell.root().await?, self.root.clone(), self.scope.clone()))
    }

    /// A path among this task's logs leads there.
    pub async fn read(&mut self, read: Read) -> Result<String> {
        let (Read::Lines { path, .. } | Read::Folder { path, .. } | Read::Text { path, .. }) = &read;
        let logs = self.executor.logs();
        let files =
            if std::path::Path::new(path).starts_with(&logs) { Files::open(logs)? } else { self.files().await? };
        self.ast.read(files, read).await
    }

    pub async fn search(&mut self, query: Query, path: Option<String>) -> Result<Vec<AstMatch>> {
        let files = self.files().await?;
        self.ast.search(files, query, path).await
    }

    pub async fn edit(&mut self, edit: Edit, options: EditOptions) -> Result<EditReport> {
        let files = self.files().await?;
        let report = self.ast.edit(files, edit, options).await?;
        let written = report.files.iter().filter(|file| file.change != Change::Deleted && !report.dry_run);
        self.writes.paths.extend(written.map(|file| file.path.clone()));
        Ok(report)
    }

    pub async fn has_file(&mut self, path: &str) -> Result<bool> {
        Ok(self.files().await?.has(path))
    }

    /// Runs a command, and keeps a log if its output reaches `log_after` bytes.
    pub async fn run(&mut self, text: &str, timeout: Duration, log_after: usize) -> Result<Output> {
        Command::validate(text)?;
        let worktree = self.ready().await?;
        if text.contains("stash") && !self.read_only {
            let saved = self.save(UNFINISHED).await?;
            worktree.lock().await.expect_stash(&saved)?;
        }
        let _turn = self.executor.job.command_turn(&self.executor.cancel).await?;
        let command = Command { log_after, ..Command::new(text, timeout, self.executor.new_log("command")?) };
        let output = self.shell.run(command, self.executor.cancel.clone()).await?;
        self.busy += output.elapsed;
        self.writes.command = Some(text.to_owned());
        ended(output)
    }

    /// Runs the setup command again if a manifest has changed, and moves to its result.
    /// Returns whether it did. It stops the sandbox's background processes.
    pub async fn refresh_dependencies(&mut self) -> Result<bool> {
        let mut changed = false;
        for (path, time) in &mut self.manifests {
            changed |= std::mem::replace(time, modified(path)) != *time;
        }
        if !changed || self.read_only {
            return Ok(false);
        }
        let mut files = self.save(UNFINISHED).await?;
        let Some(layer) = self.executor.layer_for(&files).await? else { return Ok(false) };
        let worktree = self.ready().await?;
        if worktree.lock().await.layer().is_some_and(|own| own.is(&layer)) {
            return Ok(false);
        }
        let (lock_files, folder) = layer.lock_files();
        if !lock_files.is_empty() {
            self.edit(Edit::Copy { source: Files::open(folder)?, paths: lock_files.to_vec() }, EditOptions::default())
                .await?;
            files = self.save(UNFINISHED).await?;
        }
        self.release().await?;
        let worktree = Arc::into_inner(worktree)
            .ok_or_else(|| Failure::new(Code::Crashed, "the worktree is still in use"))?
            .into_inner();
        self.fill(worktree, files);
        self.ready().await.map(|_| true)
    }

    /// Commits the files on top of `head`, and puts the task's ref there. Without changes that is `head`.
    /// What a read-only task's commands wrote is no change.
    pub async fn save(&mut self, message: &str) -> Result<Oid> {
        self.checkpoints.call_off();
        if self.read_only {
            return Ok(self.head.clone());
        }
        let worktree = self.ready().await?;
        let commit = save(self.executor.clone(), worktree, self.head.clone(), message.to_owned()).await?;
        self.checkpoints.note_save(commit.clone());
        Ok(commit)
    }

    /// Gives what was just saved another message, unless that is the worker's own commit.
    pub async fn reword(&self, saved: Oid, message: &str) -> Result<Oid> {
        if saved == self.head {
            return Ok(saved);
        }
        let git = &self.executor.job.git;
        let commit = git.repo.commit(&Oid::new(format!("{saved}^{{tree}}")), Some(&self.head), message).await?;
        git.keep([(task_ref(&self.executor.id), commit.clone())]).await.map(|()| commit)
    }

    /// Saves, and makes the result the new `head`. Returns whether there was anything to commit.
    pub async fn commit(&mut self, message: &str) -> Result<bool> {
        if self.read_only {
            return Ok(false);
        }
        let commit = self.save(message).await?;
        let worktree = self.ready().await?;
        let worktree = worktree.lock().await;
        worktree.show_head(&commit)?;
        worktree.claim(&self.executor.id, &commit)?;
        Ok(std::mem::replace(&mut self.head, commit) != self.head)
    }

    /// For after a call that may have changed the files.
    pub fn note_change(&mut self) {
        if !self.read_only {
            self.checkpoints.note_change(self.writes.has_writing_command());
        }
    }

    /// Saves in the background, if the files have changed.
    pub fn begin_checkpoint(&mut self) {
        let Some(worktree) = self.worktree.clone() else { return };
        let (executor, head) = (self.executor.clone(), self.head.clone());
        self.checkpoints
            .catch_up(move || save(executor.clone(), worktree.clone(), head.clone(), UNFINISHED.to_owned()));
    }

    /// The files as they are now, if they have been saved.
    pub async fn checkpoint(&mut self) -> Option<Checkpoint> {
        Some(Checkpoint { files: self.checkpoints.current().await?, head: self.head.clone() })
    }

    /// Stops every command. Returns whether a tool could have changed the files.
    pub async fn stop(&mut self) -> Result<bool> {
        self.opening = None;
        self.checkpoints.call_off();
        self.shell.close().await.map(|()| self.worktree.is_some())
    }

    /// Gives the worktree back. Its work must be on the task's ref.
    pub async fn release(&mut self) -> Result<()> {
        self.stop().await?;
        match self.worktree.take() {
            Some(worktree) => worktree.lock().await.disclaim(),
            None => Ok(()),
        }
    }
}

async fn save(executor: Executor, worktree: Arc<Mutex<Worktree>>, head: Oid, message: String) -> Result<Oid> {
    executor.job.git.save(worktree.lock_owned().await, executor.id, head, message).await
}

fn modified(path: &std::path::Path) -> Option<SystemTime> {
    path.symlink_metadata().and_then(|about| about.modified()).ok()
}
