//! The turns that a newer runtime begins by itself.

use std::rc::Rc;

use serde_json::{Value, json};

use super::chat::Chat;
use super::queue::Input;
use super::{Engine, Host, Refusal, refuse};

impl Engine {
    /// A spawned mock goes on with what its predecessor's end has cut off, unless the home forbids it.
    pub(super) fn continue_cut_turns(self: &Rc<Self>) -> Result<(), Refusal> {
        if self.host == Host::InProcess || !self.is_current() || self.has_continued.replace(true) {
            return Ok(());
        }
        let setting = std::fs::read(self.home.join("continue-after-restart.json"));
        let setting = setting.ok().and_then(|it| serde_json::from_slice::<Value>(&it).ok());
        if setting.is_some_and(|it| it["continueAfterRestart"] == false) {
            return Ok(());
        }
        let is_cut = |chat: &Rc<Chat>| chat.record.borrow().is_in_turn && chat.turn_id().is_none();
        for chat in self.all_chats()?.into_iter().filter(is_cut) {
            chat.wake(&format!("update-resume:{}", chat.id), "Continue after the restart.")?;
        }
        Ok(())
    }
}

impl Chat {
    pub(super) fn wake(self: &Rc<Self>, schedule_id: &str, text: &str) -> Result<(), Refusal> {
        if self.turn_id().is_some() {
            return refuse("A turn is running.");
        }
        let metadata = json!({"scheduledWake": {"scheduleId": schedule_id, "kind": "wakeup"}});
        self.begin(Input { text: text.into(), metadata, ..Input::default() });
        Ok(())
    }
}
