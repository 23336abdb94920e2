//! The requests that still wait for an answer.

use crate::Event;
use crate::event::{ApprovalRequest, Done, Status, TurnStatus};
use crate::input::RequestKind;

/// The requests that events show to be open. The runtime's own list is the authority: a plan
/// approval can outlive its turn.
#[derive(Debug, Clone, Default)]
pub struct PendingFold {
    open: Vec<ApprovalRequest>,
}

impl PendingFold {
    /// Takes the next event.
    pub fn push(&mut self, event: &Event) {
        match event {
            Event::ApprovalRequest(request) => {
                match self.open.iter_mut().find(|open| open.item_id == request.item_id) {
                    Some(open) => open.clone_from(request),
                    None => self.open.push(request.clone()),
                }
            }
            Event::PendingInputResolved(resolved) => self.open.retain(|open| {
                let id = &resolved.item_id;
                open.item_id != *id && open.logical_item_id.as_ref() != Some(id)
            }),
            Event::Done(done) => self.open.retain(|open| {
                open.turn_id.is_some() && done.turn_id.is_some() && open.turn_id != done.turn_id
            }),
            _ => {}
        }
    }

    /// The open requests, oldest first.
    pub fn requests(&self) -> &[ApprovalRequest] {
        &self.open
    }
}

/// An event that names no turn may belong to any.
pub(super) fn may_be_same_turn(one: Option<&str>, other: Option<&str>) -> bool {
    one.is_none() || other.is_none() || one == other
}

/// Whether a request stays open past this end of its turn. Codex completes the turn that wrote a
/// plan, and only then waits for the plan's approval.
pub(super) fn outlives(kind: &RequestKind, ending: &Event) -> bool {
    *kind == RequestKind::PlanApproval
        && matches!(
            ending,
            Event::Done(Done { status: TurnStatus::Completed, .. })
                | Event::Status(Status { turn_status: TurnStatus::Completed, .. })
        )
}
