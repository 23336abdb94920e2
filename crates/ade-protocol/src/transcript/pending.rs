//! The requests that still wait for an answer.

use crate::Event;
use crate::config::Provider;
use crate::event::{ApprovalRequest, Done, Status, TurnStatus};
use crate::input::{Request, RequestKind};

/// The requests that events show to be open. The runtime's own list is the authority.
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
            _ => self.open.retain(|open| !open.is_closed_by(event)),
        }
    }

    /// The open requests, oldest first.
    pub fn requests(&self) -> &[ApprovalRequest] {
        &self.open
    }
}

impl ApprovalRequest {
    /// Whether `event` settles it, or ends the turn that it needs.
    #[doc(hidden)]
    pub fn is_closed_by(&self, event: &Event) -> bool {
        match event {
            Event::PendingInputResolved(resolved) => {
                let id = &resolved.item_id;
                self.item_id == *id || self.logical_item_id.as_ref() == Some(id)
            }
            Event::Done(_) | Event::Status(Status { synthetic: true, .. }) if event.ends_turn() => {
                may_be_same_turn(self.turn_id.as_deref(), event.turn_id())
                    && !outlives(
                        &Request::from_event(self, &Provider::default()).request_kind,
                        event,
                    )
            }
            _ => false,
        }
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
