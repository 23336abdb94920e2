//! Opening, configuring, switching and storing threads.

mod attachments;
mod commands;
mod configuration;
mod failing_servers;
mod idle;
mod lifecycle;
pub(crate) mod mcp;
mod opening;
mod refusals;
mod released;
mod store;
pub(crate) mod support;
mod surroundings;
mod switching;
mod temporary;

use ade_e2e::Scenario;

pub(crate) use self::attachments::PNG;
pub(crate) use self::mcp::STDIO_SERVER;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let topics = [
        attachments::scenarios(),
        commands::scenarios(),
        configuration::scenarios(),
        failing_servers::scenarios(),
        idle::scenarios(),
        lifecycle::scenarios(),
        mcp::scenarios(),
        opening::scenarios(),
        refusals::scenarios(),
        released::scenarios(),
        store::scenarios(),
        surroundings::scenarios(),
        switching::scenarios(),
        temporary::scenarios(),
    ];
    topics.into_iter().flatten().collect()
}
