//! `ade-chat send`: one message, and its reply on standard output.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use ade_sdk::{Error, ErrorCode, MAX_MESSAGE_BYTES, Message, Origin, TurnStatus};

use crate::client::Options;
use crate::failure::{Failure, Outcome, Signal};
use crate::open::OpenArgs;
use crate::turn::{self, Ending, Follower, Layout};
use crate::{attach, input, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The thread's name, of your choice
    key: String,
    /// The message; without it, or with -, standard input
    text: Option<String>,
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
    let (options, text) = (args.open.options()?, args.text()?);
    let layout = if global.json { Layout::Silent } else { Layout::Reply };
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
            None | Some("-") => input::read("-".as_ref(), MAX_MESSAGE_BYTES)?.ok_or_else(|| {
                Failure::invalid(format!(
                    "standard input has more than {MAX_MESSAGE_BYTES} bytes; save it and send the \
                     file with --attach"
                ))
            })?,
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
