//! Decodes a stored event in one pass, if it is pushed in the form that the runtime always writes.
//!
//! An envelope is wanted both typed and as text. The general way first finds its text, and then
//! reads that again. Here its ends are known from where its first key and last value lie.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::envelope::Fields;
use crate::frame::BufferedEvent;
use crate::stitch::Halves;
use crate::{Envelope, json};

/// Tells an event from a reply before any of it is read.
const OPENING: &str = r#"{"jsonrpc":"2.0","method":"runtime/event","params":"#;

/// `None` leaves the line to the general way.
pub(crate) fn decode(line: &str) -> Option<BufferedEvent> {
    let params = line.strip_prefix(OPENING)?.strip_suffix('}')?;
    let mut found = Found { json: params, id: None, is_chat: false, envelope: None };
    let mut from = serde_json::Deserializer::from_str(params);
    Level::Params(&mut found).deserialize(&mut from).and_then(|()| from.end()).ok()?;
    let envelope = found.envelope.filter(|_| found.is_chat)?;
    Some(BufferedEvent { id: found.id?, envelope: Some(envelope) })
}

struct Found<'de> {
    json: &'de str,
    id: Option<u64>,
    is_chat: bool,
    envelope: Option<Envelope>,
}

/// One of the three objects that lie within each other.
enum Level<'a, 'de> {
    Params(&'a mut Found<'de>),
    Entry(&'a mut Found<'de>),
    Payload(&'a mut Found<'de>),
}

impl<'de> DeserializeSeed<'de> for Level<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Level<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a pushed event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        match self {
            Self::Params(found) => {
                while let Some(key) = map.next_key()? {
                    match key {
                        "event" => map.next_value_seed(Level::Entry(found))?,
                        "scope" if map.next_value::<&str>()? != "personal" => return Err(unusual()),
                        "scope" => {}
                        _ => map.next_value().map(|IgnoredAny| ())?,
                    }
                }
            }
            Self::Entry(found) => {
                while let Some(key) = map.next_key()? {
                    match key {
                        "id" => found.id = Some(map.next_value()?),
                        "category" => found.is_chat = map.next_value::<&str>()? == "runtime",
                        "payload" => map.next_value_seed(Level::Payload(found))?,
                        _ => map.next_value().map(|IgnoredAny| ())?,
                    }
                }
            }
            Self::Payload(found) => found.envelope = Some(envelope(map, found.json)?),
        }
        Ok(())
    }
}

fn envelope<'de, A: MapAccess<'de>>(mut map: A, json: &'de str) -> Result<Envelope, A::Error> {
    let (first_key, session_id) = member::<_, &str>(&mut map, "sessionId")?;
    let (_, timestamp) = member::<_, &str>(&mut map, "timestamp")?;
    let (_, event) = member(&mut map, "event")?;
    let (_, mut last) = member::<_, &RawValue>(&mut map, "sequence")?;
    let sequence = last.get().parse().ok();
    if let Some((key, provenance)) = map.next_entry::<&str, _>()? {
        last = (key == "provenance").then_some(provenance).ok_or_else(unusual)?;
    }
    let start = json::offset_of(first_key, json) - r#"{""#.len();
    let end = json::offset_of(last.get(), json) + last.get().len() + "}".len();
    let is_plain = |text: &&str| {
        text.starts_with('{') && text.ends_with('}') && json::lone_surrogates(text).next().is_none()
    };
    let text = json.get(start..end).filter(is_plain).ok_or_else(unusual)?;
    let (session_id, timestamp) = (session_id.into(), timestamp.into());
    Ok(Envelope::new(text, Fields { session_id, timestamp, sequence, event }, Halves::default()))
}

/// The next member, which must have this name.
fn member<'de, A: MapAccess<'de>, T: Deserialize<'de>>(
    map: &mut A,
    name: &str,
) -> Result<(&'de str, T), A::Error> {
    let key = map.next_key::<&str>()?.filter(|key| *key == name).ok_or_else(unusual)?;
    Ok((key, map.next_value()?))
}

fn unusual<E: Error>() -> E {
    E::custom("not the usual form")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::Frame;

    const USUAL: &str = concat!(
        r#"{"scope":"personal","event":{"id":7,"category":"runtime","payload":{"sessionId":"s","#,
        r#""timestamp":"1","event":{"type":"text","text":"hi"},"sequence":3}},"eventEpoch":"e"}}"#
    );

    fn general(line: &str) -> String {
        let mut frames = String::new();
        // The space keeps the line from the short way.
        let outcome = Frame::decode(&format!(" {line}"), |frame| match frame {
            Frame::Event(event) => frames += &shown(&event),
            other => frames += &format!("{other:?}"),
        });
        outcome.map_or_else(|error| error.to_string(), |()| frames)
    }

    fn shown(event: &BufferedEvent) -> String {
        let parts = event.envelope.as_ref().map(|e| (e.session_id(), e.cursor(), e.event()));
        format!("{event:?} {parts:?}")
    }

    #[test]
    fn whatever_it_takes_reads_as_it_does_the_general_way() {
        let mut taken = 0;
        let pieces = [" ", "}", ",", "-", ".5", "x", r"\ud83d", r"\u0061", r#","provenance":{}"#];
        for (at, piece) in (0..USUAL.len()).flat_map(|at| pieces.map(|piece| (at, piece))) {
            for resume in [at, at + 1] {
                let line = [OPENING, &USUAL[..at], piece, &USUAL[resume..]].concat();
                if let Some(event) = decode(&line) {
                    assert_eq!(shown(&event), general(&line), "{line}");
                    taken += 1;
                }
            }
        }
        assert!(taken > 100 && decode(&[OPENING, USUAL].concat()).is_some());
    }
}
