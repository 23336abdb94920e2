//! The crate against stand-in programs and loopback servers. Needs only `/bin/sh`.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

#[cfg(feature = "download")]
mod download;
mod ending;
mod environment;
mod ownership;
#[cfg(feature = "download")]
mod release;
mod resolution;
mod roles;
mod starting;
mod support;
