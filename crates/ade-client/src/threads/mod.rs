//! Finds conversations by their keys.

mod limits;
mod options;
mod record;
mod registry;
mod summary;
mod validate;

use std::sync::Arc;

use ade_confine::Erasure;
use ade_protocol::action::{Action, Archive, Delete, List, Unarchive};
use ade_protocol::outcome::Verdict;
use ade_store::{Record, Store};
use futures_util::{StreamExt, TryStreamExt, stream};

pub use self::limits::{MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_TITLE_BYTES};
pub(crate) use self::limits::{check_name, check_size, check_update};
pub use self::options::OpenOptions;
pub(crate) use self::registry::Registry;
pub use self::summary::ThreadSummary;
use self::validate::check_key;
pub(crate) use self::validate::{
    MAX_RULES, check_budget, check_headers, check_instructions, check_servers,
    with_denials_spelt_out,
};
use crate::client::Shared;
use crate::conversation::Conversation;
use crate::util::blocking;
use crate::{Ade, ClientEvent, Error, ErrorKind, Result, Thread, ThreadChange, Transcript};

/// The runtime lists no more sessions than this, and cannot page.
const LONGEST_LIST: usize = 500;
const CALLS_AT_ONCE: usize = 8;

/// The conversations of a home, by key. [`Ade::threads`] makes this handle.
///
/// A key is any text of up to [`MAX_KEY_BYTES`]. It is trimmed, and case matters.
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
    /// confined, unless the thread [accepts less](OpenOptions::accept_less).
    pub async fn open(&self, key: &str, options: OpenOptions) -> Result<Thread> {
        let home = self.0.home().clone();
        let options = blocking(move || options.validated(&home)).await?;
        self.attach(key, Some(options)).await
    }

    /// Resumes the thread of `key`, and never creates one.
    ///
    /// It gives the thread no tools or handler: after a restart of the program, use
    /// [`open`](Self::open) for a thread that has them.
    ///
    /// # Errors
    ///
    /// `thread_not_found`, of the kind [`LostSession`](ErrorKind::LostSession) if the key is known.
    pub async fn resume(&self, key: &str) -> Result<Thread> {
        self.attach(key, None).await
    }

    async fn attach(&self, key: &str, options: Option<OpenOptions>) -> Result<Thread> {
        let opened = self.locked(key, async move |shared, key| {
            Conversation::open(&shared, &key, options.as_ref()).await
        });
        let (opened, ()) = tokio::join!(opened, self.0.shared().load_model_names());
        let (conversation, origin) = opened?;
        Ok(Thread::new(self.0.clone(), conversation, origin))
    }

    /// Every thread in this home, archived ones included, most recently active first.
    pub async fn list(&self) -> Result<Vec<ThreadSummary>> {
        let shared = self.0.shared();
        let list = List::new(true);
        let (sessions, ()) = tokio::join!(shared.read(None, &list), shared.load_model_names());
        let (sessions, mut keys) = (sessions?, shared.store(Store::keys_by_session).await?);
        let is_cut_short = sessions.len() >= LONGEST_LIST;
        let mut rows: Vec<_> = (sessions.into_iter())
            .map(|session| ThreadSummary::new(shared, keys.remove(&session.session_id), session))
            .collect();
        if is_cut_short {
            let row = async |(session_id, key): (String, String)| {
                let session = shared.summary(&session_id).await?;
                Ok::<_, Error>(
                    session.map(|session| ThreadSummary::new(shared, Some(key), session)),
                )
            };
            let rest = stream::iter(keys).map(row).buffer_unordered(CALLS_AT_ONCE);
            rows.extend(rest.try_collect::<Vec<_>>().await?.into_iter().flatten());
        }
        rows.sort_by(|a, b| b.updated_at.cmp(&a.updated_at));
        Ok(rows)
    }

    /// One thread's row, or `None` if the key is unknown or the runtime has lost its conversation.
    pub async fn get(&self, key: &str) -> Result<Option<ThreadSummary>> {
        let shared = self.0.shared();
        let Some(record) = self.record(key).await? else { return Ok(None) };
        let (session, ()) =
            tokio::join!(shared.summary(&record.session_id), shared.load_model_names());
        Ok(session?.map(|session| ThreadSummary::new(shared, Some(key.trim().into()), session)))
    }

    /// The whole transcript of `key`, however long, read a page at a time. Each envelope's
    /// [`json`](ade_protocol::Envelope::json) is one line of a JSONL export.
    ///
    /// # Errors
    ///
    /// `thread_not_found`.
    pub async fn export(&self, key: &str) -> Result<Transcript> {
        let record = self.record(key).await?.ok_or_else(|| Error::no_thread(key.trim()))?;
        let shared = self.0.shared();
        shared.summary(&record.session_id).await?.ok_or_else(|| Error::lost_session(key.trim()))?;
        Transcript::stored(shared, &record.session_id).await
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
        self.change(key, Delete::new(), ThreadChange::Deleted).await
    }

    async fn change<A>(&self, key: &str, action: A, change: ThreadChange) -> Result<()>
    where
        A: Action<Output = Verdict> + 'static,
    {
        let link = self.0.shared().link().await?;
        if link.lists::<A>().is_some() {
            link.require::<A>()?;
        }
        if change != ThreadChange::Unarchived {
            self.stop_turn(key).await?;
        }
        self.locked(key, async move |shared, key| {
            let record = read_record(&shared, &key).await?.ok_or_else(|| Error::no_thread(&key))?;
            let link = shared.link().await?;
            let (its_link, its_key, session_id) =
                (link.clone(), key.clone(), record.session_id.clone());
            let take_stock =
                move || Erasure::of(&its_link.site, &its_key, &session_id).map_err(Error::disk);
            let erasure = match change {
                ThreadChange::Deleted => Some(blocking(take_stock).await?),
                _ => None,
            };
            match link.call(Some(&record.session_id), &action).await {
                Err(error) if !error.is_absence_of(&record.session_id) => return Err(error),
                Err(_) if change != ThreadChange::Deleted => return Err(Error::lost_session(&key)),
                Err(_) => {}
                Ok(verdict) => drop(Error::from_verdict(A::NAME, verdict)?),
            }
            if let Some(erasure) = erasure {
                if let Some(conversation) = shared.registry.get(&key) {
                    conversation.retire().await;
                }
                // The key goes last, so that a delete that fails can be repeated.
                let (its_key, key) = (key.clone(), key.clone());
                let erase = move || erasure.carry_out(&link.site, &its_key, record.cwd.as_deref());
                blocking(move || erase().map_err(Error::disk)).await?;
                shared.store(move |store| store.remove(&key)).await?;
            }
            shared.emit(ClientEvent::ThreadLifecycle { key, change });
            Ok(())
        })
        .await
    }

    /// Lets subscribers see the turn's `done` before the thread changes.
    async fn stop_turn(&self, key: &str) -> Result<()> {
        let shared = self.0.shared();
        let Some(record) = self.record(key).await? else { return Ok(()) };
        let is_busy = shared.registry.get(key.trim()).is_some_and(|open| open.is_busy());
        if !is_busy && !shared.summary(&record.session_id).await?.is_some_and(|s| s.is_running()) {
            return Ok(());
        }
        match async { self.resume(key).await?.interrupt().await }.await {
            Err(error) if error.kind() != ErrorKind::LostSession => Err(error),
            _ => Ok(()),
        }
    }

    /// The record of `key`, once an open that is under way has ended.
    async fn record(&self, key: &str) -> Result<Option<Record>> {
        self.locked(key, async |shared, key| read_record(&shared, &key).await).await
    }

    /// Runs `work` to its end under the key's lock.
    async fn locked<T, F>(
        &self,
        key: &str,
        work: impl FnOnce(Arc<Shared>, String) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        let (key, shared) = (check_key(key)?.to_owned(), self.0.shared().clone());
        shared.check_not_disposed()?;
        let work = async move {
            let _key = shared.registry.lock(&key).await;
            work(shared, key).await
        };
        self.0.shared().uninterrupted(work).await
    }
}

async fn read_record(shared: &Shared, key: &str) -> Result<Option<Record>> {
    let key = key.to_owned();
    shared.store(move |store| store.get(&key)).await
}
