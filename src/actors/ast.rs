//! A worker's AST actor. It parses, searches and edits off the async threads, one request at a time.
//! A parser that panics takes down only this worker's actors, which are then restarted.

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};

use super::address::{Answer, ask, spawn};
use crate::ast::{AstMatch, Query};
use crate::files::{EditOptions, EditReport, Files, Page, TextQuery};
use crate::model::{Result, Rewrite};

/// A look at the files, whose answer is text for the model.
pub enum Read {
    Lines { path: String, first: Option<usize>, last: Option<usize>, max_bytes: usize },
    Folder { path: String, depth: usize, page: Page },
    Text { text: String, is_regex: bool, path: String, glob: Option<String>, page: Page },
}

pub enum Edit {
    Write {
        path: String,
        content: String,
    },
    Replace {
        path: String,
        old: String,
        new: String,
        is_everywhere: bool,
    },
    Patch(String),
    /// In this file or folder, or else everywhere.
    Rewrite(Rewrite, Option<String>),
    /// In the files that these globs cover.
    RewriteWithin(Rewrite, Vec<String>),
    Copy {
        source: Files,
        paths: Vec<String>,
    },
}

enum Message {
    Read(Files, Read, Answer<Result<String>>),
    Search(Files, Query, Option<String>, Answer<Result<Vec<AstMatch>>>),
    Edit(Files, Edit, EditOptions, Answer<Result<EditReport>>),
}

#[derive(Clone)]
pub struct Ast(ActorRef<Message>);

impl Ast {
    pub(super) async fn start(supervisor: ActorCell) -> Result<Self> {
        spawn(AstActor, (), supervisor).await.map(Self)
    }

    pub(super) fn cell(&self) -> ActorCell {
        self.0.get_cell()
    }

    pub async fn read(&self, files: Files, read: Read) -> Result<String> {
        ask(&self.0, |answer| Message::Read(files, read, answer)).await?
    }

    pub async fn search(&self, files: Files, query: Query, path: Option<String>) -> Result<Vec<AstMatch>> {
        ask(&self.0, |answer| Message::Search(files, query, path, answer)).await?
    }

    pub async fn edit(&self, files: Files, edit: Edit, options: EditOptions) -> Result<EditReport> {
        ask(&self.0, |answer| Message::Edit(files, edit, options, answer)).await?
    }
}

struct AstActor;

impl Actor for AstActor {
    type Msg = Message;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(&self, _: ActorRef<Message>, message: Message, (): &mut ()) -> Result<(), ActorProcessingErr> {
        let serve = move || match message {
            Message::Read(files, request, answer) => drop(answer.send(read(&files, request))),
            Message::Search(files, query, path, answer) => drop(answer.send(files.ast_search(&query, path.as_slice()))),
            Message::Edit(files, request, options, answer) => drop(answer.send(edit(&files, request, options))),
        };
        Ok(tokio::task::spawn_blocking(serve).await?)
    }
}

fn read(files: &Files, read: Read) -> Result<String> {
    match read {
        Read::Lines { path, first, last, max_bytes } => files.read_lines(&path, first, last, max_bytes),
        Read::Folder { path, depth, page } => files.list(&path, depth, page),
        Read::Text { text, is_regex, path, glob, page } => {
            files.search_text(&TextQuery { text: &text, is_regex, path: Some(&path), glob: glob.as_deref() }, page)
        }
    }
}

fn edit(files: &Files, edit: Edit, options: EditOptions) -> Result<EditReport> {
    match edit {
        Edit::Write { path, content } => files.write(&path, &content, options),
        Edit::Replace { path, old, new, is_everywhere: true } => files.replace_all(&path, &old, &new, options),
        Edit::Replace { path, old, new, is_everywhere: false } => files.replace(&path, &old, &new, options),
        Edit::Patch(patch) => files.apply_patch(patch, options),
        Edit::Rewrite(rewrite, path) => files.ast_replace(&rewrite, path.as_slice(), options),
        Edit::RewriteWithin(rewrite, globs) => files.rewrite_within(&rewrite, &globs, options),
        Edit::Copy { source, paths } => {
            files.install(&files.swaps_from(&source, &paths, &[])?, |_| Ok(())).map(|()| EditReport::default())
        }
    }
}
