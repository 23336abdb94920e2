//! Takes each entry of the runtime's event buffer once and in order, across connections.

use std::sync::Arc;
use std::time::Duration;

use ade_protocol::frame::BufferedEvent;
use ade_protocol::method::{EventPage, StreamEvents, SubscribeEvents};
use ade_protocol::{Envelope, ErrorCode, Event, literal};

use super::{Link, Shared};
use crate::conversation::{Conversation, Lapse};
use crate::feed::Batch;
use crate::util::lock;
use crate::{Error, Result};

const POLL_PAUSE: Duration = Duration::from_millis(100);
const POLL_PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

/// The client's place in the buffer.
#[derive(Default)]
pub(super) struct Intake {
    /// The buffer's identity. A new one means that the runtime has restarted.
    pub(super) epoch: Option<String>,
    pub(super) gaps_recovered: u64,
    cursor: u64,
    /// How many connections there have been. Only the newest one's events count.
    connections: u64,
    has_begun: bool,
    /// Live events wait here while earlier ones are read.
    held: Option<Vec<BufferedEvent>>,
}

impl Intake {
    fn take(&mut self, shared: &Arc<Shared>, events: impl IntoIterator<Item = BufferedEvent>) {
        // Events come in runs of one session, which is looked up once for each.
        let mut run: Option<(String, Option<Arc<Conversation>>)> = None;
        for event in events {
            let is_new = event.id > self.cursor;
            self.cursor = self.cursor.max(event.id);
            let Some(envelope) = event.envelope.filter(|_| is_new) else { continue };
            let session_id = envelope.session_id();
            run.take_if(|(current, _)| current != session_id);
            let look_up = || (session_id.to_owned(), shared.registry.note_activity(session_id));
            let (_, conversation) = run.get_or_insert_with(look_up);
            route(shared, conversation.as_ref(), envelope);
        }
    }

    /// Jumps to `place`, and leaves it to each thread to read what it missed from its transcript.
    fn skip_to(&mut self, shared: &Shared, place: &EventPage, lapse: Lapse) {
        self.epoch.clone_from(&place.event_epoch);
        self.cursor = place.next_cursor;
        if std::mem::replace(&mut self.has_begun, true) {
            self.gaps_recovered += 1;
            shared.registry.all().iter().for_each(|conversation| conversation.fall_behind(lapse));
        }
    }

    fn is_in(&self, page: &EventPage) -> bool {
        self.has_begun && self.epoch == page.event_epoch
    }
}

fn route(shared: &Arc<Shared>, conversation: Option<&Arc<Conversation>>, envelope: Envelope) {
    if let Event::SessionMetaUpdated(meta) = envelope.event()
        && let Some(limit) = meta.usage_limit_resume.change()
    {
        let key = conversation.map(|conversation| conversation.key());
        shared.note_usage_limit(key, envelope.session_id(), limit);
    }
    if let Some(conversation) = conversation {
        conversation.receive(literal::as_typed(envelope));
    }
}

/// What a new connection hands its pushed events to. They are held until [`resume`] has ended.
pub(super) fn receiver(shared: &Arc<Shared>) -> impl FnMut(Vec<BufferedEvent>) + use<> {
    let mut intake = lock(&shared.intake);
    intake.held = Some(Vec::new());
    intake.connections += 1;
    let (connection, shared) = (intake.connections, shared.clone());
    move |events| {
        let _batch = Batch::begin();
        let mut intake = lock(&shared.intake);
        if intake.connections == connection {
            match &mut intake.held {
                Some(held) => held.extend(events),
                None => intake.take(&shared, events),
            }
        }
    }
}

/// Delivers what happened since the last connection, and returns whether events will be pushed.
pub(super) async fn resume(shared: &Arc<Shared>, link: &Link) -> Result<bool> {
    let subscription = subscribe(shared, link).await?;
    let pushes = subscription.is_some();
    let present = match subscription {
        Some(present) => present,
        None => find_end(link).await?,
    };
    let is_same_runtime = present.event_epoch.is_some() && lock(&shared.intake).is_in(&present);
    let lapse = match is_same_runtime {
        true => (!replay(shared, link, present.next_cursor).await?).then_some(Lapse::Gap),
        false => Some(Lapse::Restart),
    };
    let mut intake = lock(&shared.intake);
    if let Some(lapse) = lapse {
        intake.skip_to(shared, &present, lapse);
    }
    let held = intake.held.take().unwrap_or_default();
    intake.take(shared, held);
    Ok(pushes)
}

async fn subscribe(shared: &Shared, link: &Link) -> Result<Option<EventPage>> {
    if link.flag(|chats| chats.push_events) != Some(true) {
        return Ok(None);
    }
    match link.request(&SubscribeEvents::default()).await {
        Err(refusal) if refusal.code() == ErrorCode::RpcError => {
            shared.report("events.subscribe", &refusal);
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

async fn find_end(link: &Link) -> Result<EventPage> {
    let mut cursor = 0;
    loop {
        let page = link.request(&StreamEvents::after(cursor)).await?;
        if !page.has_more || page.next_cursor <= cursor {
            return Ok(page);
        }
        cursor = page.next_cursor;
    }
}

/// Delivers the buffer's entries up to `end`. `false` if it no longer has them all.
async fn replay(shared: &Arc<Shared>, link: &Link, end: u64) -> Result<bool> {
    loop {
        let cursor = lock(&shared.intake).cursor;
        if cursor >= end {
            return Ok(true);
        }
        let page = match link.request(&StreamEvents::after(cursor)).await {
            Err(cut) if link.is_closed() => return Err(cut),
            Err(error) => {
                shared.report("events.replay", &error);
                return Ok(false);
            }
            Ok(page) if page.gap || page.next_cursor <= cursor => return Ok(false),
            Ok(page) => page,
        };
        let mut intake = lock(&shared.intake);
        intake.take(shared, page.events.into_iter().filter(|event| event.id <= end));
        intake.cursor = intake.cursor.max(page.next_cursor.min(end));
    }
}

/// Polls a runtime that does not push, until the connection ends, and returns why it did.
pub(super) async fn poll(shared: &Arc<Shared>, link: &Link) -> Error {
    loop {
        let pause = match poll_once(shared, link).await {
            Ok(true) => continue,
            Ok(false) => POLL_PAUSE,
            Err(cut) if link.is_closed() => return cut,
            Err(error) => {
                shared.report("events.drain", &error);
                POLL_PAUSE_AFTER_ERROR
            }
        };
        tokio::time::sleep(pause).await;
    }
}

impl Shared {
    /// Takes the events that came before a call's answer. Pushed ones have been taken already.
    pub(crate) async fn take_events(self: &Arc<Self>, link: &Link) {
        // The poller meets and reports the same failure.
        while !link.pushes && poll_once(self, link).await.unwrap_or(false) {}
    }
}

/// Returns whether more entries are ready.
async fn poll_once(shared: &Arc<Shared>, link: &Link) -> Result<bool> {
    let _one_at_a_time = shared.polling.lock().await;
    let cursor = lock(&shared.intake).cursor;
    let page = link.request(&StreamEvents::after(cursor)).await?;
    let is_same_runtime = lock(&shared.intake).is_in(&page);
    if page.gap || !is_same_runtime {
        let present = find_end(link).await?;
        let lapse = if is_same_runtime { Lapse::Gap } else { Lapse::Restart };
        lock(&shared.intake).skip_to(shared, &present, lapse);
        shared.spawn(shared.registry.catch_up());
        return Ok(false);
    }
    let mut intake = lock(&shared.intake);
    intake.take(shared, page.events);
    intake.cursor = intake.cursor.max(page.next_cursor);
    Ok(page.has_more && intake.cursor > cursor)
}
