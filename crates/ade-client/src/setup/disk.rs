//! The store, as async code uses it.

use std::sync::Arc;

use ade_machine::Ledger;
use ade_paths::Home;
use ade_protocol::ErrorCode;
use ade_store::{LedgerEntry, Past, Record, Store};

use crate::util::{blocking, boxed};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Disk {
    home: Home,
    store: Arc<Store>,
    /// The runtime makes a deleted home again, empty. Only the folder that was opened tells.
    #[cfg(unix)]
    folder: std::fs::File,
    /// The ledger has one lock, and each save that waited for it there would take a thread.
    ledger_turn: tokio::sync::Mutex<()>,
}

impl Disk {
    /// This blocks.
    pub(crate) fn open(home: &Home) -> Result<Self> {
        home.create()?;
        Ok(Self {
            home: home.clone(),
            store: Arc::new(Store::open(home).map_err(Error::store)?),
            #[cfg(unix)]
            folder: std::fs::File::open(home).map_err(Error::disk)?,
            ledger_turn: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn check_home(&self) -> Result<()> {
        #[cfg(unix)]
        let is_deleted = (self.folder.metadata())
            .is_ok_and(|folder| std::os::unix::fs::MetadataExt::nlink(&folder) == 0);
        #[cfg(not(unix))]
        let is_deleted = !self.home.as_path().exists();
        if !is_deleted {
            return Ok(());
        }
        let message = format!(
            "the home {} was deleted under the client, with its threads; dispose of the client, \
             restore the folder, and start again",
            self.home.as_path().display()
        );
        Err(Error::new(ErrorCode::ProtocolError, message).of_kind(ErrorKind::Disk))
    }

    pub(crate) async fn store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, ade_store::Error> + Send + 'static,
    ) -> Result<T> {
        self.check_home()?;
        let store = self.store.clone();
        blocking(move || work(&store).map_err(Error::store)).await
    }

    /// The same for work on one key.
    pub(crate) async fn at<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Store, &str) -> Result<T, ade_store::Error> + Send + 'static,
    ) -> Result<T> {
        let key = key.to_owned();
        self.store(move |store| work(store, &key)).await
    }

    #[boxed]
    pub(crate) async fn record(&self, key: &str) -> Result<Option<Record>> {
        self.at(key, Store::get).await
    }

    /// The key's record, and how its session follows the earlier ones if it has had any.
    #[boxed]
    pub(crate) async fn record_and_past(&self, key: &str) -> Result<(Record, Option<Past>)> {
        let read = |store: &Store, key: &str| {
            let mut record = store.get(key)?;
            loop {
                let Some(found) = record else { return Ok(None) };
                let mut sessions = store.archive(key).sessions()?;
                let past = sessions.pasts.remove(&found.session_id);
                if past.is_some() || sessions.pasts.is_empty() {
                    return Ok(Some((found, past)));
                }
                // The key may have gone on between the two reads.
                record = store.get(key)?;
                if record.as_ref().is_some_and(|it| it.session_id == found.session_id) {
                    return Ok(Some((found, None)));
                }
            }
        };
        self.at(key, read).await?.ok_or_else(|| Error::no_thread(key))
    }

    /// The key's ledger, as it counts for this session. Spend is carried over from an earlier one.
    #[boxed]
    pub(crate) async fn ledger(&self, key: &str, session_id: &str) -> Result<Ledger> {
        let Some(mut entry) = self.at(key, Store::usage).await? else {
            return Ok(Ledger::default());
        };
        if entry.session_id != session_id && self.record_and_past(key).await?.1.is_none() {
            entry.usage.begin_session();
            return Ok(Ledger { usage: entry.usage, ..Ledger::default() });
        }
        Ok(Ledger { usage: entry.usage, queued: entry.queued, unstored: entry.unstored })
    }

    /// Writes the session's id and ledger that `wanted` gives, if any, and returns them. It is asked only
    /// in its turn, or a burst would hold a copy for each thread.
    pub(crate) async fn save_ledger(
        &self,
        key: &str,
        wanted: impl FnOnce() -> Option<(String, Ledger)>,
    ) -> Result<Option<(String, Ledger)>> {
        let _turn = self.ledger_turn.lock().await;
        let Some((session_id, it)) = wanted() else { return Ok(None) };
        let mut entry = LedgerEntry::new(&session_id, it.usage.clone());
        (entry.queued, entry.unstored) = (it.queued.clone(), it.unstored.clone());
        self.at(key, move |store, key| store.save_usage(key, &entry)).await?;
        Ok(Some((session_id, it)))
    }
}
