//! Follows each approval and question until it is settled.

use std::collections::HashMap;

use super::list::{Key, List, set};
use super::{RequestRow, RequestState, RowBody};
use crate::Event;
use crate::event::{ApprovalRequest, PendingInputResolved, Resolution};
use crate::input::{Answers, Request};
use crate::transcript::pending::{may_be_same_turn, outlives};

#[derive(Debug, Clone, Default)]
pub(super) struct Requests {
    /// The latest row under each of a request's ids.
    rows: HashMap<String, Key>,
    /// Resolutions of requests that have no row yet.
    early: HashMap<String, PendingInputResolved>,
    /// The rows that the end of a turn expires.
    by_turn: HashMap<Option<String>, Vec<Key>>,
    /// The rows that only the end of the runtime expires.
    lasting: Vec<Key>,
    /// The open requests that have been given no row.
    hidden: Vec<Request>,
}

impl Requests {
    pub(super) fn hide(&mut self, request: Request) {
        self.hidden.push(request);
    }

    /// Gives its row to each request that is hidden no longer.
    pub(super) fn reveal(&mut self, list: &mut List, is_hidden: &dyn Fn(&Request) -> bool) {
        let shown: Vec<_> = self.hidden.extract_if(.., |request| !is_hidden(request)).collect();
        for request in shown {
            if self.find(list, &request).is_none() {
                self.restore(list, request);
            }
        }
    }

    pub(super) fn ask(&mut self, list: &mut List, event: &ApprovalRequest, mut request: Request) {
        let key = match self.find(list, &request) {
            Some(key) => {
                self.name(key, &request);
                edit(list, key, |row| {
                    request.answerable = row.request.answerable;
                    set(&mut row.request, request)
                });
                key
            }
            None => self.add(list, request),
        };
        self.by_turn.entry(event.turn_id.clone()).or_default().push(key);
    }

    pub(super) fn restore(&mut self, list: &mut List, request: Request) {
        if let Some(key) = self.find(list, &request) {
            // Events cannot tell whether this client is able to answer.
            return edit(list, key, |row| {
                row.state == RequestState::Pending
                    && set(&mut row.request.answerable, request.answerable)
            });
        }
        let turn_id = request.turn_id.clone();
        let key = self.add(list, request);
        match turn_id {
            Some(_) => self.by_turn.entry(turn_id).or_default().push(key),
            None => self.lasting.push(key),
        }
    }

    pub(super) fn expire_all_but(&mut self, list: &mut List, pending: &[Request]) {
        let listed: Vec<_> = pending.iter().filter_map(|one| self.find(list, one)).collect();
        let known = self.by_turn.values().flatten().chain(&self.lasting);
        let mut others: Vec<_> = known.copied().filter(|key| !listed.contains(key)).collect();
        others.sort_unstable();
        others.into_iter().for_each(|key| edit(list, key, expire));
    }

    pub(super) fn resolve(&mut self, list: &mut List, resolved: &PendingInputResolved) {
        self.hidden.retain(|request| !request.has_id(&resolved.item_id));
        match self.rows.get(&resolved.item_id) {
            Some(&key) => edit(list, key, |row| settle(row, resolved)),
            None if resolved.resolution.is_known() => {
                self.early.entry(resolved.item_id.clone()).or_insert_with(|| resolved.clone());
            }
            None => {}
        }
    }

    pub(super) fn end_turn(&mut self, list: &mut List, ending: &Event) {
        self.hidden.retain(|it| !may_be_same_turn(it.turn_id.as_deref(), ending.turn_id()));
        let mut keys: Vec<Key> = match ending.turn_id() {
            Some(turn) => [Some(turn.to_owned()), None]
                .iter()
                .filter_map(|turn| self.by_turn.remove(turn))
                .flatten()
                .collect(),
            None => std::mem::take(&mut self.by_turn).into_values().flatten().collect(),
        };
        if matches!(ending, Event::Status(status) if status.synthetic) {
            keys.append(&mut self.lasting);
        }
        keys.sort_unstable();
        for key in keys {
            edit(list, key, |row| {
                let is_pending = row.state == RequestState::Pending;
                if is_pending && outlives(&row.request.request_kind, ending) {
                    self.lasting.push(key);
                    return false;
                }
                expire(row)
            });
        }
    }

    /// The row of this very request. Codex counts its ids from 0 again when it restarts, so the
    /// same id in another turn is another request.
    fn find(&self, list: &List, request: &Request) -> Option<Key> {
        let is_same = |key: &Key| {
            let turn_id = list.get(*key).and_then(|row| row.turn_id.as_deref());
            may_be_same_turn(turn_id, request.turn_id.as_deref())
        };
        ids(request).filter_map(|id| self.rows.get(id).copied()).find(is_same)
    }

    fn add(&mut self, list: &mut List, request: Request) -> Key {
        let turn_id = request.turn_id.as_deref();
        let mut row = RequestRow {
            request: request.clone(),
            state: RequestState::Pending,
            answers: Answers::new(),
        };
        for resolved in ids(&request).filter_map(|id| self.early.remove(id)) {
            if may_be_same_turn(resolved.turn_id.as_deref(), turn_id) {
                settle(&mut row, &resolved);
            }
        }
        let id = format!("request:{}:{}", turn_id.unwrap_or_default(), request.item_id);
        let key = list.add(id, turn_id, RowBody::Request(Box::new(row)));
        self.name(key, &request);
        key
    }

    fn name(&mut self, key: Key, request: &Request) {
        self.rows.extend(ids(request).map(|id| (id.clone(), key)));
    }
}

fn ids(request: &Request) -> impl Iterator<Item = &String> {
    [&request.item_id].into_iter().chain(&request.logical_item_id)
}

fn edit(list: &mut List, key: Key, edit: impl FnOnce(&mut RequestRow) -> bool) {
    list.edit(key, |body| match body {
        RowBody::Request(row) => edit(row),
        _ => false,
    });
}

fn expire(row: &mut RequestRow) -> bool {
    row.request.answerable = false;
    row.state == RequestState::Pending && set(&mut row.state, RequestState::Expired)
}

/// The first resolution stands: the runtime reports a second answer as a cancellation.
fn settle(row: &mut RequestRow, resolved: &PendingInputResolved) -> bool {
    if !matches!(row.state, RequestState::Pending | RequestState::Expired) {
        return false;
    }
    row.state = match resolved.resolution {
        Resolution::Accepted => RequestState::Accepted,
        Resolution::Declined => RequestState::Rejected,
        Resolution::Cancelled => RequestState::Cancelled,
        Resolution::Unknown(_) => return false,
    };
    row.request.answerable = false;
    row.answers.clone_from(&resolved.answers);
    true
}
