//! The calls that only the client which has started the runtime may make.

use ade_protocol::ErrorCode;
use ade_protocol::host::{Domain, HostCall, unwrapped};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Link;
use crate::{Error, Result};

impl Link {
    /// The error for a runtime that has no accounts.
    pub(crate) fn no_accounts(&self) -> Error {
        let message = format!(
            "{}, or sign in with the provider's own command (`codex login`, `claude auth login`, \
             `opencode auth login`) or a variable such as `OPENAI_API_KEY`",
            self.unsupported("manages no accounts, keys or presets")
        );
        Error::new(ErrorCode::Unsupported, message)
    }

    /// Refuses an action that the runtime lacks, or would not take from this client.
    pub(crate) fn require_hosting<D: Domain>(&self, action: &str) -> Result<()> {
        let features = &self.handshake.capabilities;
        match D::actions(features) {
            [] => Err(self.no_accounts()),
            all if !all.iter().any(|listed| listed == action) => {
                Err(self.unsupported(&format!("has no `{action}` in `{}`", D::METHOD)))
            }
            _ if self.child.is_none() && !features.hostless => Err(Error::new(
                ErrorCode::Unsupported,
                "only the client that has started the runtime may manage its accounts; use that \
                 client, or end it",
            )),
            _ => Ok(()),
        }
    }

    /// Gives the `member` of the answer.
    pub(crate) async fn host_call<D: Domain, T: DeserializeOwned>(
        &self,
        (action, args): (&'static str, Value),
        member: &str,
    ) -> Result<T> {
        self.require_hosting::<D>(action)?;
        let answer = self.request(&HostCall::<D>::new(action, args)).await?;
        // A parser's message could quote anything that the answer holds.
        serde_json::from_value(unwrapped(answer, member)).map_err(|_| unreadable(member))
    }
}

pub(crate) fn unreadable(what: &str) -> Error {
    let message = format!("the runtime's answer has no readable `{what}`; check its version");
    Error::new(ErrorCode::ProtocolError, message)
}
