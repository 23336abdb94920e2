//! What a client knows of its temporary threads: which still have a handle, and which are going.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use ade_store::{Marks, Owner};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::util::lock;
use crate::{Error, Result};

/// Each erasure may start a program of the provider's.
pub(crate) const ERASING_AT_ONCE: usize = 4;

/// Shared by the handles on a temporary thread. Its drop only wakes the task that erases that.
pub(crate) type Lease = Arc<DropGuard>;

pub(crate) struct Leases {
    /// Fires when every lease is to end, since the client is.
    pub(crate) ending: CancellationToken,
    /// One for each temporary thread, and one for each ended client that has left some.
    pub(crate) tasks: TaskTracker,
    pub(crate) erasing: Semaphore,
    /// Why a thread could not be erased at the client's end.
    pub(crate) failure: Mutex<Option<Error>>,
    held: Mutex<HashMap<String, Weak<DropGuard>>>,
    owner: Mutex<Option<Arc<Owner>>>,
}

impl Leases {
    pub(super) fn new() -> Self {
        Self {
            ending: CancellationToken::new(),
            tasks: TaskTracker::new(),
            erasing: Semaphore::new(ERASING_AT_ONCE),
            failure: Mutex::default(),
            held: Mutex::default(),
            owner: Mutex::default(),
        }
    }

    /// Marks a new key as this client's. This blocks.
    pub(crate) fn new_key(&self, marks: &Marks) -> Result<String> {
        let known = lock(&self.owner).clone();
        let owner = match known {
            Some(owner) => owner,
            None => {
                let new = Arc::new(marks.new_owner().map_err(Error::store)?);
                let owner = lock(&self.owner).get_or_insert(new.clone()).clone();
                if !Arc::ptr_eq(&owner, &new) {
                    new.resign().map_err(Error::store)?;
                }
                owner
            }
        };
        marks.add(&owner).map_err(Error::store)
    }

    /// The first lease on `key`, and what fires at its end.
    pub(crate) fn grant(&self, key: &str) -> (Lease, CancellationToken) {
        let ended = self.ending.child_token();
        let (lease, mut held) = (Arc::new(ended.clone().drop_guard()), lock(&self.held));
        held.retain(|_, lease| lease.strong_count() > 0);
        held.insert(key.to_owned(), Arc::downgrade(&lease));
        (lease, ended)
    }

    pub(crate) fn share(&self, key: &str) -> Option<Lease> {
        lock(&self.held).get(key)?.upgrade()
    }

    /// Once the result is dropped, any client's start erases what is left.
    pub(crate) fn give_up(&self) -> Option<Arc<Owner>> {
        lock(&self.owner).take()
    }
}
