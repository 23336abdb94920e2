//! Gets a message its turn: a new one once there is room, or the one that its id has had.

use ade_confine::{Claim, Receipt, Receipts};
use ade_machine::Fault;
use ade_machine::quirks::Quirks;
use ade_protocol::Cursor;
use ade_protocol::action::SendMessage;
use ade_protocol::transcript::UsageFold;
use tokio::sync::OwnedMutexGuard;
use tracing::Instrument;

use super::history::reader;
use super::{Message, Thread, Turn, unanswered};
use crate::driver::{Place, stored_turn};
use crate::setup::check_name;
use crate::util::{blocking, boxed, not_blank, random};
use crate::{Error, ErrorKind, Result};

/// An id whose message has not reached the model.
struct Unsent {
    id: String,
    content: String,
    /// That of a try which did not arrive.
    earlier: Option<Receipt>,
    /// Keeps this client's repeats waiting.
    _alone: OwnedMutexGuard<()>,
}

enum Standing {
    Unsent(Unsent),
    Sent(Turn),
}

impl Thread {
    #[boxed]
    pub(super) async fn begin(&self, message: Message, is_ask: bool) -> Result<Turn> {
        let unsent = match &message.id {
            None => None,
            Some(id) => match self.look_up(id, &message).await? {
                Standing::Sent(turn) => return Ok(turn),
                Standing::Unsent(unsent) => Some(unsent),
            },
        };
        let (message, copies) = message.checked(&self.conversation).await?;
        let send = message.into_send();
        let place = self.ade.client().load.enter(self.key(), false).await?;
        if unsent.is_none() && !is_ask {
            return copies.go_with(self.deliver(send, place, false)).await;
        }
        let is_first_try = unsent.as_ref().is_none_or(|it| it.earlier.is_none());
        self.conversation.check_open().map_err(|error| error.unsent(is_first_try))?;
        // In a task, so that a receipt is settled, and that `ask` has a turn to drop, even if this
        // future goes first.
        let this = self.clone();
        let sent = async move {
            match unsent {
                Some(unsent) => this.deliver_once(unsent, send, place, is_ask).await,
                None => Ok(this.deliver(send, place, is_ask).await?.interrupt_on_drop()),
            }
        };
        self.ade.hub().uninterrupted(copies.go_with(sent).in_current_span()).await
    }

    async fn deliver(&self, send: SendMessage, _place: Place, is_ask: bool) -> Result<Turn> {
        let turn = self.conversation.post(ade_machine::Message::Send(send), is_ask).await?.turn;
        Ok(Turn::new(self.clone(), turn.ok_or_else(|| unanswered("which turn it has begun"))?))
    }

    async fn deliver_once(
        &self,
        unsent: Unsent,
        mut send: SendMessage,
        place: Place,
        is_ask: bool,
    ) -> Result<Turn> {
        let (claim, send_id) = self.claim(&unsent).await?;
        send.client_send_id = Some(send_id);
        let turn = self.deliver(send, place, is_ask).await;
        let settle = match &turn {
            Ok(turn) => {
                // A repeat can come before the echo.
                turn.note_message_id(&unsent.id);
                Claim::confirm
            }
            Err(error) if error.is_unsent() => Claim::withdraw,
            Err(_) => return turn,
        };
        if let Err(error) = blocking(move || settle(claim).map_err(Error::disk)).await {
            self.ade.hub().report("receipt", &error);
        }
        turn
    }

    async fn claim(&self, unsent: &Unsent) -> Result<(Claim, String)> {
        // The receipt names the session and the runtime that the message goes to.
        self.conversation.ready().await.map_err(|error| error.unsent(unsent.earlier.is_none()))?;
        let receipt = match unsent.earlier.clone() {
            Some(earlier) if self.is_as_it_was(&earlier) => earlier,
            Some(_) => return Err(unknown_outcome()),
            None => Receipt {
                content: unsent.content.clone(),
                session_id: self.id(),
                epoch: self.ade.hub().epoch(),
                send_id: format!("{:016x}{:016x}", random(), random()),
                is_taken: false,
            },
        };
        let (receipts, id, earlier) = (self.receipts(), unsent.id.clone(), unsent.earlier.clone());
        blocking(move || {
            let claim = receipts.claim(&id, earlier.as_ref(), &receipt).map_err(Error::disk)?;
            Ok((claim.ok_or_else(on_its_way)?, receipt.send_id))
        })
        .await
    }

    async fn look_up(&self, id: &str, message: &Message) -> Result<Standing> {
        let is_sound = not_blank("the message's id", id)
            .and_then(|_| check_name("the message's id", message.id.as_ref()));
        is_sound.map_err(|error| error.unsent(true))?;
        // It would wait for its first copy, unseen by the limits on waiting.
        if self.ade.client().load.is_waiting(self.key()) {
            return Err(on_its_way());
        }
        // No key begins with a blank.
        let _alone = self.ade.client().registry.lock(&format!(" {:?} {id}", self.key())).await;
        let (receipts, its_id, message) = (self.receipts(), id.to_owned(), message.clone());
        let find = move || Ok((receipts.find(&its_id).map_err(Error::disk)?, message.digest()));
        let (earlier, content) = blocking(find).await?;
        if let Some(earlier) = &earlier {
            if earlier.content != content {
                let message = "another message has had this id, so this one was not sent; give it \
                               an id of its own";
                return Err(Error::invalid(message).unsent(true));
            }
            if let Some(turn) = self.turn_of(id).await? {
                return Ok(Standing::Sent(turn));
            }
            if earlier.is_taken || !self.is_as_it_was(earlier) {
                return Err(unknown_outcome());
            }
        }
        Ok(Standing::Unsent(Unsent { id: id.to_owned(), content, earlier, _alone }))
    }

    /// Whether the history would show the receipt's message if it had arrived.
    fn is_as_it_was(&self, receipt: &Receipt) -> bool {
        receipt.session_id == self.id()
            && Quirks::of(&self.conversation.thread.record().provider).echoes_at_once
            && receipt.epoch.is_some()
            && receipt.epoch == self.ade.hub().epoch()
            && self.conversation.peek(|machine| machine.unstored().is_empty())
    }

    async fn turn_of(&self, id: &str) -> Result<Option<Turn>> {
        let running =
            async || Ok::<_, Error>(self.current_turn().await?.filter(|it| it.answers(id)));
        if let Some(turn) = running().await? {
            return Ok(Some(turn));
        }
        // Another client's message can have been taken, and have no echo yet.
        let was_busy = self.summary().await?.is_running();
        let mut usage = UsageFold::default();
        let prices = &self.ade.context().defaults.prices;
        prices.0.iter().for_each(|(model, price)| usage.set_price(model, *price));
        let history = reader(&self.conversation, Cursor::START).await?;
        match stored_turn(history, id, usage).await? {
            // It may have begun meanwhile, and then what was read has no end.
            Some(stored) => Ok(running().await?.or_else(|| Some(Turn::new(self.clone(), stored)))),
            None if was_busy => Err(on_its_way()),
            None => Ok(None),
        }
    }

    fn receipts(&self) -> Receipts {
        Receipts::of(self.ade.home(), self.key())
    }
}

fn on_its_way() -> Error {
    Error::of(&Fault::TurnInFlight).unsent(false)
}

fn unknown_outcome() -> Error {
    let message = "a message with this id may have reached the model, but the history has no turn \
                   of it, so it was not sent again; check what it has done, and give it a new id";
    Error::refused(message).of_kind(ErrorKind::UnknownOutcome)
}
