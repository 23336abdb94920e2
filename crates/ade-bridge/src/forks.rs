//! `thread.fork`. A view knows turns and no cursors, so it names a turn.

use ade_client::{Ade, Result};
use ade_protocol::{Cursor, Event};

use crate::args::Args;
use crate::session::{Session, require};
use crate::wire::invalid;

/// Reads `newKey, options`.
pub(crate) async fn fork(session: &Session, ade: &Ade, from: &str, args: &mut Args) -> Result<()> {
    let to = args.id("newKey")?;
    require(session.allows_key(&to).await?, "the new key")?;
    let last_turn: Option<String> = args.fields().check("throughTurnId", "a string")?;
    let forked = match last_turn {
        Some(turn) => ade.threads().fork_at(from, &to, end_of(ade, from, &turn).await?).await,
        None => ade.threads().fork(from, &to).await,
    };
    forked.map(drop)
}

/// A turn's `done`, or its last event if it has none. What follows a `done` can be among later turns.
async fn end_of(ade: &Ade, key: &str, turn_id: &str) -> Result<Cursor> {
    let (mut transcript, mut end) = (ade.threads().export(key).await?, None);
    while let Some(envelope) = transcript.next().await.transpose()? {
        if envelope.event().turn_id() == Some(turn_id) {
            end = envelope.cursor().or(end);
            if matches!(envelope.event(), Event::Done(_)) {
                break;
            }
        }
    }
    end.ok_or_else(|| invalid("the thread has no turn with that `throughTurnId`"))
}
