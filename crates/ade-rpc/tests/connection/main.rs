//! A connection against a server in the same process.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "helpers of tests")]

mod calls;
mod ending;
mod reading;
mod server;
