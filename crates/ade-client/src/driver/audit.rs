//! Hands the host a record of each tool call, one at a time and in order.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ade_protocol::ToolUse;
use ade_protocol::transcript::{EndedCall, ToolOutcome};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::{Error, Result};

/// How long the client's end waits for the records that the hook has yet to take.
const DRAIN_LIMIT: Duration = Duration::from_secs(30);

/// A tool call that has ended, as [`after_tool`](crate::AdeBuilder::after_tool) gets it.
///
/// It serializes with `durationMs`, and `endedAt` in RFC 3339.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolRecord {
    /// The thread's key.
    pub key: String,
    /// The turn, if the runtime names one.
    pub turn_id: Option<String>,
    /// The call, with all of its arguments.
    pub tool_use: ToolUse,
    /// How it ended.
    pub outcome: ToolOutcome,
    /// How long it ran, without any wait for consent.
    #[serde(rename = "durationMs", serialize_with = "in_millis", deserialize_with = "from_millis")]
    pub duration: Duration,
    /// When it ended.
    #[serde(serialize_with = "in_rfc3339", deserialize_with = "from_rfc3339")]
    pub ended_at: SystemTime,
}

fn in_millis<S: serde::Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u64(time.as_millis().try_into().unwrap_or(u64::MAX))
}

fn from_millis<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    u64::deserialize(from).map(Duration::from_millis)
}

fn from_rfc3339<'de, D: serde::Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
    humantime::parse_rfc3339(&String::deserialize(from)?).map_err(serde::de::Error::custom)
}

fn in_rfc3339<S: serde::Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_rfc3339_millis(*time))
}

pub(crate) type AfterTool = Arc<dyn Fn(ToolRecord) -> BoxFuture<'static, ()> + Send + Sync>;

enum Entry {
    Record(ToolRecord),
    Mark(oneshot::Sender<()>),
}

pub(crate) struct Audit(mpsc::UnboundedSender<Entry>);

impl Audit {
    /// Its task is none of the client's, so that it outlasts the client by the records in its queue.
    pub(crate) fn start(hook: AfterTool, tokio: &tokio::runtime::Handle) -> Self {
        let (sender, mut entries) = mpsc::unbounded_channel();
        tokio.spawn(async move {
            while let Some(entry) = entries.recv().await {
                match entry {
                    Entry::Record(record) => {
                        let (key, hook) = (record.key.clone(), &hook);
                        let call = AssertUnwindSafe(async move { hook(record).await });
                        if call.catch_unwind().await.is_err() {
                            tracing::error!(key, "`after_tool` has panicked on a record");
                        }
                    }
                    // Whoever set the mark may have stopped waiting.
                    Entry::Mark(reached) => drop(reached.send(())),
                }
            }
        });
        Self(sender)
    }

    pub(super) fn record(&self, key: &str, call: EndedCall) {
        let EndedCall { turn_id, tool_use, outcome, span, .. } = call;
        let time =
            |text: &str| humantime::parse_rfc3339(text).unwrap_or_else(|_| SystemTime::now());
        let (key, ended_at) = (key.to_owned(), time(&span.1));
        let duration = ended_at.duration_since(time(&span.0)).unwrap_or_default();
        let record = ToolRecord { key, turn_id, tool_use, outcome, duration, ended_at };
        if self.0.send(Entry::Record(record)).is_err() {
            tracing::error!("a record for `after_tool` is lost, since its tokio runtime has ended");
        }
    }

    /// Waits until the hook has had every record so far.
    pub(super) async fn drain(&self) -> Result<()> {
        let (mark, reached) = oneshot::channel();
        // If the task has gone, so has the mark.
        self.0.send(Entry::Mark(mark)).ok();
        let reached = tokio::time::timeout(DRAIN_LIMIT, reached).await;
        reached.ok().and_then(|it| it.ok()).ok_or_else(|| {
            Error::refused("`after_tool` has not taken all of its records in 30 s; make it faster")
        })
    }
}
