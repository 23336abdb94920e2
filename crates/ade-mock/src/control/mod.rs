//! Steering and inspecting a running mock.

mod link;
mod records;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::link::Link;
pub(crate) use self::link::Request;
pub use self::records::{Call, Message, Process};
use crate::{Answer, Error, Script};

const POLL: Duration = Duration::from_millis(2);

/// Steers and inspects a running mock, in-process or spawned.
///
/// It has a connection of its own, which faults spare. When a spawned mock has been restarted,
/// the next call connects again.
///
/// # Errors
///
/// Every method fails with [`Error::Unreachable`] when no mock runs at the endpoint, and with
/// [`Error::Refused`] for an unknown session or a file that the mock cannot use.
///
/// # Cancel safety
///
/// A dropped call may or may not have taken effect. Later calls work.
#[derive(Clone)]
pub struct Control {
    endpoint: Arc<PathBuf>,
    link: Arc<Mutex<Option<Link>>>,
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

/// Steering.
impl Control {
    /// Connects to the mock at this endpoint.
    pub async fn connect(endpoint: impl AsRef<Path>) -> Result<Self, Error> {
        let control = Self { endpoint: Arc::new(endpoint.as_ref().into()), link: Arc::default() };
        control.call::<usize>(Request::Holds).await?;
        Ok(control)
    }

    /// Waits until a turn, a call or a lag is held.
    pub async fn wait_for_hold(&self) -> Result<(), Error> {
        while self.call::<usize>(Request::Holds).await? == 0 {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Releases all that is held now, and says how many that were.
    pub async fn release(&self) -> Result<usize, Error> {
        self.call(Request::Release(None)).await
    }

    /// As [`Control::release`], for one session.
    pub async fn release_session(&self, session_id: &str) -> Result<usize, Error> {
        self.call(Request::Release(Some(session_id.into()))).await
    }

    /// Closes every client's connection. Turns go on.
    pub async fn cut(&self) -> Result<(), Error> {
        self.call(Request::Cut { mid_frame: false }).await
    }

    /// Closes every client's connection halfway through the next frame that it is sent.
    pub async fn cut_mid_frame(&self) -> Result<(), Error> {
        self.call(Request::Cut { mid_frame: true }).await
    }

    /// Refuses new connections for a while, or with `None` until [`Control::accept`].
    pub async fn refuse(&self, duration: Option<Duration>) -> Result<(), Error> {
        self.call(Request::Refuse(duration)).await
    }

    /// Accepts connections again.
    pub async fn accept(&self) -> Result<(), Error> {
        self.call(Request::Accept).await
    }

    /// Stops or resumes reading from clients, so that a large write of theirs blocks halfway.
    pub async fn set_reading(&self, reading: bool) -> Result<(), Error> {
        self.call(Request::Read(reading)).await
    }

    /// Stops or resumes writing transcripts, as when the disk fills and is freed. What is buffered
    /// at the call is dealt with as before it.
    ///
    /// Turns go on and no call fails. Until a restart, `getEventHistory` still has the lost events,
    /// as the runtime does from its memory; `getEventHistoryPage` does not.
    pub async fn set_storing(&self, storing: bool) -> Result<(), Error> {
        self.call(Request::Store(storing)).await
    }

    /// Loses connections, running turns and unwritten events, as `kill -9` does.
    ///
    /// A spawned mock exits with code 1. An in-process one goes on listening, in a new epoch.
    pub async fn crash(&self) -> Result<(), Error> {
        self.call(Request::Crash).await
    }

    /// Removes a session and its transcript, and tells no client.
    pub async fn forget(&self, session_id: &str) -> Result<(), Error> {
        self.call(Request::Forget(session_id.into())).await
    }

    /// Emits and stores an event of a session, given as JSON. It is not checked.
    pub async fn emit(&self, session_id: &str, json: impl Display) -> Result<(), Error> {
        self.call(Request::Emit {
            session: session_id.into(),
            event: json.to_string(),
            stored: true,
        })
        .await
    }

    /// As [`Control::emit`], but with no `sequence` and not stored.
    pub async fn emit_live(&self, session_id: &str, json: impl Display) -> Result<(), Error> {
        self.call(Request::Emit {
            session: session_id.into(),
            event: json.to_string(),
            stored: false,
        })
        .await
    }

    /// Publishes any JSON as the payload of an event, such as an unknown session's envelope.
    pub async fn publish(&self, json: impl Display) -> Result<(), Error> {
        self.call(Request::Publish(json.to_string())).await
    }

    /// Writes these bytes to every client, with no newline added.
    pub async fn raw(&self, bytes: impl Into<Vec<u8>>) -> Result<(), Error> {
        self.call(Request::Raw(bytes.into())).await
    }

    /// Replaces the script. The profile stays.
    pub async fn set_script(&self, script: Script) -> Result<(), Error> {
        self.call(Request::Script(json!(script))).await
    }

    /// [`Script::answer`], from now on.
    pub async fn answer(&self, name: &str, answer: Answer) -> Result<(), Error> {
        self.call(Request::Answer(name.into(), answer)).await
    }

    /// [`Script::provider`], from now on.
    pub async fn provider(&self, provider: &str, fields: Value) -> Result<(), Error> {
        self.call(Request::Provider(provider.into(), fields)).await
    }

    /// [`Script::model`], from now on.
    pub async fn model(&self, provider: &str, id: &str, fields: Value) -> Result<(), Error> {
        self.call(Request::Model(provider.into(), id.into(), fields)).await
    }

    /// Adds this many text events (`1 `, `2 `, …) to a session's transcript, and tells no client.
    pub async fn seed(&self, session_id: &str, count: usize) -> Result<(), Error> {
        let text =
            |n| format!(r#"{{"type":"text","text":"{n} ","messageId":"seed","turnId":"seed"}}"#);
        self.seed_events(session_id, (1..=count).map(text)).await
    }

    /// As [`Control::seed`], with these events, given as JSON.
    pub async fn seed_events(
        &self,
        session_id: &str,
        json: impl IntoIterator<Item: Display>,
    ) -> Result<(), Error> {
        let events: Vec<_> = json.into_iter().map(|event| event.to_string()).collect();
        for part in events.chunks(10_000) {
            self.call::<()>(Request::Seed(session_id.into(), part.to_vec())).await?;
        }
        Ok(())
    }

    /// Begins a turn that no client has asked for, as newer runtimes can. A `schedule_id` begins with
    /// `auto-resume:` after a usage limit, and with `update-resume:` after a restart.
    pub async fn wake(&self, session_id: &str, schedule_id: &str, text: &str) -> Result<(), Error> {
        let (session, schedule, text) = (session_id.into(), schedule_id.into(), text.into());
        self.call(Request::Wake { session, schedule, text }).await
    }

    /// Rewrites a transcript with fewer rows and other sequences, as newer runtimes can Claude's.
    pub async fn repair(&self, session_id: &str) -> Result<(), Error> {
        self.call(Request::Repair(session_id.into())).await
    }

    /// Writes every session's buffered events to disk.
    pub async fn flush(&self) -> Result<(), Error> {
        self.call(Request::Flush).await
    }
}

/// Reading back.
impl Control {
    /// The envelopes of a session that are on disk, as JSON. Buffered ones are not among them.
    pub async fn stored(&self, session_id: &str) -> Result<Vec<String>, Error> {
        self.call(Request::Stored(session_id.into())).await
    }

    /// The ids of all sessions, oldest first.
    pub async fn sessions(&self) -> Result<Vec<String>, Error> {
        self.call(Request::Sessions).await
    }

    /// Every call that this process has received, oldest first.
    pub async fn calls(&self) -> Result<Vec<Call>, Error> {
        self.call(Request::Calls(None)).await
    }

    /// The arguments of every call of this action or method, oldest first.
    pub async fn calls_of(&self, name: &str) -> Result<Vec<Value>, Error> {
        let calls: Vec<Call> = self.call(Request::Calls(Some(name.into()))).await?;
        Ok(calls.into_iter().map(|call| call.args).collect())
    }

    /// Waits until there are `count` calls of this action or method, and returns their arguments.
    pub async fn wait_for_calls(&self, name: &str, count: usize) -> Result<Vec<Value>, Error> {
        loop {
            let calls = self.calls_of(name).await?;
            if calls.len() >= count {
                return Ok(calls);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Every message that has reached the model on this home, across restarts, oldest first.
    pub async fn messages(&self) -> Result<Vec<Message>, Error> {
        self.call(Request::Messages).await
    }

    /// The mock's process.
    pub async fn process(&self) -> Result<Process, Error> {
        self.call(Request::Process).await
    }

    async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        let mut reply = self.exchange(&request).await.map_err(|source| Error::Unreachable {
            endpoint: self.endpoint.to_path_buf(),
            source,
        })?;
        if let Some(message) = reply["error"]["message"].as_str() {
            return Err(Error::Refused { message: message.into() });
        }
        serde_json::from_value(reply["result"].take()).map_err(|error| Error::Refused {
            message: format!("its reply is not a mock's: {error}"),
        })
    }
}
