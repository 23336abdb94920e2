//! The mock, as a client sees it on a raw connection.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "test helpers fail by panicking")]

mod current;
mod faults;
mod history;
#[cfg(unix)]
mod program;
mod raw;
mod replies;
mod turns;
