//! Warnings, each with a code for programs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that the user should know, though it stopped nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Notice {
    /// The kind of warning, for programs.
    pub code: NoticeCode,
    /// The warning, for people.
    pub message: String,
}

impl Notice {
    pub(crate) fn new(code: NoticeCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn unreadable(paths: &[String]) -> Option<Self> {
        let more = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
        let message = format!("brant may not read {}{more}, and went on without", paths.first()?);
        Some(Self::new(NoticeCode::UnreadableFiles, message))
    }

    pub(crate) fn messages(notices: &[Self]) -> Vec<String> {
        notices.iter().map(|notice| notice.message.clone()).collect()
    }
}

/// The kind of a [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeCode {
    /// The work starts from uncommitted files, so its branch is not for merging.
    SnapshotBase,
    /// The folder is no git repository, so the branch is brant's own.
    NoRepository,
    /// A `BRANT_` variable names no setting, or an `OTEL_` variable can't be honoured.
    UnknownSetting,
    /// No check guards the work.
    NoCheck,
    /// A check both failed and passed on one tree.
    FlakyCheck,
    /// A check gave one result on cached build output, and another without it.
    StaleBuild,
    /// The project's build or setup command ran before a check, which needed its output.
    BuildAdded,
    /// An entry of `project.shared` matches nothing that git ignores.
    NothingShared,
    /// Files that brant can't read were left out.
    UnreadableFiles,
    /// A manifest changed, and the check ran with the dependencies from before.
    DependenciesUnchanged,
    /// The work adds a link that leads somewhere else in another checkout.
    LinkLeavesRepository,
    /// A git filter of the user's was not run on changed files.
    FilterSkipped,
    /// The user signs commits, and these could not be signed.
    Unsigned,
    /// A task's check stopped passing with a task that comes after it.
    CheckSuperseded,
    /// A check stopped passing when this task landed.
    CheckBroken,
    /// A command or rewrite had changes, and made none when it ran again on other tasks' work.
    NothingLeftToChange,
    /// Tasks that can run at once may change the same files.
    ScopesOverlap,
    /// The user took over the plan's branch, and the plan went on in another.
    BranchTaken,
    /// The plan's branch is still as it was before a correction, since nothing has passed the check in its place.
    BranchOutdated,
    /// The user said that the task is done, or isn't needed.
    Settled,
    /// Tasks of the plan were rejected, or depend on one that was.
    TasksLeftOut,
    /// The task was edited after it had landed, and has not run again.
    EditNotRun,
    /// Work that has left the branch is still in the user's files.
    StillApplied,
    /// The server has several models, and none was chosen.
    ModelAssumed,
    /// Neither the server nor the settings give the model's window.
    WindowAssumed,
    /// The server dropped a part of a prompt without an error.
    PromptCut,
    /// The task wrote files that git ignores, and so they are no part of its work.
    IgnoredFiles,
    /// The work adds a path that differs from an existing one only in case, spaces or Unicode form.
    TwinPath,
    /// The user changed the commit of a command or a rewrite, which is therefore not run again.
    Amended,
    /// A merge of the user's had changes of its own, and the rebuilt branch lacks them.
    MergeDropped,
    /// The task's commit could not be squashed with the others.
    NotSquashed,
    /// The work was to be applied, and was not.
    NotApplied,
    /// The task's group has failed, and its work is kept for a retry.
    KeptForRetry,
    /// The task builds on earlier work of its session, which the user doesn't have yet.
    BuildsOnSession,
    /// The fork starts from work of its plan, which the user may not have.
    BuildsOnPlan,
    /// The fork's files had not been saved, and were made again by running the calls that changed them.
    FilesRebuilt,
    /// The task took over unfinished work of its session.
    IncludesUnfinished,
    /// The worker settled a conflict between a change and a deletion.
    UnmarkedConflict,
    /// The latest changes are still in a worktree, and on no ref.
    UnsavedChanges,
    /// The work removes or disables tests.
    TestsRemoved,
    /// The work tells a linter or a compiler to ignore something.
    SuppressionAdded,
    /// The work changes the check's own script or settings.
    CheckChanged,
    /// The work takes most of a file away.
    FileGutted,
    /// The work undoes a change that the user has made and not committed.
    ChangeReverted,
    /// The check passes fewer tests than it did before.
    FewerTests,
    /// The plan's goal passes before any work.
    GoalMetAlready,
    /// A sweep found nothing to do.
    NothingFound,
    /// A sweep had ended, and later work has brought findings back.
    FindingsReturned,
    /// A rewrite passed over something.
    RewriteIncomplete,
    /// An outside MCP server failed.
    ExtensionFailed,
    /// AGENTS.md is longer than the model was shown.
    InstructionsCut,
    /// No runner can take the task.
    WaitingForRunner,
    /// An optimisation protects no file.
    NothingProtected,
    /// A candidate changed a protected file.
    ProtectedChanged,
    /// An optimisation's lineage file could not be written.
    LineageUnwritten,
    /// A list in this reply is cut short.
    Truncated,
    /// Another version of brant recorded it.
    #[serde(other)]
    Other,
}

impl NoticeCode {
    /// Whether a guard gives it.
    pub(crate) fn is_weakening(self) -> bool {
        matches!(
            self,
            Self::TestsRemoved
                | Self::SuppressionAdded
                | Self::CheckChanged
                | Self::FileGutted
                | Self::ChangeReverted
                | Self::FewerTests
        )
    }

    /// Whether it is no longer true once the task's work is done again.
    pub(crate) fn ends_with_the_attempt(self) -> bool {
        self.is_weakening()
            || matches!(
                self,
                Self::CheckBroken
                    | Self::EditNotRun
                    | Self::IgnoredFiles
                    | Self::TwinPath
                    | Self::LinkLeavesRepository
                    | Self::NothingLeftToChange
                    | Self::RewriteIncomplete
                    | Self::Settled
                    | Self::UnmarkedConflict
            )
    }

    /// Whether it is no longer true once the work is resumed.
    pub(crate) fn ends_with_the_run(self) -> bool {
        matches!(
            self,
            Self::FindingsReturned
                | Self::NotApplied
                | Self::TasksLeftOut
                | Self::NotSquashed
                | Self::KeptForRetry
                | Self::UnsavedChanges
                | Self::WaitingForRunner
        )
    }
}
