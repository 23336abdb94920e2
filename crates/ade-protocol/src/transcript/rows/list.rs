//! The rows. Every edit goes through here, so none can go unreported.

use std::collections::{HashMap, HashSet};

use super::{Row, RowBody, RowChange};

/// Names a row for as long as it lives. Keys rise with the order of the rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(usize);

#[derive(Debug, Clone, Default)]
pub(super) struct List {
    rows: Vec<Row>,
    keys: Vec<Key>,
    added: usize,
    ids: HashSet<String>,
    /// How many times each id was asked for while it was taken.
    clashes: HashMap<String, usize>,
    changes: Vec<RowChange>,
    /// The timestamp of the event being folded.
    now: String,
}

impl List {
    pub(super) fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub(super) fn set_time(&mut self, timestamp: &str) {
        timestamp.clone_into(&mut self.now);
    }

    pub(super) fn take_changes(&mut self) -> Vec<RowChange> {
        std::mem::take(&mut self.changes)
    }

    pub(super) fn last(&self) -> Option<Key> {
        self.keys.last().copied()
    }

    pub(super) fn get(&self, key: Key) -> Option<&Row> {
        self.rows.get(self.index(key)?)
    }

    pub(super) fn add(&mut self, wanted_id: String, turn_id: Option<&str>, body: RowBody) -> Key {
        let mut id = wanted_id.clone();
        while !self.ids.insert(id.clone()) {
            let clashes = self.clashes.entry(wanted_id.clone()).or_default();
            *clashes += 1;
            id = format!("{wanted_id}~{clashes}");
        }
        let row = Row { id, timestamp: self.now.clone(), turn_id: turn_id.map(Into::into), body };
        let key = Key(self.added);
        self.added += 1;
        self.changes.push(RowChange::Add { row: row.clone() });
        self.rows.push(row);
        self.keys.push(key);
        key
    }

    /// Reports the row as replaced if `edit` says that it changed it.
    pub(super) fn edit(&mut self, key: Key, edit: impl FnOnce(&mut RowBody) -> bool) {
        let Some(row) = self.index(key).map(|index| &mut self.rows[index]) else { return };
        if edit(&mut row.body) {
            row.timestamp.clone_from(&self.now);
            self.changes.push(RowChange::Replace { row: row.clone() });
        }
    }

    pub(super) fn append(&mut self, key: Key, more: &str) {
        let Some(row) = self.index(key).map(|index| &mut self.rows[index]) else { return };
        let Some(text) = row.body.text_mut().filter(|_| !more.is_empty()) else { return };
        text.push_str(more);
        row.timestamp.clone_from(&self.now);
        let (id, timestamp) = (row.id.clone(), self.now.clone());
        self.changes.push(RowChange::Append { id, text: more.to_owned(), timestamp });
    }

    /// Shifts the rows after it, which are few: only queued and just retracted messages go.
    pub(super) fn remove(&mut self, key: Key) {
        let Some(index) = self.index(key) else { return };
        self.keys.remove(index);
        let Row { id, .. } = self.rows.remove(index);
        self.ids.remove(&id);
        self.changes.push(RowChange::Remove { id });
    }

    fn index(&self, key: Key) -> Option<usize> {
        self.keys.binary_search(&key).ok()
    }
}

/// Stores `value`, and says whether that changed anything.
pub(super) fn set<T: PartialEq>(field: &mut T, value: T) -> bool {
    let differs = *field != value;
    *field = value;
    differs
}
