//! Threads that last as long as their handles.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ade_confine::Folders;
use ade_machine::Class;
use ade_protocol::ErrorCode;
use ade_protocol::action::List;
use ade_store::{Marks, Record, Store};
use futures_util::{StreamExt, stream};
use tokio::sync::oneshot;

use super::{OpenOptions, ThreadSummary, Threads};
use crate::api::{Ade, Thread, Update};
use crate::driver::{Client, ERASING_AT_ONCE};
use crate::util::{blocking, boxed, lock};
use crate::{Error, Result};

/// How long the client's end waits for erasures. The next start does the rest.
const ENDING_LIMIT: Duration = Duration::from_secs(30);
/// For so long, the runtime may still carry out a `create` whose caller got no answer.
const LATE_CREATE: Duration = Duration::from_secs(600);

impl Threads {
    /// Creates a thread that needs no key, and is [erased](Self::delete) when its last handle is
    /// dropped, or when the client is disposed. A running turn is interrupted then. If the client
    /// is dropped or killed first, the next start on this home erases it.
    ///
    /// Its handles are the [`Thread`], its clones, turns and queue, and what this client opens by
    /// [`Thread::key`]. Streams and the `Thread` that a callback gets are none. It is not
    /// [listed](Self::list).
    ///
    /// ```no_run
    /// # use ade_client::{Ade, OpenOptions};
    /// # async fn example(ade: Ade, options: OpenOptions) -> ade_client::Result<()> {
    /// let thread = ade.threads().temporary(options).await?;
    /// let is_spam: bool = thread.ask("Is this spam? You have won!").await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open).
    pub async fn temporary(&self, options: OpenOptions) -> Result<Thread> {
        let (give, given) = oneshot::channel();
        spawn(self.0.client(), live(self.clone(), options, give));
        given.await.map_err(|_| Error::disposed())?
    }

    /// Until a key is stored, only the title tells whose a session is.
    async fn create_titled(&self, key: &str, mut options: OpenOptions) -> Result<Thread> {
        let title = options.thread.title.replace(key.to_owned());
        let thread = self.open(key, options).await?;
        if let Some(title) = title.filter(|title| !title.trim().is_empty()) {
            thread.update(Update::new().title(&*title)).await?;
        }
        Ok(thread)
    }

    /// The rows of `list`, but for those of temporary threads, whoever owns them.
    pub(super) async fn without_temporary(
        &self,
        list: impl Future<Output = Result<Vec<ThreadSummary>>>,
    ) -> Result<Vec<ThreadSummary>> {
        // One may come or go meanwhile.
        let mut keys: HashSet<_> = with_marks(self.0.client(), Marks::keys).await?;
        let mut rows = list.await?;
        keys.extend(with_marks(self.0.client(), Marks::keys).await?);
        rows.retain(|row| {
            row.key.as_ref().or(row.title.as_ref()).is_none_or(|it| !keys.contains(it))
        });
        Ok(rows)
    }

    /// Says whether the key had a session, or has been given one whose creation was cut short.
    async fn find_session(&self, key: &str) -> Result<bool> {
        if self.record(key).await?.is_some() {
            return Ok(true);
        }
        let context = self.0.context();
        let sessions = context.hub.read(None, &List::new(true)).await?;
        let keys = context.disk.store(Store::keys_by_session).await?;
        let mut keyless = sessions.into_iter().filter(|it| !keys.contains_key(&it.session_id));
        let Some(session) = keyless.find(|it| it.title.as_deref() == Some(key)) else {
            return Ok(false);
        };
        let mut record = Record::new(session.session_id, session.provider, session.model);
        record.cwd = session.requested_cwd.map(Into::into);
        context.disk.at(key, |store, key| store.insert(key, None, record)).await.map(|_| true)
    }
}

/// The whole life of one thread. Between its creation and its end, it keeps no handle.
async fn live(threads: Threads, options: OpenOptions, give: oneshot::Sender<Result<Thread>>) {
    let client = threads.0.client().clone();
    if client.leases.ending.is_cancelled() {
        return;
    }
    let its_client = client.clone();
    let new_key = blocking(move || {
        its_client.context.disk.check_home()?;
        its_client.leases.new_key(&Marks::of(&its_client.hub().home))
    });
    let key = match new_key.await {
        Ok(key) => key,
        // Its caller may have gone.
        Err(error) => return give.send(Err(error)).unwrap_or_default(),
    };
    let (lease, ended) = client.leases.grant(&key);
    let created = threads.create_titled(&key, options).await;
    let is_in_doubt = created
        .as_ref()
        .is_err_and(|error| matches!(error.to_cause().class, Class::Cut | Class::Unanswered));
    drop((lease, threads));
    give.send(created).ok();

    ended.cancelled().await;
    if let Err(error) = erase(&client, &key, is_in_doubt).await {
        client.hub().report("delete", &error);
        client.leases.ending.cancelled().await;
        if let Err(error) = erase(&client, &key, is_in_doubt).await {
            lock(&client.leases.failure).get_or_insert(error);
        }
    }
}

/// If it `is_in_doubt` whether the session was created, a young mark stays for a later start.
#[boxed]
async fn erase(client: &Arc<Client>, key: &str, is_in_doubt: bool) -> Result<()> {
    let _place = client.leases.erasing.acquire().await;
    let threads =
        client.keeper().map(|keeper| Ade(keeper).threads()).ok_or_else(Error::disposed)?;
    let had_session = threads.find_session(key).await?;
    if had_session {
        threads.delete(key).await?;
    } else {
        // A creation or an erasure has stopped half way.
        let folders = Folders::of(&client.hub().home, key);
        blocking(move || folders.remove_unused().map_err(Error::disk)).await?;
        client.context.disk.at(key, Store::remove).await?;
    }
    let (key, may_appear) = (key.to_owned(), is_in_doubt && !had_session);
    with_marks(client, move |marks| match marks.age(&key) {
        Some(age) if may_appear && age < LATE_CREATE => Ok(()),
        _ => marks.remove(&key),
    })
    .await
}

/// Begins to erase the temporary threads and the unfinished forks of clients that have ended.
#[boxed]
pub(in crate::api) async fn erase_abandoned(client: &Arc<Client>) {
    let forks = client.context.disk.store(Store::forking).await;
    for key in forks.inspect_err(|error| client.hub().report("delete", error)).unwrap_or_default() {
        let context = client.context.clone();
        spawn(client, async move {
            let finished = crate::setup::onward::finish_fork(&context, &key).await;
            finished.unwrap_or_else(|error| context.hub.report("delete", &error));
        });
    }
    let owners = with_marks(client, Marks::abandoned).await;
    let owners = owners.inspect_err(|error| client.hub().report("delete", error));
    for (owner, keys) in owners.unwrap_or_default() {
        let its_client = client.clone();
        spawn(client, async move {
            let client = &its_client;
            let report = |outcome: Result<()>| {
                outcome.unwrap_or_else(|error| client.hub().report("delete", &error));
            };
            let erase = |key: String| async move { report(erase(client, &key, true).await) };
            stream::iter(keys).for_each_concurrent(ERASING_AT_ONCE, erase).await;
            report(with_marks(client, move |_| owner.resign()).await);
        });
    }
}

/// Erases every temporary thread that is this client's to erase, and then ends the client.
pub(in crate::api) fn erase_and_close(client: &Arc<Client>) {
    let (leases, its_client) = (&client.leases, client.clone());
    client.hub().drain();
    leases.ending.cancel();
    leases.tasks.close();
    let resign = leases.give_up();
    if resign.is_none() && leases.tasks.is_empty() {
        return client.hub().close(&Error::disposed());
    }
    client.hub().spawn(async move {
        let (client, leases) = (&its_client, &its_client.leases);
        let erased = tokio::time::timeout(ENDING_LIMIT, leases.tasks.wait()).await.map_err(|_| {
            let message = "some temporary threads were not erased in time; the next start does it";
            Error::new(ErrorCode::RpcTimeout, message)
        });
        let resigned = with_marks(client, move |_| resign.map_or(Ok(()), |it| it.resign())).await;
        if let Err(error) = erased.and(resigned) {
            lock(&leases.failure).get_or_insert(error);
        }
        client.hub().close(&Error::disposed());
    });
}

fn spawn(client: &Client, task: impl Future<Output = ()> + Send + 'static) {
    client.hub().spawn(client.leases.tasks.track_future(task));
}

async fn with_marks<T: Send + 'static>(
    client: &Client,
    work: impl FnOnce(&Marks) -> Result<T, ade_store::Error> + Send + 'static,
) -> Result<T> {
    let marks = Marks::of(&client.hub().home);
    blocking(move || work(&marks).map_err(Error::store)).await
}
