//! Finds conversations by their keys.

mod options;
mod summary;
mod temporary;

use std::sync::Arc;

use ade_machine::Machine;
use ade_protocol::Cursor;
use ade_protocol::action::{Action, Archive, Delete, List, Unarchive};
use ade_protocol::outcome::Verdict;
use ade_store::{Record, Store};
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, TryStreamExt, stream};

pub use self::options::OpenOptions;
pub use self::summary::ThreadSummary;
use self::summary::with_true_times;
pub(super) use self::temporary::{erase_abandoned, erase_and_close};
use super::{Ade, Thread, Transcript};
use crate::connection::{ClientEvent, ThreadChange};
use crate::driver::{self, Client, Opening, Origin};
use crate::setup::{Context, Reader, Source, check_key, onward};
use crate::util::{blocking, boxed};
use crate::{Error, ErrorKind, Result};

/// The runtime lists no more sessions than this, and cannot page.
const LONGEST_LIST: usize = 500;
const CALLS_AT_ONCE: usize = 8;

/// The conversations of a home, by key. [`Ade::threads`] makes this handle.
///
/// A key is any text of up to [`MAX_KEY_BYTES`](crate::MAX_KEY_BYTES). It is trimmed, and case matters.
///
/// ```no_run
/// # use ade_client::{Ade, OpenOptions, Origin};
/// # use ade_protocol::config::Provider;
/// # async fn example(ade: Ade) -> ade_client::Result<()> {
/// let options = OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5");
/// let thread = ade.threads().open("customer/ana", options).await?;
/// if thread.origin() == Origin::Recreated {
///     println!("The earlier conversation was lost.");
/// }
/// ade.threads().archive("customer/ana").await?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// Besides those that each call names: `invalid_option` for a blank or overlong key, a
/// [`DamagedStore`](ErrorKind::DamagedStore), and the errors of the connection.
///
/// # Cancel safety
///
/// A call that changes something runs to its end even if its future is dropped, so the store and
/// the runtime never disagree because of it.
#[derive(Debug, Clone)]
pub struct Threads(Ade);

impl Threads {
    pub(crate) fn new(ade: Ade) -> Self {
        Self(ade)
    }

    /// Resumes the thread of `key`, or creates it. If the runtime has lost its conversation, an
    /// empty one is created from what was stored. [`Thread::origin`] tells which happened.
    ///
    /// Opening a key that is open already costs one small call, and gives a handle on the same thread.
    ///
    /// # Errors
    ///
    /// `invalid_option` for an option that cannot work, or a new key without a model;
    /// `unsupported` for one that this runtime cannot give, and for a provider that cannot be
    /// confined or held to the thread's rules, unless the thread
    /// [accepts less](OpenOptions::accept_less); `turn_in_flight` for stricter permissions, a first
    /// hook or a first limit on tool calls during a turn.
    pub async fn open(&self, key: &str, options: OpenOptions) -> Result<Thread> {
        let home = self.0.home().clone();
        let OpenOptions {
            thread,
            on_request: handler,
            request_timeout: time_limit,
            before_tool,
            limits,
            agent_name,
        } = options;
        if limits.time.is_some_and(|time| time.is_zero()) {
            return Err(Error::invalid(
                "`turn_timeout` is 0, so no turn could run; give it some time",
            ));
        }
        let options = Arc::new(blocking(move || thread.validated(&home)).await?);
        let opening = Opening { options, handler, time_limit, before_tool, limits, agent_name };
        self.attach(key, Some(opening)).await
    }

    /// Resumes the thread of `key`, and never creates one.
    ///
    /// The thread has the tools and the handler that this client last opened it with. After a
    /// restart of the program it has none, so use [`open`](Self::open) for a thread that needs them.
    ///
    /// # Errors
    ///
    /// `thread_not_found`, of the kind [`LostSession`](ErrorKind::LostSession) if the key is known.
    pub async fn resume(&self, key: &str) -> Result<Thread> {
        self.attach(key, None).await
    }

    /// Makes the new key `to`, with the conversation of `from` so far and its options: the stored
    /// ones, and the tools, handler, hook and limits that this client has opened it with.
    ///
    /// The fork lacks the files of a folder that is the thread's own, the queue, and what was always
    /// allowed. Its usage begins at 0. Its model is told the conversation as text, without images
    /// or reasoning, and only the newest part of one that is too long for it.
    ///
    /// # Errors
    ///
    /// `thread_not_found` for `from`; `invalid_option` if `to` exists.
    pub async fn fork(&self, from: &str, to: &str) -> Result<Thread> {
        self.fork_until(from, to, None).await
    }

    /// As [`fork`](Self::fork), with the conversation up to and with the event at `cursor`.
    ///
    /// # Errors
    ///
    /// Also `invalid_option` if the history of `from` has no such event.
    pub async fn fork_at(&self, from: &str, to: &str, cursor: Cursor) -> Result<Thread> {
        self.fork_until(from, to, Some(cursor)).await
    }

    async fn fork_until(&self, from: &str, to: &str, end: Option<Cursor>) -> Result<Thread> {
        let from = self.locked(from, async |client, key| driver::open(&client, &key, None).await);
        let (from, _) = from.await?;
        let fork =
            self.locked(to, async move |client, to| driver::fork(&client, &from, &to, end).await);
        Ok(Thread::new(self.0.clone(), fork.await?, Origin::Created))
    }

    #[boxed]
    async fn attach(&self, key: &str, opening: Option<Opening>) -> Result<Thread> {
        let Context { hub, catalog, .. } = &**self.0.context();
        let opened = self.locked(key, async move |client, key| {
            driver::open(&client, &key, opening.as_ref()).await
        });
        let (opened, ()) = tokio::join!(opened, catalog.load_names(hub));
        let (conversation, origin) = opened?;
        Ok(Thread::new(self.0.clone(), conversation, origin).leased())
    }

    /// Every thread in this home, archived ones included, most recently active first.
    /// [Temporary](Self::temporary) ones are left out.
    pub async fn list(&self) -> Result<Vec<ThreadSummary>> {
        self.without_temporary(self.list_all()).await
    }

    async fn list_all(&self) -> Result<Vec<ThreadSummary>> {
        let Context { hub, disk, catalog, .. } = &**self.0.context();
        let list = List::new(true);
        let (sessions, ()) = tokio::join!(hub.read(None, &list), catalog.load_names(hub));
        let (sessions, mut keys) = (sessions?, disk.store(Store::keys_by_session).await?);
        let is_cut_short = sessions.len() >= LONGEST_LIST;
        let mut rows = Vec::new();
        for session in sessions {
            let key = keys.remove(&session.session_id);
            // A key has left it, and the runtime cannot delete it.
            if key.is_some() || !onward::is_of_other_home(self.0.context(), &session).await? {
                rows.push(ThreadSummary::new(catalog, key, session));
            }
        }
        if is_cut_short {
            let row = async |(session_id, key): (String, _)| {
                let session = hub.summary(&session_id).await?;
                Ok::<_, Error>(
                    session.map(|session| ThreadSummary::new(catalog, Some(key), session)),
                )
            };
            let rest = stream::iter(keys).map(row).buffer_unordered(CALLS_AT_ONCE);
            rows.extend(rest.try_collect::<Vec<_>>().await?.into_iter().flatten());
        }
        let mut rows = with_true_times(&hub.home, rows).await?;
        rows.sort_by(|a, b| b.updated_at.cmp(&a.updated_at));
        Ok(rows)
    }

    /// One thread's row, or `None` if the key is unknown or the runtime has lost its conversation.
    pub async fn get(&self, key: &str) -> Result<Option<ThreadSummary>> {
        let Context { hub, catalog, .. } = &**self.0.context();
        let Some(record) = self.record(key).await? else { return Ok(None) };
        let (session, ()) = tokio::join!(hub.summary(&record.session_id), catalog.load_names(hub));
        let row = session?.map(|session| {
            ThreadSummary::new(catalog, Some((key.trim().into(), Some(record.created_at))), session)
        });
        Ok(with_true_times(&hub.home, row.into_iter().collect()).await?.pop())
    }

    /// The whole transcript of `key`, however long, read a page at a time. Each envelope's
    /// [`json`](ade_protocol::Envelope::json) is one line of a JSONL export.
    ///
    /// # Errors
    ///
    /// `thread_not_found`.
    pub async fn export(&self, key: &str) -> Result<Transcript> {
        let (context, key) = (self.0.context(), key.trim());
        self.record(key).await?.ok_or_else(|| Error::no_thread(key))?;
        let mut source = Source::of_key(context, key).await?;
        while context.hub.summary(&source.session_id).await?.is_none() {
            source = source.successor(Error::lost_session(key)).await?;
        }
        let unstored = match self.0.client().registry.get(key) {
            Some(live) => live.peek(|machine| machine.unstored().to_vec()),
            // A damaged ledger must not keep a transcript from being saved.
            None => {
                (context.disk.ledger(key, &source.session_id).await.map(|ledger| ledger.unstored))
                    .inspect_err(|error| context.hub.report("usage", error))
                    .unwrap_or_default()
            }
        };
        Reader::open(source, Cursor::START, &unstored).await.map(Transcript::of)
    }

    /// Marks a thread as archived, after interrupting a running turn. Its key and transcript stay.
    ///
    /// # Errors
    ///
    /// `thread_not_found`.
    pub async fn archive(&self, key: &str) -> Result<()> {
        self.change(key, Archive::new(), ThreadChange::Archived).await
    }

    /// Undoes [`archive`](Self::archive).
    ///
    /// # Errors
    ///
    /// `thread_not_found`.
    pub async fn unarchive(&self, key: &str) -> Result<()> {
        self.change(key, Unarchive::new(), ThreadChange::Unarchived).await
    }

    /// Erases a thread, after interrupting a running turn: its key, transcript, usage, attachments
    /// and own folder, and its providers' sessions. A `cwd` that the host gave stays. The runtime's
    /// logs and databases are cleared when it next ends or starts.
    ///
    /// Handles on it fail with `thread_not_found` from then on, and its streams end.
    ///
    /// # Errors
    ///
    /// `thread_not_found`.
    pub async fn delete(&self, key: &str) -> Result<()> {
        self.check_listed::<Delete>().await?;
        self.stop_turn(key).await?;
        self.locked(key, async move |client, key| driver::delete(&client, key).await).await
    }

    /// A runtime that lists no actions is taken to have them all.
    async fn check_listed<A: Action>(&self) -> Result<()> {
        let link = self.0.hub().link().await?;
        link.lists::<A>().map_or(Ok(()), |_| link.require::<A>())
    }

    async fn change<A>(&self, key: &str, action: A, change: ThreadChange) -> Result<()>
    where
        A: Action<Output = Verdict> + 'static,
    {
        self.check_listed::<A>().await?;
        if change != ThreadChange::Unarchived {
            self.stop_turn(key).await?;
        }
        self.locked(key, async move |client, key| {
            let Context { hub, disk, .. } = &*client.context;
            // A thread that goes on in a new session takes the mark along as it finds it.
            let live = client.registry.get(&key);
            let _turn = OptionFuture::from(live.as_ref().map(|it| it.thread.turn.lock())).await;
            let record = disk.record(&key).await?.ok_or_else(|| Error::no_thread(&key))?;
            match hub.link().await?.call(Some(&record.session_id), &action).await {
                Err(error) if error.is_absence_of(&record.session_id) => {
                    Err(Error::lost_session(&key))
                }
                verdict => Error::from_verdict(A::NAME, verdict?),
            }?;
            hub.emit(ClientEvent::ThreadLifecycle { key, change });
            Ok(())
        })
        .await
    }

    /// Lets subscribers see the turn's `done` before the thread changes.
    async fn stop_turn(&self, key: &str) -> Result<()> {
        let Some(record) = self.record(key).await? else { return Ok(()) };
        let (hub, live) = (self.0.hub(), self.0.client().registry.get(key.trim()));
        let is_busy = live.is_some_and(|live| !live.peek(Machine::is_idle));
        if !is_busy && !hub.summary(&record.session_id).await?.is_some_and(|s| s.is_running()) {
            return Ok(());
        }
        match async { self.resume(key).await?.interrupt().await }.await {
            Err(error) if error.kind() != ErrorKind::LostSession => Err(error),
            _ => Ok(()),
        }
    }

    /// The record of `key`, once an open that is under way has ended.
    async fn record(&self, key: &str) -> Result<Option<Record>> {
        self.locked(key, async |client, key| client.context.disk.record(&key).await).await
    }

    /// Runs `work` to its end under the key's lock.
    async fn locked<T, F>(
        &self,
        key: &str,
        work: impl FnOnce(Arc<Client>, String) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        let (key, client) = (check_key(key)?.to_owned(), self.0.client().clone());
        client.hub().check_not_disposed()?;
        let work = async move {
            let _key = client.registry.lock(&key).await;
            work(client, key).await
        };
        self.0.hub().uninterrupted(work).await
    }
}
