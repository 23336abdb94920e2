//! A stranger's text or repository does no harm. Each guard is judged by its effect.

mod text;

use ade_e2e::Scenario;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let topics = [text::scenarios];
    topics.into_iter().flat_map(|topic| topic()).collect()
}
