//! What a view can subscribe to, and the way from there to its queue.

use std::sync::Arc;

use ade_client::{Ade, ClientEvent, ProviderStatuses, Result};
use ade_protocol::Envelope;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::rows::{self, Pager};
use crate::session::Session;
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
        session: &Session,
        ade: &Ade,
        id: &str,
    ) -> Result<(BoxStream<'static, Push>, Option<Pager>)> {
        let id = id.to_owned();
        let pushes = match self.clone() {
            Self::Client => {
                let hides_keys = session.hides_keys();
                let push = move |event| std::future::ready(client_push(&id, &event, hides_keys));
                ade.events().filter_map(push).boxed()
            }
            Self::Providers => {
                let push = move |statuses| Push::new("providers", &id, Body::Statuses(statuses));
                ade.providers().changes().map(push).boxed()
            }
            Self::Thread(key) => {
                let events = session.thread(&key)?.events();
                let push = move |one| Push::of_thread("thread", &id, &key, Body::Envelope(one));
                events.map(push).boxed()
            }
            Self::Rows(key) => {
                let (pushes, pager) = rows::follow(session.thread(&key)?, id).await?;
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

impl Session {
    /// Every push passes the key gate here.
    pub(crate) async fn forward(
        self: Arc<Self>,
        topic: Topic,
        mut pushes: BoxStream<'static, Push>,
        replied: CancellationToken,
        ended: CancellationToken,
    ) {
        replied.cancelled().await;
        while let Some(Push { key, json }) = pushes.next().await {
            if let Some(key) = key
                && !self.allows_key(&key).await.unwrap_or(false)
            {
                // A thread's pushes are of no use with one missing.
                topic.key().inspect(|key| self.release(key));
                match ended.is_cancelled() {
                    true => return,
                    false => continue,
                }
            }
            match json {
                Ok(json) => {
                    if self.pushes.send((json, ended.clone())).await.is_err() {
                        return;
                    }
                }
                Err(error) => tracing::error!(%error, "a push cannot be sent to a view"),
            }
        }
    }
}
