//! What a service needs: a bound on its load, messages that can be repeated, and a front end.

mod example;
mod load;
mod repeats;

use ade_e2e::Scenario;

pub(crate) fn scenarios() -> Vec<Scenario> {
    [example::scenarios(), load::scenarios(), repeats::scenarios()].into_iter().flatten().collect()
}
