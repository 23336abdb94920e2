//! Permissions, hooks and limits hold on every provider. Each is judged by its effect.

mod consent;
mod hooks;
mod older;
mod support;
mod table;
mod tightening;

use ade_e2e::Scenario;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let topics = [
        table::scenarios,
        consent::scenarios,
        hooks::scenarios,
        tightening::scenarios,
        older::scenarios,
    ];
    topics.into_iter().flat_map(|topic| topic()).collect()
}
