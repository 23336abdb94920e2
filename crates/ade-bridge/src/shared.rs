//! What all the views of a bridge share.

use std::sync::{Arc, Mutex};

use ade_client::{Ade, Result};
use tokio_util::sync::CancellationToken;

use crate::hooks::Hooks;
use crate::lock;
use crate::wire::disposed;

pub(crate) struct Shared {
    pub(crate) hooks: Hooks,
    pub(crate) closed: CancellationToken,
    /// Each client is in an `Arc` of its own, by which a session tells that it was replaced.
    client: Mutex<Option<Arc<Ade>>>,
}

impl Shared {
    pub(crate) fn new(ade: Ade, hooks: Hooks) -> Self {
        Self { hooks, closed: CancellationToken::new(), client: Mutex::new(Some(Arc::new(ade))) }
    }

    pub(crate) fn client(&self) -> Result<Arc<Ade>> {
        lock(&self.client).clone().ok_or_else(disposed)
    }

    pub(crate) fn replace_client(&self, ade: Ade) {
        let _old = lock(&self.client).as_mut().map(|old| std::mem::replace(old, Arc::new(ade)));
    }

    pub(crate) fn take_client(&self) -> Option<Arc<Ade>> {
        lock(&self.client).take()
    }
}
