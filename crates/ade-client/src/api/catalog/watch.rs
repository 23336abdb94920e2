//! Change streams. The runtime pushes nothing of this, so each one polls for as long as it exists.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::feed::{Feed, Item};
use crate::setup::Context;
use crate::{Result, Subscription};

/// Yields each result of `read` that `is_news` beside the one before.
pub(super) fn changes<T, F>(
    context: &Arc<Context>,
    scope: &'static str,
    read: fn(Arc<Context>) -> F,
    is_news: fn(Option<&T>, &T) -> bool,
) -> Subscription<T>
where
    T: Item + Send + Sync + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let mut feed = Feed::default();
    let stop = CancellationToken::new();
    let subscription = feed.subscribe(|_| true).holding(stop.clone().drop_guard());
    let polling = context.clone();
    context.hub.spawn(stop.run_until_cancelled_owned(async move {
        let mut last = None;
        loop {
            let refreshed = polling.catalog.refreshed.notified();
            match read(polling.clone()).await {
                Ok(now) => {
                    if is_news(last.as_ref(), &now) {
                        feed.publish(&now);
                    }
                    last = Some(now);
                }
                // An outage has been reported once, and would crowd all else out of the record.
                Err(_) if polling.hub.link_now().is_none() => {}
                Err(error) => polling.hub.report(scope, &error),
            }
            tokio::select! {
                () = refreshed => {}
                () = tokio::time::sleep(polling.defaults.poll_interval) => {}
            }
        }
    }));
    subscription
}
