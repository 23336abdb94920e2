//! A provider reads its rules when it starts. Its launcher stamps it with those that it has read.

use std::time::{Duration, Instant};

use ade_runtime::Running;

use super::Binding;
use super::processes::with_processes;
use crate::Result;

const LAUNCH_LIMIT: Duration = Duration::from_secs(10);

pub(super) fn stamp_of(provider: &Running) -> Option<&str> {
    provider.variable("ADESDK_RULES")?.to_str()
}

/// Ends an idle provider that has other rules. The runtime starts it again for the next turn.
pub(super) async fn end_if_stale(thread: &Binding, stamp: &str) -> Result<()> {
    let deadline = Instant::now() + LAUNCH_LIMIT;
    loop {
        let (stamp, is_late) = (stamp.to_owned(), Instant::now() >= deadline);
        let is_settled = with_processes(thread, move |_, providers| {
            let is_stale = |it: &&Running| stamp_of(it).map_or(is_late, |its| its != stamp);
            providers.iter().filter(is_stale).for_each(Running::kill_provider);
            Some(is_late || providers.iter().all(|it| stamp_of(it).is_some()))
        });
        if is_settled.await? != Some(false) {
            return Ok(());
        }
        // A launcher that has yet to become its provider may have read either rules.
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Whether the thread's provider is seen to run under these rules.
pub(super) async fn runs_under(thread: &Binding, stamp: String) -> Result<bool> {
    with_processes(thread, move |_, providers| {
        !providers.is_empty() && providers.iter().all(|it| stamp_of(it) == Some(&stamp))
    })
    .await
}
