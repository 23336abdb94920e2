//! Does each piece of work that a machine asks for, and says how it went.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use ade_machine::{Answer, Call, CallId, Cause, Lapse};
use ade_protocol::Cursor;
use ade_protocol::action::{
    Approve, CancelSteer, Interrupt, InterruptWithMode, PendingInputs, RespondToInput,
};
use ade_protocol::input::{Decision, Request, RequestKind, Response};
use ade_protocol::outcome::StopMode;
use futures_util::FutureExt;

use super::effects::Work;
use super::wire::Wire;
use super::{Conversation, verdicts, writing};
use crate::connection::Link;
use crate::setup::{self, Reader, processes};
use crate::{Error, ErrorKind, Result};

pub(super) async fn perform(
    on: &Arc<Conversation>,
    id: CallId,
    call: Call,
    link: Option<Arc<Link>>,
    work: Option<Work>,
) -> Result<Answer, Cause> {
    let (thread, hub) = (&on.thread, on.client.hub());
    let wire = Wire(thread, link);
    // Boxed each, or every call would take the room of the largest.
    let answer = match call {
        Call::Write { message, begins_turn } => {
            let written =
                AssertUnwindSafe(writing::write(on, &wire, &message, begins_turn).boxed());
            return written
                .catch_unwind()
                .await
                .unwrap_or_else(|_| Err(Error::panicked().to_cause()));
        }
        Call::Continue(failure) => writing::after_failure(on, failure).boxed(),
        Call::Run(_) => run(on, work).boxed(),
        Call::Interrupt(mode) => {
            async move { setup::in_folder(thread, interrupt(&wire, mode)).await }.boxed()
        }
        Call::EndCommands(turns) => setup::end_commands(thread, turns).map(done).boxed(),
        Call::CancelSteer(id) => {
            async move { wire.call(&CancelSteer::new(id)).await.map(|_| Answer::Done) }.boxed()
        }
        Call::IsRunning => Box::pin(async {
            let summary = hub.summary(&thread.session_id()).await?;
            Ok(summary.is_some_and(|summary| summary.is_running()).into())
        }),
        Call::CheckLaunch(session_id, provider) => Box::pin(async move {
            let link = wire.1.ok_or_else(Error::offline)?;
            setup::is_unconfined(thread, link, (session_id, provider)).await.map(Answer::from)
        }),
        Call::Inspect => Box::pin(async {
            Ok(processes::find_frozen(thread).await?.map_or(Answer::Done, Answer::Frozen))
        }),
        Call::Replace(process) => processes::replace(thread, process).map(done).boxed(),
        Call::SettleSubagents(ids) => processes::settle_subagents(thread, ids).map(done).boxed(),
        Call::ListRequests => Box::pin(async {
            Ok(Answer::Listed(thread.read(&PendingInputs::new()).await?.requests))
        }),
        Call::Judge(request) => Box::pin(async move {
            Ok(verdicts::decide(on, *request).await?.map_or(Answer::Done, Answer::Decided))
        }),
        Call::Consult(request) => consult(on, *request).boxed(),
        Call::Respond(request, mut response) => Box::pin(async move {
            check_answers(&request, &response)?;
            verdicts::remember(on, &request, &mut response).await?;
            let id = &request.item_id;
            match request.request_kind.is_question() {
                true => wire.call_listed(&RespondToInput::new(id, response)).await?,
                false => wire.call(&Approve::new(id, response)).await?,
            };
            Ok(Answer::Done)
        }),
        Call::Bind(lapse) => bind(on, lapse).boxed(),
        Call::Read(after) => read(on, id, after).map(done).boxed(),
        Call::Flush(sequences, end) => Box::pin(async move {
            // Here, so that the host knows by the time that the turn ends.
            setup::tell_of_failed_servers(thread, true).await;
            match async { setup::is_stored(&thread.source().await?, &sequences, end).await }.await {
                Err(home_is_gone) if home_is_gone.kind() == ErrorKind::Disk => Ok(false.into()),
                is_stored => is_stored.map(Answer::from),
            }
        }),
        Call::Save => on.save().map(done).boxed(),
    };
    let panicked = |_| Err(Error::panicked());
    let answer: Result<Answer> =
        AssertUnwindSafe(answer).catch_unwind().await.unwrap_or_else(panicked);
    answer.map_err(|error| thread.explain(error).to_cause())
}

fn done(outcome: Result<()>) -> Result<Answer> {
    outcome.map(|()| Answer::Done)
}

async fn run(on: &Arc<Conversation>, work: Option<Work>) -> Result<Answer> {
    let has_begun_turn = work.ok_or_else(Error::disposed)?(on.clone()).await;
    on.reconfigure(|_| {});
    if let Some(link) = on.client.hub().link_now() {
        on.client.hub().take_events(&link).await;
    }
    has_begun_turn.map(Answer::from)
}

async fn interrupt(wire: &Wire<'_>, mode: StopMode) -> Result<Answer> {
    if mode == StopMode::DropQueue {
        return wire.call(&Interrupt::new()).await.map(Answer::Stopped);
    }
    let stopped = wire.call_listed(&InterruptWithMode::new(mode.clone())).await?;
    if stopped.mode.is_known() && stopped.mode != mode {
        tracing::warn!("the runtime lacks the stop mode `{mode}`, and used `{}`", stopped.mode);
    }
    Ok(Answer::Stopped(stopped))
}

/// The runtime would drop an answer under any other id, and settle the request.
fn check_answers(request: &Request, response: &Response) -> Result<()> {
    let Request { questions, request_kind, .. } = request;
    let has_own_ids = *request_kind == RequestKind::ModelSelection || questions.is_empty();
    let is_accepted = matches!(response.decision, Decision::Accept | Decision::AcceptAlways);
    let is_stray =
        |id: &&String| is_accepted && !has_own_ids && questions.iter().all(|it| it.id != **id);
    response.answers.keys().find(is_stray).map_or(Ok(()), |id| {
        let remedy = "answer by the `id` of one of its `questions`";
        Err(Error::invalid(format!("the request has no question {id:?}; {remedy}")))
    })
}

async fn consult(on: &Arc<Conversation>, request: Request) -> Result<Answer> {
    let Some(handler) = on.host(|host| host.handler.clone()) else { return Ok(Answer::Done) };
    let decision = on.callback(None, async { handler.0(on.clone(), request).await });
    Ok(decision.await.map_or(Answer::Done, Answer::Decided))
}

async fn bind(on: &Arc<Conversation>, lapse: Lapse) -> Result<Answer> {
    // A caller waits for an opening, which therefore does not queue behind a recovery.
    let _place = match lapse {
        Lapse::Closed => None,
        _ => on.client.catching_up.acquire().await.ok(),
    };
    let _turn = on.thread.turn.lock().await;
    on.check_open()?;
    let options = on.host(|host| match &host.intent {
        Some(intent) => intent.options.clone(),
        None => host.may_recreate.then(Arc::default),
    });
    let bound = setup::bind(&on.thread, lapse, options.as_deref()).await;
    let has_recreated = matches!(bound, Ok((_, true)));
    on.reconfigure(|host| host.intent.iter_mut().for_each(|it| it.has_recreated |= has_recreated));
    if bound.as_ref().is_err_and(Error::is_no_thread) {
        on.client.retire(on.key(), &on.thread.session_id()).await;
    }
    let (summary, _) = bound?;
    Ok(Answer::Bound {
        is_running: summary.is_running(),
        is_awaiting_input: summary.awaiting_input,
    })
}

async fn read(on: &Arc<Conversation>, id: CallId, after: Cursor) -> Result<()> {
    let mut source = on.thread.source().await?;
    source.keeps_verdicts = true;
    let mut reader = Reader::open(source, after, &[]).await?;
    while let Some(mut page) = reader.next_page().await? {
        page.retain(|envelope| !reader.has_seen(envelope));
        if !on.tell(|machine| machine.stored(id, page)) {
            break;
        }
    }
    Ok(())
}
