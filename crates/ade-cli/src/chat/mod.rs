//! `ade-chat chat`: a conversation in the terminal.

mod editor;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use ade_sdk::transcript::{Row, RowBody};
use ade_sdk::{Ade, Message, Origin, Thread, ThreadChange, TurnStatus, Update};
use futures_util::FutureExt;

use self::editor::{Editor, Input};
use crate::client::{Need, Options, Session};
use crate::failure::{Failure, Outcome, Signal};
use crate::lease::Lease;
use crate::open::OpenArgs;
use crate::output::{self, BOLD, DIM, STDERR};
use crate::signals::Signals;
use crate::turn::{self, Ending, Follower, Layout, Screen};
use crate::{attach, threads};

const RECALLED_MESSAGES: usize = 3;
const HELP: &str = "\
/attach FILE   Send a file with the next message
/history       Show the whole conversation
/model [ID]    Show the model, or move the thread to another
/title TEXT    Rename the thread
/usage         Show what the thread has spent
/quit          Leave, as Ctrl-D does; the same key resumes
Ctrl-C stops a reply. End a line with \\ to go on in the next.
Any other /command goes to the agent.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The thread's name, of your choice [default: a new thread, under a name that is made up]
    key: Option<String>,
    #[command(flatten)]
    open: OpenArgs,
}

struct Chat {
    ade: Ade,
    thread: Thread,
    follower: Follower,
    /// Whether a person types. Otherwise each line of the input is a message, and an error is final.
    is_typed: bool,
    files: Vec<PathBuf>,
    roots: Vec<PathBuf>,
}

pub(crate) fn run(global: &Options, args: Args) -> Outcome {
    if global.json {
        return Err(Failure::Usage("`chat` has no JSON form; use `send --json`".into()));
    }
    let options = args.open.options()?;
    let key = args.key.clone().map_or_else(new_key, Ok)?;
    global.run_session(async |session| {
        let (ade, follower) = (session.ade.clone(), Follower::new(Layout::Chat));
        let opening = args.open.open(&ade, &key, options, follower.can_ask());
        let thread = session.signals.race(opening).await?;
        let (is_typed, roots) = (io::stdin().is_terminal(), args.open.attachment_roots.clone());
        let chat =
            Chat { ade, thread: thread.clone(), follower, is_typed, files: Vec::new(), roots };
        let outcome = chat.run(global, session).await;
        if args.key.is_none() && !matches!(outcome, Err(Failure::Signal(_))) {
            let parting = async {
                session.presence.enter().await;
                part(&session.ade, &thread).await
            };
            return outcome.and(session.signals.race(parting).await);
        }
        outcome
    })
}

/// A key like those that the page makes.
fn new_key() -> Outcome<String> {
    let number = getrandom::u32()
        .map_err(|it| Failure::io("make up a key", io::Error::other(it.to_string())))?;
    Ok(format!("chat-{number:08x}"))
}

/// Tells how to come back to a thread whose key was made up, or removes one that was never used.
async fn part(ade: &Ade, thread: &Thread) -> Outcome {
    let view = thread.view().await?;
    if view.rows().is_empty() && !view.has_older() {
        return threads::change(ade, thread.key(), ThreadChange::Deleted, false).await;
    }
    say(&format!("`ade-chat chat {}` resumes this.", thread.key()));
    Ok(())
}

impl Chat {
    async fn run(mut self, global: &Options, session: &mut Session) -> Outcome {
        let Session { signals, presence, .. } = session;
        let earlier = if self.is_typed { signals.race(self.greet()).await? } else { Vec::new() };
        let mut editor = Editor::new(earlier.into_iter())?;
        let mut was_ctrl_c = false;
        let mut outcome = self.join_running(signals).await;
        loop {
            match outcome {
                Err(Failure::Error(error)) if self.is_typed => output::error(&error),
                Err(Failure::Signal(Signal::Interrupt)) if self.is_typed => output::echoed(true),
                outcome => outcome?,
            }
            if self.is_typed {
                output::tell("");
            }
            presence.leave();
            let input = signals.race(editor.read()).await?;
            if matches!(input, Input::Text(_)) && !self.ade.owns_runtime() {
                // Another command may have replaced the runtime meanwhile.
                signals.race(global.enter(self.ade.home(), presence, Need::Exact)).await?;
            } else {
                signals.race(presence.enter().map(Outcome::Ok)).await?;
            }
            let is_second_ctrl_c =
                std::mem::replace(&mut was_ctrl_c, matches!(input, Input::CtrlC));
            outcome = match input {
                Input::End => return Ok(()),
                Input::CtrlC if is_second_ctrl_c => return Ok(()),
                Input::CtrlC => {
                    say("Ctrl-C again, or Ctrl-D, leaves.");
                    Ok(())
                }
                Input::Text(text) if self.is_typed && ["/quit", "/exit"].contains(&text.trim()) => {
                    return Ok(());
                }
                Input::Text(text) => {
                    let _charge = Lease::of(self.ade.home()).charges().take(self.thread.key())?;
                    self.take(&text, signals).await
                }
            };
        }
    }

    /// Shows where the conversation stands, and gives the user's earlier messages.
    async fn greet(&self) -> Outcome<Vec<String>> {
        let (key, model) = (self.thread.key(), self.thread.model().model_id);
        let is_resumed = self.thread.origin() == Origin::Resumed;
        let state = if is_resumed { "resumed" } else { "new" };
        let facts = format!("{state}, on {model}. /help lists commands, Ctrl-D leaves.");
        output::tell(&format!("{} {}", STDERR.paint(BOLD, key), STDERR.paint(DIM, &facts)));
        if !is_resumed {
            return Ok(Vec::new());
        }
        let view = self.thread.view().await?;
        let message = |(at, row): (usize, &Row)| match &row.body {
            RowBody::User(message) => Some((at, message.text.clone())),
            _ => None,
        };
        let (starts, messages): (Vec<_>, Vec<_>) =
            view.rows().iter().enumerate().filter_map(message).unzip();
        let first = starts.iter().rev().take(RECALLED_MESSAGES).next_back().copied().unwrap_or(0);
        // A running turn brings its own text so far.
        let is_running = self.thread.current_turn().await?.is_some();
        let end = starts.last().filter(|_| is_running).map_or(view.rows().len(), |last| last + 1);
        if view.has_older() || starts.len() > RECALLED_MESSAGES {
            say("/history shows the earlier messages.");
        }
        Screen::new(Layout::Chat).recall(&view.rows()[first..end]);
        Ok(messages)
    }

    async fn take(&mut self, text: &str, signals: &mut Signals) -> Outcome {
        // Piped lines may be a stranger's, who must not attach a file or choose the model.
        let may_be_ours = self.is_typed || text.trim().is_empty();
        if may_be_ours && signals.race(self.command(text.trim())).await? {
            return Ok(());
        }
        let files = std::mem::take(&mut self.files);
        let (files, _copies) = attach::prepare(self.ade.home(), &self.thread, &files, &self.roots)?;
        let is_command = self.is_typed && names_command(text);
        let message = if is_command { Message::command(text) } else { Message::new(text) };
        let message = message.attachments(files);
        // Another client may have begun a turn meanwhile. The message waits for it.
        self.join_running(signals).await?;
        let ending = self.follower.send(&self.thread, message, signals).await?;
        self.conclude(ending)?;
        self.join_running(signals).await
    }

    /// Follows turns that this chat did not begin, and answers what a turn has left open.
    async fn join_running(&mut self, signals: &mut Signals) -> Outcome {
        loop {
            if let Some(turn) = signals.race(self.thread.current_turn()).await? {
                let ending = self.follower.join(&self.thread, turn, signals).await?;
                self.conclude(ending)?;
            } else if signals.race(self.thread.pending_approvals()).await?.is_empty() {
                return Ok(());
            } else {
                signals.race(self.follower.answer_requests(&self.thread)).await?;
            }
        }
    }

    fn conclude(&self, Ending { reply, by_ctrl_c }: Ending) -> Outcome {
        let status = reply.map_err(|error| turn::reworded(&self.thread, error))?.status;
        if status != TurnStatus::Completed {
            say(&format!("({status})"));
        }
        match turn::over_budget(&self.thread) {
            _ if by_ctrl_c && !self.is_typed => Err(Failure::Signal(Signal::Interrupt)),
            Some(error) if status != TurnStatus::Completed => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Runs `line` if it is one of the chat's own commands, or blank, and says whether it was.
    async fn command(&mut self, line: &str) -> Outcome<bool> {
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (name, argument.trim()) {
            ("", _) => {}
            ("/help", _) | ("/attach" | "/title", "") => say(HELP),
            ("/history", _) => threads::history(&self.ade, self.thread.key(), false).await?,
            ("/usage", _) => threads::show_usage(&self.thread, false).await?,
            ("/model", "") => say(&self.thread.model().model_id),
            ("/model", id) => {
                say(&format!("Now on {}.", self.thread.set_model(id).await?.model_id))
            }
            ("/title", title) => self.thread.update(Update::new().title(title)).await?,
            ("/attach", file) => {
                // A terminal quotes the path of a file that is dropped on it.
                let file = PathBuf::from(file.trim_matches(['"', '\'']));
                attach::find(&file, Some(&self.thread.cwd()))?;
                say(&format!("{} goes with your next message.", file.display()));
                self.files.push(file);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Whether the first word is like `/compact`, and not like `/etc/hosts`.
fn names_command(text: &str) -> bool {
    let name = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    name.is_some_and(|name| !name.is_empty() && !name.contains('/'))
}

fn say(text: &str) {
    output::tell(&STDERR.paint(DIM, text));
}
