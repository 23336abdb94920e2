//! Whether a session's provider has the conversation, before a message finds out.

use std::time::{Duration, Instant, SystemTime};

use ade_machine::quirks::Quirks;
use ade_machine::troubles;
use ade_protocol::action::{GetSummary, PendingInputs};
use ade_protocol::session::SessionSummary;
use ade_protocol::{Envelope, Event};

use super::lock_archive;
use crate::setup::confinement::in_force;
use crate::setup::history::Source;
use crate::setup::{Binding, Context};
use crate::util::{blocking, lock};
use crate::{Error, Result};

/// After its restart, the runtime gives a provider about this many of the last turns once more.
const REPEATED_TURNS: usize = 10;
/// A recap of this size may be among them.
const SMALL_RECAP: usize = 8 << 10;
/// Runtimes end an idle provider after three minutes or five.
const OTHERS_LAST: Duration = Duration::from_secs(120);

/// What has to come before a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    /// The session is new, and the message has to bring the conversation.
    Recap,
    NewSession,
}

pub(crate) async fn need_of(thread: &Binding) -> Result<Need> {
    if in_force(&thread.facts()).is_some_and(|it| it.needs_new_session) {
        return Ok(Need::NewSession);
    }
    let source = thread.source().await?;
    if source.past.as_ref().is_some_and(|past| !past.is_told) {
        let beginning = source.beginning().await?;
        let told = beginning.mark.filter(|_| beginning.is_answered);
        match told.and_then(|mark| Some((mark.bytes?, mark.epoch))) {
            None if beginning.turns == 0 => return Ok(Need::Recap),
            Some((bytes, _))
                if bytes <= SMALL_RECAP
                    || beginning.turns > REPEATED_TURNS
                    || !has_recap(thread).await? =>
            {
                note_told(thread, &source).await?;
            }
            Some((_, epoch)) if epoch == thread.context.hub.epoch() => {}
            _ => return Ok(Need::NewSession),
        }
    }
    let is_forgotten = has_forgotten(thread, &source).await? && source.has_answer().await?;
    Ok(if is_forgotten { Need::NewSession } else { Need::Nothing })
}

/// It is taken out whenever this client starts the runtime.
async fn has_recap(thread: &Binding) -> Result<bool> {
    let (link, session_id) = (thread.context.hub.link().await?, thread.session_id());
    blocking(move || Ok(link.site.has_recap(&session_id))).await
}

async fn note_told(thread: &Binding, source: &Source) -> Result<()> {
    let Some(mut past) = source.past.clone() else { return Ok(()) };
    past.is_told = true;
    past.retracting.clear();
    let archivist = lock_archive(&thread.context, &thread.key).await?;
    let (key, id, noted) = (thread.key.clone(), source.session_id.clone(), past.clone());
    let note =
        move || archivist.note(&key, |all| drop(all.pasts.entry(id).and_modify(|it| *it = noted)));
    blocking(move || note().map_err(Error::store)).await?;
    let mut facts = thread.facts();
    if facts.record.session_id == source.session_id {
        facts.past = Some(past);
    }
    Ok(())
}

/// The runtime would begin such a provider's session anew, tell it only the last few turns, and say
/// nothing of it.
async fn has_forgotten(thread: &Binding, source: &Source) -> Result<bool> {
    let (link, provider) = (thread.context.hub.link().await?, thread.record().provider);
    let lasts = Quirks::of(&provider).forgets_after;
    let forgets = lasts.is_some();
    let last_look = thread.facts().last_look.take();
    let is_recent =
        !forgets && last_look.as_ref().is_some_and(|(at, _)| at.elapsed() < OTHERS_LAST);
    if is_recent || link.features.is_scripted {
        thread.facts().last_look = last_look;
        return Ok(false);
    }
    // After a restart or a switch, the runtime would tell the model what was cleared.
    if was_cleared(source).await? {
        return Ok(true);
    }
    let has_ended = match lasts {
        Some(lasts) => is_ending(&thread.read(&GetSummary::new()).await?, lasts),
        None => false,
    };
    let session_id = source.session_id.clone();
    let memory = blocking(move || link.site.memory(&provider, &session_id).map_err(Error::disk));
    let memory = memory.await?;
    // It has ended between the last look and the last message.
    let is_another = last_look
        .is_some_and(|(_, earlier)| forgets && earlier.is_some() && earlier != memory.session);
    let has_forgotten = match memory.has_replay {
        // After a switch of provider the runtime tells the session's own events, and knows no others.
        true => source.past.is_some(),
        false => has_ended || is_another || memory.is_missing,
    };
    thread.facts().last_look = (!has_forgotten).then(|| (Instant::now(), memory.session));
    Ok(has_forgotten)
}

/// Whether the session's last turn was the provider's `/clear`.
async fn was_cleared(source: &Source) -> Result<bool> {
    let look = |envelope: Envelope| match envelope.event() {
        Event::ConversationReset(_) => Some(true),
        Event::UserMessage(echo) if echo.begins_turn() => Some(false),
        _ => None,
    };
    Ok(source.own_part().find_back(look).await? == Some(true))
}

fn is_ending(summary: &SessionSummary, lasts: Duration) -> bool {
    let idle_since =
        summary.idle_since_at.as_ref().and_then(|at| humantime::parse_rfc3339(at).ok());
    let idle = idle_since.and_then(|since| SystemTime::now().duration_since(since).ok());
    summary.runtime_alive != Some(true) || idle.is_some_and(|idle| idle >= lasts)
}

/// Whether a session was created while the home was at another path. It can then only be read.
pub(crate) async fn is_of_other_home(context: &Context, session: &SessionSummary) -> Result<bool> {
    let Some(lane) = &session.lane_id else { return Ok(false) };
    if let Some(is_foreign) = lock(&context.foreign_lanes).get(lane) {
        return Ok(*is_foreign);
    }
    let is_foreign = match context.hub.read(Some(&session.session_id), &PendingInputs::new()).await
    {
        Ok(_) => false,
        Err(error) if troubles::is_of_other_home(&error.to_string()) => true,
        Err(cut) if cut.is_cut() => return Err(cut),
        // It says nothing of the lane, and the next call meets it too.
        Err(_) => return Ok(false),
    };
    lock(&context.foreign_lanes).insert(lane.clone(), is_foreign);
    Ok(is_foreign)
}
