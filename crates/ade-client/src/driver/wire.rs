//! The connection that a decision was made for. A call on it never goes out on a later one.

use std::sync::Arc;

use ade_protocol::action::Action;

use crate::connection::Link;
use crate::setup::Binding;
use crate::{Error, Result};

pub(super) struct Wire<'a>(pub(super) &'a Binding, pub(super) Option<Arc<Link>>);

impl Wire<'_> {
    pub(super) async fn call<A: Action>(&self, action: &A) -> Result<A::Output> {
        let Self(thread, link) = self;
        let link = link.as_ref().filter(|link| !link.is_closed());
        let link = link.ok_or_else(|| Error::offline().unsent(true))?;
        let answer = link.call(Some(&thread.session_id()), action).await;
        thread.context.hub.take_events(link).await;
        answer.map_err(|error| thread.explain(error))
    }

    pub(super) async fn call_listed<A: Action>(&self, action: &A) -> Result<A::Output> {
        self.1.as_ref().map(|link| link.require::<A>()).transpose()?;
        self.call(action).await
    }
}
