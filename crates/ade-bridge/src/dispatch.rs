//! What each method does, once the gates have let it through.

use std::sync::Arc;

use ade_client::{
    Ade, Capabilities, Error, ModelChange, ModelSelection, Result, Thread, ThreadSummary,
};
use ade_protocol::input::Response;
use ade_protocol::outcome::{RecoveryAction, UnprocessedAction};
use ade_protocol::{Envelope, ErrorCode};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::args::Args;
use crate::session::Session;
use crate::topics::Topic;
use crate::wire::{Json, invalid, to_json};
use crate::{MAX_TRANSCRIPT_BYTES, forks, options};

const PAGE_EVENTS: usize = 200;
const MAX_PAGE_EVENTS: usize = 20_000;

pub(crate) struct Context<'a> {
    pub(crate) session: &'a Arc<Session>,
    pub(crate) ade: &'a Ade,
    pub(crate) method: &'a str,
    pub(crate) args: Args,
    pub(crate) replied: CancellationToken,
}

#[derive(Serialize)]
struct Opened<'a> {
    id: String,
    key: &'a str,
    title: Option<String>,
    cwd: String,
    model: ModelSelection,
    #[serde(flatten)]
    capabilities: Capabilities,
}

#[derive(Serialize)]
struct Switched {
    #[serde(flatten)]
    model: ModelSelection,
    capabilities: Capabilities,
}

pub(crate) fn unsupported(method: &str) -> Error {
    Error::new(ErrorCode::Unsupported, format!("the Rust client has no `{method}`"))
}

impl Context<'_> {
    pub(crate) async fn on_client(mut self) -> Result<Json> {
        let ade = self.ade;
        match self.method {
            "client.subscribe" => self.subscribe(Topic::Client).await,
            "providers.subscribe" => self.subscribe(Topic::Providers).await,
            "client.unsubscribe" | "providers.unsubscribe" | "thread.unsubscribe" => {
                self.session.unsubscribe(&self.args.id("subscriptionId")?);
                to_json(())
            }
            "doctor" => {
                let mut report = ade.doctor().await?;
                if self.session.hides_keys() {
                    // Their messages can name any thread.
                    report.recent_errors.clear();
                }
                to_json(report)
            }
            "models.list" => to_json(ade.models().list().await?),
            "models.refresh" => to_json(ade.models().refresh().await?),
            "providers.capabilities" => {
                let provider = self.args.id("provider")?.as_str().into();
                to_json(ade.providers().capabilities(&provider).await?)
            }
            "providers.refresh" => to_json(ade.providers().refresh().await?),
            "providers.status" => to_json(ade.providers().status().await?),
            "threads.list" => to_json(self.visible(ade.threads().list().await?).await?),
            other => Err(unsupported(other)),
        }
    }

    pub(crate) async fn on_key(mut self, key: &str) -> Result<Json> {
        let threads = self.ade.threads();
        match self.method {
            "thread.export" => {
                let events = self.transcript(key).await?;
                to_json(events.iter().flat_map(|one| [one.json(), "\n"]).collect::<String>())
            }
            "threads.archive" => to_json(threads.archive(key).await?),
            "threads.delete" => to_json(threads.delete(key).await?),
            "threads.get" => to_json(threads.get(key).await?),
            "threads.open" => {
                let thread = self.session.open(self.ade, key, self.args.fields()).await?;
                let (id, title, model) = (thread.id(), thread.title(), thread.model());
                let cwd = thread.cwd().display().to_string();
                to_json(Opened { id, key, title, cwd, model, capabilities: thread.capabilities() })
            }
            "threads.unarchive" => to_json(threads.unarchive(key).await?),
            other => Err(unsupported(other)),
        }
    }

    pub(crate) async fn on_thread(mut self, thread: Thread) -> Result<Json> {
        let (ade, args, key, queue) = (self.ade, &mut self.args, thread.key(), thread.queue());
        let uploads = || self.session.take_uploads(key);
        match self.method {
            "thread.subscribe" => self.subscribe(Topic::Thread(key.to_owned())).await,
            "thread.rows.subscribe" => self.subscribe(Topic::Rows(key.to_owned())).await,
            "thread.rows.older" => {
                to_json(self.session.pager(key, &args.id("subscriptionId")?)?.load_older().await?)
            }

            "thread.send" => {
                let message =
                    options::message(ade, args, &["displayText", "reasoningEffort"], uploads);
                to_json(thread.send(message.await?).await.map(drop)?)
            }
            "thread.steer" => {
                to_json(thread.steer(options::message(ade, args, &[], uploads).await?).await?)
            }
            "thread.editLast" => {
                let message = options::message(ade, args, &["displayText"], uploads).await?;
                to_json(thread.edit_last(message).await?.1)
            }
            "thread.upload" => to_json(self.session.upload(key, args)?),
            "thread.fork" => to_json(forks::fork(self.session, ade, key, args).await?),
            "thread.retry" => to_json(thread.retry().await?.1),
            "thread.interrupt" => {
                to_json(thread.interrupt_with(options::stop_mode(args.fields())).await?)
            }

            "thread.pendingApprovals" => to_json(thread.pending_approvals().await?),
            "thread.approve" => {
                to_json(thread.approve(&args.id("itemId")?, options::approval(args)?).await?)
            }
            "thread.respond" => {
                let id = args.id("requestId")?;
                let shape = "an object with only `decision`, `answers` and `responseText`";
                let response: Response = args.next("response", shape)?;
                to_json(thread.respond(&id, response).await?)
            }

            "thread.history" => match args.fields().check("limit", "a whole number")? {
                Some(limit) => {
                    to_json(thread.history_page(None, MAX_PAGE_EVENTS.min(limit)).await?.events)
                }
                None => to_json(self.transcript(key).await?),
            },
            "thread.historyPage" => {
                let mut page = args.fields();
                let before = page.check("beforeSequence", "a whole number")?;
                let limit = page.check("limit", "a whole number")?.unwrap_or(PAGE_EVENTS);
                to_json(thread.history_page(before, limit.min(MAX_PAGE_EVENTS)).await?)
            }
            "thread.usage" => to_json(thread.usage()),

            "thread.update" => {
                thread.update(options::update(args)).await?;
                to_json(json!({ "title": thread.title(), "model": thread.model() }))
            }
            "thread.setModel" => {
                let id = args.id("modelId")?;
                self.session.require_model(key, &id, None).await?;
                let change = ModelChange::new(id).force(options::is_forced(args));
                let model = thread.set_model(change).await?;
                to_json(Switched { model, capabilities: thread.capabilities() })
            }

            "thread.queue.list" => to_json(queue.list().await?),
            "thread.queue.cancel" => to_json(queue.cancel(&args.id("id")?).await?),
            "thread.queue.dispatch" => to_json(queue.dispatch(&args.id("id")?).await?),
            "thread.queue.cancelDispatched" => {
                to_json(queue.cancel_dispatched(&args.id("id")?).await?)
            }
            "thread.queue.edit" => to_json(queue.edit(&args.id("id")?, &args.text("text")?).await?),
            "thread.queue.move" => to_json(
                queue.move_to(&args.id("id")?, args.next("index", "a whole number")?).await?,
            ),
            "thread.queue.restore" => {
                to_json(json!({ "restored": true, "restoredCount": queue.restore().await? }))
            }

            "thread.switchAccount" => {
                let id = args.id("instanceId")?;
                thread.switch_account(&id).await?;
                to_json(json!({ "ok": true, "instanceId": id }))
            }
            "thread.slashCommands" => to_json(thread.slash_commands().await?),
            "thread.stopTask" => {
                let id = args.id("taskId")?;
                thread.stop_task(&id).await?;
                to_json(json!({ "sessionId": thread.id(), "taskId": id, "stopped": true }))
            }
            "thread.recover" => {
                let mut asked = args.fields();
                let action = asked.check("action", "a string")?.unwrap_or(RecoveryAction::Wait);
                let turn_id: Option<String> = asked.check("turnId", "a string")?;
                if !action.is_known() {
                    return Err(invalid(
                        "`action` must be `wait`, `nudge`, `retry_same_runtime` or `restart_resume`",
                    ));
                }
                to_json(thread.recover(action, turn_id.as_deref()).await?)
            }
            "thread.resolveUnprocessed" => {
                let mut asked = args.fields();
                let action = asked.keep("action").filter(UnprocessedAction::is_known);
                let (id, action) = asked.keep_id("steerId").zip(action).ok_or_else(|| {
                    invalid("give a `steerId`, and `run_next` or `dismiss` as the `action`")
                })?;
                to_json(thread.resolve_unprocessed(&id, action).await?)
            }
            "thread.usageLimit.resumeNow" => {
                to_json(json!({ "ok": true, "turnId": thread.resume_now().await? }))
            }
            "thread.usageLimit.continueOnAlternate" => {
                to_json(json!({ "ok": true, "sessionId": thread.continue_on_alternate().await? }))
            }
            other => Err(unsupported(other)),
        }
    }

    async fn subscribe(self, topic: Topic) -> Result<Json> {
        let id = self.session.subscribe(self.ade, topic, self.replied).await?;
        to_json(json!({ "subscriptionId": id }))
    }

    async fn visible(&self, rows: Vec<ThreadSummary>) -> Result<Vec<ThreadSummary>> {
        let mut visible = Vec::new();
        for row in rows {
            let is_allowed = match &row.key {
                Some(key) => self.session.allows_key(key).await?,
                None => !self.session.hides_keys(),
            };
            visible.extend(is_allowed.then_some(row));
        }
        Ok(visible)
    }

    async fn transcript(&self, key: &str) -> Result<Vec<Envelope>> {
        let mut stored = self.ade.threads().export(key).await?;
        let (mut events, mut bytes) = (Vec::new(), 0);
        while let Some(envelope) = stored.next().await.transpose()? {
            bytes += envelope.json().len();
            if bytes > MAX_TRANSCRIPT_BYTES {
                return Err(invalid(format!(
                    "the transcript is over {MAX_TRANSCRIPT_BYTES} bytes; use `thread.historyPage`"
                )));
            }
            events.push(envelope);
        }
        Ok(events)
    }
}
