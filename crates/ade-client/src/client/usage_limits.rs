//! Tells the host of providers' usage limits, and fails over if it was asked to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ade_protocol::action::ContinueOnAlternate;
use ade_protocol::session::{UsageLimit, UsageLimitState};

use super::{ClientEvent, Shared, UsageLimitPolicy};
use crate::util::lock;

/// The limits in force, by session.
#[derive(Default)]
pub(super) struct UsageLimits(Mutex<HashMap<String, Known>>);

struct Known {
    limit: UsageLimit,
    failed_over: bool,
}

fn is_same(a: &UsageLimit, b: &UsageLimit) -> bool {
    let alternate = |limit: &UsageLimit| Some(limit.alternate_account.clone()?.instance_id);
    a.state == b.state && a.turn_id == b.turn_id && alternate(a) == alternate(b)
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
        let before = limits.remove(session_id);
        let Some(provider) = limit.or(before.as_ref().map(|known| &known.limit)) else { return };
        let provider = provider.provider.clone();
        let mut fails_over = false;
        if let Some(limit) = limit {
            let same_turn = before.as_ref().filter(|known| known.limit.turn_id == limit.turn_id);
            let has_failed_over = same_turn.is_some_and(|known| known.failed_over);
            // Another client's sessions are that client's to move.
            fails_over = key.is_some() && !has_failed_over && self.calls_for_failover(limit);
            let known = Known { limit: limit.clone(), failed_over: has_failed_over || fails_over };
            limits.insert(session_id.to_owned(), known);
        }
        drop(limits);

        if !before.zip(limit).is_some_and(|(known, limit)| is_same(&known.limit, limit)) {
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
