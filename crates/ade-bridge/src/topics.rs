//! What a view can subscribe to.

use ade_client::{Ade, ClientEvent, ProviderStatuses, Result, Thread};
use ade_protocol::Envelope;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde::Serialize;
use serde_json::Value;

use crate::rows::{self, Pager};
use crate::wire::Push;

#[derive(Clone)]
pub(crate) enum Topic {
    Client,
    Providers,
    Thread(String),
    Rows(String),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Body {
    Envelope(Envelope),
    Statuses(ProviderStatuses),
}

impl Topic {
    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Self::Thread(key) | Self::Rows(key) => Some(key),
            Self::Client | Self::Providers => None,
        }
    }

    pub(crate) async fn start(
        &self,
        ade: &Ade,
        id: &str,
        hides_keys: bool,
        thread: impl FnOnce(&str) -> Result<Thread>,
    ) -> Result<(BoxStream<'static, Push>, Option<Pager>)> {
        let id = id.to_owned();
        let pushes = match self.clone() {
            Self::Client => {
                let push = move |event| std::future::ready(client_push(&id, &event, hides_keys));
                ade.events().filter_map(push).boxed()
            }
            Self::Providers => {
                let push = move |statuses| Push::new("providers", &id, Body::Statuses(statuses));
                ade.providers().changes().map(push).boxed()
            }
            Self::Thread(key) => {
                let events = thread(&key)?.events();
                let push = move |one| Push::of_thread("thread", &id, &key, Body::Envelope(one));
                events.map(push).boxed()
            }
            Self::Rows(key) => {
                let (pushes, pager) = rows::follow(thread(&key)?, id).await?;
                return Ok((pushes, Some(pager)));
            }
        };
        Ok((pushes, None))
    }
}

/// Looks for the key in the JSON, so that an event of a later client is gated too.
fn client_push(id: &str, event: &ClientEvent, hides_keys: bool) -> Option<Push> {
    let push = Push::new("client", id, event);
    match serde_json::to_value(event).ok().as_ref().and_then(|all| all["payload"].get("key")) {
        Some(Value::String(key)) => Some(Push { key: Some(key.clone()), ..push }),
        Some(_) if hides_keys => None,
        _ => Some(push),
    }
}
