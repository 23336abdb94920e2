//! Keeps a provider waiting for a slow call. Claude and OpenCode give up on a silent server, unless
//! they were started with other settings, which only a runtime of our own can see to.

use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;

/// Well inside the 60 s that they wait.
const INTERVAL: Duration = Duration::from_secs(20);

/// Awaits `call`, and reports progress meanwhile if the request has asked for that.
pub(crate) async fn during<T>(
    call: impl Future<Output = T>,
    request: &RequestContext<RoleServer>,
) -> T {
    let Some(token) = request.meta.get_progress_token() else { return call.await };
    let mut call = std::pin::pin!(call);
    let mut waited = Duration::ZERO;
    loop {
        if let Ok(outcome) = tokio::time::timeout(INTERVAL, &mut call).await {
            return outcome;
        }
        waited += INTERVAL;
        let progress = ProgressNotificationParam::new(token.clone(), waited.as_secs_f64());
        if request.peer.notify_progress(progress).await.is_err() {
            // The provider has hung up.
            request.ct.cancel();
        }
    }
}
