//! What a full context calls for: a shorter recap, unless the message itself is too long.

use ade_protocol::Event;
use ade_protocol::recap::Mark;

use super::recap::Record;
use super::{Step, model_id};
use crate::Result;
use crate::setup::Binding;

/// A message that is this many times the rest would gain little from a shorter rest.
const OUTWEIGHS: usize = 4;
/// A shorter one is tried again, since the provider may have held more than a recap does.
const LONG_MESSAGE: usize = 64 << 10;
const SHORTEST_RECAP: usize = 2 << 10;
/// The model has taken a recap with which it ran a tool. Only one of this size is too much even so.
const CROWDING_RECAP: usize = 128 << 10;

/// Completes the step for a turn that overflowed. If that is not to be repeated, it stays.
pub(crate) async fn after_overflow(thread: &Binding, step: &mut Step) -> Result<()> {
    let source = thread.source().await?;
    let last = source.last_message().await?;
    let Some(Event::UserMessage(echo)) = last.as_ref().map(|it| it.event()) else { return Ok(()) };
    let (message, model) = (echo.text.len(), model_id(&thread.record()));
    let has_acted = step.replaces_from.is_none();
    let is_message_to_blame = match Mark::of(echo).and_then(|mark| mark.bytes) {
        Some(recap) if has_acted && recap < CROWDING_RECAP => false,
        Some(recap) => {
            step.room = Some(Some((model, message + recap / 2)));
            recap < SHORTEST_RECAP || message > OUTWEIGHS * recap
        }
        None if message < LONG_MESSAGE => false,
        None => {
            let end = last.as_ref().and_then(|it| it.sequence());
            let rest = Record::read(&source, &model, end).await?;
            message > OUTWEIGHS * rest.text(0, "").map_or(0, |recap| recap.len())
        }
    };
    if is_message_to_blame {
        (step.room, step.replaces_from) = (Some(None), None);
    }
    Ok(())
}
