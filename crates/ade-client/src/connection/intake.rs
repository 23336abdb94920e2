//! Takes each entry of the runtime's event buffer once and in order, across connections.

use std::sync::Arc;
use std::time::Duration;

use ade_machine::Lapse;
use ade_protocol::frame::BufferedEvent;
use ade_protocol::method::{EventPage, StreamEvents, SubscribeEvents};
use ade_protocol::{Envelope, ErrorCode, literal};

use super::pulse::Pulse;
use super::{Hub, Link};
use crate::feed::Batch;
use crate::util::lock;
use crate::{Error, Result};

const POLL_PAUSE: Duration = Duration::from_millis(100);
const POLL_PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

/// The client's place in the buffer.
#[derive(Default)]
pub(crate) struct Intake {
    /// The buffer's identity. A new one means that the runtime has restarted.
    pub(crate) epoch: Option<String>,
    pub(crate) gaps_recovered: u64,
    cursor: u64,
    /// How many connections there have been. Only the newest one's events count.
    connections: u64,
    has_begun: bool,
    /// Live events wait here while earlier ones are read.
    held: Option<Vec<BufferedEvent>>,
}

impl Intake {
    fn take(&mut self, hub: &Hub, events: impl IntoIterator<Item = BufferedEvent>) {
        let Some(sink) = hub.sink() else { return };
        let is_new = |event: &BufferedEvent| {
            let is_new = event.id > self.cursor;
            self.cursor = self.cursor.max(event.id);
            is_new
        };
        let mut new = events.into_iter().filter(is_new).filter_map(|it| it.envelope).peekable();
        // Events come in runs of one session, which is looked up and locked once for each.
        while let Some(first) = new.peek().cloned() {
            let is_in_run = |next: &Envelope| next.session_id() == first.session_id();
            let run = std::iter::from_fn(|| new.next_if(is_in_run)).map(literal::as_typed);
            hub.note_activity(first.session_id());
            sink.receive(first.session_id(), run.collect());
        }
    }

    /// Jumps to `place`, and leaves it to each thread to read what it missed from its transcript.
    fn skip_to(&mut self, hub: &Hub, place: &EventPage, lapse: Lapse) {
        self.epoch.clone_from(&place.event_epoch);
        self.cursor = place.next_cursor;
        if std::mem::replace(&mut self.has_begun, true) {
            self.gaps_recovered += 1;
            hub.tell(|sink| sink.fall_behind(lapse));
        }
    }

    fn is_in(&self, page: &EventPage) -> bool {
        self.has_begun && self.epoch == page.event_epoch
    }
}

/// What a new connection hands its pushed events to. They are held until [`resume`] has ended.
pub(super) fn receiver(
    hub: &Arc<Hub>,
    pulse: Arc<Pulse>,
) -> impl FnMut(Vec<BufferedEvent>) + use<> {
    let mut intake = lock(&hub.intake);
    intake.held = Some(Vec::new());
    intake.connections += 1;
    let (connection, hub) = (intake.connections, hub.clone());
    move |events| {
        pulse.hear();
        let _batch = Batch::begin();
        let mut intake = lock(&hub.intake);
        if intake.connections == connection {
            match &mut intake.held {
                Some(held) => held.extend(events),
                None => intake.take(&hub, events),
            }
        }
    }
}

/// Delivers what happened since the last connection, and returns whether events will be pushed.
pub(super) async fn resume(hub: &Arc<Hub>, link: &Link) -> Result<bool> {
    let subscription = subscribe(hub, link).await?;
    let pushes = subscription.is_some();
    let present = match subscription {
        Some(present) => present,
        None => find_end(link).await?,
    };
    let is_same_runtime = present.event_epoch.is_some() && lock(&hub.intake).is_in(&present);
    let lapse = match is_same_runtime {
        true => (!replay(hub, link, present.next_cursor).await?).then_some(Lapse::Gap),
        false => Some(Lapse::Restart),
    };
    let mut intake = lock(&hub.intake);
    if let Some(lapse) = lapse {
        intake.skip_to(hub, &present, lapse);
    }
    let held = intake.held.take().unwrap_or_default();
    intake.take(hub, held);
    Ok(pushes)
}

async fn subscribe(hub: &Hub, link: &Link) -> Result<Option<EventPage>> {
    if !link.features.pushes_events {
        return Ok(None);
    }
    match link.request(&SubscribeEvents::default()).await {
        Err(refusal) if refusal.code() == ErrorCode::RpcError => {
            hub.report("events.subscribe", &refusal);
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
async fn replay(hub: &Arc<Hub>, link: &Link, end: u64) -> Result<bool> {
    loop {
        let cursor = lock(&hub.intake).cursor;
        if cursor >= end {
            return Ok(true);
        }
        let page = match link.request(&StreamEvents::after(cursor)).await {
            Err(cut) if link.is_closed() => return Err(cut),
            Err(error) => {
                hub.report("events.replay", &error);
                return Ok(false);
            }
            Ok(page) if page.gap || page.next_cursor <= cursor => return Ok(false),
            Ok(page) => page,
        };
        let mut intake = lock(&hub.intake);
        intake.take(hub, page.events.into_iter().filter(|event| event.id <= end));
        intake.cursor = intake.cursor.max(page.next_cursor.min(end));
    }
}

/// Polls a runtime that does not push, until the connection ends, and returns why it did.
pub(super) async fn poll(hub: &Arc<Hub>, link: &Link) -> Error {
    loop {
        let pause = match poll_once(hub, link).await {
            Ok(true) => continue,
            Ok(false) => POLL_PAUSE,
            Err(cut) if link.is_closed() => return cut,
            Err(error) => {
                hub.report("events.drain", &error);
                POLL_PAUSE_AFTER_ERROR
            }
        };
        tokio::time::sleep(pause).await;
    }
}

/// Returns whether more entries are ready.
pub(super) async fn poll_once(hub: &Hub, link: &Link) -> Result<bool> {
    let _one_at_a_time = hub.polling.lock().await;
    let cursor = lock(&hub.intake).cursor;
    let page = link.request(&StreamEvents::after(cursor)).await?;
    let is_same_runtime = lock(&hub.intake).is_in(&page);
    if page.gap || !is_same_runtime {
        let present = find_end(link).await?;
        let lapse = if is_same_runtime { Lapse::Gap } else { Lapse::Restart };
        lock(&hub.intake).skip_to(hub, &present, lapse);
        return Ok(false);
    }
    let mut intake = lock(&hub.intake);
    intake.take(hub, page.events);
    intake.cursor = intake.cursor.max(page.next_cursor);
    Ok(page.has_more && intake.cursor > cursor)
}
