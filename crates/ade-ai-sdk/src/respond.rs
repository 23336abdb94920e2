//! Does what a browser asks.

use ade_client::{ChatView, Error, ErrorKind, Message, Result, Thread, Turn};
use ade_protocol::ErrorCode;
use ade_protocol::input::{Decision, Request, Response};
use ade_protocol::transcript::{RequestState, Row, RowBody};

use crate::chunks::Screen;
use crate::failure::invalid;
use crate::history::{id_of, said};
use crate::parts::with_turns;
use crate::request::{Approval, ChatRequest, Posted, Trigger};
use crate::stream::{MessageStream, Subject, relay};

/// Takes a request's newest message, and streams the turn that follows from it.
///
/// | The newest message | Is |
/// |---|---|
/// | The user's | Sent with its [id](Message::id). A turn that waits for this browser's answer is interrupted first |
/// | The user's last, edited or to be regenerated | Run in the place of the last turn |
/// | The assistant's, with answers to approvals | Given to the open turn, if the thread's handler has left them open |
///
/// # Errors
///
/// Those of [`Thread::send`]; `invalid_option` for any other message, and for a file that is not
/// given as a `data:` URL; `approval_not_found`. Answer with their [`public_error`](crate::public_error).
pub async fn respond(thread: &Thread, request: ChatRequest) -> Result<MessageStream> {
    let ChatRequest { newest, trigger, message_id, .. } = request;
    let posted = newest.ok_or_else(|| invalid("the request has no message"))?;
    let turn = match (&*posted.role, trigger, message_id) {
        (_, Trigger::Submit, Some(id)) if id != posted.id => return Err(not_the_last()),
        ("assistant", Trigger::Submit, _) => return answer(thread, &posted).await,
        ("user", Trigger::Submit, None) => {
            let message = posted.message()?.id(&posted.id);
            // It has each upload a second time, and the message may wait for minutes.
            drop(posted);
            send(thread, message).await?
        }
        ("user", ..) => return run_again(thread, &posted, trigger).await,
        _ => return Err(invalid("the newest message is not the user's, and answers nothing")),
    };
    stream_of(thread, turn).await
}

async fn stream_of(thread: &Thread, turn: Turn) -> Result<MessageStream> {
    Ok(relay(thread, thread.view().await?, Subject::Held(turn), None))
}

/// Streams the thread's last turn from its beginning, for `resume: true`. `None`, which is the status
/// 204, if it has had none.
///
/// It does so for a turn that has ended too, since the browser may have missed that end.
///
/// # Errors
///
/// Those of [`Thread`].
pub async fn resume(thread: &Thread) -> Result<Option<MessageStream>> {
    // The rows first: a turn in them that does not run afterwards has ended.
    let view = thread.view().await?;
    let last = with_turns(view.rows()).last().and_then(|(turn, _)| turn).map(str::to_owned);
    let subject = thread.current_turn().await?.map(Subject::Held).or(last.map(Subject::Past));
    Ok(subject.map(|subject| relay(thread, view, subject, None)))
}

fn not_the_last() -> Error {
    invalid("only the last message can be edited, regenerated or continued")
}

async fn send(thread: &Thread, message: Message) -> Result<Turn> {
    match thread.send(message.clone()).await {
        Err(busy) if busy.code() == ErrorCode::TurnInFlight && give_up_asking(thread).await? => {
            thread.send(message).await
        }
        sent => sent,
    }
}

/// Stops a turn that waits for the browser, whose user has gone on without answering.
async fn give_up_asking(thread: &Thread) -> Result<bool> {
    let Some(turn) = thread.current_turn().await? else { return Ok(false) };
    let view = thread.view().await?;
    let is_asking =
        |row: &Row| matches!(&row.body, RowBody::Request(it) if view.is_left_open(&it.request));
    if !view.rows().iter().any(is_asking) {
        return Ok(false);
    }
    turn.interrupt().await.map(|()| true)
}

async fn run_again(thread: &Thread, posted: &Posted, trigger: Trigger) -> Result<MessageStream> {
    let mut view = thread.view().await?;
    let earlier = view.rows().iter().rev().find_map(|row| Some((row, said(row)?)));
    // The row of a message with no id is another after each run.
    let last = earlier.filter(|(row, message)| {
        id_of(&view, row) == posted.id
            || (view.given_id(row).is_none() && message.text == posted.text())
    });
    let Some((_, last)) = last else {
        if has_had(&mut view, &posted.id).await? {
            return Err(not_the_last());
        }
        // It never arrived, and this is the user's next try.
        let sent = match send(thread, posted.message()?.id(&posted.id)).await {
            Err(lost)
                if lost.kind() == ErrorKind::UnknownOutcome && trigger == Trigger::Regenerate =>
            {
                send(thread, posted.message()?).await
            }
            sent => sent,
        };
        return stream_of(thread, sent?).await;
    };
    let edited = match trigger {
        Trigger::Submit if posted.has_new_files() => Some(posted.as_edit_of(last)?),
        // After an edit that was refused, `regenerate()` has the new text.
        _ if posted.differs_from(last) => Some(posted.as_edit_of(last)?),
        // The same request again.
        Trigger::Submit => return resume(thread).await?.ok_or_else(not_the_last),
        Trigger::Regenerate => None,
    };
    give_up_asking(thread).await?;
    let turn = match (edited, thread.current_turn().await?) {
        (Some(message), _) => thread.edit_last(message).await?.0,
        // The user has lost the stream, and not the turn.
        (None, Some(running)) => running,
        (None, None) => thread.retry().await?.0,
    };
    stream_of(thread, turn).await
}

/// Whether the thread has a message of the user's with this id, however old.
async fn has_had(view: &mut ChatView, id: &str) -> Result<bool> {
    loop {
        let is_there = view.rows().iter().any(|row| said(row).is_some() && id_of(view, row) == id);
        if is_there || !view.has_older() {
            return Ok(is_there);
        }
        view.load_older().await?;
    }
}

async fn answer(thread: &Thread, posted: &Posted) -> Result<MessageStream> {
    // This waits for the client's verdicts, which a thread that has just been opened lacks.
    thread.pending_approvals().await?;
    let (running, view) = (thread.current_turn().await?, thread.view().await?);
    let found = posted.answers().map(|answer| Ok((answer, request_of(&view, answer)?)));
    let answers = found.collect::<Result<Vec<_>>>()?;
    let Some((_, (turn_id, _))) = answers.last() else {
        return Err(invalid("the newest message is the assistant's, and answers no approval"));
    };
    let subject = match running {
        Some(turn) if turn.id().as_ref() == Some(turn_id) => Subject::Held(turn),
        _ => Subject::Past(turn_id.clone()),
    };
    for (answer, (_, open)) in &answers {
        let Some(request) = open else { continue };
        match thread.respond(&request.item_id, response(request, answer)).await {
            // Another tab was first, and the stream says what became of it.
            Err(error) if error.code() == ErrorCode::ApprovalNotFound => {}
            outcome => outcome?,
        }
    }
    Ok(relay(thread, view, subject, Some(Screen::continuing(posted))))
}

/// The turn of the request that `answer` names, and the request unless it is settled.
fn request_of(view: &ChatView, answer: &Approval) -> Result<(String, Option<Request>)> {
    match with_turns(view.rows()).find(|(_, row)| row.id == answer.id) {
        Some((Some(turn), Row { body: RowBody::Request(it), .. }))
            if it.state != RequestState::Pending || view.is_left_open(&it.request) =>
        {
            Ok((turn.to_owned(), (it.state == RequestState::Pending).then(|| it.request.clone())))
        }
        _ => Err(Error::new(
            ErrorCode::ApprovalNotFound,
            "the browser has answered what it was not asked",
        )),
    }
}

fn response(request: &Request, answer: &Approval) -> Response {
    let is_approved = answer.approved == Some(true);
    let response = Response::new(if is_approved { Decision::Accept } else { Decision::Reject });
    let Some(reason) = &answer.reason else { return response };
    if !(is_approved && request.request_kind.is_question()) || request.questions.is_empty() {
        return response.text(reason);
    }
    // A line for each question, and the rest for the last.
    let lines = reason.splitn(request.questions.len(), '\n');
    request
        .questions
        .iter()
        .zip(lines)
        .fold(response, |all, (asked, line)| all.answer(&asked.id, line))
}
