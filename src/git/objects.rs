//! Commits and trees. Nothing here needs a checkout.

use std::collections::HashMap;

use super::{Git, Repo, split_paths};
use crate::model::{Code, Failure, FileStat, Oid, Result};

pub struct Merge {
    /// With conflict markers, if there are conflicts.
    pub tree: Oid,
    pub conflicts: Vec<String>,
}

/// A task's finished work. The task is known by its place in its plan.
#[derive(Clone, Debug)]
pub struct Change {
    pub task: usize,
    pub base: Oid,
    pub commit: Oid,
    pub message: Wording,
}

#[derive(Clone, Debug)]
pub enum Wording {
    New(String),
    /// The message and the author are those of the change's own commit. If the base has the change, no commit is made.
    Kept,
}

#[derive(Clone, Debug)]
pub struct Stacked {
    pub top: Oid,
    /// Each task, with the commit before its work and the one that holds it.
    pub commits: Vec<(usize, Oid, Oid)>,
}

#[derive(Debug)]
pub struct Conflict {
    pub task: usize,
    /// What it would not merge with.
    pub onto: Oid,
    pub paths: Vec<String>,
}

pub struct Difference {
    pub path: String,
    old_mode: String,
    new_mode: String,
    new: Oid,
}

impl Difference {
    pub fn is_addition(&self) -> bool {
        self.old_mode == "000000"
    }

    /// Whether a plain file was added, or got another content and nothing else.
    pub fn is_edit_or_addition(&self) -> bool {
        self.new_mode.starts_with("100") && (self.old_mode == self.new_mode || self.is_addition())
    }
}

pub struct TreeEntry {
    pub path: String,
    pub oid: Oid,
}

impl Repo {
    /// The commit that a revision names, if there is one.
    pub async fn find_commit(&self, revision: &str) -> Result<Option<Oid>> {
        let arguments = ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")];
        let (found, output) = self.git().args(arguments).ask().await?;
        Ok(found.then(|| Oid::new(String::from_utf8_lossy(&output).trim())))
    }

    /// Whether the user has merged `commit`.
    pub async fn is_in_head(&self, commit: &Oid) -> Result<bool> {
        let Some(head) = self.find_commit("HEAD").await? else { return Ok(false) };
        self.is_ancestor(commit, &head).await
    }

    pub async fn is_ancestor(&self, older: &Oid, newer: &Oid) -> Result<bool> {
        Ok(self.git().args(["merge-base", "--is-ancestor", older, newer]).ask().await?.0)
    }

    pub async fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.git().args(["rev-parse", &format!("{commit}^{{tree}}")]).oid().await
    }

    pub async fn commit(&self, tree: &Oid, parent: Option<&Oid>, message: &str) -> Result<Oid> {
        let parent = parent.iter().flat_map(|parent| ["-p", parent.as_str()]).collect::<Vec<_>>();
        let message = format!("{}\n", message.replace('\0', "").trim());
        self.git().args(["commit-tree", tree]).args(parent).input(message).oid().await
    }

    /// A commit with the message and the author of `original`.
    async fn copy(&self, original: &Oid, tree: &Oid, parent: &Oid) -> Result<Oid> {
        let format = "--format=%P%x00%an%x00%ae%x00%aI%x00%B";
        let about =
            self.git().args(["rev-list", "--max-count=1", "--no-commit-header", format, original]).text().await?;
        let mut fields = about.split('\0');
        let [parents, name, email, date, message] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        if parents == parent.as_str() {
            return Ok(original.clone());
        }
        let git = self.git().author(name, email, date);
        git.args(["commit-tree", tree, "-p", parent]).input(format!("{}\n", message.trim())).oid().await
    }

    /// Whether a checkout is on the branch, or is rebasing it.
    pub async fn is_checked_out(&self, branch: &str) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        let linked = std::fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten().flatten();
        let is_rebasing = linked.map(|entry| entry.path()).chain([self.common_dir.clone()]).any(|git_dir| {
            let rebased = |kind: &&str| std::fs::read_to_string(git_dir.join(kind).join("head-name")).ok();
            ["rebase-merge", "rebase-apply"].iter().filter_map(rebased).any(|rebased| rebased.trim() == name)
        });
        let worktrees = self.git().args(["worktree", "list", "--porcelain", "-z"]);
        Ok(!self.is_private && (is_rebasing || worktrees.paths().await?.contains(&format!("branch {name}"))))
    }

    /// Refuses a name that git won't take, or that the user has taken.
    pub async fn require_free_branch(&self, branch: &str) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        if branch.starts_with('-')
            || branch == "HEAD"
            || branch.contains('\0')
            || !self.git().args(["check-ref-format", &name]).ask().await?.0
        {
            return Err(Failure::new(Code::InvalidInput, format!("`{branch}` can't be a branch's name"))
                .hint("Use a name like refactor/errors."));
        }
        let taken = self.git().args(["for-each-ref", "--format=%(refname:strip=2)", "refs/heads"]).text().await?;
        let holds = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        match taken.lines().find(|taken| holds(taken, branch) || holds(branch, taken)) {
            Some(taken) => Err(Failure::new(
                Code::BranchInUse,
                format!("the branch `{taken}` exists already, so `{branch}` can't be made"),
            )
            .hint("Name another branch, or delete that one.")),
            None => Ok(()),
        }
    }

    pub async fn branch_tip(&self, branch: &str) -> Result<Option<Oid>> {
        self.find_commit(&format!("refs/heads/{branch}")).await
    }

    /// The paths that differ between two commits or trees. A rename gives both of its paths.
    pub async fn changed_paths(&self, from: &Oid, to: &Oid) -> Result<Vec<String>> {
        self.git().args(["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to]).paths().await
    }

    /// Each path that differs between two commits or trees, and how.
    pub async fn differences(&self, from: &Oid, to: &Oid) -> Result<Vec<Difference>> {
        let fields = self.git().args(["diff-tree", "-r", "-z", "--raw", "--no-renames", from, to]).paths().await?;
        let difference = |[about, path]: &[String; 2]| {
            let mut words = about.trim_start_matches(':').split(' ').map(str::to_owned);
            let [old_mode, new_mode, _, new] = std::array::from_fn(|_| words.next().unwrap_or_default());
            Difference { path: path.clone(), old_mode, new_mode, new: Oid::new(new) }
        };
        Ok(fields.as_chunks::<2>().0.iter().map(difference).collect())
    }

    /// The links that `to` adds or changes, each with its target.
    pub async fn new_links(&self, from: &Oid, to: &Oid) -> Result<Vec<(String, String)>> {
        let mut links = Vec::new();
        for link in self.differences(from, to).await?.into_iter().filter(|difference| difference.new_mode == "120000") {
            links.push((link.path, self.git().args(["cat-file", "blob", &link.new]).text().await?));
        }
        Ok(links)
    }

    pub async fn diff(&self, from: &Oid, to: &Oid) -> Result<Vec<u8>> {
        self.git().args(["diff-tree", "-p", "-M", "--binary", from, to]).bytes().await
    }

    pub async fn diff_stat(&self, from: &Oid, to: &Oid) -> Result<Vec<FileStat>> {
        let listing = self.git().args(["diff-tree", "-r", "-z", "--numstat", "-M", from, to]);
        let mut fields = listing.paths().await?.into_iter();
        let next = || {
            let line = fields.next()?;
            let (added, rest) = line.split_once('\t')?;
            let (removed, path) = rest.split_once('\t')?;
            // A rename has its two paths in the fields that follow.
            let old_path = if path.is_empty() { fields.next() } else { None };
            let path = if path.is_empty() { fields.next()? } else { path.to_owned() };
            Some(FileStat { path, old_path, added: added.parse().ok(), removed: removed.parse().ok() })
        };
        Ok(std::iter::from_fn(next).collect())
    }

    /// The full name of the branch or remote branch that a revision names, if it names one.
    pub async fn branch_named(&self, revision: &str) -> Option<String> {
        let arguments = ["rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", revision];
        // It is an error, and no plain "no", to ask for the upstream of a branch that has none.
        let name = self.git().args(arguments).text().await.unwrap_or_default();
        let is_branch = ["refs/heads/", "refs/remotes/"].iter().any(|kind| name.starts_with(kind));
        is_branch.then(|| name.trim().to_owned())
    }

    /// The messages of the commits after `from` up to `to`, oldest first.
    pub async fn messages(&self, from: &Oid, to: &Oid) -> Result<Vec<String>> {
        let listed = self
            .git()
            .args(["rev-list", "--reverse", "--no-commit-header", "--format=%B%x00", &format!("{from}..{to}")])
            .paths()
            .await?;
        Ok(listed.iter().map(|message| message.trim().to_owned()).filter(|message| !message.is_empty()).collect())
    }

    /// Every file and submodule in a commit.
    pub async fn entries(&self, commit: &Oid) -> Result<Vec<TreeEntry>> {
        let entry = |line: &String| {
            let (about, path) = line.split_once('\t')?;
            Some(TreeEntry { path: path.to_owned(), oid: Oid::new(about.rsplit(' ').next()?) })
        };
        Ok(self.git().args(["ls-tree", "-r", "-z", commit]).paths().await?.iter().filter_map(entry).collect())
    }

    /// A file in a commit. A symlink is followed while it stays in the tree.
    pub async fn read_file(&self, commit: &Oid, path: &str) -> Result<Option<Vec<u8>>> {
        let output = self
            .git()
            .args(["cat-file", "--batch=%(objecttype)", "--follow-symlinks"])
            .input(format!("{commit}:{path}\n"))
            .bytes()
            .await?;
        Ok(output.strip_prefix(b"blob\n").and_then(|content| content.strip_suffix(b"\n")).map(<[u8]>::to_vec))
    }

    /// Several files of a commit, in one run of git. One that it doesn't have is empty.
    pub async fn read_files(&self, commit: &Oid, paths: &[&str]) -> Result<Vec<Vec<u8>>> {
        let entries = self.entries(commit).await?;
        let blobs: HashMap<_, _> = entries.iter().map(|entry| (entry.path.as_str(), entry.oid.as_str())).collect();
        let wanted: String = paths.iter().map(|path| format!("{}\n", blobs.get(path).unwrap_or(&"none"))).collect();
        let output = self.git().args(["cat-file", "--batch=%(objectsize)"]).input(wanted).bytes().await?;
        let mut rest = &output[..];
        let mut next = || {
            let (heading, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
            rest = after;
            let (content, after) = rest.split_at_checked(str::from_utf8(heading).ok()?.trim().parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        Ok(paths.iter().map(|_| next().unwrap_or_default()).collect())
    }

    /// A commit with all that `top` has but for one change, unless that can't be taken out cleanly.
    pub async fn without(&self, top: &Oid, change: &Change) -> Result<Option<Oid>> {
        const MESSAGE: &str = "The work of the other tasks";
        let undone = self.commit(&Oid::new(format!("{}^{{tree}}", change.base)), Some(&change.commit), MESSAGE).await?;
        let merge = self.merge(&change.commit, top, &undone).await?;
        if merge.conflicts.is_empty() { self.commit(&merge.tree, Some(top), MESSAGE).await.map(Some) } else { Ok(None) }
    }

    fn merging_git(&self) -> Git {
        // A moved folder is a guess, and a wrong one would move a task's files out of its scope.
        let git = self.git().setting("merge.directoryRenames", "false");
        // Workers are told of these markers, and `union` as a default would land both sides with no conflict.
        let fixed = [("conflictStyle", "merge"), ("default", "text"), ("renames", "true"), ("renormalize", "false")];
        let git = fixed.iter().fold(git, |git, (key, value)| git.setting(&format!("merge.{key}"), value));
        match &self.merge_driver {
            Some(driver) => git.setting("merge.brant.driver", driver).setting("merge.default", "brant"),
            None => git,
        }
    }

    /// Puts work on top of a commit, as one new commit for each task.
    pub async fn stack(&self, onto: Oid, changes: &[Change]) -> Result<Result<Stacked, Conflict>> {
        let mut stacked = Stacked { top: onto, commits: Vec::new() };
        for change in changes {
            let merge = self.merge(&change.base, &stacked.top, &change.commit).await?;
            if !merge.conflicts.is_empty() {
                return Ok(Err(Conflict { task: change.task, onto: stacked.top, paths: merge.conflicts }));
            }
            let commit = match &change.message {
                Wording::New(message) => self.commit(&merge.tree, Some(&stacked.top), message).await?,
                Wording::Kept if merge.tree == self.tree_of(&stacked.top).await? => stacked.top.clone(),
                Wording::Kept => self.copy(&change.commit, &merge.tree, &stacked.top).await?,
            };
            stacked.commits.push((change.task, std::mem::replace(&mut stacked.top, commit.clone()), commit));
        }
        Ok(Ok(stacked))
    }

    /// Applies the change from `base` to its descendant `theirs` on top of `ours`.
    pub async fn merge(&self, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<Merge> {
        if base == ours {
            return Ok(Merge { tree: self.tree_of(theirs).await?, conflicts: Vec::new() });
        }
        // Git before 2.40 can't be told the base, so `ours` is remade as a child of it.
        let ours = self.commit(&Oid::new(format!("{ours}^{{tree}}")), Some(base), "The other side of a merge").await?;
        let arguments = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &ours, theirs];
        let (clean, output) = self.merging_git().args(arguments).ask().await?;
        let mut fields = split_paths(&output).into_iter();
        let tree =
            fields.next().map(Oid::new).ok_or_else(|| Failure::new(Code::GitFailed, "git merge-tree gave no tree"))?;
        let mut conflicts: Vec<_> = fields.collect();
        if !clean && conflicts.is_empty() {
            conflicts.push("(a conflict in no single file)".to_owned());
        }
        Ok(Merge { tree, conflicts })
    }
}
