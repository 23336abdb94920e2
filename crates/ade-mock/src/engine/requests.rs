//! Approvals and questions that wait for the user.

use std::rc::Rc;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::chat::Chat;
use super::{Refusal, merged, refuse, required, text};

pub(super) struct Request {
    /// As `pendingInputs` lists it.
    pub(super) pending: Value,
    /// Its `approval_request`, which a history too short to reach it gets put back.
    pub(super) envelope: String,
    answer: oneshot::Sender<Value>,
}

impl Chat {
    /// Raises a request. The future gives the arguments of the answer.
    ///
    /// `pending` needs `itemId` and `description`, and may override any other member.
    pub(super) fn raise(
        self: &Rc<Self>,
        kind: &str,
        pending: &Value,
        detail: Value,
    ) -> impl Future<Output = Value> + use<> {
        let turn_id = self.turn_id();
        let defaults = json!({
            "requestId": pending["itemId"], "source": self.setting("provider"), "kind": "approval", "questions": [],
            "allowsFreeform": false, "blocking": true, "canProceedWithoutAnswer": false,
            "providerMetadata": detail, "turnId": turn_id,
        });
        let pending = merged(defaults, pending);
        let envelope = self.emit(json!({
            "type": "approval_request", "itemId": pending["itemId"], "logicalItemId": pending["itemId"], "kind": kind,
            "requestKind": pending["kind"], "description": pending["description"],
            "detail": merged(detail, &json!({"request": pending})), "turnId": turn_id,
        }));
        let (answer, answered) = oneshot::channel();
        self.with_turn(|turn| turn.request = Some(Request { pending, envelope, answer }));
        async { answered.await.unwrap_or_default() }
    }

    pub(super) fn pending_inputs(&self) -> Value {
        json!({"requests": Vec::from_iter(self.live.borrow().request().map(|request| &request.pending))})
    }

    pub(super) fn check_not_waiting(&self) -> Result<(), Refusal> {
        match self.live.borrow().request() {
            Some(_) => {
                refuse("Answer or decline the pending request before sending another message.")
            }
            None => Ok(()),
        }
    }

    /// `approve` and `respondToInput`. An unknown item succeeds, and leaves noise in the transcript.
    pub(super) fn answer(self: &Rc<Self>, args: &Value) -> Result<(), Refusal> {
        let item_id = required(args, "itemId")?;
        if !self.settle(item_id, args) {
            self.emit(json!({"type": "pending_input_resolved", "itemId": item_id, "resolution": "cancelled"}));
            self.notice("That request is no longer active.", Value::Null);
        }
        Ok(())
    }

    pub(super) fn settle(self: &Rc<Self>, item_id: &str, args: &Value) -> bool {
        let request = self
            .with_turn(|turn| turn.request.take_if(|request| request.pending["itemId"] == item_id));
        let Some(request) = request.flatten() else { return false };
        // A decision that the runtime does not know reads as accepted, yet allows nothing.
        let resolution = match text(&args["decision"]) {
            "" | "decline" => "declined",
            "cancel" => "cancelled",
            _ => "accepted",
        };
        self.emit(json!({
            "type": "pending_input_resolved", "itemId": item_id, "resolution": resolution,
            "answers": args.get("answers").filter(|_| resolution == "accepted"), "turnId": self.turn_id(),
        }));
        request.answer.send(args.clone()).is_ok()
    }
}
