//! Tells the host of providers' usage limits, and fails over if it was asked to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ade_machine::{Command, Job, Message, Wait, WhenBusy};
use ade_protocol::ErrorCode;
use ade_protocol::action::{Action, ContinueOnAlternate, GetSummary, SendMessage, SwitchAccount};
use ade_protocol::session::{UsageLimit, UsageLimitState};
use serde::{Deserialize, Serialize};

use super::Conversation;
use crate::connection::{ClientEvent, Hub};
use crate::setup;
use crate::util::lock;
use crate::{Error, Result};

const CARRY_ON: &str = "A usage limit stopped your last turn. Go on from where it ended.";

/// What the client does when a provider's usage limit stops a turn. It always emits
/// [`ClientEvent::UsageLimit`](crate::ClientEvent::UsageLimit).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UsageLimitPolicy {
    /// Nothing more. The runtime goes on by itself when the limit is lifted.
    #[default]
    Wait,
    /// Calls [`Thread::continue_on_alternate`](crate::Thread::continue_on_alternate), once for each
    /// stopped turn, if the runtime names another account.
    Failover,
}

ade_protocol::spelt_by_serde!(UsageLimitPolicy);

pub(super) struct UsageLimits {
    policy: UsageLimitPolicy,
    by_session: Mutex<HashMap<String, Known>>,
}

#[derive(Default)]
struct Known {
    /// It outlasts the thread's release.
    key: Option<String>,
    limit: Option<UsageLimit>,
    /// The turn that was last failed over. It outlasts its limit, which a failed attempt sets again.
    failed_over: Option<Option<String>>,
}

/// The part of a limit whose change is news.
fn gist(limit: &UsageLimit) -> impl PartialEq {
    let alternate = limit.alternate_account.as_ref().map(|account| &account.instance_id);
    (&limit.state, &limit.turn_id, alternate)
}

/// Goes on under another account, and returns the id of the session in which it does.
pub(crate) async fn continue_on_alternate(conversation: &Arc<Conversation>) -> Result<String> {
    // The runtime's own action makes a new session wherever it fails to move this one.
    if conversation.ready().await?.lists::<SwitchAccount>() == Some(true) {
        return move_in_place(conversation).await;
    }
    let job = Job { when_busy: WhenBusy::Proceed, spends: true, begins_turn: false };
    let work = async |it: Arc<Conversation>| {
        check_move(&it)?;
        let verdict = it.thread.call_listed(&ContinueOnAlternate::new()).await?;
        Ok((Error::from_verdict(ContinueOnAlternate::NAME, verdict)?, false))
    };
    conversation.job(job, work).await?.session_id.ok_or_else(|| {
        Error::new(ErrorCode::ProtocolError, "the runtime did not name the new session")
    })
}

async fn move_in_place(conversation: &Arc<Conversation>) -> Result<String> {
    let job = Job { when_busy: WhenBusy::Refuse, spends: true, begins_turn: false };
    let work = async |it: Arc<Conversation>| {
        let refusal = |why| Error::refused(format!("the thread cannot go on elsewhere: {why}"));
        let limit = it.thread.read(&GetSummary::new()).await?.usage_limit_resume;
        let limit = limit.ok_or_else(|| refusal("no_live_usage_limit"))?;
        let alternate = limit.alternate_account.ok_or_else(|| refusal("no_alternate_account"))?;
        setup::switch_account(&it.thread, &alternate.instance_id).await.map(|()| ((), false))
    };
    conversation.job(job, work).await?;
    let message = Message::Send(SendMessage::new(CARRY_ON));
    conversation.command(Command::Message(Box::new(message))).await?;
    Ok(conversation.thread.session_id())
}

/// The new session has no key, so it could be neither judged nor deleted, and it works in the folder
/// that all such sessions share.
fn check_move(conversation: &Conversation) -> Result<()> {
    if conversation.thread.facts().record.accepts_less == Some(true) {
        return Ok(());
    }
    let message = "the runtime would go on in a session that has no key, and none of this thread's \
                   folder, options or rules; wait, use `set_model`, or open it with `accept_less`";
    Err(Error::new(ErrorCode::Unsupported, message))
}

impl UsageLimits {
    pub(super) fn new(policy: UsageLimitPolicy) -> Self {
        Self { policy, by_session: Mutex::default() }
    }

    pub(super) fn fails_over(&self) -> bool {
        self.policy == UsageLimitPolicy::Failover
    }

    /// Takes a session's limit as an event or a summary gives it. `None` means that it has none.
    pub(super) fn note(
        &self,
        hub: &Hub,
        (key, live): (Option<&str>, Option<&Arc<Conversation>>),
        session_id: &str,
        limit: Option<&UsageLimit>,
    ) {
        let mut limits = lock(&self.by_session);
        let mut known = limits.remove(session_id).unwrap_or_default();
        known.key = key.map(str::to_owned).or(known.key);
        let key = known.key.clone();
        let before = std::mem::replace(&mut known.limit, limit.cloned());
        // Another client's sessions are that client's to move.
        let fails_over = limit.is_some_and(|limit| {
            live.is_some()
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
            let session_id = session_id.to_owned();
            let status = limit.cloned().map(Box::new);
            hub.emit(ClientEvent::UsageLimit { key, session_id, provider, status });
        }
        if let Some(conversation) = live.filter(|_| fails_over).cloned() {
            hub.spawn(async move {
                let moved = async {
                    // The limit is told before its turn has ended.
                    conversation.wait(Wait::AtRest).await?;
                    continue_on_alternate(&conversation).await
                };
                if let Err(error) = moved.await {
                    conversation.client.hub().report("usageLimit.failover", &error);
                }
            });
        }
    }

    fn calls_for_failover(&self, limit: &UsageLimit) -> bool {
        self.fails_over()
            && limit.alternate_account.is_some()
            && !matches!(limit.state, UsageLimitState::Resuming | UsageLimitState::OptedOut)
    }
}
