//! `ade-chat`, run as a user runs it.

mod commands;
mod input;
mod keeping;
pub(crate) mod program;
mod send;
mod sharing;
mod terminal;

use ade_e2e::Scenario;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let topics = [
        send::scenarios,
        commands::scenarios,
        input::scenarios,
        keeping::scenarios,
        sharing::scenarios,
        terminal::scenarios,
    ];
    topics.into_iter().flat_map(|topic| topic()).collect()
}
