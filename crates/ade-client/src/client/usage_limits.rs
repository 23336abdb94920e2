//! Tells the host of providers' usage limits, and fails over if it was asked to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ade_protocol::action::ContinueOnAlternate;
use ade_protocol::session::{UsageLimit, UsageLimitState};

use super::{ClientEvent, Shared, UsageLimitPolicy};
use crate::util::lock;

/// What is known of limits, by session.
#[derive(Default)]
pub(super) struct UsageLimits(Mutex<HashMap<String, Known>>);

#[derive(Default)]
struct Known {
    limit: Option<UsageLimit>,
    /// The turn that was last failed over. It outlasts its limit, which a failed attempt sets again.
    failed_over: Option<Option<String>>,
}

/// The part of a limit whose change is news.
fn gist(limit: &UsageLimit) -> impl PartialEq {
    let alternate = limit.alternate_account.as_ref().map(|account| &account.instance_id);
    (&limit.state, &limit.turn_id, alternate)
}

impl Shared {
    /// Takes a session's limit as an event or a summary gives it. `None` means that it has none.
    pub(crate) fn note_usage_limit(
        self: &Arc<Self>,
        key: Option<&str>,
        session_id: &str,
        limit: Option<&UsageLimit>,
    ) {
        let mut limits = lock(&self.usage_limits.0);
        let mut known = limits.remove(session_id).unwrap_or_default();
        let before = std::mem::replace(&mut known.limit, limit.cloned());
        // Another client's sessions are that client's to move.
        let fails_over = limit.is_some_and(|limit| {
            key.is_some()
                && self.calls_for_failover(limit)
                && known.failed_over.replace(limit.turn_id.clone()).as_ref() != Some(&limit.turn_id)
        });
        if known.limit.is_some() || known.failed_over.is_some() {
            limits.insert(session_id.to_owned(), known);
        }
        drop(limits);

        if before.as_ref().map(gist) != limit.map(gist)
            && let Some(UsageLimit { provider, .. }) = limit.cloned().or(before)
        {
            let (key, session_id) = (key.map(str::to_owned), session_id.to_owned());
            let status = limit.cloned().map(Box::new);
            self.emit(ClientEvent::UsageLimit { key, session_id, provider, status });
        }
        if let Some(conversation) =
            key.filter(|_| fails_over).and_then(|key| self.registry.get(key))
        {
            let shared = self.clone();
            self.spawn(async move {
                if let Err(error) = conversation.begin_by(&ContinueOnAlternate::new()).await {
                    shared.report("usageLimit.failover", &error);
                }
            });
        }
    }

    fn calls_for_failover(&self, limit: &UsageLimit) -> bool {
        self.settings.on_usage_limit == UsageLimitPolicy::Failover
            && limit.alternate_account.is_some()
            && !matches!(limit.state, UsageLimitState::Resuming | UsageLimitState::OptedOut)
    }
}
