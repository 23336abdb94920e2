//! Lets a key go on in a new session.
//!
//! The old session's events are added to the key's archive, the new session is created, and one write
//! of `threads.json` makes it the key's. Until then the old one stands, and after it the old one is
//! only to be deleted. The new session's first message brings the conversation so far.

mod carrying;
mod fallback;
mod fork;
mod need;
mod overflow;
mod recap;
mod spare;

use ade_protocol::Cursor;
use ade_protocol::action::Archive;
use ade_protocol::config::Provider;
use ade_protocol::event::{ContinuationReason, ThreadContinued};
use ade_store::Record;

use self::carrying::Cargo;
pub(crate) use self::fallback::{check_fallbacks, fall_back, next_models};
pub(crate) use self::fork::{finish_fork, fork};
pub(crate) use self::need::{Need, is_of_other_home, need_of};
pub(crate) use self::overflow::after_overflow;
pub(crate) use self::recap::with_recap;
pub(crate) use self::spare::{delete_session, discard_spare, lock_archive, tidy};
use super::create::{Left, Succession, create};
use super::headers::Known;
use super::history::{Reader, Stored};
use super::servers::servers_of;
use super::title::is_untitled;
use super::{Binding, Options};
use crate::util::boxed;
use crate::{ClientEvent, Error, Result, ThreadChange};

/// What a continuation changes, besides the session.
#[derive(Clone, Default)]
pub(crate) struct Step {
    /// `None` for a retry, which leaves no event.
    pub(crate) reason: Option<ContinuationReason>,
    pub(crate) detail: Option<String>,
    pub(crate) model: Option<(Provider, String)>,
    /// The sequence from which the events leave the history, once a message takes their place.
    pub(crate) replaces_from: Option<u64>,
    /// What the model is now thought to take, if that has changed.
    pub(crate) room: Option<Option<(String, usize)>>,
    /// The last event that anybody may have been given. It may not be stored.
    pub(crate) seen: Option<Cursor>,
}

impl Step {
    pub(crate) fn because(reason: ContinuationReason) -> Self {
        Self { reason: Some(reason), ..Self::default() }
    }
}

/// Moves the thread to a new session, unless another client has just moved, changed or used it. It
/// says which. The caller holds the thread's turn.
#[boxed]
pub(crate) async fn go_on(thread: &Binding, step: &Step, options: &Options) -> Result<bool> {
    let Binding { context, key, .. } = thread;
    let archivist = lock_archive(context, key).await?;
    let recording = thread.recording.lock().await;
    let (mut record, _) = context.disk.record_and_past(key).await?;
    if record.session_id != thread.session_id() {
        return Ok(false);
    }
    let (source, summary) =
        (thread.source().await?, context.hub.summary(&record.session_id).await?);

    let mut left = Left { record: record.clone(), session: None };
    let mut cargo = Cargo::after(&archivist, &source, step).await?;
    match summary {
        Some(_) => {
            left.session = Some((source.clone(), source.last_turn().await?));
            let reader = Reader::open(source.own_part(), Cursor::START, &[]).await?;
            cargo.load(Stored::new(reader), None).await?;
        }
        None => cargo.note_loss(),
    }
    let from_model_id = model_id(&record);
    record.title = summary.as_ref().and_then(|it| it.title.clone()).or(record.title);
    // Sent as a title, the runtime's placeholder would keep it from naming the thread.
    if is_untitled(&record) {
        record.title = None;
    }
    let effort = summary.as_ref().and_then(|it| it.reasoning_effort.clone());
    match step.model.clone() {
        Some(other) => ((record.provider, record.model), record.model_id) = (other, None),
        None => record.reasoning_effort = effort.or(record.reasoning_effort),
    }
    let past = cargo.close(marker(step, &record, from_model_id)).await?;

    let known =
        Known { earlier: servers_of(thread, summary.is_some()).await?, ..Known::of(thread) };
    let is_fast = step.model.is_none() && summary.as_ref().is_some_and(|it| it.fast_mode);
    let succession =
        Succession { archivist: archivist.clone(), past: past.clone(), is_fast, left: Some(left) };
    let is_watched = options.watches || thread.watch().before;
    let created =
        create(context, key, record, (options, is_watched), &known, Some(succession)).await?;
    let Some((new, servers)) = created.ours else { return Ok(false) };
    thread.facts().take_record(created.record, Some(past));
    drop(recording);

    thread.take_new_session(&new, servers).await;
    if summary.is_some_and(|it| it.is_archived())
        && let Err(error) = thread.call(&Archive::new()).await
    {
        context.hub.report("archive", &error);
    }
    if let Err(error) = discard_spare(context, key, &archivist, Some(&new.session_id)).await {
        context.hub.report("delete", &error);
    }
    if let Some(reason) = &step.reason {
        tracing::info!(key, %reason, "the thread goes on in a new session");
        let (key, change) = (key.clone(), ThreadChange::Continued);
        context.hub.emit(ClientEvent::ThreadLifecycle { key, change });
    }
    Ok(true)
}

fn model_id(record: &Record) -> String {
    record.model_id.as_ref().unwrap_or(&record.model).clone()
}

fn marker(step: &Step, record: &Record, from_model_id: String) -> ThreadContinued {
    let mut marker = ThreadContinued::default();
    (marker.reason, marker.detail) = (step.reason.clone().unwrap_or_default(), step.detail.clone());
    (marker.provider, marker.model_id) = (record.provider.clone(), model_id(record));
    marker.from_model_id = from_model_id;
    marker
}

/// For when the key is no longer where a caller found it.
pub(crate) fn overtaken() -> Error {
    Error::of(&ade_machine::Fault::TurnInFlight)
}
