//! Deletes the sessions that a key has left, or that it never came to have.

use std::sync::Arc;

use ade_machine::troubles;
use ade_protocol::action::{Action, Delete};
use ade_store::Archivist;

use crate::setup::Context;
use crate::util::{blocking, boxed};
use crate::{Error, Result};

/// While this is held, no other client moves the key to another session.
#[boxed]
pub(crate) async fn lock_archive(context: &Context, key: &str) -> Result<Arc<Archivist>> {
    context.disk.at(key, |store, key| store.archive(key).lock()).await.map(Arc::new)
}

/// Has the runtime delete a session. One that is gone already is no error.
pub(crate) async fn delete_session(context: &Context, session_id: &str) -> Result<()> {
    let link = context.hub.link().await?;
    match link.call(Some(session_id), &Delete::new()).await {
        Err(error) if error.is_absence_of(session_id) => Ok(()),
        Err(error) if troubles::is_of_other_home(&error.to_string()) => {
            let session_id = session_id.to_owned();
            blocking(move || link.site.erase_orphan(&session_id).map_err(Error::disk)).await
        }
        verdict => Error::from_verdict(Delete::NAME, verdict?).map(drop),
    }
}

/// Deletes all that are noted as spare, but for the one to `keep`.
#[boxed]
pub(crate) async fn discard_spare(
    context: &Context,
    key: &str,
    archivist: &Arc<Archivist>,
    keep: Option<&str>,
) -> Result<()> {
    let spare = context.disk.at(key, |store, key| store.archive(key).sessions()).await?.spare;
    if spare.is_empty() {
        return Ok(());
    }
    for session_id in spare.into_iter().filter(|id| Some(id.as_str()) != keep) {
        delete_session(context, &session_id).await?;
        let link = context.hub.link().await?;
        blocking(move || link.site.forget_plan(&session_id).map_err(Error::disk)).await?;
    }
    let (archivist, key, keep) = (archivist.clone(), key.to_owned(), keep.map(str::to_owned));
    let note = move || {
        archivist.note(&key, |sessions| {
            sessions.spare.clear();
            sessions.pasts.retain(|id, _| Some(id) == keep.as_ref());
        })
    };
    blocking(move || note().map_err(Error::store)).await
}

/// Finishes what a client has left undone that died while the key went on.
pub(crate) async fn tidy(context: &Context, key: &str) -> Result<()> {
    if context.disk.at(key, |store, key| store.archive(key).sessions()).await?.spare.is_empty() {
        return Ok(());
    }
    let archivist = lock_archive(context, key).await?;
    let present = context.disk.record(key).await?.map(|record| record.session_id);
    discard_spare(context, key, &archivist, present.as_deref()).await
}
