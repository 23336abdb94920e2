//! Knows this client's messages when the runtime echoes them, and notices when it drops one.
//!
//! A message that reaches the runtime between one turn and the queued next takes that turn, and the
//! queue is dropped. The gate holds ours back, but one can cross the `done` on the wire.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use ade_protocol::Event;
use ade_protocol::action::Steer;
use ade_protocol::event::{DeliveryState, UserMessage};
use ade_protocol::outcome::SteerReceipt;
use ade_protocol::transcript::QueuedMessage;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::gate::{CLAIM_FIELD, Claim, is_busy_refusal};

pub(super) struct Outbox {
    /// How every token of ours begins.
    prefix: String,
    marked: u64,
    awaited: Vec<(Claim, oneshot::Sender<SteerReceipt>)>,
    queued: HashMap<String, Steer>,
    /// Ours, taken from the queue, and not yet the start of a turn.
    delivering: Option<(String, Steer)>,
    /// Ours, dropped with the queue and not yet sent again, in order.
    pub(super) displaced: Vec<Steer>,
}

impl Outbox {
    pub(super) fn new() -> Self {
        let prefix = format!("{:016x}-", RandomState::new().hash_one(()));
        let (awaited, queued, displaced) = Default::default();
        Self { prefix, marked: 0, awaited, queued, delivering: None, displaced }
    }

    /// Marks a message so that its echo can be told from any other.
    pub(super) fn mark(&mut self, text: &str, metadata: &mut Value) -> Claim {
        self.marked += 1;
        let token = format!("{}{}", self.prefix, self.marked);
        *metadata = json!({ CLAIM_FIELD: token });
        Claim::Message { token, text: text.to_owned() }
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
                    Some(id) => self.note_echo(id, echo),
                    // OpenCode leaves out the id when a queued message begins its turn.
                    None => _ = self.delivering.take_if(|(_, steer)| steer.text == echo.text),
                }
            }
            Event::SystemNotice(notice) => {
                let Some(id) = &notice.steer_id else { return false };
                if notice.message.starts_with("Delivering") {
                    self.delivering = self.queued.remove_entry(id);
                } else if notice.message.contains("cancelled") {
                    let follows = !self.displaced.is_empty() && notice.message.contains("failed");
                    self.displaced.extend(self.queued.remove(id).filter(|_| follows));
                }
            }
            Event::Error(error) if is_busy_refusal(&error.message) => {
                let Some((_, steer)) = self.delivering.take() else { return false };
                self.displaced.push(steer);
                return true;
            }
            _ => {}
        }
        false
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

    fn note_echo(&mut self, id: &str, echo: &UserMessage) {
        let earlier = self.queued.remove(id);
        self.delivering.take_if(|(delivering, _)| delivering == id);
        let token = echo.metadata[CLAIM_FIELD].as_str().unwrap_or_default();
        let is_ours = earlier.is_some() || token.starts_with(&self.prefix);
        if is_ours && echo.delivery_state == Some(DeliveryState::Queued) {
            let mut steer = Steer::new(&echo.text);
            steer.display_text.clone_from(&echo.display_text);
            // The echo of an edit leaves out the files, though the message keeps them.
            steer.attachments = earlier.map_or_else(|| echo.attachments.clone(), |s| s.attachments);
            self.queued.insert(id.to_owned(), steer);
        }
    }
}
