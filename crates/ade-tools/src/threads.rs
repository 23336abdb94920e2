//! Which tools each token opens, and the running of them.

use std::any::Any;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::BoxFuture;
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;

use crate::tool::Outcome;
use crate::{Tool, ToolContext, acquire};

const CANCELLED: &str = "the call was cancelled";
const NO_CONSENT: &str = "the tool did not run, since nobody has given consent to this very call";

/// Says whether a call has consent, given its thread's key, its tool and its arguments. It may block.
pub(crate) type ConsentCheck = dyn Fn(&str, &str, &Value) -> io::Result<bool> + Send + Sync;

/// Runs a call in the owner's surroundings, given its thread's key and its tool's name.
pub type Around =
    Arc<dyn for<'a> Fn(&str, &str, BoxFuture<'a, ()>) -> BoxFuture<'a, ()> + Send + Sync>;

pub(crate) struct Toolbox {
    pub(crate) tools: Vec<Tool>,
    pub(crate) denied: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Toolbox {
    fn listing(&self) -> impl Iterator<Item = impl PartialEq> {
        self.tools.iter().map(|tool| (tool.name(), &tool.description, &tool.schema))
    }

    fn allowed(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|tool| !(self.denied)(tool.name()))
    }
}

struct Entry {
    token: String,
    toolbox: Arc<Toolbox>,
    /// The parent of the calls since the last cancellation.
    calls: CancellationToken,
    /// Tells providers that the list of tools is another.
    changes: watch::Sender<()>,
}

/// The threads that are served. A toolbox is never dropped under the lock: that runs host code.
pub(crate) struct Threads {
    entries: Mutex<HashMap<Arc<str>, Entry>>,
    host: Handle,
    stop: CancellationToken,
    has_consent: Arc<ConsentCheck>,
    pub(crate) around: OnceLock<Around>,
}

impl Threads {
    pub(crate) fn new(
        host: Handle,
        stop: CancellationToken,
        has_consent: Arc<ConsentCheck>,
    ) -> Self {
        Self { entries: Mutex::default(), host, stop, has_consent, around: OnceLock::new() }
    }

    pub(crate) fn serve(&self, key: &str, token: &str, toolbox: Toolbox) -> bool {
        let mut entries = acquire(&self.entries);
        let (calls, changes) = match entries.get(key) {
            Some(earlier) => (earlier.calls.clone(), earlier.changes.clone()),
            None => (self.stop.child_token(), watch::Sender::default()),
        };
        let toolbox = Arc::new(toolbox);
        let entry = Entry {
            token: token.to_owned(),
            toolbox: toolbox.clone(),
            calls,
            changes: changes.clone(),
        };
        let earlier = entries.insert(key.into(), entry);
        drop(entries);
        let is_new = earlier.is_none_or(|earlier| !earlier.toolbox.listing().eq(toolbox.listing()));
        changes.send_if_modified(|()| is_new)
    }

    pub(crate) fn tools_of(&self, key: &str) -> Vec<Tool> {
        acquire(&self.entries).get(key).map(|it| it.toolbox.tools.clone()).unwrap_or_default()
    }

    pub(crate) fn cancel(&self, key: &str) {
        if let Some(entry) = acquire(&self.entries).get_mut(key) {
            std::mem::replace(&mut entry.calls, self.stop.child_token()).cancel();
        }
    }

    pub(crate) fn remove(&self, key: &str) {
        let removed = acquire(&self.entries).remove(key);
        if let Some(entry) = removed {
            entry.calls.cancel();
        }
    }

    /// The thread that `token` belongs to.
    pub(crate) fn admit(&self, token: &[u8]) -> Option<Caller> {
        let entries = acquire(&self.entries);
        let opens = |entry: &Entry| !token.is_empty() && entry.token.as_bytes().ct_eq(token).into();
        let (key, entry) = entries.iter().find(|(_, entry)| opens(entry))?;
        Some(Caller {
            toolbox: entry.toolbox.clone(),
            context: ToolContext { thread_key: key.clone(), cancel: entry.calls.child_token() },
            host: self.host.clone(),
            has_consent: self.has_consent.clone(),
            around: self.around.get().cloned(),
            changes: entry.changes.subscribe(),
        })
    }
}

/// One admitted request. The host's code runs in a task of the host's runtime, where it has the
/// host's logging and where a panic ends only that task.
#[derive(Clone)]
pub(crate) struct Caller {
    toolbox: Arc<Toolbox>,
    context: ToolContext,
    host: Handle,
    has_consent: Arc<ConsentCheck>,
    around: Option<Around>,
    pub(crate) changes: watch::Receiver<()>,
}

impl Caller {
    pub(crate) async fn tools(&self) -> Result<Vec<Tool>, String> {
        let toolbox = self.toolbox.clone();
        self.host.spawn(async move { toolbox.allowed().cloned().collect() }).await.map_err(explain)
    }

    /// Dropping this future cancels the call.
    pub(crate) async fn call(&self, name: String, arguments: Value) -> Outcome {
        let tool = self.toolbox.tools.iter().find(|tool| tool.name() == name);
        if tool.is_some_and(Tool::needs_consent) {
            self.check_consent(name.clone(), arguments.clone()).await?;
        }
        let running = self.run(name, arguments);
        let Some(limit) = tool.and_then(|tool| tool.time_limit) else { return running.await };
        // The timer is on the server's thread, so that it also ends a call which blocks the host's.
        tokio::time::timeout(limit, running).await.unwrap_or_else(|_| {
            Err(format!("the tool was stopped at its time limit of {limit:?}, and may have done a part of its work"))
        })
    }

    /// A provider that has failed to ask, or has asked about other arguments, gets no further.
    async fn check_consent(&self, name: String, arguments: Value) -> Result<(), String> {
        let (has_consent, key) = (self.has_consent.clone(), self.context.thread_key.clone());
        let check = move || {
            let found = has_consent(&key, &name, &arguments);
            if !matches!(found, Ok(true)) {
                let error = found.err().map(tracing::field::display);
                tracing::warn!(
                    thread = &*key,
                    tool = name,
                    error,
                    "refused a call with no consent"
                );
                return Err(NO_CONSENT.to_owned());
            }
            Ok(())
        };
        self.host.spawn_blocking(check).await.map_err(explain)?
    }

    async fn run(&self, name: String, arguments: Value) -> Outcome {
        let Self { toolbox, context, around, .. } = self.clone();
        let abandoned = context.cancel.clone().drop_guard();
        let call = self.host.spawn(async move {
            let tool = toolbox.allowed().find(|tool| tool.name() == name);
            let tool = tool.ok_or_else(|| format!("this thread has no tool named {name:?}"))?;
            if context.is_cancelled() {
                return Err(CANCELLED.to_owned());
            }
            tracing::debug!(thread = context.thread_key(), tool = name, "calling a tool");
            let mut outcome = Err(CANCELLED.to_owned());
            let running = Box::pin(async {
                tokio::select! {
                    // The tool first, so that one which waits for the signal gets to see it.
                    biased;
                    given = (tool.run)(arguments, context.clone()) => outcome = given,
                    () = context.cancelled() => {}
                }
            });
            match around {
                Some(around) => around(context.thread_key(), &name, running).await,
                None => running.await,
            }
            outcome
        });
        let outcome = call.await.unwrap_or_else(|error| Err(explain(error)));
        abandoned.disarm();
        outcome
    }
}

fn explain(error: JoinError) -> String {
    let Ok(panic) = error.try_into_panic() else { return CANCELLED.to_owned() };
    format!("the tool panicked: {}", message_of(&*panic).unwrap_or("no message"))
}

fn message_of(panic: &dyn Any) -> Option<&str> {
    panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied())
}
