//! Gets a message to the runtime: in a new session, if the thread's own could not take it.

use std::sync::Arc;

use ade_machine::quirks::Quirks;
use ade_machine::{
    Answer, Cause, Class, Continuation, Lapse, Machine, Message, keep_id, send_again, troubles,
};
use ade_protocol::action::{RerunLastTurn, SendMessage, UpdateSession};
use ade_protocol::config::Provider;
use ade_protocol::event::{ContinuationReason, Patch};
use ade_protocol::outcome::{ConversationRollback, Rollback, SteerReceipt};
use ade_protocol::recap::Mark;
use ade_protocol::{Event, literal};

use super::Conversation;
use super::wire::Wire;
use crate::setup::onward::{self, Need, Step, overtaken};
use crate::setup::{self, Options};
use crate::{Error, ErrorKind, Result};

/// How often a message follows a key that other clients keep moving.
const MOST_MOVES: usize = 4;

/// Says how a message went. What fails before its call is a refusal: nothing was sent.
pub(super) async fn write(
    on: &Arc<Conversation>,
    wire: &Wire<'_>,
    message: &Message,
    begins_turn: bool,
) -> Result<Answer, Cause> {
    if !begins_turn {
        check(on, false).await.map_err(unsent)?;
        return as_it_is(wire, message).await.map_err(|error| error.to_cause());
    }
    let is_own = matches!(message, Message::Send(_) | Message::Steer(_));
    match renew_servers(on, message).await {
        Err(error) if error.kind() == ErrorKind::LostSession && is_own => {
            follow(on, error).await.map_err(unsent)?;
            renew_servers(on, message).await.map_err(unsent)?;
        }
        // The message meets that too.
        Err(error) if error.kind() == ErrorKind::LostSession => {}
        renewed => renewed.map_err(unsent)?,
    }
    let (message, rollback) = match message {
        Message::Rerun(rerun) => match take_back(on, rerun).await.map_err(unsent)? {
            Some((send, rollback)) => (&Message::Repeat(send), Some(rollback)),
            None => (message, None),
        },
        _ => (message, None),
    };
    let mut refusals = 0;
    loop {
        let with_recap = prepare(on, message).await.map_err(unsent)?;
        let answer = match (with_recap, message) {
            (None, _) => as_it_is(wire, message).await,
            (Some(send), Message::Steer(_)) => {
                wire.call(&send).await.map(|_| Answer::Steered(SteerReceipt::default()))
            }
            (Some(send), _) => wire.call(&send).await.map(|_| Answer::Done),
        };
        let refusal = match answer {
            Ok(answer) => return Ok(rollback.map_or(answer, Answer::RolledBack)),
            Err(refusal) => refusal,
        };
        if refusal.kind() == ErrorKind::LostSession && is_own {
            follow(on, refusal).await.map_err(unsent)?;
            continue;
        }
        let others = onward::next_models(&on.thread.record()).len();
        let reason = (refusal.remote().and_then(|it| troubles::of_refusal(&it.message)))
            .filter(|reason| refusals < if reason.is_fallback() { others } else { others + 1 })
            .filter(|_| !matches!(message, Message::Rerun(_)));
        let Some(reason) = reason else { return Err(refusal.to_cause()) };
        let replaces_from = replaced_by(on, message);
        let step =
            Step { detail: Some(refusal.to_string()), replaces_from, ..Step::because(reason) };
        go_on(on, step).await.map_err(unsent)?;
        refusals += 1;
    }
}

async fn renew_servers(on: &Arc<Conversation>, message: &Message) -> Result<()> {
    // What goes again has a new session in any case. A command could not bring the conversation.
    let can_move = match message {
        Message::Send(send) => !literal::is_command(&send.text),
        Message::Steer(_) => true,
        Message::Repeat(_) | Message::Rerun(_) => false,
    };
    if setup::renew_servers(&on.thread, can_move).await? {
        check_idle(on).await?;
        go_on(on, Step::because(ContinuationReason::NewHeaders)).await?;
    }
    Ok(())
}

fn unsent(error: Error) -> Cause {
    match error.to_cause() {
        cause if cause.class == Class::Cut => Cause { class: Class::Offline, ..cause },
        cause if cause.class == Class::Unanswered => Cause { class: Class::Refused, ..cause },
        cause => cause,
    }
}

async fn as_it_is(wire: &Wire<'_>, message: &Message) -> Result<Answer> {
    Ok(match message {
        Message::Send(send) | Message::Repeat(send) => {
            wire.call(send).await.map(|_| Answer::Done)?
        }
        Message::Steer(steer) if wire.0.facts().record.provider == Provider::Codex => {
            Answer::Steered(wire.call(&literal::for_codex(steer.clone())).await?)
        }
        Message::Steer(steer) => Answer::Steered(wire.call(steer).await?),
        Message::Rerun(rerun) => wire.call(rerun).await?.map_or(Answer::Done, |mut rollback| {
            rollback.retracted_from_sequence += wire.0.facts().last_earlier();
            Answer::RolledBack(rollback)
        }),
    })
}

/// Fails if the thread may not run.
async fn check(on: &Arc<Conversation>, begins_turn: bool) -> Result<()> {
    let thread = &on.thread;
    thread.context.disk.check_home()?;
    if begins_turn {
        setup::await_launcher(thread).await?;
        setup::outlast_shell_command(thread).await?;
        setup::outlast_dead_server(thread).await?;
        setup::claim_turn(thread, on.host(|host| host.handler.is_some())).await?;
    }
    if setup::check_confined(thread, true).await? {
        on.reconfigure(|_| {});
    }
    Ok(())
}

/// Readies the session for a message that begins a turn. Returns that with a recap, if it needs one.
async fn prepare(on: &Arc<Conversation>, message: &Message) -> Result<Option<SendMessage>> {
    let mut send = match message {
        Message::Send(send) | Message::Repeat(send) => send.clone(),
        Message::Steer(steer) => SendMessage::from(steer.clone()),
        Message::Rerun(_) => return Ok(None),
    };
    let (thread, replaces) = (&on.thread, matches!(message, Message::Repeat(_)));
    let need = usable_session(on, replaces).await?;
    if literal::is_command(&send.text) {
        setup::ready_for_command(thread, &send.text).await?;
    }
    // The runtime takes a message's lack of an effort for no change.
    if send.reasoning_effort == Patch::Cleared {
        let mut update = UpdateSession::new();
        update.reasoning_effort = Patch::Cleared;
        thread.call(&update).await?;
        setup::store_effort(thread, &update.reasoning_effort).await?;
    }
    if on.peek(|machine| !machine.unstored().is_empty()) {
        setup::end_torn_row(&thread.context, &thread.session_id()).await;
    }
    setup::name_after(thread, send.display_text.as_ref().unwrap_or(&send.text)).await;
    if need != Need::Recap {
        return Ok(None);
    }
    // The runtime may have noted it for the session that the key has left.
    send.client_send_id = None;
    setup::file_names::name_for(&thread.record().provider, &mut send, &thread.cwd())?;
    onward::with_recap(thread, send, replaces).await.map(Some)
}

/// Goes on until the session has the conversation or is new, and says which.
async fn usable_session(on: &Arc<Conversation>, replaces: bool) -> Result<Need> {
    for _ in 0..MOST_MOVES {
        let need = async {
            check(on, true).await?;
            onward::need_of(&on.thread).await.map_err(|error| on.thread.explain(error))
        };
        match need.await {
            Err(error) if error.kind() == ErrorKind::LostSession && !replaces => {
                follow(on, error).await?;
            }
            Err(error) => return Err(error),
            Ok(Need::Recap) => return Ok(Need::Recap),
            // Another client has begun the session that was made for this message.
            Ok(_) if replaces => break,
            Ok(Need::Nothing) => return Ok(Need::Nothing),
            Ok(Need::NewSession) => {
                check_idle(on).await?;
                go_on(on, Step::because(ContinuationReason::SessionLost)).await?;
            }
        }
    }
    Err(overtaken())
}

/// Takes up the session that another client has moved the key to, if that explains `error`.
async fn follow(on: &Arc<Conversation>, error: Error) -> Result<()> {
    on.thread.source().await?.successor(error).await?;
    on.tell(Machine::doubt);
    on.ready().await.map(drop)
}

async fn check_idle(on: &Conversation) -> Result<()> {
    match on.client.hub().summary(&on.thread.session_id()).await? {
        Some(summary) if summary.is_running() || summary.awaiting_input => Err(overtaken()),
        _ => Ok(()),
    }
}

fn replaced_by(on: &Conversation, message: &Message) -> Option<u64> {
    let facts = on.thread.facts();
    let [from, _] = facts.past.as_ref()?.retracting.first()?;
    matches!(message, Message::Repeat(_)).then_some(*from)
}

/// Moves the key on, even if the caller goes, and waits until the machine has followed. It says
/// whether it was this client that did.
async fn go_on(on: &Arc<Conversation>, mut step: Step) -> Result<bool> {
    let it = on.clone();
    let moving = async move {
        let (thread, _turn) = (&it.thread, it.thread.turn.lock().await);
        it.check_open()?;
        // A late event of the old session would take the number of the new one's first.
        it.tell(|machine| machine.fall_behind(Lapse::Gap));
        let spent = it.peek(Machine::ledger).usage;
        step.seen = Some(spent.position());
        let has_moved = match step.reason.as_ref().is_some_and(ContinuationReason::is_fallback) {
            true => onward::fall_back(thread, &step, &spent).await?,
            false => onward::go_on(thread, &step, &Options::default()).await?,
        };
        it.reconfigure(|_| {});
        if has_moved && step.reason.is_some_and(|reason| reason.is_fallback()) {
            let capabilities = thread.facts().capabilities.event();
            it.announce(Event::CapabilitiesChanged(capabilities));
        }
        Ok(has_moved)
    };
    let has_moved = on.client.hub().uninterrupted(moving).await?;
    on.ready().await.map(|_| has_moved)
}

/// Readies a retry or an edit that the runtime cannot do itself, and returns what to send.
async fn take_back(
    on: &Arc<Conversation>,
    rerun: &RerunLastTurn,
) -> Result<Option<(SendMessage, Rollback)>> {
    let thread = &on.thread;
    check(on, true).await?;
    let (link, source) = (on.client.hub().link().await?, thread.source().await?);
    let last = source.last_message().await?;
    let Some((last, Event::UserMessage(echo))) = last.as_ref().map(|it| (it, it.event())) else {
        return Err(Error::refused("the thread has no message to run again; send one"));
    };
    // Its echo would repeat the old message's word on whether it is a command.
    let is_same_kind = rerun
        .text
        .as_ref()
        .is_none_or(|text| literal::is_command(text) == ade_machine::is_command(&echo.metadata));
    // The runtime knows neither the earlier sessions nor what of a message is their recap.
    if link.lists::<RerunLastTurn>() == Some(true)
        && Quirks::of(&thread.record().provider).rolls_back
        && last.session_id() == source.session_id
        && Mark::of(echo).is_none()
        && is_same_kind
        && onward::need_of(thread).await? == Need::Nothing
    {
        return Ok(None);
    }
    let mut send = send_again(echo);
    if let Some(text) = &rerun.text {
        (send.text, send.display_text) = (text.clone(), rerun.display_text.clone());
        send.metadata = match literal::is_command(text) {
            true => ade_machine::command_metadata(),
            false => serde_json::Value::Null,
        };
        keep_id(echo, &mut send);
    }
    send.attachments = rerun.attachments.clone().unwrap_or(send.attachments);
    check_idle(on).await?;
    if !go_on(on, Step { replaces_from: last.sequence(), ..Step::default() }).await? {
        return Err(overtaken());
    }
    let mut rollback = Rollback::default();
    rollback.retracted_from_sequence = last.sequence().unwrap_or_default();
    rollback.history_generation = source.past.map_or(0, |past| past.generation) + 1;
    rollback.conversation_rollback = ConversationRollback::NewSession;
    Ok(Some((send, rollback)))
}

/// Moves the key on after a turn of ours has failed, and says whether its message is to go again.
pub(super) async fn after_failure(on: &Arc<Conversation>, failure: Continuation) -> Result<Answer> {
    let Continuation { reason, detail, echo, may_repeat } = failure;
    let last = on.thread.source().await?.last_message().await?.and_then(|it| it.sequence());
    if echo.is_some() && last > echo {
        return Err(overtaken());
    }
    let mut step = Step::because(reason.clone());
    step.detail = Some(super::failure::in_short(&detail)).filter(|detail| !detail.is_empty());
    step.replaces_from = echo.filter(|_| may_repeat);
    if reason == ContinuationReason::ContextFull {
        onward::after_overflow(&on.thread, &mut step).await?;
    }
    let repeats = may_repeat && step.replaces_from == echo;
    go_on(on, step).await?.then_some(repeats.into()).ok_or_else(overtaken)
}
