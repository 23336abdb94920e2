//! Ends the wait for events that will never come. It runs only while a turn does.

use std::sync::Arc;
use std::time::Duration;

use super::state::unfinished;
use super::{Conversation, Lapse};

/// After this long without an event, the runtime is asked whether a turn is still running.
const SILENCE: Duration = Duration::from_secs(5);
/// How often in a row it has to say no. Around a turn's start it says so for a moment.
const DENIALS: u32 = 3;
/// The same for a message that has no echo yet, which OpenCode gives only once its server is up.
const DENIALS_BEFORE_ECHO: u32 = 24;

impl Conversation {
    pub(super) async fn watch(self: Arc<Self>) {
        let mut denials = 0;
        loop {
            let before = self.state().events_seen;
            tokio::time::sleep(SILENCE).await;
            {
                let mut state = self.state();
                state.is_watched = state.gate.is_busy();
                if !state.is_watched {
                    return;
                }
            }
            let is_silent = || {
                let state = self.state();
                state.events_seen == before && !state.gate.is_writing()
            };
            if !(is_silent() && Box::pin(self.is_denied_running()).await && is_silent()) {
                denials = 0;
                continue;
            }
            denials += 1;
            let limit = self.change(|state| {
                let is_echoed = state.gate.current_turn().is_none_or(|n| state.gate.has_arrived(n));
                let limit = if is_echoed { DENIALS } else { DENIALS_BEFORE_ECHO };
                state.stop_expecting();
                if denials >= limit {
                    state.gate.abandon_all();
                }
                state.end_abandoned(unfinished);
                limit
            });
            // The end may be in the transcript, though it was never pushed.
            if denials == limit - 1 && self.is_busy() {
                self.fall_behind(Lapse::Gap);
                Box::pin(self.catch_up_or_report()).await;
            }
        }
    }

    async fn is_denied_running(&self) -> bool {
        if self.shared.link_now().is_none() {
            return false;
        }
        let summary = self.shared.summary(&self.session_id()).await;
        let summary = summary.inspect_err(|error| self.shared.report("getSummary", error));
        summary.is_ok_and(|summary| summary.is_none_or(|summary| !summary.is_running()))
    }
}
