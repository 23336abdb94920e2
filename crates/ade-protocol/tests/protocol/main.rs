//! The crate as its users see it.
//!
//! Run these again with `--features serde_json/arbitrary_precision`, which any crate in a host's
//! build may turn on.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod actions;
mod calls;
mod decoding;
mod estimates;
mod folds;
mod framing;
mod literal;
mod properties;
mod rows;
mod rows_of_requests;
mod stitching;
mod support;
mod usage;
