//! The runtime's behaviour, on one thread.
//!
//! Nothing runs between two awaits of a task, which is what makes the order of events exact. No
//! borrow is held across an await.

mod accounts;
mod actions;
mod bus;
mod catalog;
mod chat;
mod config;
mod connection;
mod emit;
mod history;
mod interrupt;
mod mcp;
mod methods;
mod permissions;
mod play;
mod provider;
mod queue;
mod recovery;
mod remote;
mod reports;
mod requests;
mod server;
mod tools;
mod transcript;
mod turn;
mod usage;
mod waking;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::{AbortHandle, JoinSet, LocalSet};

use self::bus::Bus;
use self::chat::Chat;
use self::server::Door;
pub(crate) use self::server::Server;
use crate::reply::CRASH_REASON;
use crate::{Call, Profile, Script};

/// Where the mock runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Host {
    InProcess,
    Spawned { grandchild: Option<u32> },
}

/// How a spawned mock ends.
pub(crate) enum Ending {
    Orderly,
    Crash { code: u8, reason: String },
}

pub(crate) fn block_on<T>(future: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, future)
}

pub(crate) fn version(script: &Script) -> &str {
    script.version.as_deref().unwrap_or(match script.profile.unwrap_or_default() {
        Profile::V1_2_77 => "1.2.77",
        Profile::Current => "1.2.123",
    })
}

pub(crate) fn make_noise(bytes: usize) -> io::Result<()> {
    let noise: Vec<u8> = b"noise \xff\xfe ".iter().copied().cycle().take(bytes).collect();
    io::stdout().write_all(&noise)?;
    io::stdout().flush()?;
    io::stderr().write_all(&noise)
}

struct Engine {
    host: Host,
    home: PathBuf,
    script: RefCell<Script>,
    bus: RefCell<Bus>,
    door: RefCell<Door>,
    /// The sessions that have been used since the start; the others are only on disk.
    chats: RefCell<HashMap<String, Rc<Chat>>>,
    tasks: RefCell<JoinSet<()>>,
    holds: RefCell<Vec<(Option<String>, oneshot::Sender<()>)>>,
    calls: RefCell<Vec<Call>>,
    /// The sign-ins, by their ids.
    logins: RefCell<HashMap<String, Value>>,
    has_continued: Cell<bool>,
    reading: watch::Sender<bool>,
    /// Whether writes to transcripts succeed.
    storing: Cell<bool>,
    ending: RefCell<Option<Ending>>,
    /// Tells the server that the door or the ending has changed.
    changed: Notify,
}

impl Engine {
    fn is_current(&self) -> bool {
        self.script.borrow().profile != Some(Profile::V1_2_77)
    }

    fn state_folder(&self) -> PathBuf {
        self.home.join("personal-chats").join("state")
    }

    /// Starts a task that a crash ends.
    fn spawn(&self, task: impl Future<Output = ()> + 'static) -> AbortHandle {
        let mut tasks = self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_local(task)
    }

    /// Counts as held from the call, not from the first poll.
    fn hold(&self, session: Option<&str>) -> impl Future<Output = ()> + use<> {
        let (release, released) = oneshot::channel();
        self.holds.borrow_mut().push((session.map(Into::into), release));
        async { drop(released.await) }
    }

    fn held(&self) -> usize {
        let mut holds = self.holds.borrow_mut();
        holds.retain(|(_, release)| !release.is_closed());
        holds.len()
    }

    fn release(&self, only: Option<&str>) -> usize {
        let mut holds = self.holds.borrow_mut();
        let released =
            holds.extract_if(.., |(session, _)| only.is_none() || session.as_deref() == only);
        released.filter_map(|(_, release)| release.send(()).ok()).count()
    }

    /// One of the moments in which the real runtime waits for a provider.
    fn lag(&self, session: &str) -> impl Future<Output = ()> + use<> {
        let lag = self.script.borrow().lag;
        let hold = lag.is_none().then(|| self.hold(Some(session)));
        async move {
            match hold {
                Some(hold) => hold.await,
                None => pause(lag.unwrap_or_default()).await,
            }
        }
    }

    /// Loses all that is not on disk. An in-process mock then carries on like a restarted one.
    fn end(&self, ending: Ending) {
        self.tasks.borrow_mut().abort_all();
        self.holds.borrow_mut().clear();
        self.chats.borrow_mut().clear();
        self.logins.borrow_mut().clear();
        self.bus.borrow_mut().restart();
        self.reading.send_replace(true);
        self.storing.set(true);
        if self.host != Host::InProcess {
            self.door.borrow_mut().close(None);
            self.ending.borrow_mut().get_or_insert(ending);
            self.changed.notify_one();
        }
    }

    fn crash(&self) {
        self.end(Ending::Crash { code: 1, reason: CRASH_REASON.into() });
    }
}

/// A JSON-RPC error object, as JSON.
struct Refusal(String);

impl Refusal {
    fn new(code: i32, message: impl Into<String>) -> Self {
        Self(json!({"code": code, "message": message.into()}).to_string())
    }

    /// The form that newer runtimes give some failures.
    fn coded(code: &str, message: &str) -> Self {
        Self(json!({"code": -32603, "message": format!("{code}: {message}"), "data": {"code": code}}).to_string())
    }

    fn internal() -> Self {
        let id = &new_id()[..8];
        let message = format!("Internal error in personalChats.call (ref {id})");
        Self(json!({"code": -32603, "message": message, "data": {"errorId": id}}).to_string())
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::new(-32603, format!("The mock runtime cannot use its files or its endpoint: {error}"))
    }
}

/// Fails an action the way the runtime does: one code, and prose.
fn refuse<T>(message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::new(-32603, message))
}

fn required<'a>(args: &'a Value, name: &str) -> Result<&'a str, Refusal> {
    match text(&args[name]).trim() {
        "" => refuse(format!("{name} is required.")),
        value => Ok(value),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `base` with the members of `more`.
fn merged(mut base: Value, more: &Value) -> Value {
    if let (Some(base), Some(more)) = (base.as_object_mut(), more.as_object()) {
        base.extend(more.clone());
    }
    base
}

/// Leaves out the members that are null, as the runtime does with optional fields.
fn compact(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// Scripted JSON may be pretty-printed, and a frame is one line.
fn one_line(json: &str) -> String {
    json.replace(['\n', '\r'], " ")
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn time_in(duration: Duration) -> String {
    humantime::format_rfc3339_millis(SystemTime::now() + duration).to_string()
}

fn now() -> String {
    time_in(Duration::ZERO)
}

/// The timer would round no time up to a millisecond.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

fn append_to(path: &Path, bytes: &[u8]) -> io::Result<()> {
    std::fs::File::options().append(true).create(true).open(path)?.write_all(bytes)
}

/// For a write that no call waits for.
fn log_failure(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::error!(%error, "the mock runtime cannot write");
    }
}
