//! The mock's side of a `Control`.

use std::io;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Engine, Host, Refusal, one_line};
use crate::control::Request;
use crate::{Process, Script};

impl Engine {
    pub(super) async fn obey(self: &Rc<Self>, request: &Value) -> Result<Value, Refusal> {
        let invalid = |error: serde_json::Error| Refusal::new(-32602, error.to_string());
        match Request::deserialize(request).map_err(invalid)? {
            Request::Cut { mid_frame } => self.bus.borrow().cut(mid_frame),
            Request::Refuse(duration) => {
                self.door.borrow_mut().close(duration);
                self.door_moved().await?;
            }
            Request::Accept => {
                self.door.borrow_mut().open();
                self.door_moved().await?;
            }
            Request::Read(reading) => drop(self.reading.send_replace(reading)),
            Request::Store(storing) => {
                self.chats.borrow().values().try_for_each(|chat| chat.flush())?;
                self.storing.set(storing);
            }
            Request::Crash => self.crash(),
            Request::Forget(session) => self.chat(&session)?.remove()?,
            Request::Emit { session, event, stored } => {
                drop(self.chat(&session)?.emit_json(&one_line(&event), stored))
            }
            Request::Publish(payload) => self.bus.borrow_mut().publish(&one_line(&payload)),
            Request::Raw(bytes) => self.bus.borrow().write_raw(&bytes),
            Request::Script(script) => {
                let profile = self.script.borrow().profile;
                let script = Script { profile, ..Script::deserialize(script).map_err(invalid)? };
                self.bus.borrow_mut().capacity = script.ring_size;
                *self.script.borrow_mut() = script;
            }
            Request::Answer(name, answer) => {
                drop(self.script.borrow_mut().answers.insert(name, answer))
            }
            Request::Provider(provider, fields) => {
                self.script.borrow_mut().providers.push((provider, fields))
            }
            Request::Model(provider, id, fields) => {
                self.script.borrow_mut().models.push((provider, id, fields))
            }
            Request::Seed(session, events) => self.chat(&session)?.seed(&events)?,
            Request::Wake { session, schedule, text } => {
                self.chat(&session)?.wake(&schedule, &text)?
            }
            Request::Repair(session) => self.chat(&session)?.repair()?,
            Request::Flush => self.chats.borrow().values().try_for_each(|chat| chat.flush())?,
            Request::Holds => return Ok(self.held().into()),
            Request::Release(session) => return Ok(self.release(session.as_deref()).into()),
            Request::Stored(session) => {
                return Ok(json!(self.chat(&session)?.transcript.borrow().all()?));
            }
            Request::Sessions => {
                return Ok(self.all_chats()?.iter().map(|chat| chat.id.as_str()).collect());
            }
            Request::Messages => return Ok(json!(self.messages()?)),
            Request::Process => return Ok(json!(self.process())),
            Request::Calls(only) => {
                let calls = self.calls.borrow();
                let wanted = calls
                    .iter()
                    .filter(|call| only.as_ref().is_none_or(|name| call.action == *name));
                return Ok(json!(wanted.collect::<Vec<_>>()));
            }
        }
        Ok(Value::Null)
    }

    async fn door_moved(&self) -> io::Result<()> {
        let mut listening = self.door.borrow().watch();
        self.changed.notify_one();
        listening.changed().await.map_err(io::Error::other)
    }

    fn process(&self) -> Process {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Process {
            pid: std::process::id(),
            grandchild: match self.host {
                Host::Spawned { grandchild } => grandchild,
                Host::InProcess => None,
            },
            env: std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect(),
            clients: self.bus.borrow().clients().count(),
        }
    }
}
