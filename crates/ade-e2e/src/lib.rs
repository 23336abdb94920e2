//! The test laboratory: the real runtime and providers, run offline against a scripted model.
//!
//! [`Sandbox`] runs a program cut off from the machine. Inside it, each [`Lab`] prepares one
//! [`Backend`] for a client to start, and [`suite`] runs scenarios on labs.
#![allow(clippy::print_stderr, reason = "the lab reports progress and warnings to a person")]

mod backend;
mod disk;
pub mod install;
mod json;
mod lab;
pub mod model;
pub mod raw;
mod relay;
pub mod sandbox;
pub mod service;
mod site;
pub mod soak;
pub mod suite;

pub use backend::{Agent, Backend, Backends, Runtime};
pub use disk::SmallDisk;
pub use lab::{Lab, Process};
pub use relay::Relay;
pub use sandbox::Sandbox;
pub use site::Site;
pub use suite::{Scenario, skip};
