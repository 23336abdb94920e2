//! What goes into the machine, and what comes out of it.

use std::ops::Range;
use std::sync::Arc;

use ade_protocol::action::{RerunLastTurn, SendMessage, Steer};
use ade_protocol::config::Provider;
use ade_protocol::event::ContinuationReason;
use ade_protocol::input::{PendingInput, Request, Response};
use ade_protocol::outcome::{Interruption, Rollback, SteerReceipt, StopMode};
use ade_protocol::transcript::{EndedCall, QueuedMessage, Usage};
use ade_protocol::{Cursor, Envelope, Event};

use crate::fault::{Failure, Fault};

/// Names a command until its one [`Effect::Reply`]. The caller chooses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// Names a [`Call`] until its answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId(pub(crate) u64);

/// Names a turn, which has a number before the runtime gives it an id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TurnNumber(pub(crate) u64);

impl TurnNumber {
    /// That of a turn which is read from a transcript. No machine gives it out.
    pub const STORED: Self = Self(0);
}

/// What the host asks of a conversation.
#[derive(Debug, Clone)]
pub enum Command {
    /// Gives [`Outcome::Steered`] for a steer. The others have an [`Effect::Attach`] first.
    Message(Box<Message>),
    /// Waits in the line of messages, and then has its [`Call::Run`] to itself.
    Job(Job),
    /// Gives [`Outcome::Stopped`]. It goes on if it is abandoned.
    Interrupt(Target),
    /// Answers a request. It goes on if it is abandoned.
    Respond {
        /// The request's id.
        id: String,
        /// The answer.
        response: Response,
        /// Whether the request may be a question.
        takes_questions: bool,
    },
    /// Gives the host's open requests as [`Outcome::Requests`].
    ListRequests {
        /// Whether to keep those that were settled while the list was on its way.
        keeps_settled: bool,
    },
    /// Changes nothing.
    Wait(Wait),
}

/// Something for the model.
#[derive(Debug, Clone)]
pub enum Message {
    /// Begins a turn.
    Send(SendMessage),
    /// Joins a turn, queues behind it, or begins one.
    Steer(Steer),
    /// Begins the last turn again.
    Rerun(RerunLastTurn),
    /// Takes the place of the turn that a [`Call::Continue`] was made for. It is never a command's.
    Repeat(SendMessage),
}

/// Why the thread has to go on in a new session.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Continuation {
    /// What its last turn failed of.
    pub reason: ContinuationReason,
    /// The failure in the provider's words.
    pub detail: String,
    /// The sequence of its message.
    pub echo: Option<u64>,
    /// Whether that turn's message could go again, and do nothing twice.
    pub may_repeat: bool,
}

/// A call of the driver's own that must not cross a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Job {
    /// What it does about a running turn.
    pub when_busy: WhenBusy,
    /// Whether a spent budget refuses it.
    pub spends: bool,
    /// Whether it may begin a turn on this thread, so that a `send` beside it is refused.
    pub begins_turn: bool,
}

/// What a [`Job`] does about a running turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WhenBusy {
    /// It fails.
    Refuse,
    /// It ends the turn first, with the queue.
    Interrupt,
    /// It runs beside it.
    Proceed,
}

/// What an interrupt is aimed at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// This turn and no other. The queue stays.
    Turn(TurnNumber),
    /// Whatever runs, and what else the mode names.
    Thread(StopMode),
}

/// A state to wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// The link is up, and the thread is bound to its session and has missed nothing.
    InStep,
    /// No turn runs, is about to, or is being stored.
    AtRest,
    /// It is settled which turn runs. If one does, an [`Effect::Attach`] names it.
    CurrentTurn,
    /// As `InStep`, and it gives [`Outcome::Queued`].
    Queue,
    /// The turn has a request open that only a call from the host will settle. It may never have.
    Unattended(TurnNumber),
}

/// What a command gives.
#[derive(Debug, Clone)]
pub enum Outcome {
    /// Nothing more.
    Done,
    /// A steer was taken.
    Steered(SteerReceipt),
    /// A rerun has begun, and this is what it took back.
    RolledBack(Rollback),
    /// An interrupt has ended its turn.
    Stopped(Interruption),
    /// The open requests.
    Requests(Vec<Request>),
    /// The waiting messages; `None` if part of the transcript could not be read when it was due.
    Queued(Option<Vec<QueuedMessage>>),
}

/// Why events may be missing. A later case includes the earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lapse {
    /// Turns go on, but some of their events were not delivered.
    Gap,
    /// The runtime is a new one. It runs no old turn and has no header values.
    Restart,
    /// The thread was not open, so nobody waits for the events.
    Closed,
}

/// A process that can freeze.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Process {
    /// The thread's provider.
    Provider,
    /// The runtime.
    Runtime,
}

/// What tells an interrupted turn's commands from all others. The times are the runtime's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Interrupted {
    /// When the turn had its first event.
    pub began_at: String,
    /// When the next turn had, if one has begun.
    pub next_began_at: Option<String>,
    /// The background tasks that it began, and that still run.
    pub tasks: Vec<String>,
    /// The provider's own id for its first tool call.
    pub first_call: Option<String>,
}

/// Work that takes time. Each gets one answer, which is [`Answer::Done`] unless it says otherwise.
#[derive(Debug, Clone)]
pub enum Call {
    /// Writes a message, on the connection that is up now and on no later one. A steer gives
    /// [`Answer::Steered`], and a rerun [`Answer::RolledBack`].
    Write {
        /// The message.
        message: Arc<Message>,
        /// Whether no turn runs.
        begins_turn: bool,
    },
    /// Runs the job of this ticket. It gives [`Answer::Yes`] if it has begun a turn.
    Run(Ticket),
    /// Moves the key to a new session, and [configures](crate::Machine::configure) the machine for
    /// it. It gives [`Answer::Yes`] if the message is to go again.
    Continue(Continuation),
    /// Gives [`Answer::Stopped`].
    Interrupt(StopMode),
    /// Ends the commands that these turns began, and waits until they are gone.
    EndCommands(Vec<Interrupted>),
    /// Takes a message out of the queue.
    CancelSteer(String),
    /// Gives [`Answer::Yes`] if the runtime says that a turn runs.
    IsRunning,
    /// Gives [`Answer::Yes`] if this session's provider, which has started, is not confined.
    CheckLaunch(String, Provider),
    /// Gives [`Answer::Frozen`] if the system has stopped one of the processes.
    Inspect,
    /// Kills a frozen process, so that another is started.
    Replace(Process),
    /// Has OpenCode say again that these subagents have ended.
    SettleSubagents(Vec<String>),
    /// Gives [`Answer::Listed`].
    ListRequests,
    /// Gives the client's own [`Answer::Decided`], unless the request is for the host to decide.
    Judge(Box<Request>),
    /// Gives the handler's [`Answer::Decided`], unless that leaves the request open.
    Consult(Box<Request>),
    /// Writes the answer to a request.
    Respond(Box<Request>, Response),
    /// Checks the thread against the store and the runtime. It gives [`Answer::Bound`].
    Bind(Lapse),
    /// Hands the transcript after a position to [`Machine::stored`](crate::Machine::stored).
    Read(Cursor),
    /// Has the runtime write its transcript out. It gives [`Answer::Yes`] if these sequences, the
    /// last of which is at the cursor, are in it.
    Flush(Vec<Range<u64>>, Cursor),
    /// Stores [`Machine::ledger`](crate::Machine::ledger).
    Save,
}

/// What a [`Call`] gave.
#[derive(Debug, Clone)]
pub enum Answer {
    /// Nothing more, or no.
    Done,
    /// Yes.
    Yes,
    /// The runtime's receipt.
    Steered(SteerReceipt),
    /// What a rerun took back.
    RolledBack(Rollback),
    /// What an interrupt did.
    Stopped(Interruption),
    /// The process that is stopped.
    Frozen(Process),
    /// The requests that the runtime has open.
    Listed(Vec<PendingInput>),
    /// The answer to give.
    Decided(Response),
    /// The session as the runtime has it.
    Bound {
        /// Whether a turn runs.
        is_running: bool,
        /// Whether a request is open. A plan's approval outlives its turn.
        is_awaiting_input: bool,
    },
}

impl From<bool> for Answer {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::Done }
    }
}

/// What the driver is to do, in this order.
#[derive(Debug, Clone)]
pub enum Effect {
    /// Gives subscribers an event.
    Publish {
        /// The event.
        envelope: Envelope,
        /// The turn whose readers get it too.
        turn: Option<TurnNumber>,
        /// The spend that it makes final.
        spent: Option<Usage>,
    },
    /// Gives a turn's readers an event that was published without them.
    Show {
        /// The event.
        envelope: Envelope,
        /// The turn.
        turn: TurnNumber,
        /// The spend that it makes final.
        spent: Option<Usage>,
    },
    /// A turn begins again. What it has said is void, and this is the spend that it was not shown.
    Repeat(TurnNumber, Vec<Usage>),
    /// Gives subscribers and these turns' readers an event of the client's own.
    Announce(Box<Event>, Vec<TurnNumber>),
    /// A request is for the host to decide. Its event was kept from its turn's readers until now.
    Refer(Box<Request>, Option<(Envelope, TurnNumber)>),
    /// A tool call has ended.
    Record(Box<EndedCall>),
    /// From now on, a turn's events are for this command's caller too. A later one replaces it.
    Attach(Ticket, TurnNumber),
    /// A turn is over, and stored. Without a fault, its `done` says how it went.
    End(TurnNumber, Option<Fault>),
    /// A command's one result.
    Reply(Ticket, Result<Outcome, Failure>),
    /// Begins a call.
    Call(CallId, Call),
    /// A call's answer is no longer wanted, and its work may be dropped.
    Cancel(CallId),
    /// No turn runs any more, so the host's tools are to stop.
    CancelTools,
    /// A failure that has no caller, and what was being done.
    Report(&'static str, Fault),
}
