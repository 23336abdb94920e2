//! A provider reads its rules when it starts. Its launcher stamps it with those that it has read.

use ade_runtime::Running;

use super::Binding;
use super::processes::with_processes;
use crate::Result;

fn stamp_of(provider: &Running) -> Option<&str> {
    provider.variable("ADESDK_RULES")?.to_str()
}

/// Ends an idle provider that has other rules. The runtime starts it again for the next turn.
pub(super) async fn end_if_stale(thread: &Binding, stamp: String) -> Result<()> {
    with_processes(thread, move |_, providers| {
        let is_stale = |provider: &&Running| stamp_of(provider).is_some_and(|its| its != stamp);
        providers.iter().filter(is_stale).for_each(Running::kill);
    })
    .await
}

/// Whether the thread's provider is seen to run under these rules.
pub(super) async fn runs_under(thread: &Binding, stamp: String) -> Result<bool> {
    with_processes(thread, move |_, providers| {
        !providers.is_empty() && providers.iter().all(|it| stamp_of(it) == Some(&stamp))
    })
    .await
}
