//! The conversations that a client has open.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tokio::sync::OwnedMutexGuard;

use crate::conversation::Conversation;
use crate::util::lock;
use crate::{Error, Result};

/// The runtime writes its buffer out within a second, so this leaves ample room.
const RECENTLY: Duration = Duration::from_secs(60);
/// How many threads catch up at a time. A flood of calls can block the runtime.
const CATCHING_UP: usize = 8;

#[derive(Default)]
pub(crate) struct Registry {
    open: Mutex<Open>,
    locks: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

#[derive(Default)]
struct Open {
    by_key: HashMap<String, Arc<Conversation>>,
    by_session: HashMap<String, Arc<Conversation>>,
    /// When each session last had an event, those of other clients included.
    activity: HashMap<String, Instant>,
    closed: Option<Error>,
}

impl Registry {
    /// Takes the lock under which a key is opened, bound, reconfigured or deleted.
    pub(crate) async fn lock(&self, key: &str) -> OwnedMutexGuard<()> {
        let mutex = {
            let mut locks = lock(&self.locks);
            locks.retain(|_, mutex| mutex.strong_count() > 0);
            let mutex = locks.get(key).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(key.to_owned(), Arc::downgrade(&mutex));
            mutex
        };
        mutex.lock_owned().await
    }

    pub(crate) fn get(&self, key: &str) -> Option<Arc<Conversation>> {
        lock(&self.open).by_key.get(key).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Conversation>> {
        lock(&self.open).by_key.values().cloned().collect()
    }

    pub(crate) fn insert(&self, conversation: &Arc<Conversation>) -> Result<()> {
        let session_id = conversation.session_id();
        let mut open = lock(&self.open);
        if let Some(error) = &open.closed {
            return Err(error.clone());
        }
        open.by_key.insert(conversation.key().to_owned(), conversation.clone());
        open.by_session.insert(session_id, conversation.clone());
        Ok(())
    }

    /// Routes events to a conversation under its new session.
    pub(crate) fn follow(&self, conversation: &Conversation, old_session: &str) {
        let session_id = conversation.session_id();
        let mut open = lock(&self.open);
        if let Some(conversation) = open.by_session.remove(old_session) {
            open.by_session.insert(session_id, conversation);
        }
    }

    pub(crate) fn remove(&self, conversation: &Conversation) {
        let session_id = conversation.session_id();
        let mut open = lock(&self.open);
        open.by_key.remove(conversation.key());
        open.by_session.remove(&session_id);
    }

    /// Notes that a session has had an event, and returns its conversation if it is open.
    pub(crate) fn note_activity(&self, session_id: &str) -> Option<Arc<Conversation>> {
        let (mut open, now) = (lock(&self.open), Instant::now());
        match open.activity.get_mut(session_id) {
            Some(last) => *last = now,
            None => {
                if open.activity.len() == open.activity.capacity() {
                    open.activity.retain(|_, last| now - *last < RECENTLY);
                }
                open.activity.insert(session_id.to_owned(), now);
            }
        }
        open.by_session.get(session_id).cloned()
    }

    /// The sessions whose newest events the runtime may not have written yet.
    pub(crate) fn recently_active(&self) -> Vec<String> {
        let open = lock(&self.open);
        let recent = open.activity.iter().filter(|(_, last)| last.elapsed() < RECENTLY);
        recent.map(|(session_id, _)| session_id.clone()).collect()
    }

    /// Brings up to date every conversation that is behind, running ones first.
    pub(crate) fn catch_up(&self) -> impl Future<Output = ()> + use<> {
        let mut behind = self.all();
        behind.retain(|conversation| conversation.is_behind());
        behind.sort_by_cached_key(|conversation| !conversation.is_busy());
        futures_util::stream::iter(behind)
            .for_each_concurrent(CATCHING_UP, async |one| one.catch_up_or_report().await)
    }

    /// Closes every conversation, and takes no more.
    pub(crate) fn close(&self, why: &Error) {
        lock(&self.open).closed.get_or_insert_with(|| why.clone());
        self.all().iter().for_each(|conversation| conversation.close(why));
    }

    pub(crate) fn forget_all(&self) {
        let mut open = lock(&self.open);
        let forgotten = (std::mem::take(&mut open.by_key), std::mem::take(&mut open.by_session));
        drop(open);
        drop(forgotten);
    }
}
