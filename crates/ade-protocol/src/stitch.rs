//! Joins a character that the runtime cut in two at the end of a delta.

use std::char::REPLACEMENT_CHARACTER;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::{self, ESCAPE_LEN};
use crate::{Envelope, Event};

/// The lone surrogates at the two ends of a delta's text, as they were before the repair.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Halves {
    leading_low: Option<u16>,
    trailing_high: Option<u16>,
}

impl Halves {
    pub(crate) fn of(envelope: &RawValue) -> Self {
        #[derive(Deserialize)]
        struct Outer<'a> {
            #[serde(borrow)]
            event: Delta<'a>,
        }
        #[derive(Deserialize)]
        struct Delta<'a> {
            #[serde(borrow)]
            text: &'a RawValue,
        }

        let mut halves = Self::default();
        let Ok(outer) = serde_json::from_str::<Outer>(envelope.get()) else { return halves };
        let Some(text) = outer.event.text.get().strip_prefix('"') else { return halves };
        for (at, unit) in json::lone_surrogates(text) {
            if at == 0 && json::is_low(unit) {
                halves.leading_low = Some(unit);
            } else if &text[at + ESCAPE_LEN..] == "\"" && json::is_high(unit) {
                halves.trailing_high = Some(unit);
            }
        }
        halves
    }
}

/// Mends characters that arrive split over two deltas of one session.
///
/// The first half is held back and the whole character opens the next delta. A half whose partner
/// never comes becomes U+FFFD. Feeding it envelopes that are already mended changes nothing.
#[derive(Debug, Clone, Default)]
pub struct Stitcher {
    /// The held half, and the delta that ended with it.
    held: Option<(u16, Envelope)>,
}

impl Stitcher {
    /// Takes the next live envelope and yields what to deliver: that envelope, mended, after a
    /// synthetic delta of U+FFFD if it shows that a held half was alone.
    pub fn push(&mut self, envelope: Envelope) -> impl Iterator<Item = Envelope> + use<> {
        let (abandoned, mended) = self.step(envelope);
        let replacement = abandoned.map(|delta| {
            let event = delta.with_text(REPLACEMENT_CHARACTER.into()).event().clone();
            Envelope::synthetic(delta.session_id(), delta.timestamp(), event)
        });
        replacement.into_iter().chain([mended])
    }

    /// Mends the next run of stored envelopes onto the end of `mended`, adding none of its own.
    ///
    /// Returns how many of `mended` are final. Leave the rest in place for the next call: the first
    /// of them gets its U+FFFD back if its half proves to be alone.
    pub fn mend(&mut self, stored: Vec<Envelope>, mended: &mut Vec<Envelope>) -> usize {
        let last_delta = |all: &[Envelope]| all.iter().rposition(|e| delta_text(e).is_some());
        for envelope in stored {
            let (abandoned, envelope) = self.step(envelope);
            if let Some(holder) = abandoned.and_then(|_| last_delta(mended)) {
                let text = delta_text(&mended[holder]).unwrap_or_default();
                mended[holder] = mended[holder].with_text(format!("{text}{REPLACEMENT_CHARACTER}"));
            }
            mended.push(envelope);
        }
        self.held.as_ref().and_then(|_| last_delta(mended)).unwrap_or(mended.len())
    }

    /// Returns the delta whose half was given up, if any, and `envelope` mended.
    fn step(&mut self, envelope: Envelope) -> (Option<Envelope>, Envelope) {
        let Some(text) = delta_text(&envelope) else {
            let event = envelope.event();
            let abandoned =
                self.held.take_if(|_| event.ends_turn() || matches!(event, Event::Gap(_)));
            return (abandoned.map(|(_, delta)| delta), envelope);
        };
        if text.is_empty() {
            return (None, envelope);
        }
        let Halves { leading_low, trailing_high } = envelope.halves();
        let (whole, abandoned) = match (self.held.take(), leading_low) {
            (Some((high, first)), Some(low))
                if first.event().as_str() == envelope.event().as_str() =>
            {
                (char::decode_utf16([high, low]).flatten().next(), None)
            }
            (held, _) => (None, held.map(|(_, delta)| delta)),
        };
        if whole.is_none() && trailing_high.is_none() {
            return (abandoned, envelope);
        }

        let mut rest = text.chars();
        if whole.is_some() {
            rest.next();
        }
        if let Some(high) = trailing_high {
            rest.next_back();
            self.held = Some((high, envelope.clone()));
        }
        (abandoned, envelope.with_text(whole.into_iter().chain(rest).collect()))
    }
}

fn delta_text(envelope: &Envelope) -> Option<&str> {
    match envelope.event() {
        Event::Text(delta) => Some(&delta.text),
        Event::Reasoning(delta) => Some(&delta.text),
        _ => None,
    }
}
