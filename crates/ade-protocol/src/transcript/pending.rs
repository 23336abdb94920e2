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
            Event::PendingInputResolved(resolved) => self.open.retain(|open| {
                let id = &resolved.item_id;
                open.item_id != *id && open.logical_item_id.as_ref() != Some(id)
            }),
            Event::Done(_) | Event::Status(Status { synthetic: true, .. }) if event.ends_turn() => {
                self.open.retain(|open| {
                    let kind = Request::from_event(open, &Provider::default()).request_kind;
                    !may_be_same_turn(open.turn_id.as_deref(), event.turn_id())
                        || outlives(&kind, event)
                });
            }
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
