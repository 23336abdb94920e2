//! Erases a key, with every session that it has had.

use ade_confine::Erasure;
use ade_store::Store;
use futures_util::future::OptionFuture;

use super::Client;
use crate::setup::onward::{delete_session, discard_spare, lock_archive};
use crate::setup::recorded;
use crate::util::blocking;
use crate::{ClientEvent, Error, ErrorKind, Result, ThreadChange};

/// The caller holds the key's lock.
pub(crate) async fn delete(client: &Client, key: String) -> Result<()> {
    let (context, hub) = (&*client.context, client.hub());
    // A thread that is being bound would take its deleted session for a lost one.
    let live = client.registry.get(&key);
    let _turn = OptionFuture::from(live.as_ref().map(|it| it.thread.turn.lock())).await;
    let stored = async || context.disk.record(&key).await?.ok_or_else(|| Error::no_thread(&key));
    stored().await?;
    // Another client that was moving the key on would store it again.
    let archivist = lock_archive(context, &key).await?;
    let (record, link) = (stored().await?, hub.link().await?);

    let (its_link, its_key, session_id) = (link.clone(), key.clone(), record.session_id.clone());
    let take_stock =
        move || Erasure::of(&its_link.site, &its_key, &session_id).map_err(Error::disk);
    let erasure = blocking(take_stock).await?;
    match discard_spare(context, &key, &archivist, Some(&record.session_id)).await {
        // A damaged list must not keep a thread from being deleted.
        Err(error) if error.kind() == ErrorKind::DamagedStore => hub.report("delete", &error),
        outcome => outcome?,
    }
    delete_session(context, &record.session_id).await?;
    client.retire(&key, &record.session_id).await;
    // The key goes last, so that a delete that fails can be repeated.
    let its_key = key.clone();
    let shared = hub.home.workspaces_dir();
    let erase = move || {
        link.site.forget_last_words(record.cwd.as_ref().unwrap_or(&shared), &recorded(&record))?;
        erasure.carry_out(&link.site, &its_key, record.cwd.as_deref())
    };
    blocking(move || erase().map_err(Error::disk)).await?;
    context.disk.at(&key, Store::remove).await?;
    hub.emit(ClientEvent::ThreadLifecycle { key, change: ThreadChange::Deleted });
    Ok(())
}
