//! `ade-chat send`: one message, and its reply on standard output.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use ade_sdk::{Error, ErrorCode, MAX_MESSAGE_BYTES, Message, Origin, TurnStatus};

use crate::client::Options;
use crate::failure::{Failure, Outcome, Signal};
use crate::lease::Lease;
use crate::open::OpenArgs;
use crate::turn::{self, Ending, Follower, Layout};
use crate::{attach, input, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The thread's name, of your choice
    key: String,
    /// The message, which what is piped in follows; without it, or with -, standard input alone
    text: Option<String>,
    /// Wait for standard input however long it is silent
    #[arg(value_name = "-", value_parser = ["-"], hide_possible_values = true, conflicts_with = "command")]
    waits: Option<String>,
    /// Print each event of the turn as a line of JSON, as it happens
    #[arg(long)]
    stream_json: bool,
    /// Send a file or an image with the message; may be repeated
    #[arg(long, short, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Run the text as one of the provider's commands, such as /compact
    #[arg(long)]
    command: bool,
    #[command(flatten)]
    open: OpenArgs,
}

pub(crate) fn run(global: &Options, args: Args) -> Outcome {
    let layout = match (global.json, args.stream_json) {
        (true, true) => {
            return Err(Failure::Usage("give --json or --stream-json, not both".into()));
        }
        (true, false) => Layout::Silent,
        (false, true) => Layout::Events,
        (false, false) => Layout::Reply,
    };
    let (options, text) = (args.open.options()?, args.text()?);
    global.run_session(async |session| {
        let mut follower = Follower::new(layout);
        let opening = async {
            let ade = &session.ade;
            // A mistyped path must not leave a new thread behind.
            if !args.attach.is_empty() && ade.threads().get(&args.key).await?.is_none() {
                let find = |file: &PathBuf| attach::find(file, args.open.cwd.as_deref()).map(drop);
                args.attach.iter().try_for_each(find)?;
            }
            let thread = args.open.open(ade, &args.key, options, follower.can_ask()).await?;
            if thread.origin() == Origin::Created && args.open.model.is_none() {
                let model = thread.model().model_id;
                output::note(&format!("the new thread runs on {model}; --model chooses another"));
            }
            let roots = &args.open.attachment_roots;
            let (files, copies) = attach::prepare(ade.home(), &thread, &args.attach, roots)?;
            let message = if args.command { Message::command(text) } else { Message::new(text) };
            Outcome::Ok((thread, message.attachments(files), copies))
        };
        let (thread, message, _copies) = session.signals.race(opening).await?;
        let _charge = Lease::of(session.ade.home()).charges().take(thread.key())?;
        let ending = match follower.send(&thread, message, &mut session.signals).await {
            // Unlike a cut listing, a cut turn is not a success.
            Err(Failure::ClosedPipe) => return Err(Failure::Signal(Signal::Pipe)),
            ending => ending?,
        };
        let Ending { reply, by_ctrl_c } = ending;
        if let Some(reply) = reply.as_ref().map_or_else(Error::reply, Some).filter(|_| global.json)
        {
            session.signals.race(output::show(output::json(reply)?)).await?;
        }
        match reply.map_err(|error| turn::reworded(&thread, error))?.status {
            _ if by_ctrl_c => Err(Failure::Signal(Signal::Interrupt)),
            TurnStatus::Completed => Ok(()),
            status => Err(turn::over_budget(&thread).unwrap_or_else(|| cut_short(&status)).into()),
        }
    })
}

fn cut_short(status: &TurnStatus) -> Error {
    let message = format!("the turn ended as {status}; send the message again if need be");
    Error::new(ErrorCode::RpcError, message)
}

impl Args {
    fn text(&self) -> Outcome<String> {
        let text = match self.text.as_deref() {
            None if io::stdin().is_terminal() => String::new(),
            None | Some("-") => piped()?,
            // What is piped in may be a stranger's, and so is never part of a command.
            Some(text) if self.command => text.to_owned(),
            Some(text)
                if self.waits.is_some() || (!io::stdin().is_terminal() && input::is_coming()?) =>
            {
                match piped()? {
                    more if more.trim().is_empty() => text.to_owned(),
                    more => format!("{text}\n\n{more}"),
                }
            }
            Some(text) => text.to_owned(),
        };
        if text.trim().is_empty() && self.attach.is_empty() {
            return Err(Failure::invalid(
                "the message is empty; give it after the key, or pipe it",
            ));
        }
        Ok(text)
    }
}

/// A diff or a log can have a stray byte of another encoding, which costs only itself.
fn piped() -> Outcome<String> {
    let refuse = |why: &str| {
        Failure::invalid(format!("standard input {why}; save it and send the file with --attach"))
    };
    match input::read("-".as_ref(), MAX_MESSAGE_BYTES)? {
        None => Err(refuse(&format!("has more than {MAX_MESSAGE_BYTES} bytes"))),
        Some(bytes) if bytes.contains(&0) && str::from_utf8(&bytes).is_err() => {
            Err(refuse("is not text"))
        }
        Some(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}
