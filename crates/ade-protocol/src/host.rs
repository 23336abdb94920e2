//! The methods that only the client which has started the runtime may call.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::method::{Features, Method};

/// One of the three groups of such calls.
pub trait Domain: Send + Sync {
    /// Its method's name on the wire.
    const METHOD: &'static str;
    /// The actions that a runtime lists for it.
    fn actions(features: &Features) -> &[String];
}

macro_rules! domains {
    ($($(#[$doc:meta])* $name:ident = $method:literal, $member:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub enum $name {}

        impl Domain for $name {
            const METHOD: &'static str = $method;
            fn actions(features: &Features) -> &[String] {
                &features.$member.actions
            }
        }
    )*};
}

domains! {
    /// Accounts and their sign-ins.
    Accounts = "providerAccounts.call", provider_accounts;
    /// API keys.
    Credentials = "credentials.call", credentials;
    /// Presets.
    Presets = "presets.call", presets;
}

/// Carries an action of a [`Domain`]. `Debug` shows no argument, since one may be a key.
#[derive(Serialize)]
#[serde(bound = "")]
pub struct HostCall<D> {
    action: &'static str,
    args: Value,
    #[serde(skip)]
    domain: PhantomData<D>,
}

impl<D: Domain> HostCall<D> {
    /// The call, less the arguments that are null.
    pub fn new(action: &'static str, mut args: Value) -> Self {
        args.as_object_mut().into_iter().for_each(|all| all.retain(|_, it| !it.is_null()));
        Self { action, args, domain: PhantomData }
    }
}

impl<D: Domain> Method for HostCall<D> {
    const NAME: &'static str = D::METHOD;
    const TIMEOUT: Duration = Duration::from_secs(120);
    type Output = Value;
}

impl<D> fmt::Debug for HostCall<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostCall").field("action", &self.action).finish_non_exhaustive()
    }
}

/// The `member` of an answer. Runtimes give it with and without each of the objects around it.
pub fn unwrapped(answer: Value, member: &str) -> Value {
    let inner = |mut it: Value, name: &str| it.get_mut(name).map(Value::take).unwrap_or(it);
    inner(inner(answer, "result"), member)
}

/// A key on its way to the runtime. `Debug` does not show it.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
