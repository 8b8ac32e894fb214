//! The git actor: one per repository, and the only writer of its refs. It bounds the git work in flight, and sees
//! each request through even if its sender is cancelled or crashes. Reading needs no actor.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::FutureExt;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};
use tokio::sync::{OwnedMutexGuard, oneshot};
use tracing::{Instrument, Span};

use super::address::{Address, Answer, spawn, tell};
use crate::git::{Base, Change, Conflict, RefWriter, Repo, Stacked, salvage_ref, start_ref, task_ref};
use crate::model::{Code, Id, Oid, OrFail, Result};
use crate::policy::lifecycle::Proof;
use crate::sandbox::Host;
use crate::store::Store;
use crate::telemetry::spans;
use crate::worktree::{Sharing, Worktree, recover};

pub const UNFINISHED: &str = "Unfinished work";

type Reply<T> = Answer<Result<T>>;

enum Request {
    Snapshot { revision: Option<String>, reply: Reply<Base> },
    Keep { refs: Vec<(String, Oid)>, reply: Reply<()> },
    Forget { refs: Vec<String>, reply: Reply<()> },
    Lease(Reply<Worktree>),
    CheckOut { worktree: Worktree, checkout: Checkout, reply: Reply<Worktree> },
    Save { worktree: OwnedMutexGuard<Worktree>, task: Id, head: Oid, message: String, reply: Reply<Oid> },
    Recover { task: Id, reply: Reply<Option<Saved>> },
    Stack { owner: Id, onto: Oid, units: Vec<Vec<Change>>, reply: Reply<Vec<Result<Stacked, Conflict>>> },
    Rebase { task: Id, change: (Oid, Oid), onto: Oid, reply: Reply<(Oid, Vec<String>)> },
    MoveBranch { branch: String, from: Option<Oid>, proof: Proof, reply: Reply<()> },
    Apply { changes: Vec<(Oid, Oid)>, reply: Reply<Vec<String>> },
}

pub struct Checkout {
    pub files: Oid,
    /// The commit that shows as HEAD. `files` may be unfinished work on top of it.
    pub head: Oid,
    pub sharing: Option<Sharing>,
    pub host: Arc<Host>,
}

/// What a task's ref holds.
pub struct Saved {
    pub commit: Oid,
    /// It is all that a dead worker left in its worktree.
    pub is_salvaged: bool,
}

#[derive(Clone)]
pub struct Git {
    pub repo: Arc<Repo>,
    pub actor: GitAddress,
}

impl Git {
    /// `revision`, or without one HEAD plus the uncommitted files. The caller must [`Self::keep`] it.
    pub async fn snapshot(&self, revision: Option<String>) -> Result<Base> {
        self.ask("snapshot", |reply| Request::Snapshot { revision, reply }).await
    }

    pub async fn keep(&self, refs: impl Into<Vec<(String, Oid)>>) -> Result<()> {
        self.ask("keep", |reply| Request::Keep { refs: refs.into(), reply }).await
    }

    pub async fn forget(&self, refs: Vec<String>) -> Result<()> {
        self.ask("forget", |reply| Request::Forget { refs, reply }).await
    }

    pub async fn lease(&self) -> Result<Worktree> {
        self.ask("lease", Request::Lease).await
    }

    pub async fn check_out(&self, worktree: Worktree, checkout: Checkout) -> Result<Worktree> {
        self.ask("checkout", |reply| Request::CheckOut { worktree, checkout, reply }).await
    }

    /// Commits the files on top of `head`, and puts the task's ref there. Without changes that is `head`.
    pub async fn save(&self, worktree: OwnedMutexGuard<Worktree>, task: Id, head: Oid, message: String) -> Result<Oid> {
        self.ask("save", |reply| Request::Save { worktree, task, head, message, reply }).await
    }

    /// Rescues whatever a dead worker of the task left in a worktree.
    pub async fn recover(&self, task: &Id) -> Result<Option<Saved>> {
        self.ask("recover", |reply| Request::Recover { task: task.clone(), reply }).await
    }

    /// Puts each unit on top of those before it that merged. `owner`'s start ref keeps the result.
    pub async fn stack(
        &self,
        owner: &Id,
        onto: Oid,
        units: Vec<Vec<Change>>,
    ) -> Result<Vec<Result<Stacked, Conflict>>> {
        self.ask("merge", |reply| Request::Stack { owner: owner.clone(), onto, units, reply }).await
    }

    /// Remakes a task's change on another base, perhaps with conflicts. Its start ref keeps the result.
    pub async fn rebase(&self, task: &Id, change: (Oid, Oid), onto: Oid) -> Result<(Oid, Vec<String>)> {
        self.ask("merge", |reply| Request::Rebase { task: task.clone(), change, onto, reply }).await
    }

    pub async fn move_branch(&self, branch: String, from: Option<Oid>, proof: Proof) -> Result<()> {
        self.ask("land", |reply| Request::MoveBranch { branch, from, proof, reply }).await
    }

    /// Merges changes into the user's files, and returns the paths that changed.
    pub async fn apply(&self, changes: Vec<(Oid, Oid)>) -> Result<Vec<String>> {
        self.ask("apply", |reply| Request::Apply { changes, reply }).await
    }

    fn ask<T>(&self, name: &str, request: impl FnOnce(Reply<T>) -> Request) -> impl Future<Output = Result<T>> {
        let (reply, replied) = oneshot::channel();
        let span = spans::git(name);
        let order = Box::new(Order { repo: self.repo.clone(), span: span.clone(), request: request(reply) });
        spans::within(span, async {
            self.actor.address.send(Message::Request(order)).await;
            replied.await.or_fail(Code::Crashed, "the git actor stopped before it answered")?
        })
    }
}

#[derive(Clone)]
pub struct GitAddress {
    address: Address<Message>,
    store: Store,
}

impl GitAddress {
    pub async fn start(store: Store, supervisor: ActorCell) -> Result<Self> {
        Ok(Self { address: Address::new(spawn(GitActor(store.clone()), (), supervisor).await?), store })
    }

    pub fn is(&self, actor: &ActorCell) -> bool {
        self.address.current().get_id() == actor.get_id()
    }

    pub async fn restart(&self, supervisor: ActorCell) -> Result<()> {
        self.address.rebind(spawn(GitActor(self.store.clone()), (), supervisor).await?);
        Ok(())
    }

    #[cfg(test)]
    pub fn crash(&self) {
        tell(&self.address.current(), Message::Crash);
    }
}

struct Order {
    repo: Arc<Repo>,
    span: Span,
    request: Request,
}

enum Message {
    Request(Box<Order>),
    Done,
    #[cfg(test)]
    Crash,
}

struct GitActor(Store);

struct State {
    queue: VecDeque<Box<Order>>,
    room: usize,
}

impl Actor for GitActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(State { queue: VecDeque::new(), room: (2 * cores).clamp(4, 16) })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Request(order) => state.queue.push_back(order),
            Message::Done => state.room += 1,
            #[cfg(test)]
            Message::Crash => panic!("a test asked for a crash"),
        }
        if state.room > 0
            && let Some(order) = state.queue.pop_front()
        {
            state.room -= 1;
            let served = Box::pin(serve(RefWriter(order.repo), self.0.clone(), order.request)).instrument(order.span);
            // It outlives a crash of this actor, and gives its room back even if it panics.
            tokio::spawn(
                std::panic::AssertUnwindSafe(served).catch_unwind().map(move |_| tell(&myself, Message::Done)),
            );
        }
        Ok(())
    }
}

async fn serve(refs: RefWriter, store: Store, request: Request) {
    let repo = &refs.0;
    match request {
        Request::Snapshot { revision, reply } => answer(reply, snapshot(repo, &store, revision).await),
        Request::Keep { refs: kept, reply } => {
            answer(reply, refs.set(kept.iter().map(|(name, commit)| (name.clone(), commit)).collect::<Vec<_>>()).await)
        }
        Request::Forget { refs: names, reply } => answer(reply, refs.delete(&names).await),
        Request::Lease(reply) => answer(reply, Worktree::lease(&refs).await),
        Request::CheckOut { worktree, checkout, reply } => answer(reply, check_out(worktree, checkout).await),
        Request::Save { worktree, task, head, message, reply } => {
            answer(reply, save(&refs, worktree, &task, head, &message).await)
        }
        Request::Recover { task, reply } => answer(reply, saved(&refs, &task).await),
        Request::Stack { owner, onto, units, reply } => answer(reply, stack(&refs, &owner, onto, units).await),
        Request::Rebase { task, change, onto, reply } => answer(reply, rebase(&refs, &task, change, onto).await),
        Request::MoveBranch { branch, from, proof, reply } => {
            answer(reply, refs.move_branch(&branch, from.as_ref(), &proof).await)
        }
        Request::Apply { changes, reply } => answer(reply, repo.apply(&store, &changes).await),
    }
}

/// The sender may have stopped waiting.
fn answer<T>(reply: Reply<T>, result: Result<T>) {
    drop(reply.send(result));
}

async fn snapshot(repo: &Repo, store: &Store, revision: Option<String>) -> Result<Base> {
    let _whole = repo.hold_checkout(store).await?;
    repo.base(revision.as_deref()).await
}

async fn check_out(mut worktree: Worktree, Checkout { files, head, sharing, host }: Checkout) -> Result<Worktree> {
    worktree.check_out(&files, sharing.as_ref(), &host).await?;
    if head != files {
        worktree.show_earlier_head(&head).await?;
    }
    Ok(worktree)
}

async fn save(
    refs: &RefWriter,
    worktree: OwnedMutexGuard<Worktree>,
    task: &Id,
    head: Oid,
    message: &str,
) -> Result<Oid> {
    let (tree, committed) = tokio::try_join!(worktree.save(), refs.0.tree_of(&head))?;
    let tree = if message == UNFINISHED { worktree.with_stashed(tree, &head).await? } else { tree };
    let commit = if tree == committed { head } else { refs.0.commit(&tree, Some(&head), message).await? };
    refs.set([(task_ref(task), &commit)]).await?;
    Ok(commit)
}

async fn saved(refs: &RefWriter, task: &Id) -> Result<Option<Saved>> {
    recover(refs, task).await?;
    let Some(commit) = refs.0.find_commit(&task_ref(task)).await? else { return Ok(None) };
    let is_salvaged = refs.0.find_commit(&salvage_ref(task)).await?.as_ref() == Some(&commit);
    Ok(Some(Saved { commit, is_salvaged }))
}

async fn stack(
    refs: &RefWriter,
    owner: &Id,
    mut top: Oid,
    units: Vec<Vec<Change>>,
) -> Result<Vec<Result<Stacked, Conflict>>> {
    let mut results = Vec::new();
    for changes in units {
        let result = refs.0.stack(top.clone(), &changes).await?;
        result.iter().for_each(|stacked| top = stacked.top.clone());
        results.push(result);
    }
    refs.set([(start_ref(owner), &top)]).await?;
    Ok(results)
}

async fn rebase(refs: &RefWriter, task: &Id, (base, commit): (Oid, Oid), onto: Oid) -> Result<(Oid, Vec<String>)> {
    let merge = refs.0.merge(&base, &onto, &commit).await?;
    let commit = refs.0.commit(&merge.tree, Some(&onto), UNFINISHED).await?;
    refs.set([(start_ref(task), &commit)]).await?;
    Ok((commit, merge.conflicts))
}
