//! The last calls before a client ends, or replaces its runtime.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ade_protocol::ErrorCode;
use ade_protocol::action::GetEventHistory;
use ade_protocol::method::Shutdown;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Hub, Link, source};
use crate::util::boxed;
use crate::{Error, Result};

const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
const FLUSH_LIMIT: Duration = Duration::from_secs(10);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(2);

/// Saves all that stopping would lose. Subscribers have been cut off, so whatever they have seen
/// is among it.
#[boxed]
pub(super) async fn save_all(hub: &Arc<Hub>, link: &Arc<Link>) -> Result<()> {
    let transcripts = timeout(FLUSH_LIMIT, flush_transcripts(hub, link)).await;
    let mut outcomes = vec![transcripts.unwrap_or_else(|_| Err(too_slow()))];
    if let Some(sink) = hub.sink() {
        outcomes.push(sink.save().await);
    }
    // Windows has no signal to ask with. The runtime closes the connection as its answer.
    if cfg!(windows) && link.child.is_some() {
        let asked = timeout(SHUTDOWN_LIMIT, link.request(&Shutdown::default())).await;
        tracing::debug!(answered = asked.is_ok(), "asked the runtime to stop");
    }
    outcomes.into_iter().collect()
}

/// Says whether there was anything to write. The runtime buffers its writes and drops them when it
/// stops, but a read writes them out.
pub(crate) async fn write_out(hub: &Hub, link: &Link) -> Result<bool> {
    let (sessions, asked_at) = (hub.recently_active(), Instant::now());
    let newest = GetEventHistory::new(1_u64, 1024_u64);
    let reads = sessions.iter().map(|session| async {
        match link.call(Some(session), &newest).await {
            Err(error) if !error.is_absence_of(session) => return Err(error),
            _ => hub.note_written(session, asked_at),
        }
        Ok(())
    });
    let outcomes = timeout(FLUSH_LIMIT, join_all(reads)).await.map_err(|_| too_slow())?;
    outcomes.into_iter().collect::<Result<()>>().map(|()| !sessions.is_empty())
}

fn too_slow() -> Error {
    let message = "the runtime did not write its transcripts out in time; the newest events may be \
                   missing from them";
    Error::new(ErrorCode::RpcTimeout, message)
}

async fn flush_transcripts(hub: &Arc<Hub>, link: &Arc<Link>) -> Result<()> {
    let mut link = link.clone();
    // The caller's deadline ends this if the connection keeps being cut.
    loop {
        let outcome = write_out(hub, &link).await.map(drop);
        if outcome.is_ok() || !link.is_closed() {
            return outcome;
        }
        match source::connect(hub, &link.endpoint).await {
            Ok(new) => link = new,
            Err(error) if source::was_cut(&error) => sleep(RECONNECT_PAUSE).await,
            // A runtime that cannot be reached has nothing left that could be saved.
            Err(_) => return Ok(()),
        }
    }
}
