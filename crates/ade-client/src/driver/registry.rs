//! The conversations that are live, and what is kept of those that were released.
//!
//! A conversation lives for as long as it has a handle, a subscriber or work. Nothing here does.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ade_machine::Limits;
use ade_protocol::config::McpServers;
use tokio::sync::OwnedMutexGuard;

use super::{Conversation, Handler, Hook};
use crate::util::lock;
use crate::{Error, Result};

/// What the host has given a thread that no file holds. There may be very many, so it is small.
#[derive(Clone, Default)]
pub(super) struct Kept {
    pub(super) handler: Option<Handler>,
    pub(super) before_tool: Option<Hook>,
    pub(super) rest: Option<Box<KeptRest>>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct KeptRest {
    pub(super) time_limit: Option<Duration>,
    pub(super) limits: Limits,
    pub(super) agent_name: Option<Arc<str>>,
    pub(super) tools: Vec<String>,
    pub(super) servers: Option<McpServers>,
    pub(super) given_servers: McpServers,
    pub(super) next_servers: Option<McpServers>,
    pub(super) served_by: Option<String>,
}

/// Whose a session's events are.
pub(super) enum Owner {
    Live(Arc<Conversation>),
    /// It has been released, and comes back if it has work.
    Released(Arc<str>),
    Nobody,
}

#[derive(Default)]
pub(crate) struct Registry {
    entries: Mutex<Entries>,
    locks: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

/// No conversation or handler may be dropped under its lock, since that can come back here.
#[derive(Default)]
struct Entries {
    by_key: HashMap<String, Weak<Conversation>>,
    by_session: HashMap<String, Weak<Conversation>>,
    kept: HashMap<Arc<str>, Kept>,
    /// The keys of `kept`, by the hash of their session's id.
    sessions: HashMap<u64, Arc<str>>,
    closed: Option<Error>,
}

impl Registry {
    /// Takes the lock under which a key is opened or deleted.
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
        lock(&self.entries).by_key.get(key)?.upgrade()
    }

    pub(crate) fn live(&self) -> Vec<Arc<Conversation>> {
        lock(&self.entries).by_key.values().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn live_count(&self) -> usize {
        lock(&self.entries).by_key.len()
    }

    pub(super) fn owner_of(&self, session_id: &str) -> Owner {
        let entries = lock(&self.entries);
        if let Some(live) = entries.by_session.get(session_id).and_then(Weak::upgrade) {
            return Owner::Live(live);
        }
        let key = entries.sessions.get(&entries.sessions.hasher().hash_one(session_id));
        key.cloned().map_or(Owner::Nobody, Owner::Released)
    }

    pub(super) fn kept(&self, key: &str) -> Option<Kept> {
        lock(&self.entries).kept.get(key).cloned()
    }

    pub(super) fn insert(&self, conversation: &Arc<Conversation>, session_id: &str) -> Result<()> {
        let mut entries = lock(&self.entries);
        if let Some(error) = &entries.closed {
            return Err(error.clone());
        }
        entries.by_key.insert(conversation.key().to_owned(), Arc::downgrade(conversation));
        entries.by_session.insert(session_id.to_owned(), Arc::downgrade(conversation));
        Ok(())
    }

    /// Routes events to a conversation under its new session.
    pub(super) fn follow(&self, old_session: &str, session_id: &str) {
        let mut entries = lock(&self.entries);
        let old_hash = entries.sessions.hasher().hash_one(old_session);
        entries.sessions.remove(&old_hash);
        if let Some(conversation) = entries.by_session.remove(old_session) {
            entries.by_session.insert(session_id.to_owned(), conversation);
        }
    }

    /// Returns what was kept before, for the caller to drop.
    pub(super) fn keep(&self, key: &str, session_id: &str, kept: Option<Kept>) -> Option<Kept> {
        let mut entries = lock(&self.entries);
        let session = entries.sessions.hasher().hash_one(session_id);
        match kept {
            Some(kept) if entries.closed.is_some() => Some(kept),
            Some(kept) => {
                let known = entries.kept.get_key_value(key).map(|(key, _)| key.clone());
                let key = known.unwrap_or_else(|| key.into());
                entries.sessions.insert(session, key.clone());
                entries.kept.insert(key, kept)
            }
            None => {
                entries.sessions.remove(&session);
                entries.kept.remove(key)
            }
        }
    }

    pub(super) fn has_kept_any(&self) -> bool {
        !lock(&self.entries).kept.is_empty()
    }

    /// Takes a conversation out, unless a later one has its key by now.
    pub(super) fn remove(&self, conversation: &Conversation, session_id: &str) {
        let is_it = |other: &Weak<Conversation>| std::ptr::eq(other.as_ptr(), conversation);
        let Entries { by_key, by_session, .. } = &mut *lock(&self.entries);
        for (map, name) in [(by_key, conversation.key()), (by_session, session_id)] {
            if map.get(name).is_some_and(is_it) {
                map.remove(name);
            }
        }
    }

    /// Takes no more conversations, and lets go of the handlers, which may own handles.
    pub(super) fn close(&self, why: &Error) {
        let mut entries = lock(&self.entries);
        entries.closed.get_or_insert_with(|| why.clone());
        entries.sessions.clear();
        let kept = std::mem::take(&mut entries.kept);
        drop(entries);
        drop(kept);
    }
}
