//! A thread's working directory can be deleted at any time, and no provider says so plainly.

use ade_confine::Folders;
use ade_protocol::ErrorCode;

use super::Binding;
use crate::util::blocking;
use crate::{Error, Result};

/// Makes the folder again if it is gone, and says whether it was.
pub(super) async fn restore(thread: &Binding) -> Result<bool> {
    let Some(cwd) = thread.facts().record.cwd.clone() else { return Ok(false) };
    let folders = Folders::of(&thread.context.hub.home, &thread.key);
    blocking(move || folders.restore_cwd(&cwd).map_err(Error::disk)).await
}

/// Makes a call that may start the provider, and that has to go even if there is no folder.
pub(crate) async fn in_folder<T>(
    thread: &Binding,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Err(no_folder) = restore(thread).await else { return call.await };
    thread.context.hub.report("cwd", &no_folder);
    call.await.map_err(|error| match error.code() {
        ErrorCode::RpcError => no_folder.caused_by(error),
        _ => error,
    })
}
