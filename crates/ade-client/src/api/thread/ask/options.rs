//! What a host can set for a typed answer, and what it gets back.

use std::fmt::{self, Display};
use std::sync::Arc;

use ade_protocol::transcript::Reply;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

type Check<T> = Arc<dyn Fn(T) -> BoxFuture<'static, Result<T, String>> + Send + Sync>;

/// How [`Thread::ask_with`](crate::Thread::ask_with) gets a `T`.
#[must_use]
pub struct AskOptions<T> {
    pub(super) tries: u32,
    pub(super) check: Option<Check<T>>,
}

impl<T> AskOptions<T> {
    /// Three tries, and no check but the type's own.
    pub fn new() -> Self {
        Self { tries: 3, check: None }
    }

    /// How many turns the model gets, the first included. At least one.
    pub fn tries(self, tries: u32) -> Self {
        Self { tries, ..self }
    }

    /// Adds a check of an answer that fits the type. It hands the answer on, or gives a complaint,
    /// with which the model is asked again. Checks run in the order in which they were added.
    pub fn check<F, E>(self, check: impl Fn(T) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        E: Display,
        T: Send + 'static,
    {
        let (earlier, check) = (self.check, Arc::new(check));
        let all = move |mut value| {
            let (earlier, check) = (earlier.clone(), check.clone());
            async move {
                if let Some(earlier) = earlier {
                    value = earlier(value).await?;
                }
                check(value).await.map_err(|complaint| complaint.to_string())
            }
            .boxed()
        };
        Self { check: Some(Arc::new(all)), ..self }
    }
}

impl<T> Default for AskOptions<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for AskOptions<T> {
    fn clone(&self) -> Self {
        Self { tries: self.tries, check: self.check.clone() }
    }
}

impl<T> fmt::Debug for AskOptions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AskOptions").field("tries", &self.tries).finish_non_exhaustive()
    }
}

/// A typed answer, with the reply that it was read from.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Answered<T> {
    /// The answer.
    pub value: T,
    /// The reply of the last try. Its usage is that turn's alone.
    pub reply: Reply,
}
