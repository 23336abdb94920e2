//! What one lane does at a time: a scenario, or a few in turn on a runtime that they share.

use std::sync::mpsc::Sender;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use libtest_mimic::{Completion, Failed};

use super::run::Run;
use super::scenario::Scenario;
use crate::lab::Lender;
use crate::{Agent, Backend};

/// Enough to make a start's cost small, and few enough to keep the lanes even.
const MOST_SHARERS: usize = 12;

/// A scenario on one backend.
pub(super) struct Case {
    name: String,
    backend: Backend,
    limit: Duration,
    starts_opencode: bool,
    mostly_waits: bool,
    shares_runtime: bool,
    shows_log: bool,
    verdict: Sender<Result<Completion, Failed>>,
}

impl Case {
    pub(super) fn new(
        name: String,
        scenario: &Scenario,
        backend: Backend,
        shows_log: bool,
        verdict: Sender<Result<Completion, Failed>>,
    ) -> Self {
        let starts_opencode = scenario.starts_opencode || backend.agent == Agent::OpenCode;
        Self {
            name,
            backend,
            limit: scenario.limit,
            starts_opencode: starts_opencode && backend.is_real(),
            mostly_waits: scenario.mostly_waits,
            shares_runtime: scenario.shares_runtime && backend.is_real(),
            shows_log,
            verdict,
        }
    }

    fn run_alone(self) {
        let run = Run::start(&self.name, self.limit, None);
        let is_waiting = self.mostly_waits;
        let run = if is_waiting { run.and_then(Run::until_it_only_waits) } else { run };
        let conclude = move || self.report(run.and_then(|run| run.finish(self.shows_log)));
        if is_waiting { drop(thread::spawn(conclude)) } else { conclude() }
    }

    /// After a failure `lender` is empty, so that the next case has a new runtime.
    fn run_sharing(&self, lender: &mut Option<Lender>, is_last: bool) -> Result<Completion> {
        let own = lender.take().map_or_else(|| Lender::start(self.backend), Ok);
        let own = own.context("could not start the shared runtime")?;
        let completion = Run::start(&self.name, self.limit, Some(&own))?.finish(self.shows_log)?;
        own.tidy().context("it has left the shared runtime unusable")?;
        match is_last {
            true => own.stop().context("after the last scenario on a shared runtime")?,
            false => *lender = Some(own),
        }
        Ok(completion)
    }

    fn report(&self, outcome: Result<Completion>) {
        // Its trial waits for as long as the suite runs.
        self.verdict.send(outcome.map_err(|error| format!("{error:#}").into())).ok();
    }
}

pub(super) struct Job(Vec<Case>);

impl Job {
    /// In the order in which to begin them: the long ones first, and the mocks last.
    pub(super) fn all_of(cases: Vec<Case>) -> Vec<Self> {
        let mut jobs: Vec<Self> = Vec::new();
        for case in cases {
            match jobs.iter_mut().find(|job| job.has_room_for(&case)) {
                Some(job) => job.0.push(case),
                None => jobs.push(Self(vec![case])),
            }
        }
        jobs.sort_by_cached_key(|job| {
            let limit: Duration = job.0.iter().map(|case| case.limit).sum();
            let waits = job.0.iter().any(|case| case.mostly_waits);
            std::cmp::Reverse((job.is_real(), waits, job.starts_opencode(), limit))
        });
        jobs
    }

    fn has_room_for(&self, case: &Case) -> bool {
        let kind = |it: &Case| (it.shares_runtime, it.backend, it.starts_opencode);
        case.shares_runtime
            && self.0.len() < MOST_SHARERS
            && self.0.iter().all(|other| kind(other) == kind(case))
    }

    pub(super) fn is_real(&self) -> bool {
        self.0.iter().any(|case| case.backend.is_real())
    }

    pub(super) fn starts_opencode(&self) -> bool {
        self.0.iter().any(|case| case.starts_opencode)
    }

    pub(super) fn run(self) {
        let (mut cases, mut lender) = (self.0.into_iter().peekable(), None);
        let mut earlier = Vec::new();
        while let Some(case) = cases.next() {
            if !case.shares_runtime {
                return case.run_alone();
            }
            let outcome = case.run_sharing(&mut lender, cases.peek().is_none());
            case.report(outcome.with_context(|| format!("on a runtime shared after {earlier:?}")));
            match lender {
                Some(_) => earlier.push(case.name),
                None => earlier.clear(),
            }
        }
    }
}
