//! A scriptable stand-in for the ADE agent runtime, for tests.

mod cue;

pub use cue::{Cue, Delta};
