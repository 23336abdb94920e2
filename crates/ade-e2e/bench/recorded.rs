//! The chat events of `fixtures/`, played again under other sessions and numbers.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

/// One pushed event, as the real runtime wrote it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Recorded {
    timestamp: String,
    sequence: Option<u64>,
    event: Box<RawValue>,
    #[serde(rename = "sessionId")]
    _session_id: String,
}

/// Each recording's events.
pub(crate) fn recordings() -> Result<Vec<Vec<Recorded>>> {
    let mut paths: Vec<_> =
        fs::read_dir("fixtures")?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths.sort();
    let pushed = |line: &str| {
        let (_, payload) = line.split_once(r#""method":"runtime/event""#)?;
        let (_, payload) = payload.split_once(r#""payload":"#)?;
        Recorded::deserialize(&mut serde_json::Deserializer::from_str(payload)).ok()
    };
    let read = |path| Ok(fs::read_to_string(path)?.split('\n').filter_map(pushed).collect());
    let all: Vec<Vec<_>> = paths.iter().map(read).collect::<Result<_>>().context("fixtures/")?;
    ensure!(all.iter().any(|events| !events.is_empty()), "fixtures/ holds no events");
    Ok(all)
}

/// The recordings over and over, up to the end of the one that makes it `count` events.
pub(crate) fn at_least(recordings: &[Vec<Recorded>], count: usize) -> Vec<&Recorded> {
    let mut events = Vec::new();
    for recording in recordings.iter().cycle() {
        if events.len() >= count {
            break;
        }
        events.extend(recording);
    }
    events
}

impl Recorded {
    pub(crate) fn is_stored(&self) -> bool {
        self.sequence.is_some()
    }

    pub(crate) fn event(&self) -> &str {
        self.event.get()
    }

    pub(crate) fn envelope(&self, session: &str, sequence: u64) -> String {
        let Self { timestamp, event, .. } = self;
        let sequence = self.sequence.map(|_| format!(r#","sequence":{sequence}"#));
        let sequence = sequence.unwrap_or_default();
        format!(
            r#"{{"sessionId":"{session}","timestamp":"{timestamp}","event":{event}{sequence}}}"#
        )
    }

    /// The line that pushes it, with `number` as its place in the buffer and in the session.
    pub(crate) fn frame(&self, session: &str, number: u64) -> String {
        format!(
            concat!(
                r#"{{"jsonrpc":"2.0","method":"runtime/event","params":{{"#,
                r#""subscriptionId":"personal-chat-events-1","projectId":null,"scope":"personal","#,
                r#""event":{{"id":{},"timestamp":"{}","category":"runtime","payload":{}}},"#,
                r#""eventEpoch":"8bb78124-6206-4284-aff9-98687d62ff3a"}}}}"#,
                "\n"
            ),
            number,
            self.timestamp,
            self.envelope(session, number)
        )
    }
}
