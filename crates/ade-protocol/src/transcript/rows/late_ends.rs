//! Tells a Claude turn that was stopped from one that died with its runtime.
//!
//! Both end as `interrupted`. But the runtime ends a dead turn only as it takes the next message,
//! and only that `done` names the model without any usage.

use super::RowBody;
use super::list::{Key, List};
use crate::event::TurnStatus;
use crate::{Envelope, Event};

/// The two are some 10 ms apart on an idle machine.
const SAME_MOMENT_SECONDS: f64 = 3.0;

#[derive(Debug, Clone, Default)]
pub(super) struct LateEnds {
    /// The row of such an end, and its time.
    suspect: Option<(Key, String)>,
}

impl LateEnds {
    pub(super) fn push(&mut self, list: &mut List, envelope: &Envelope) {
        match envelope.event() {
            Event::Done(done) => {
                let is_claudes =
                    done.model_id.as_ref().is_some_and(|id| id.starts_with("anthropic/"));
                let fits =
                    done.status == TurnStatus::Interrupted && is_claudes && done.usage.is_none();
                self.suspect = list.last().filter(|_| fits).zip(Some(envelope.timestamp().into()));
            }
            Event::UserMessage(_) => {
                let suspect = self.suspect.take();
                if let Some((key, _)) = suspect.filter(|(_, at)| is_just_before(at, envelope)) {
                    list.edit(key, |body| match body {
                        RowBody::Status(status) => !std::mem::replace(&mut status.synthetic, true),
                        _ => false,
                    });
                }
            }
            _ => {}
        }
    }
}

fn is_just_before(time: &str, envelope: &Envelope) -> bool {
    let times = second_of_day(time).zip(second_of_day(envelope.timestamp()));
    times.is_some_and(|(then, now)| (now - then).rem_euclid(86_400.0) < SAME_MOMENT_SECONDS)
}

fn second_of_day(time: &str) -> Option<f64> {
    let mut parts = time.split_once('T')?.1.trim_end_matches('Z').split(':');
    parts.try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))
}
