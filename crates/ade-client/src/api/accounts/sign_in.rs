//! A sign-in that is under way. The runtime pushes nothing of it, so a task polls.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::account::{Account, SignInState, SignInStatus};
use ade_protocol::host;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{call, find};
use crate::api::Ade;
use crate::connection::{Hub, unreadable};
use crate::feed::{Feed, Item};
use crate::util::{lock, not_blank};
use crate::{Error, Result, Subscription};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The runtime gives one up sooner by itself.
const LONGEST_SIGN_IN: Duration = Duration::from_secs(30 * 60);
const FAILURES_IN_A_ROW: u32 = 5;

impl Item for SignInStatus {}

/// A sign-in that is under way. Clones share it, and dropping the last of them cancels it.
///
/// Show the user the [`url`](SignInStatus::url) and any [`device_code`](SignInStatus::device_code).
/// While it is [`awaiting_code`](SignInStatus::awaiting_code), ask for the code that the page gives.
#[derive(Clone)]
#[must_use = "dropping a sign-in cancels it"]
pub struct SignIn {
    ade: Ade,
    shared: Arc<Shared>,
    _wanted: Arc<DropGuard>,
}

struct Shared {
    progress: Mutex<Progress>,
    /// Has the task look now.
    stirred: Notify,
    unwanted: CancellationToken,
    ended: CancellationToken,
}

struct Progress {
    status: SignInStatus,
    feed: Feed<SignInStatus>,
    outcome: Option<Result<Account>>,
}

impl SignIn {
    pub(super) async fn begin(ade: &Ade, id: &str, by_device: bool) -> Result<Self> {
        let (its_ade, args) =
            (ade.clone(), json!({"id": id, "deviceAuth": by_device.then_some(true)}));
        find(ade.hub(), id).await?;
        // If the caller has gone by then, dropping the handle cancels it.
        let starting = async move {
            let (hub, unwanted) = (its_ade.hub().clone(), CancellationToken::new());
            let status = status_of(&hub, ("loginStart", args)).await?;
            let progress = Mutex::new(Progress { status, feed: Feed::default(), outcome: None });
            let (_wanted, (stirred, ended)) =
                (unwanted.clone().drop_guard().into(), <_>::default());
            let shared = Arc::new(Shared { progress, stirred, unwanted, ended });
            let ending = Ending(shared.clone());
            its_ade.hub().spawn(async move {
                let outcome = ending.0.follow(&hub).await;
                lock(&ending.0.progress).outcome = Some(outcome);
                drop(ending);
            });
            Ok(Self { ade: its_ade, shared, _wanted })
        };
        ade.hub().uninterrupted(starting).await
    }

    /// How far it has got.
    pub fn status(&self) -> SignInStatus {
        self.shared.status()
    }

    /// The present status, and then each change. The last one [has ended](SignInStatus::has_ended).
    pub fn changes(&self) -> Subscription<SignInStatus> {
        let Progress { status, feed, .. } = &mut *lock(&self.shared.progress);
        feed.subscribe(|_| true).beginning_with(status.clone())
    }

    /// Gives the provider the code that its page has shown to the user.
    ///
    /// # Errors
    ///
    /// `invalid_option` for a blank code; `disposed` once the sign-in has ended.
    pub async fn submit_code(&self, code: &str) -> Result<()> {
        let (code, status) = (not_blank("the code", code)?, self.status());
        if status.has_ended() {
            return Err(Error::new(ErrorCode::Disposed, "the sign-in has ended; begin another"));
        }
        let submit = ("loginSubmitCode", json!({"loginId": status.login_id, "code": code}));
        let submitted = call::<host::Accounts, IgnoredAny>(self.ade.hub(), submit, "").await;
        self.shared.stirred.notify_one();
        submitted.map(drop).map_err(|error| error.without(code))
    }

    /// Gives it up, and waits until the runtime has been told. One that has ended stays as it is.
    pub async fn cancel(&self) {
        self.shared.unwanted.cancel();
        self.shared.ended.cancelled().await;
    }

    /// Waits for the end, and gives the account.
    ///
    /// # Errors
    ///
    /// `sign_in_failed` if it has failed, was cancelled or has expired, or its runtime has restarted;
    /// `disposed`.
    ///
    /// # Cancel safety
    ///
    /// Cancel safe: the sign-in goes on.
    pub async fn finish(&self) -> Result<Account> {
        self.shared.ended.cancelled().await;
        lock(&self.shared.progress).outcome.clone().unwrap_or_else(|| Err(Error::disposed()))
    }
}

async fn status_of(hub: &Hub, action: (&'static str, Value)) -> Result<SignInStatus> {
    let status: SignInStatus = call::<host::Accounts, _>(hub, action, "login").await?;
    Some(status).filter(|it| !it.login_id.is_empty()).ok_or_else(|| unreadable("login"))
}

impl Shared {
    fn status(&self) -> SignInStatus {
        lock(&self.progress).status.clone()
    }

    fn note(&self, status: SignInStatus) {
        let mut progress = lock(&self.progress);
        if progress.status != status && !progress.status.has_ended() {
            progress.feed.publish(&status);
            progress.status = status;
        }
    }

    /// Gives it an end that the runtime has not.
    fn end_as(&self, state: SignInState, message: Option<String>) {
        let mut status = self.status();
        (status.state, status.message, status.awaiting_code) = (state, message, false);
        self.note(status);
    }

    async fn follow(&self, hub: &Hub) -> Result<Account> {
        let of_login = json!({"loginId": self.status().login_id});
        let (state, why) = match self.unwanted.run_until_cancelled(self.poll(hub, &of_login)).await
        {
            Some(Ok(())) => (SignInState::Succeeded, None),
            Some(Err(why)) => (SignInState::Failed, Some(why)),
            None => (SignInState::Cancelled, None),
        };
        // The provider's program would go on waiting for the user.
        if let Some(link) = hub.link_now().filter(|_| !self.status().has_ended()) {
            let cancel =
                link.host_call::<host::Accounts, IgnoredAny>(("loginCancel", of_login), "");
            cancel.await.err().inspect(|error| hub.report("accounts.signIn", error));
        }
        self.end_as(state, why);

        let SignInStatus { state, message, instance_id, .. } = self.status();
        if state != SignInState::Succeeded {
            let why = message.map(|why| format!(": {}", why.trim_end_matches('.')));
            let message =
                format!("the sign-in ended as `{state}`{}; begin another", why.unwrap_or_default());
            return Err(Error::new(ErrorCode::SignInFailed, message));
        }
        let refresh = ("refresh", json!({"instanceId": instance_id}));
        let refreshed = call::<host::Accounts, IgnoredAny>(hub, refresh, "").await;
        refreshed.err().inspect(|error| hub.report("accounts.refresh", error));
        find(hub, &instance_id).await
    }

    /// Returns once the runtime says that it has ended, or with the reason why it never will.
    async fn poll(&self, hub: &Hub, of_login: &Value) -> Result<(), String> {
        let (epoch, deadline) = (hub.epoch(), Instant::now() + LONGEST_SIGN_IN);
        let (mut pause, mut failures) = (FIRST_PAUSE, 0);
        while !self.status().has_ended() {
            pause = tokio::select! {
                () = sleep(pause) => pause.mul_f32(1.5).min(LONGEST_PAUSE),
                () = self.stirred.notified() => FIRST_PAUSE,
            };
            match status_of(hub, ("loginStatus", of_login.clone())).await {
                _ if hub.epoch() != epoch => return Err("the runtime has restarted".into()),
                Ok(status) if !status.has_ended() && Instant::now() > deadline => {
                    return Err("it has taken half an hour".into());
                }
                Ok(status) => {
                    failures = 0;
                    self.note(status);
                }
                Err(error) if failures + 1 == FAILURES_IN_A_ROW => return Err(error.to_string()),
                Err(error) => {
                    failures += 1;
                    tracing::debug!(%error, "could not ask about a sign-in");
                }
            }
        }
        Ok(())
    }
}

/// Ends the streams and the waits with the task, which the client's end drops.
struct Ending(Arc<Shared>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.end_as(SignInState::Cancelled, None);
        lock(&self.0.progress).feed.end();
        self.0.ended.cancel();
    }
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SignInStatus { instance_id, state, .. } = self.status();
        f.debug_struct("SignIn").field("account", &instance_id).field("state", &state).finish()
    }
}
