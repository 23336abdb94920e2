//! The one owner of the queue: which messages wait, which are ours, and which the runtime dropped.
//!
//! No call shows the queue. A message that reaches the runtime between one turn and the queued next
//! takes that turn, and the queue is dropped. The line holds ours back, but one can cross the `done`
//! on the wire. So where the client cannot know, it takes a message to be waiting, and the watchdog
//! ends that wait.

use std::collections::{BTreeMap, VecDeque};

use ade_protocol::action::{SendMessage, Steer};
use ade_protocol::event::{ContinuationReason, DeliveryState, QueueRecoveryState, UserMessage};
use ade_protocol::transcript::{QueueFold, QueuedMessage};
use ade_protocol::{Envelope, Event, literal};
use serde_json::{Value, json};

use crate::quirks::{self, QueueNews, Quirks};
use crate::timers::Out;
use crate::troubles;
use crate::turns::{CLAIM_FIELD, COMMAND_FIELD, Claim};

/// The most that a queue holds, and so the most that can be restored.
const QUEUE_LIMIT: usize = 10;
/// Stands for the id of a steer that a dying runtime may have queued.
const UNCONFIRMED: &str = "unconfirmed";

/// The `metadata` of a message that is a command, by which its echo is known as one.
pub fn command_metadata() -> Value {
    json!({ COMMAND_FIELD: true })
}

/// Whether a message's `metadata` says so.
pub fn is_command(metadata: &Value) -> bool {
    metadata[COMMAND_FIELD] == true
}

/// A message of ours that the runtime has dropped unasked, and the id that it had.
pub(crate) type Displaced = (String, Steer);

#[derive(Debug, Default)]
pub(crate) struct Queue {
    fold: QueueFold,
    /// How every token of ours begins.
    prefix: String,
    marked: u64,
    /// Those of the waiting messages that are ours to look after, as they would be sent again.
    ours: BTreeMap<String, Steer>,
    /// The last of ours that were cancelled, which a restore puts back by their ids.
    cancelled: VecDeque<(String, Steer)>,
    /// Taken from the queue, and not yet the start of a turn. It has its message if that is ours.
    delivering: Option<(String, Option<Steer>)>,
    /// Ours that the running turn has been given, and has not shown that it has read.
    joined: Vec<String>,
    /// Whether the runtime is dropping the queue, since another message has taken its turn.
    is_displaced: bool,
    /// The turn behind which the newest message was queued.
    behind: Option<String>,
    /// Whether the running turn has met a usage limit.
    has_met_limit: bool,
    /// Whether the last one has. Newer runtimes then keep the queue until the next turn has run.
    is_held: bool,
}

impl Queue {
    pub(crate) fn new(seed: u64) -> Self {
        Self { prefix: format!("{seed:016x}-"), ..Self::default() }
    }

    /// Marks a message so that its echo can be told from any other.
    pub(crate) fn mark(&mut self, text: &str, metadata: &mut Value) -> Claim {
        self.marked += 1;
        mark_with(format!("{}{}", self.prefix, self.marked), text, metadata)
    }

    pub(crate) fn is_ours(&self, echo: &UserMessage) -> bool {
        echo.metadata[CLAIM_FIELD].as_str().is_some_and(|token| token.starts_with(&self.prefix))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fold.messages().is_empty()
    }

    /// Whether a message has been taken from it, and is about to begin a turn.
    pub(crate) fn is_delivering(&self) -> bool {
        self.delivering.is_some()
    }

    /// Whether the queue waits for this echo's turn, which OpenCode can echo after a steer.
    pub(crate) fn is_behind(&self, echo: &UserMessage) -> bool {
        self.behind.is_some() && self.behind == echo.turn_id
    }

    /// The messages that are known to wait.
    pub(crate) fn waiting(&self) -> Vec<QueuedMessage> {
        self.fold.messages().iter().filter(|message| message.id != UNCONFIRMED).cloned().collect()
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.fold.messages().iter().map(|message| message.id.clone()).collect()
    }

    /// Takes the next event. `must_stay` says whether an interrupt of ours is to keep the queue,
    /// which OpenCode's does not. If the thread `is_leaving` its session, the queue goes along.
    pub(crate) fn observe(
        &mut self,
        event: &Event,
        (must_stay, is_leaving): (bool, bool),
        out: &mut Out,
    ) -> Option<Displaced> {
        self.fold.push(event);
        match event {
            Event::UserMessage(echo) => {
                self.is_displaced = false;
                match &echo.steer_id {
                    Some(id) => self.note_echo(id, echo, self.is_ours(echo)),
                    // OpenCode leaves out the id when a queued message begins its turn.
                    None => drop(self.delivering.take_if(|(_, ours)| {
                        ours.as_ref().is_none_or(|it| literal::unescape(&it.text) == echo.text)
                    })),
                }
            }
            Event::SystemNotice(notice) => {
                let (id, news) = quirks::queue_news(notice)?;
                self.joined.retain(|joined| joined != id);
                let (id, ours) = (id.to_owned(), self.ours.remove(id));
                match news {
                    QueueNews::Delivering => self.delivering = Some((id, ours)),
                    QueueNews::SessionEnded => return Some((id, ours?)),
                    QueueNews::CancelledByFailure | QueueNews::CancelledByInterrupt
                        if is_leaving =>
                    {
                        return Some((id, ours?));
                    }
                    QueueNews::CancelledByFailure if self.is_displaced => return Some((id, ours?)),
                    QueueNews::CancelledByInterrupt if must_stay => return Some((id, ours?)),
                    _ => {
                        self.cancelled.push_front((id, ours?));
                        self.cancelled.truncate(QUEUE_LIMIT);
                    }
                }
            }
            Event::QueueRecovery(recovery) if recovery.state == QueueRecoveryState::Restored => {
                let is_back = |id: &str| recovery.restored_steers.iter().any(|s| s.steer_id == id);
                self.ours.extend(self.cancelled.drain(..).filter(|(id, _)| is_back(id)));
            }
            Event::Error(error) if quirks::is_busy_refusal(&error.message) => {
                let (id, ours) = self.delivering.take()?;
                self.is_displaced = true;
                // The runtime cancels the rest with a notice each, but not this one.
                if ours.is_none() {
                    report_dropped(id.clone(), "another message took its turn", out);
                }
                return Some((id, ours?));
            }
            _ => {}
        }
        None
    }

    /// Takes an event from before an idle thread was opened. What still waits becomes ours.
    pub(crate) fn inherit(&mut self, event: &Event, quirks: Quirks) {
        if quirks.stores_queue {
            self.fold.push(event);
            if let Event::UserMessage(echo) = event {
                echo.steer_id.iter().for_each(|id| self.note_echo(id, echo, true));
            }
            self.joined.clear();
        }
    }

    fn note_echo(&mut self, id: &str, echo: &UserMessage, is_ours: bool) {
        let earlier = self.ours.remove(id);
        if echo.delivery_state == Some(DeliveryState::Queued) {
            self.behind.clone_from(&echo.turn_id);
        }
        self.delivering.take_if(|(delivering, _)| delivering == id);
        self.joined.retain(|joined| joined != id);
        match echo.delivery_state {
            _ if !is_ours && earlier.is_none() => {}
            Some(DeliveryState::Queued) => drop(self.ours.insert(id.into(), again(echo, earlier))),
            Some(DeliveryState::Accepted | DeliveryState::Inline) => self.joined.push(id.into()),
            _ => {}
        }
    }

    /// Counts a message that outlives the runtime, even if its event does not.
    pub(crate) fn assume(&mut self, id: Option<&str>, quirks: Quirks) {
        if quirks.stores_queue {
            self.fold.assume(id.unwrap_or(UNCONFIRMED));
        }
    }

    /// The turn has had its `done`, so the runtime has said all that it will of what joined it.
    pub(crate) fn close_turn(&mut self) {
        self.joined.clear();
        self.is_held = std::mem::take(&mut self.has_met_limit);
    }

    pub(crate) fn note_limit(&mut self, envelope: &Envelope) {
        self.has_met_limit |= matches!(envelope.event(), Event::Error(_) | Event::Done(_))
            && troubles::of(envelope) == Some(ContinuationReason::UsageLimit);
        if let Event::SessionMetaUpdated(meta) = envelope.event()
            && let Some(limit) = meta.usage_limit_resume.change()
        {
            // It can come on either side of the turn's end.
            (self.has_met_limit, self.is_held) = (limit.is_some(), self.is_held || limit.is_some());
        }
    }

    /// Gives up what lived only in the memory of a runtime that is gone.
    pub(crate) fn lose(&mut self, quirks: Quirks, out: &mut Out) {
        (self.has_met_limit, self.is_held) = (false, false);
        self.lose_turn(quirks, out);
    }

    /// The same for a turn.
    pub(crate) fn lose_turn(&mut self, quirks: Quirks, out: &mut Out) {
        let delivering = self.delivering.take().filter(|(_, ours)| ours.is_some());
        let ids = delivering.map(|(id, _)| id).into_iter().chain(self.joined.drain(..));
        ids.for_each(|id| report_dropped(id, "its turn was cut short", out));
        if !quirks.stores_queue {
            self.clear_unless_held(out);
        }
        let waiting = self.fold.messages();
        self.ours.retain(|id, _| waiting.iter().any(|message| message.id == *id));
    }

    /// For when the messages that seemed to wait turn out not to.
    pub(crate) fn clear_unless_held(&mut self, out: &mut Out) {
        if !self.is_held {
            self.clear(out);
        }
    }

    pub(crate) fn clear(&mut self, out: &mut Out) {
        for message in self.waiting() {
            report_dropped(message.id, "the runtime no longer has it", out);
        }
        self.fold = QueueFold::default();
        self.ours.clear();
    }
}

/// Tells subscribers what the runtime has not: that the model may never get a steer.
pub(crate) fn report_dropped(id: String, why: &str, out: &mut Out) {
    out.announce(Event::SystemNotice(quirks::cancellation(id, why)), Vec::new());
}

/// The steer that would queue the echoed message again.
fn again(echo: &UserMessage, earlier: Option<Steer>) -> Steer {
    // An edit keeps the metadata, but its text is never a command.
    let is_unedited = earlier.as_ref().is_none_or(|steer| steer.text == echo.text);
    let mut steer = Steer::new(literal::escape(&echo.text));
    steer.display_text = echo.display_text.as_deref().map(literal::escape);
    if is_command(&echo.metadata) && is_unedited {
        (steer.text, steer.metadata) = (echo.text.clone(), command_metadata());
    }
    // The echo of an edit leaves out the files, though the message keeps them.
    steer.attachments = earlier.map_or_else(|| echo.attachments.clone(), |it| it.attachments);
    steer
}

/// Has a message's echo carry `token`.
pub(crate) fn mark_with(token: String, text: &str, metadata: &mut Value) -> Claim {
    metadata[CLAIM_FIELD] = token.clone().into();
    Claim::Message { token, text: literal::unescape(text) }
}

/// A sender's id stays with its turn, however often that is run.
pub fn keep_id(echo: &UserMessage, again: &mut SendMessage) {
    if let Some(id) = echo.given_id() {
        again.metadata[UserMessage::ID_FIELD] = id.into();
    }
}

/// The message that would begin the echo's turn again.
pub fn send_again(echo: &UserMessage) -> SendMessage {
    let steer = again(echo, None);
    let mut send = SendMessage::new(steer.text);
    (send.display_text, send.attachments) = (steer.display_text, steer.attachments);
    send.metadata = steer.metadata;
    keep_id(echo, &mut send);
    send
}
