//! Notes what tells an interrupted turn's commands from those of the turns before and after it.

use ade_protocol::event::ScheduledWorkUpdate;
use ade_protocol::{Envelope, Event};

use crate::io::{Interrupted, TurnNumber};
use crate::quirks;

#[derive(Debug)]
struct Open {
    number: TurnNumber,
    is_stopping: bool,
    /// Its calls that will begin a background task, and have not yet.
    awaited_tasks: usize,
    notes: Interrupted,
}

#[derive(Debug, Default)]
pub(crate) struct Commands {
    open: Vec<Open>,
    /// The background tasks that run. An old one can be told of again in a later turn.
    tasks: Vec<String>,
    /// The turns that the interrupts under way have ended.
    pub(crate) interrupted: Vec<Interrupted>,
}

impl Commands {
    pub(super) fn observe(&mut self, envelope: &Envelope, turn: Option<TurnNumber>) {
        let new_task = match envelope.event() {
            Event::ScheduledWorkUpdate(work) => self.note_task(work),
            _ => None,
        };
        let Some(number) = turn else { return };
        if self.open.iter().all(|it| it.number != number) {
            let began_at = envelope.timestamp().to_owned();
            for earlier in &mut self.interrupted {
                earlier.next_began_at.get_or_insert_with(|| began_at.clone());
            }
            let notes = Interrupted { began_at, ..Interrupted::default() };
            self.open.push(Open { number, is_stopping: false, awaited_tasks: 0, notes });
        }
        let Some(open) = self.open.iter_mut().find(|it| it.number == number) else { return };
        if let Event::ToolCall(call) = envelope.event() {
            open.awaited_tasks += usize::from(quirks::begins_background_task(call));
            if open.notes.first_call.is_none() {
                open.notes.first_call.clone_from(&call.logical_item_id);
            }
        }
        if let Some(task) = new_task.filter(|_| open.awaited_tasks > 0) {
            open.awaited_tasks -= 1;
            open.notes.tasks.push(task);
        }
    }

    /// The task's id, if it has just begun.
    fn note_task(&mut self, work: &ScheduledWorkUpdate) -> Option<String> {
        let id = work.source_task_id.as_ref()?;
        let was_running = self.tasks.extract_if(.., |it| it == id).count() > 0;
        let runs = quirks::is_running_task(work);
        self.tasks.extend(runs.then(|| id.clone()));
        (runs && !was_running).then(|| id.clone())
    }

    /// The runtime has been asked to stop the turn.
    pub(crate) fn note_stop(&mut self, turn: TurnNumber) {
        self.open.iter_mut().filter(|it| it.number == turn).for_each(|it| it.is_stopping = true);
    }

    /// Returns whether the turn's commands are to be ended.
    pub(super) fn close(&mut self, turn: TurnNumber, has_completed: bool) -> bool {
        let open = self.open.extract_if(.., |it| it.number == turn).next();
        let Some(mut open) = open.filter(|it| it.is_stopping && !has_completed) else {
            return false;
        };
        open.notes.tasks.retain(|task| self.tasks.contains(task));
        self.interrupted.push(open.notes);
        true
    }

    /// The turns have ended with their runtime or their session.
    pub(super) fn close_all(&mut self) {
        self.open.clear();
    }

    /// No interrupt is under way any more.
    pub(crate) fn forget_stops(&mut self) {
        self.interrupted.clear();
        self.open.iter_mut().for_each(|it| it.is_stopping = false);
    }
}
