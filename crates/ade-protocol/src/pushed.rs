//! Decodes an event in one pass, if it is pushed in the form that the runtime always writes.
//!
//! Half of such a line is a frame that never changes, which is quicker compared than parsed. And an
//! envelope is wanted both typed and as text, which the general way gets by reading it twice.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::envelope::Fields;
use crate::frame::BufferedEvent;
use crate::stitch::Halves;
use crate::{Envelope, json};

/// `None` leaves the line to the general way.
pub(crate) fn decode(line: &str) -> Option<BufferedEvent> {
    let mut rest = Rest(line);
    rest.after(r#"{"jsonrpc":"2.0","method":"runtime/event","params":{"subscriptionId":""#)?
        .word()?;
    let id = rest.after(r#"","projectId":null,"scope":"personal","event":{"id":"#)?.value()?;
    rest.after(r#","timestamp":""#)?.word()?;
    let envelope = envelope(rest.after(r#"","category":"runtime","payload":"#)?)?;
    rest.after(r#"},"eventEpoch":""#)?.word()?;
    (rest.0 == r#""}}"#).then_some(BufferedEvent { id, envelope: Some(envelope) })
}

fn envelope(rest: &mut Rest<'_>) -> Option<Envelope> {
    let start = rest.0;
    let mut fields = Fields {
        session_id: rest.after(r#"{"sessionId":""#)?.word()?.into(),
        timestamp: rest.after(r#"","timestamp":""#)?.word()?.into(),
        event: rest.after(r#"","event":"#)?.value()?,
        sequence: None,
    };
    if let Some(rest) = rest.after(r#","sequence":"#) {
        fields.sequence = Some(rest.value()?);
    }
    if let Some(rest) = rest.after(r#","provenance":"#) {
        rest.value::<IgnoredAny>()?;
    }
    let text = &start[..start.len() - rest.after("}")?.0.len()];
    let is_whole = json::lone_surrogates(text).next().is_none();
    is_whole.then(|| Envelope::new(text, fields, Halves::default()))
}

/// What is left of a line.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline]
    fn after(&mut self, expected: &str) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(expected)?;
        Some(self)
    }

    /// The inside of a string, up to its end or its first escape.
    fn word(&mut self) -> Option<&'a str> {
        let end = memchr::memchr2(b'"', b'\\', self.0.as_bytes())?;
        let word;
        (word, self.0) = self.0.split_at_checked(end)?;
        (word.bytes().min() >= Some(b' ')).then_some(word)
    }

    #[inline]
    fn value<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        let value = values.next()?.ok()?;
        self.0 = self.0.get(values.byte_offset()..)?;
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::Frame;

    const USUAL: &str = concat!(
        r#"{"jsonrpc":"2.0","method":"runtime/event","params":{"subscriptionId":"p","projectId":null,"#,
        r#""scope":"personal","event":{"id":7,"timestamp":"0","category":"runtime","payload":{"#,
        r#""sessionId":"s","timestamp":"1","event":{"type":"text","text":"hi"},"sequence":3}},"#,
        r#""eventEpoch":"e"}}"#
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
        let pieces =
            [" ", "\t", "}", ",", "-", "0", ".5", "x", r"\ud83d", r"\u0061", r#","provenance":{}"#];
        for (at, piece) in (0..USUAL.len()).flat_map(|at| pieces.map(|piece| (at, piece))) {
            for resume in [at, at + 1] {
                let line = [&USUAL[..at], piece, &USUAL[resume..]].concat();
                if let Some(event) = decode(&line) {
                    assert_eq!(shown(&event), general(&line), "{line}");
                    taken += 1;
                }
            }
        }
        let unstored = USUAL.replace(r#","sequence":3"#, "");
        assert_eq!(shown(&decode(&unstored).unwrap()), general(&unstored));
        assert!(taken > 100 && decode(USUAL).is_some());
    }
}
