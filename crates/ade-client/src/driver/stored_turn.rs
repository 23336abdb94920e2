//! Finds the turn of a message with an id in the transcript.

use std::sync::Arc;

use ade_machine::{Fault, TurnNumber};
use ade_protocol::Event;
use ade_protocol::transcript::UsageFold;

use super::{Begun, Slot};
use crate::setup::{Reader, Stored};
use crate::{Error, Result};

struct Found {
    turn: Begun,
    is_over: bool,
    fault: Option<Fault>,
}

/// The last turn that `id` has begun, as one that has ended. `usage` has the prices, and has counted
/// nothing: a turn's tokens can be the difference of two totals, so all of the transcript is read.
pub(crate) async fn stored_turn(
    all: Reader,
    id: &str,
    mut usage: UsageFold,
) -> Result<Option<Begun>> {
    let (mut events, mut found) = (Stored::new(all), None);
    // A turn that has died can get its `done` after the next message.
    let mut last_started: Option<String> = None;
    while let Some(envelope) = events.next().await? {
        let (event, spent) = (envelope.event(), usage.push(&envelope));
        let echo = match event {
            Event::UserMessage(echo) if echo.begins_turn() => Some(echo),
            _ => None,
        };
        if echo.is_some_and(|echo| echo.given_id() == Some(id)) {
            let turn = Begun::of(Arc::new(Slot::new(TurnNumber::STORED)));
            turn.slot.push(&envelope, None);
            found = Some(Found { turn, is_over: false, fault: Some(Fault::Unfinished) });
            continue;
        }
        let Some(Found { turn, is_over, fault }) = found.as_mut().filter(|it| !it.is_over) else {
            if let (Event::Status(_), Some(turn_id)) = (event, event.turn_id()) {
                last_started = Some(turn_id.to_owned());
            }
            continue;
        };
        let is_its = match (event.turn_id(), turn.slot.turn_id()) {
            (Some(named), Some(own)) => named == own,
            (Some(named), None) => last_started.as_deref() != Some(named),
            (None, _) => true,
        };
        // The echo of a message that the running turn has refused is followed by more of that turn.
        let is_next = match event {
            Event::Status(status) => !is_its && !event.ends_turn() && status.turn_id.is_some(),
            _ => echo.is_some() && turn.slot.turn_id().is_none(),
        };
        if is_next || matches!(event, Event::Gap(_)) {
            *is_over = true;
        } else if is_its && echo.is_none() {
            turn.slot.push(&envelope, spent.as_ref());
            if matches!(event, Event::Done(_)) {
                (*is_over, *fault) = (true, None);
            }
        }
    }
    Ok(found.map(|Found { turn, fault, .. }| {
        turn.slot.end(fault.as_ref().map(Error::of));
        turn
    }))
}
