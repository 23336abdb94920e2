//! A stranger's text or repository does no harm. Each guard is judged by its effect.

mod alone;
mod bypassed;
mod erasing;
mod folder;
mod logins;
mod quiet;
mod sizes;
pub(crate) mod support;
mod text;
mod unlaunched;
mod variables;

use ade_e2e::Scenario;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let topics = [
        text::scenarios,
        folder::scenarios,
        alone::scenarios,
        variables::scenarios,
        quiet::scenarios,
        logins::scenarios,
        erasing::scenarios,
        sizes::scenarios,
        unlaunched::scenarios,
        bypassed::scenarios,
    ];
    topics.into_iter().flat_map(|topic| topic()).collect()
}
