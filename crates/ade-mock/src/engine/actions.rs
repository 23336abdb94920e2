//! The actions of `personalChats.call`.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Engine, Refusal, now, refuse, required};

const IN_EVERY_PROFILE: [&str; 27] = [
    "list",
    "create",
    "getSummary",
    "send",
    "steer",
    "cancelSteer",
    "editSteer",
    "dispatchSteer",
    "cancelDispatchedSteer",
    "interrupt",
    "interruptWithQueueMode",
    "stopTask",
    "restoreCancelledQueue",
    "recoverTurn",
    "resolveUnprocessedMessage",
    "respondToInput",
    "approve",
    "pendingInputs",
    "resumeUsageLimitNow",
    "continueUsageLimitOnAlternate",
    "updateSession",
    "archive",
    "unarchive",
    "delete",
    "modelCatalog",
    "getEventHistory",
    "getEventHistoryPage",
];
const ONLY_CURRENT: [&str; 4] = ["moveSteer", "rerunLastTurn", "slashCommands", "switchAccount"];
const LIST_LIMIT: usize = 500;

impl Engine {
    pub(super) fn actions(&self) -> impl Iterator<Item = &'static str> {
        let newer = ONLY_CURRENT.into_iter().filter(|_| self.is_current());
        let kept = |action: &&str| {
            !self.script.borrow().without_actions.iter().any(|dropped| dropped == action)
        };
        IN_EVERY_PROFILE.into_iter().chain(newer).filter(kept)
    }

    /// The action's value as JSON, if it has one.
    pub(super) async fn act(
        self: &Rc<Self>,
        action: &str,
        args: &Value,
    ) -> Result<Option<String>, Refusal> {
        let unsupported = || refuse(format!("Unsupported personal chat action: {action}."));
        if !self.actions().any(|listed| listed == action) {
            return unsupported();
        }
        let chat = || self.chat(required(args, "sessionId")?);
        let ok = json!({"ok": true});
        let result = match action {
            "list" => self.list(args["includeArchived"] == true)?,
            "create" => self.create(args)?.summary(),
            "modelCatalog" => self.catalog(),
            "slashCommands" => json!([
                {"name": "/compact", "description": "Shorten the conversation", "source": "sdk", "kind": "command", "origin": "provider"},
                {"name": "/review", "description": "Review a file", "argumentHint": "<path>", "source": "local", "kind": "skill", "origin": "project"},
            ]),
            "getSummary" => chat()?.summary(),
            "updateSession" => chat()?.update(args)?,
            "archive" => chat()?.set(json!({"archivedAt": now()})).map(|()| ok)?,
            "unarchive" => chat()?.set(json!({"archivedAt": null})).map(|()| ok)?,
            "delete" => {
                let chat = chat()?;
                chat.stop_turn();
                chat.remove()?;
                let not_chat = json!({"type": "agent_chat_session_ended", "sessionId": chat.id, "exitCode": null});
                self.bus.borrow_mut().publish(&not_chat.to_string());
                ok
            }
            "getEventHistory" => return Ok(Some(chat()?.tail(args)?)),
            "getEventHistoryPage" => return Ok(Some(chat()?.page(args)?)),
            "send" => return chat()?.send(args).map(|()| None),
            "approve" | "respondToInput" => return chat()?.answer(args).map(|()| None),
            "cancelSteer" => return chat()?.cancel_steer(args).map(|()| None),
            "editSteer" => return chat()?.edit_steer(args).map(|()| None),
            "moveSteer" => return chat()?.move_steer(args).map(|()| None),
            "steer" => chat()?.steer(args)?,
            "dispatchSteer" => chat()?.dispatch_steer(args)?,
            "cancelDispatchedSteer" => chat()?.cancel_dispatched(args)?,
            "restoreCancelledQueue" => chat()?.restore_queue(args)?,
            "interrupt" | "interruptWithQueueMode" => chat()?.interrupt(args).await,
            "pendingInputs" => chat()?.pending_inputs(),
            "stopTask" => chat()?.stop_task(required(args, "taskId")?),
            "recoverTurn" => chat()?.recover(args)?,
            "resolveUnprocessedMessage" => chat()?.resolve_unprocessed(args)?,
            "rerunLastTurn" => chat()?.rerun(args)?,
            "resumeUsageLimitNow" => chat()?.resume_after_limit(),
            "continueUsageLimitOnAlternate" => chat()?.continue_on_alternate()?,
            "switchAccount" => chat()?.switch_account(required(args, "instanceId")?)?,
            _ => return unsupported(),
        };
        Ok(Some(result.to_string()))
    }

    /// Archived sessions count towards the limit even when they are left out.
    fn list(self: &Rc<Self>, with_archived: bool) -> Result<Value, Refusal> {
        let newest =
            self.all_chats()?.into_iter().rev().take(LIST_LIMIT).map(|chat| chat.summary());
        Ok(newest.filter(|summary| with_archived || summary["archivedAt"].is_null()).collect())
    }
}
