//! A typed async function behind an untyped face.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::MAX_NAME_LEN;
use crate::output::Content;
use crate::schema::{Form, offer};
use crate::{Error, IntoToolOutput, ToolContext};

/// What the model gets, as a result or as an error.
pub(crate) type Outcome = Result<Content, String>;

type Run = dyn Fn(Value, ToolContext) -> BoxFuture<'static, Outcome> + Send + Sync;

/// A function that the agent can call.
#[derive(Clone)]
pub struct Tool {
    name: String,
    pub(crate) description: String,
    pub(crate) schema: Arc<Map<String, Value>>,
    /// Why no provider can be offered its arguments.
    flaw: Option<String>,
    pub(crate) run: Arc<Run>,
    pub(crate) time_limit: Option<Duration>,
    needs_consent: bool,
}

impl Tool {
    /// Makes a tool of an `async fn`, or of a closure that returns a future.
    ///
    /// The model sees `description` and the schema of `A`, with the doc comments of its fields. A
    /// result that is a string reaches it as plain text, a [`ToolOutput`](crate::ToolOutput) as
    /// text and images, and any other as JSON. An `Err`, arguments that are not an `A`, and a panic
    /// reach it as a tool error. An `A` that is no struct is offered as the field `value`.
    ///
    /// To derive `JsonSchema` with no `schemars` dependency of your own, import the module along
    /// with the trait: `use ade_sdk::schemars::{self, JsonSchema};`.
    ///
    /// A future cannot borrow from the closure that made it, so an `async` closure cannot use what
    /// it captures. Give each call a clone of your state:
    /// `move |order, call| cancel_order(order, call, shop.clone())`.
    pub fn new<A, R, E, F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: F,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: IntoToolOutput,
        E: Display,
        F: Fn(A, ToolContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, E>> + Send + 'static,
    {
        let ((schema, form), flaw) = match offer::<A>() {
            Ok(offered) => (offered, None),
            Err(flaw) => ((Map::new(), Form::Fields), Some(flaw)),
        };
        let run = move |arguments: Value, context| -> BoxFuture<'static, Outcome> {
            let call = (form.argument_in(arguments))
                .and_then(|it| serde_path_to_error::deserialize(it).map_err(|it| it.to_string()))
                .map(|arguments| function(arguments, context))
                .map_err(|error| format!("invalid arguments: {error}"));
            Box::pin(async move {
                let call = call?;
                // The alternate form has the causes of an `anyhow` error.
                let result = call.await.map_err(|error| format!("{error:#}"))?;
                result.into_content().map_err(|flaw| format!("the tool ran, but {flaw}"))
            })
        };
        Self {
            name: name.into(),
            description: description.into(),
            schema: Arc::new(schema),
            flaw,
            run: Arc::new(run),
            time_limit: None,
            needs_consent: false,
        }
    }

    /// The name that the model calls it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Cancels a call that has run this long, and gives the model a tool error. The wait for consent
    /// does not count. Without this, a call takes as long as it needs.
    #[must_use]
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.time_limit = Some(limit);
        self
    }

    /// Has each call raise a request with its arguments, whatever the thread's permissions allow. The
    /// function runs only for a call that was accepted.
    ///
    /// The client then has to see all of the thread's calls, as it does for `before_tool`.
    #[must_use]
    pub fn require_consent(mut self) -> Self {
        self.needs_consent = true;
        self
    }

    /// Whether it [requires consent](Self::require_consent).
    #[doc(hidden)]
    pub fn needs_consent(&self) -> bool {
        self.needs_consent
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Checks that providers will accept these as the tools of one thread.
///
/// # Errors
///
/// For the first tool with an invalid or repeated name, or whose arguments cannot be offered.
pub fn check_tools(tools: &[Tool]) -> Result<(), Error> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let mut seen = HashSet::new();
    for tool in tools {
        let name = tool.name.clone();
        if !(1..=MAX_NAME_LEN).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return Err(Error::InvalidName { name });
        }
        if !seen.insert(name.to_ascii_lowercase()) {
            return Err(Error::RepeatedName { name });
        }
        if let Some(reason) = tool.flaw.clone() {
            return Err(Error::UnfitArguments { name, reason });
        }
    }
    Ok(())
}
