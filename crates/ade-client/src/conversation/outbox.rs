//! Knows this client's messages when the runtime echoes them, and notices when it drops one.
//!
//! A message that reaches the runtime between one turn and the queued next takes that turn, and the
//! queue is dropped. The gate holds ours back, but one can cross the `done` on the wire.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use ade_protocol::action::Steer;
use ade_protocol::event::{DeliveryState, QueueRecoveryState, UserMessage};
use ade_protocol::outcome::SteerReceipt;
use ade_protocol::transcript::QueuedMessage;
use ade_protocol::{Event, literal};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::gate::{CLAIM_FIELD, COMMAND_FIELD, Claim, is_busy_refusal};

/// The most that a queue holds, and so the most that can be restored.
const QUEUE_LIMIT: usize = 10;
/// The `metadata` of a message that is a command, by which its echo is known as one.
pub(crate) fn command_metadata() -> Value {
    json!({ COMMAND_FIELD: true })
}

pub(super) struct Outbox {
    /// How every token of ours begins.
    prefix: String,
    marked: u64,
    awaited: Vec<(Claim, oneshot::Sender<SteerReceipt>)>,
    queued: HashMap<String, Steer>,
    /// The last of ours that were cancelled, which a restore puts back by their ids.
    cancelled: VecDeque<(String, Steer)>,
    /// Taken from the queue, and not yet the start of a turn. It has its message if that is ours.
    delivering: Option<(String, Option<Steer>)>,
    /// Once the queue is being dropped: ours, in order, until they are sent again.
    pub(super) displaced: Option<Vec<Steer>>,
}

impl Outbox {
    pub(super) fn new() -> Self {
        let prefix = format!("{:016x}-", RandomState::new().hash_one(()));
        let (awaited, queued, cancelled) = Default::default();
        Self { prefix, marked: 0, awaited, queued, cancelled, delivering: None, displaced: None }
    }

    /// Marks a message so that its echo can be told from any other.
    pub(super) fn mark(&mut self, text: &str, metadata: &mut Value) -> Claim {
        self.marked += 1;
        let token = format!("{}{}", self.prefix, self.marked);
        metadata[CLAIM_FIELD] = token.clone().into();
        Claim::Message { token, text: literal::unescape(text) }
    }

    /// Gives the receipt that a steer's first echo amounts to.
    pub(super) fn expect_echo(&mut self, claim: Claim) -> oneshot::Receiver<SteerReceipt> {
        let (sender, receiver) = oneshot::channel();
        self.awaited.retain(|(_, sender)| !sender.is_closed());
        self.awaited.push((claim, sender));
        receiver
    }

    pub(super) fn awaits_echo(&self) -> bool {
        self.awaited.iter().any(|(_, sender)| !sender.is_closed())
    }

    /// Takes the next event, and returns whether it shows that a message of ours is displaced.
    pub(super) fn observe(&mut self, event: &Event) -> bool {
        match event {
            Event::UserMessage(echo) => {
                self.acknowledge(echo);
                match &echo.steer_id {
                    Some(id) => self.note_echo(id, echo, self.is_ours(echo)),
                    // OpenCode leaves out the id when a queued message begins its turn.
                    None => {
                        self.delivering.take_if(|(_, ours)| {
                            ours.as_ref()
                                .is_none_or(|steer| literal::unescape(&steer.text) == echo.text)
                        });
                    }
                }
            }
            Event::SystemNotice(notice) => {
                let Some(id) = &notice.steer_id else { return false };
                if notice.message.starts_with("Delivering") {
                    self.delivering = Some((id.clone(), self.queued.remove(id)));
                } else if notice.message.contains("cancelled") {
                    self.note_cancelled(id, notice.message.contains("failed"));
                }
            }
            Event::QueueRecovery(recovery) if recovery.state == QueueRecoveryState::Restored => {
                let is_back = |id: &str| recovery.restored_steers.iter().any(|s| s.steer_id == id);
                self.queued.extend(self.cancelled.drain(..).filter(|(id, _)| is_back(id)));
            }
            Event::Error(error) if is_busy_refusal(&error.message) => {
                let Some((_, ours)) = self.delivering.take() else { return false };
                if ours.is_none() && self.queued.is_empty() {
                    return false;
                }
                self.displaced.get_or_insert_default().extend(ours);
                return true;
            }
            _ => {}
        }
        false
    }

    /// Takes an event of an idle thread's past. What still waits there becomes ours to look after.
    pub(super) fn inherit(&mut self, event: &Event) {
        if let Event::UserMessage(echo) = event {
            echo.steer_id.iter().for_each(|id| self.note_echo(id, echo, true));
        }
    }

    /// Forgets what has ended with its runtime, which a later refusal must not bring back.
    pub(super) fn keep_only(&mut self, queue: &[QueuedMessage]) {
        self.queued.retain(|id, _| queue.iter().any(|message| message.id == *id));
        self.delivering = None;
    }

    fn acknowledge(&mut self, echo: &UserMessage) {
        for (_, sender) in self.awaited.extract_if(.., |(claim, _)| claim.fits(echo)) {
            let mut receipt = SteerReceipt::default();
            receipt.steer_id = echo.steer_id.clone().unwrap_or_default();
            receipt.queued = echo.delivery_state == Some(DeliveryState::Queued);
            // The caller has gone if the runtime's own answer came first.
            sender.send(receipt).ok();
        }
    }

    fn is_ours(&self, echo: &UserMessage) -> bool {
        echo.metadata[CLAIM_FIELD].as_str().is_some_and(|token| token.starts_with(&self.prefix))
    }

    fn note_cancelled(&mut self, id: &str, is_after_failure: bool) {
        let Some((id, steer)) = self.queued.remove_entry(id) else { return };
        match &mut self.displaced {
            Some(displaced) if is_after_failure => displaced.push(steer),
            _ => {
                self.cancelled.push_front((id, steer));
                self.cancelled.truncate(QUEUE_LIMIT);
            }
        }
    }

    fn note_echo(&mut self, id: &str, echo: &UserMessage, is_ours: bool) {
        let earlier = self.queued.remove(id);
        self.delivering.take_if(|(delivering, _)| delivering == id);
        if (is_ours || earlier.is_some()) && echo.delivery_state == Some(DeliveryState::Queued) {
            // An edit keeps the metadata, but its text is never a command.
            let is_unedited = earlier.as_ref().is_none_or(|steer| steer.text == echo.text);
            let mut steer = Steer::new(literal::escape(&echo.text));
            steer.display_text = echo.display_text.as_deref().map(literal::escape);
            if echo.metadata[COMMAND_FIELD] == true && is_unedited {
                (steer.text, steer.metadata) = (echo.text.clone(), command_metadata());
            }
            // The echo of an edit leaves out the files, though the message keeps them.
            steer.attachments = earlier.map_or_else(|| echo.attachments.clone(), |s| s.attachments);
            self.queued.insert(id.to_owned(), steer);
        }
    }
}
