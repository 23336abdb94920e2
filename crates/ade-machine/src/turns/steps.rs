//! What an OpenCode turn's steps show that its `done` does not.

use ade_protocol::Event;
use ade_protocol::event::Done;

#[derive(Debug, Default)]
pub(super) struct Steps {
    has_any_text: bool,
    /// These three are of the newest step.
    has_text: bool,
    has_reasoning: bool,
    has_call: bool,
    ended_subagents: Vec<String>,
    /// Those that the runtime has started a second time, on a late update of their session.
    revived_subagents: Vec<String>,
}

impl Steps {
    pub(super) fn observe(&mut self, event: &Event) {
        match event {
            Event::StepBoundary(_) => {
                (self.has_text, self.has_reasoning, self.has_call) = (false, false, false);
            }
            Event::Text(_) => (self.has_text, self.has_any_text) = (true, true),
            Event::Reasoning(_) => self.has_reasoning = true,
            Event::ToolCall(_) | Event::Command(_) | Event::ApprovalRequest(_) => {
                self.has_call = true;
            }
            Event::SubagentStarted(it) if self.ended_subagents.contains(&it.task_id) => {
                self.revived_subagents.push(it.task_id.clone());
            }
            Event::SubagentResult(it) => {
                self.revived_subagents.retain(|id| *id != it.task_id);
                self.ended_subagents.push(it.task_id.clone());
            }
            _ => {}
        }
    }

    /// Subagents whose end the runtime awaits in vain. During a call, one may really run again.
    pub(super) fn ghosts(&self) -> &[String] {
        if self.has_call { &[] } else { &self.revived_subagents }
    }

    /// Whether a completed turn lacks its answer. One that ends at a refused call has none, and a
    /// model that has spoken before may have nothing to add.
    pub(super) fn lacks_text(&self, done: &Done) -> bool {
        let has_written = done.usage.as_ref().is_some_and(|it| it.output_tokens > Some(1));
        let is_expected = !self.has_any_text || (has_written && !self.has_reasoning);
        is_expected && !self.has_text && !self.has_call
    }
}
