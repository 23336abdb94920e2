use ade_e2e::Scenario;

pub(crate) fn scenarios() -> Vec<Scenario> {
    Vec::new()
}
