//! The ring buffer of events, and those who listen to it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::connection::Connection;
use super::{merged, new_id, now};

const RING_BYTES: usize = 16 << 20;
const LARGEST_KEPT: usize = 1 << 20;
const PAGE_BYTES: usize = 1 << 20;

pub(super) struct Bus {
    pub(super) connections: Vec<Rc<Connection>>,
    pub(super) capacity: usize,
    epoch: String,
    ring: VecDeque<(u64, String)>,
    ring_bytes: usize,
    last_id: u64,
    /// The newest event that was evicted or never kept.
    last_lost: u64,
    subscriptions: u64,
    /// Formatting the time for each event would be most of a flood's work.
    clock: (u128, Rc<str>),
}

impl Bus {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            connections: Vec::new(),
            capacity,
            epoch: new_id(),
            ring: VecDeque::new(),
            ring_bytes: 0,
            last_id: 0,
            last_lost: 0,
            subscriptions: 0,
            clock: (0, now().into()),
        }
    }

    pub(super) fn restart(&mut self) {
        self.cut(false);
        *self =
            Self { connections: std::mem::take(&mut self.connections), ..Self::new(self.capacity) };
    }

    pub(super) fn clients(&self) -> impl Iterator<Item = &Rc<Connection>> {
        self.connections.iter().filter(|connection| {
            connection.client.get() && !connection.control.get() && !connection.closed.get()
        })
    }

    pub(super) fn cut(&self, mid_frame: bool) {
        for client in self.clients() {
            if mid_frame { client.cut_next_frame.set(true) } else { client.close() }
        }
    }

    pub(super) fn close_all(&self) {
        self.connections.iter().for_each(|connection| connection.close());
    }

    pub(super) fn write_raw(&self, bytes: &[u8]) {
        self.clients()
            .filter(|client| client.initialized.get())
            .for_each(|client| client.write(&[bytes]));
    }

    pub(super) fn timestamp(&mut self) -> Rc<str> {
        let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        if millis != self.clock.0 {
            self.clock = (millis, now().into());
        }
        self.clock.1.clone()
    }

    pub(super) fn publish(&mut self, payload: &str) {
        self.last_id += 1;
        let (id, time) = (self.last_id.to_string(), self.timestamp());
        let event = [
            r#"{"id":"#,
            &id,
            r#","timestamp":""#,
            &time,
            r#"","category":"runtime","payload":"#,
            payload,
            "}",
        ]
        .concat();
        for client in self.clients() {
            for subscription in client.subscriptions.borrow().iter() {
                self.notify(client, subscription, &event);
            }
        }
        if event.len() > LARGEST_KEPT {
            self.last_lost = self.last_id;
            return;
        }
        self.ring_bytes += event.len();
        self.ring.push_back((self.last_id, event));
        while (self.ring.len() > self.capacity || self.ring_bytes > RING_BYTES)
            && let Some((id, evicted)) = self.ring.pop_front()
        {
            self.ring_bytes -= evicted.len();
            self.last_lost = self.last_lost.max(id);
        }
    }

    fn notify(&self, client: &Connection, subscription: &str, event: &str) {
        client.write(&[
            br#"{"jsonrpc":"2.0","method":"runtime/event","params":{"subscriptionId":""#,
            subscription.as_bytes(),
            br#"","projectId":null,"scope":"personal","event":"#,
            event.as_bytes(),
            br#","eventEpoch":""#,
            self.epoch.as_bytes(),
            b"\"}}\n",
        ]);
    }

    /// The events after the cursor, and the other members of the result.
    fn page(&self, params: &Value) -> (Vec<&str>, Value) {
        let cursor = params["cursor"].as_u64().unwrap_or(0);
        let limit = params["limit"].as_u64().unwrap_or(100).clamp(1, 1000) as usize;
        let first = self.ring.partition_point(|(id, _)| *id <= cursor);
        let (mut events, mut bytes, mut next) = (Vec::new(), 0, cursor);
        for (id, event) in self.ring.range(first..).take(limit) {
            bytes += event.len();
            if bytes > PAGE_BYTES && !events.is_empty() {
                break;
            }
            events.push(event.as_str());
            next = *id;
        }
        let position = json!({
            "nextCursor": next,
            "hasMore": first + events.len() < self.ring.len(),
            "eventEpoch": self.epoch,
            "gap": cursor < self.last_lost,
            "oldestCursor": (self.last_id > 0).then_some(self.last_lost + 1),
        });
        (events, position)
    }

    pub(super) fn stream(&self, params: &Value) -> String {
        let (events, position) = self.page(params);
        super::history::with_events(&events, &position)
    }

    pub(super) fn subscribe(&mut self, client: &Connection, params: &Value) -> Value {
        self.subscriptions += 1;
        let id = format!("personal-chat-events-{}", self.subscriptions);
        // Every event of the mock is in this category.
        let hears = params["category"].as_str().is_none_or(|category| category == "runtime");
        let position = if params["replay"] == false || !hears {
            json!({"nextCursor": self.last_id, "hasMore": false, "eventEpoch": self.epoch, "gap": false, "oldestCursor": null})
        } else {
            let (events, position) = self.page(params);
            events.iter().for_each(|event| self.notify(client, &id, event));
            position
        };
        if hears {
            client.subscriptions.borrow_mut().push(id.clone());
        }
        merged(position, &json!({"subscriptionId": id}))
    }
}
