//! `getEventHistory` and `getEventHistoryPage`.

use std::io;

use serde_json::{Value, json};

use super::chat::Chat;
use super::transcript::sequence_of;
use super::{Refusal, now, refuse};

pub(super) const TAIL_BYTES: u64 = 2_000_000;
const LARGEST_PAGE: u64 = 2_000_000;

/// The members of `rest`, and `events`, which are JSON already.
pub(super) fn with_events(events: &[&str], rest: &Value) -> String {
    format!(r#"{{"events":[{}],{}"#, events.join(","), &rest.to_string()[1..])
}

impl Chat {
    pub(super) fn tail(&self, args: &Value) -> io::Result<String> {
        self.flush()?;
        let transcript = self.transcript.borrow();
        let size = transcript.size()?;
        let max_events = args["maxEvents"].as_i64().unwrap_or(20_000).clamp(1, 20_000) as usize;
        let max_bytes = args["maxBytes"].as_i64().map(|bytes| bytes.clamp(1024, 8_000_000) as u64);
        let window = max_bytes.unwrap_or(TAIL_BYTES);
        // 1.2.77 adds events from memory, which can be older than the offset that it reports.
        let from_memory =
            max_bytes.is_none() && !self.engine.is_current() && self.live.borrow().has_run;
        let reach = if from_memory { 2 * window } else { window };
        let mut bytes = reach.min(1024 * max_events as u64);
        let mut lines = transcript.before(size, bytes)?;
        while lines.len() < max_events && bytes < reach.min(size) {
            bytes = reach.min(bytes * 4);
            lines = transcript.before(size, bytes)?;
        }
        transcript.add_lost(&mut lines);
        // With `maxBytes`, even the newest event is left out if it does not fit.
        lines.retain(|(offset, _)| max_bytes.is_none() || offset + window >= size);
        let lines = &lines[lines.len().saturating_sub(max_events)..];
        let in_window = lines.iter().find(|(offset, _)| offset + window >= size);
        let start = in_window.or(lines.last()).map_or(size, |(offset, _)| *offset);

        let first = lines.first().and_then(|(_, line)| sequence_of(line));
        let live = self.live.borrow();
        let put_back = live
            .request()
            .map(|request| request.envelope.as_str())
            .filter(|envelope| sequence_of(envelope) < first);
        let events: Vec<_> =
            put_back.into_iter().chain(lines.iter().map(|(_, line)| line.as_str())).collect();
        let older = start > 0;
        let rest = json!({
            "sessionId": self.id, "truncated": older, "transcriptTruncated": size > window,
            "windowTruncated": older, "hasOlderHistory": older, "sessionFound": true,
            "tailStartOffset": older.then_some(start),
        });
        Ok(with_events(&events, &rest))
    }

    pub(super) fn page(&self, args: &Value) -> Result<String, Refusal> {
        self.flush()?;
        let transcript = self.transcript.borrow();
        let end = match args["beforeSequence"].as_u64() {
            Some(sequence) if self.engine.is_current() => transcript.offset_of(sequence)?,
            _ => args["beforeOffset"].as_u64().unwrap_or(0),
        };
        let end = end.min(transcript.size()?);
        let bytes = args["maxBytes"].as_u64().unwrap_or(256 << 10).clamp(64 << 10, LARGEST_PAGE);
        let mut lines = transcript.before(end, bytes)?;
        if let Some((offset, _)) = lines.last().filter(|(offset, _)| end - offset > LARGEST_PAGE) {
            if !self.engine.is_current() {
                return refuse("chat_history_row_too_large");
            }
            let notice = json!({
                "type": "system_notice", "noticeKind": "info", "status": "history_row_omitted",
                "message": "An entry is too large to show.", "omittedRow": {"offset": offset, "bytes": end - offset},
            });
            let stand_in = json!({"sessionId": self.id, "timestamp": now(), "event": notice});
            let rest = json!({"sessionId": self.id, "startOffset": offset, "hasMore": *offset > 0, "sessionFound": true});
            return Ok(with_events(&[&stand_in.to_string()], &rest));
        }
        // An offset inside a line cuts it.
        let cut = lines.pop_if(|(_, line)| sequence_of(line).is_none());
        let start = lines.first().or(cut.as_ref()).map_or(0, |(offset, _)| *offset);
        let events: Vec<_> = lines.iter().map(|(_, line)| line.as_str()).collect();
        let rest = json!({"sessionId": self.id, "startOffset": start, "hasMore": start > 0, "sessionFound": true});
        Ok(with_events(&events, &rest))
    }
}
