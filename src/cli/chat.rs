//! `brant chat`: each line is one task of a session, shown as it happens.

use std::io::Write;

use brant::{
    Code, EventKind, Failure, Id, Notice, NoticeCode, Options, Orchestrator, Outcome, Result, Status, Task, printable,
};
use console::{Term, style};
use futures_util::{FutureExt, StreamExt};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::args::{self, Landing};
use super::context::{Context, Exit};
use super::output::{count, first_line};
use super::report;
use super::work::{self, Signals};

const HELP: &str = "/diff   what this conversation has changed, and your files don't have yet
/land   put that into your files; add --force for work that failed its check
/undo   take back the last turn that changed something
/new    begin another conversation
/quit   leave, as Ctrl-D does
Ctrl-C stops a turn. End a line with \\ to go on in the next.";

struct Chat {
    orchestrator: Orchestrator,
    arguments: args::Chat,
    options: Options,
    session: String,
    screen: Screen,
}

pub async fn run(context: &Context, arguments: args::Chat) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    if orchestrator.runners().await?.is_none() {
        brant::server::all_failed(&orchestrator.engine_status().await?).cloned().map_or(Ok(()), Err)?;
    }
    let history = orchestrator.config().home.join("chat-history");
    let mut editor = DefaultEditor::new().map_err(unreadable)?;
    let _ = editor.load_history(&history);
    let mut chat = Chat {
        session: arguments.session.clone().unwrap_or_else(new_session),
        options: work::submission(context, &Landing::default()).options(),
        screen: Screen { term: if context.out.json { Term::stderr() } else { Term::stdout() }, voice: None },
        orchestrator,
        arguments,
    };
    chat.screen
        .line(&format!("Session {}. Your files change only with /land. /help lists the commands.", chat.session));
    while let Some(line) = tokio::task::block_in_place(|| read(&mut editor))? {
        let _ = editor.add_history_entry(&line).and_then(|_| editor.append_history(&history));
        let words: Vec<_> = line.split_whitespace().collect();
        let done = match words[..] {
            [] => Ok(()),
            ["/quit" | "/exit"] => break,
            ["/diff"] => chat.diff().await,
            ["/land"] => chat.land(false).await,
            ["/land", "--force"] => chat.land(true).await,
            ["/undo"] => chat.undo().await,
            ["/new"] => chat.renew().await,
            // A path is no command.
            [word, ..] if word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic)) => {
                let unknown =
                    if word == "/help" { String::new() } else { format!("`{}` is no command.\n", line.trim()) };
                chat.screen.line(&(unknown + HELP));
                Ok(())
            }
            _ => chat.turn(line).await,
        };
        done.unwrap_or_else(|failure| chat.screen.line(&report::failure(&failure)));
    }
    chat.take_leave().await?;
    context.out.result(&serde_json::json!({"session_id": chat.session}), |_| String::new());
    chat.orchestrator.shutdown().await;
    Ok(Exit::Success)
}

fn new_session() -> String {
    format!("chat-{:08x}", fastrand::u32(..))
}

/// Nothing at the end of the input.
fn read(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let mut text = String::new();
    loop {
        match editor.readline(if text.is_empty() { "> " } else { "  " }) {
            Ok(line) => match line.strip_suffix('\\') {
                Some(start) => text.extend([start, "\n"]),
                None => return Ok(Some(text + &line)),
            },
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(Some(text).filter(|text| !text.is_empty())),
            Err(error) => return Err(unreadable(error)),
        }
    }
}

fn unreadable(error: ReadlineError) -> Failure {
    Failure::new(Code::InvalidInput, format!("the terminal can't be read: {error}")).hint("Give it UTF-8 text.")
}

impl Chat {
    async fn turn(&mut self, prompt: String) -> Result<()> {
        let mut task = Task::prompt(prompt);
        (task.session, task.allow_empty) = (Some(self.session.clone()), true);
        (task.check, task.effort) = (self.arguments.check.clone(), self.arguments.effort.clone());
        let (mut signals, mut live) = (Signals::listen_for_interrupts(), self.orchestrator.live());
        let id = self.orchestrator.dispatch(task, self.options.clone()).await?;
        let mut ended = std::pin::pin!(self.orchestrator.wait(&id));
        let work = loop {
            tokio::select! {
                biased;
                () = signals.next() => self.orchestrator.cancel(&id).await?,
                Some(news) = live.next() => self.screen.show(&news.kind),
                work = &mut ended => break work?,
            }
        };
        std::iter::from_fn(|| live.next().now_or_never()?).for_each(|news| self.screen.show(&news.kind));
        work.tasks().iter().for_each(|task| self.screen.line(&ending(task)));
        Ok(())
    }

    async fn diff(&mut self) -> Result<()> {
        let diff = self.orchestrator.session_diff(&self.options.dir, &self.session).await?;
        if diff.is_empty() {
            self.screen.line("There is no change that your files lack.");
        }
        for line in printable(&String::from_utf8_lossy(&diff)).lines() {
            let coloured = match line.bytes().next() {
                Some(b'+') => style(line).green(),
                Some(b'-') => style(line).red(),
                _ => style(line),
            };
            let _ = writeln!(self.screen.term, "{coloured}");
        }
        Ok(())
    }

    async fn land(&mut self, force: bool) -> Result<()> {
        let files = match self.untaken().await? {
            Some(id) => self.orchestrator.land(&id, force).await.map_err(|failure| match failure.code {
                Code::NotCompleted => Failure::new(failure.code, "the work is unfinished, or failed its check")
                    .hint("Ask for it to be finished, or take it unchecked with /land --force."),
                _ => failure,
            })?,
            None => Vec::new(),
        };
        self.screen.line(&match files.len() {
            0 => "There is nothing to land.".to_owned(),
            number => format!("Landed in {}, uncommitted: {}", count(number, "file"), files.join(", ")),
        });
        Ok(())
    }

    async fn undo(&mut self) -> Result<()> {
        self.screen.line(&match self.orchestrator.undo(&self.options.dir, &self.session).await? {
            Some(task) => {
                format!("Undid \"{}\", which changed {}.", task.name, first_line(&task.files_changed.join(", "), 200))
            }
            None => "There is nothing to undo.".to_owned(),
        });
        Ok(())
    }

    async fn renew(&mut self) -> Result<()> {
        self.take_leave().await?;
        self.session = new_session();
        self.screen.line(&format!("Session {}.", self.session));
        Ok(())
    }

    async fn take_leave(&mut self) -> Result<()> {
        if let Some(id) = self.untaken().await? {
            let session = &self.session;
            self.screen.line(&format!(
                "The work is kept: `brant land {id}` takes it, and `brant chat --session {session}` goes on."
            ));
        }
        Ok(())
    }

    /// The task to land, if the session has changes that the user lacks.
    async fn untaken(&self) -> Result<Option<Id>> {
        if self.orchestrator.session_diff(&self.options.dir, &self.session).await?.is_empty() {
            return Ok(None);
        }
        Ok(self.orchestrator.session_tip(&self.options.dir, &self.session).await?.map(|task| task.id))
    }
}

fn ending(task: &Outcome) -> String {
    let mut lines = Vec::from_iter(task.error.as_ref().and_then(|failure| match task.status {
        Status::Cancelled => Some("Stopped. The next turn goes on from here.".to_owned()),
        Status::CheckFailed => report::check(task.check.as_ref(), false),
        _ => Some(format!("{} ({})", failure.message, failure.code)),
    }));
    if !task.files_changed.is_empty() {
        let is_done = task.status == Status::Completed;
        lines.extend(report::check(task.check.as_ref(), true).filter(|_| is_done));
        let next = if is_done { "and /land takes it" } else { "and it can't land until it is finished" };
        lines.push(format!("Changed {}. /diff shows it, {next}.", first_line(&task.files_changed.join(", "), 200)));
    }
    // The other warnings are about branches, which a conversation doesn't show.
    let is_news = |notice: &&Notice| {
        use NoticeCode::*;
        !matches!(notice.code, SnapshotBase | NoRepository | BuildsOnSession | IncludesUnfinished)
    };
    lines.extend(task.notices.iter().filter(is_news).map(|notice| format!("Warning: {}.", notice.message)));
    lines.join("\n")
}

struct Screen {
    term: Term,
    /// What the unfinished line holds.
    voice: Option<Voice>,
}

#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Thinking,
    Speaking,
}

impl Screen {
    fn show(&mut self, news: &EventKind) {
        match news {
            EventKind::Delta { reasoning, text, .. } => {
                self.stream(Voice::Thinking, reasoning);
                self.stream(Voice::Speaking, text);
            }
            // A runner's replies come whole.
            EventKind::Reply { text, .. } if self.voice.is_none() => self.stream(Voice::Speaking, text),
            EventKind::ToolFinished { ok: false, text, .. } => self.line(&format!("  ✗ {}", first_line(text, 100))),
            EventKind::ToolStarted { .. }
            | EventKind::CheckStarted { .. }
            | EventKind::CheckFinished { .. }
            | EventKind::Compacted { .. }
            | EventKind::Note { .. } => self.line(&format!("• {}", news.headline().unwrap_or_default())),
            _ => {}
        }
    }

    fn stream(&mut self, voice: Voice, text: &str) {
        let text = printable(if self.voice == Some(voice) { text } else { text.trim_start() });
        if text.is_empty() {
            return;
        }
        let gap = if self.voice.replace(voice).is_some_and(|last| last != voice) { "\n" } else { "" };
        let _ = write!(self.term, "{gap}{}", if voice == Voice::Thinking { style(text).dim() } else { style(text) });
    }

    fn line(&mut self, text: &str) {
        let gap = if self.voice.take().is_some() { "\n" } else { "" };
        let _ = write!(self.term, "{gap}{}{}", printable(text), if text.is_empty() { "" } else { "\n" });
    }
}
