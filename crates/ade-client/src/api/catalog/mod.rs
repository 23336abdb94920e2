//! The providers and models that the runtime knows of.

mod models;
mod providers;
mod watch;

pub use self::models::{Model, ModelFilter, Models, pick_default_model};
pub use self::providers::{ProviderStatus, ProviderStatuses, Providers, StatusSource};
