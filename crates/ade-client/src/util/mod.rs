//! Small pieces that every layer uses.

mod lanes;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

/// Has an `async fn` return a boxed future. Otherwise its state is a part of each caller's, and its
/// code is compiled again beside each, in the host's crates too. It is for the large and much used.
pub(crate) use async_recursion::async_recursion as boxed;

pub(crate) use self::lanes::blocking;
use crate::{Error, Result};

/// Gives a [`Stream`](futures_core::Stream) an inherent `next`, so that readers import no trait.
macro_rules! inherent_next {
    ($item:ty) => {
        /// The next item, or `None` at the end.
        ///
        /// # Cancel safety
        ///
        /// Cancel safe: a dropped call loses no item.
        pub async fn next(&mut self) -> Option<$item> {
            futures_util::StreamExt::next(self).await
        }
    };
}

/// No code panics while it holds one of our locks, so poison carries no news.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The time as the runtime writes it.
pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

/// `text` trimmed, or an error that calls it `what`.
pub(crate) fn not_blank<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    match text.trim() {
        "" => Err(Error::invalid(format!("{what} is blank; give it some text"))),
        text => Ok(text),
    }
}

/// The runtime writes a missing value as an empty string as often as it leaves it out.
pub(crate) fn not_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// A number that no other call gives, and that nobody outside can foresee.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
