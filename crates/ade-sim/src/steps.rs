//! What the parts tell each other, and how a message is known among them.

use ade_machine::{Answer, CallId, Cause, Command, Lapse, Message, Process, Ticket, Time};
use ade_protocol::Envelope;

/// Something that is due at a time, and whose it is.
pub(crate) enum Step {
    Host(Move),
    Machine(Input),
    Link(Signal),
    /// It dies with the runtime of this number.
    Runtime(u32, Timer),
}

pub(crate) enum Move {
    /// Makes a call, and plans the next.
    Next,
    /// Makes a call in answer to an event, which is where the races are.
    React,
    Approve(String),
}

pub(crate) enum Input {
    Command(Ticket, Command),
    Abandon(Ticket),
    Event(Envelope),
    Page(CallId, Vec<Envelope>),
    Answer(CallId, Result<Answer, Cause>),
    FallBehind(Lapse),
    LoseRuntime,
    /// The key has gone on in the session of this number.
    Continued(u32),
    /// The deadline has come, or the link has changed.
    Wake,
}

/// Those with a number are void once the connection of that number has ended.
pub(crate) enum Signal {
    /// The runtime reads a call.
    Arrive(Wire),
    /// The client reads a frame.
    Receive(u32, Frame),
    Cut,
    Mend(u32),
    Up(u32),
    Crash,
    /// Kills the process if it is still frozen.
    Kill(Process),
    Restart,
}

/// Names a call on the connection.
pub(crate) type Wire = u64;

pub(crate) enum Frame {
    Event(usize),
    Page(Wire, Vec<Envelope>),
    Reply(Wire, Result<Answer, &'static str>),
}

pub(crate) enum Timer {
    /// The turn's provider does its next thing.
    Beat(usize),
    /// Codex obeys an interrupt that it has answered.
    Stop(usize, Time),
    /// The queue's first begins, unless something has come between it and the end of this turn.
    Deliver(usize),
    AnswerInterrupt(Wire),
    Leftover(usize),
    Flush,
    FreeDisk,
}

/// Something that no client can see.
pub(crate) enum Fact {
    /// The runtime has accepted a message.
    Took(Ticket),
    Edited(Ticket, String),
    /// The model has got a message, with this text.
    Read(Ticket, String),
    /// The turn of this message has run a tool, or has been given a steer.
    Acted(Ticket),
    /// The host has put the message back into the queue.
    Restored(Ticket),
    /// The message was cancelled, or a turn has ended early that takes it along.
    MayDrop(Ticket),
    /// A message's call was refused for no reason, or its answer never came.
    CallFailed(Ticket),
    /// Something that needs an idle thread has met the turn of this message.
    Collided(Ticket),
    Crashed,
}

/// A message's text names its ticket, so that it can be followed wherever it goes.
pub(crate) fn text_of(ticket: Ticket) -> String {
    format!("m{}", ticket.0)
}

pub(crate) fn ticket_of(text: &str) -> Ticket {
    Ticket(text.trim_matches(|it: char| !it.is_ascii_digit()).parse().unwrap_or(u64::MAX))
}

/// A message's text, and its metadata.
pub(crate) fn contents(message: &Message) -> (&str, &serde_json::Value) {
    match message {
        Message::Send(send) | Message::Repeat(send) => (&send.text, &send.metadata),
        Message::Steer(steer) => (&steer.text, &steer.metadata),
        Message::Rerun(_) => unreachable!("runtime 1.2.77 has no rerun"),
    }
}
