//! Approvals and questions, put to the person at the terminal.

use std::collections::HashSet;

use ade_sdk::input::{Answer, Question, RequestKind};
use ade_sdk::{
    Decision, Envelope, ErrorCode, Event, Request, Response, Subscription, Thread, ToolUse,
};

use super::terminal;
use crate::describe;
use crate::failure::Outcome;
use crate::output::{self, BOLD, DIM, PLAIN, STDERR, YELLOW};

pub(super) async fn answer_all(thread: &Thread, can_ask: bool) -> Outcome {
    // The runtime may still list a request that it has just taken the answer to.
    let mut seen = HashSet::new();
    loop {
        let events = thread.events();
        // The list leaves out what a policy has refused in the same breath.
        let open = thread.pending_approvals().await?;
        let Some(request) = open.into_iter().find(|one| seen.insert(one.item_id.clone())) else {
            return Ok(());
        };
        let response = match can_ask {
            true => tokio::select! {
                response = ask(&request) => response?,
                () = settled(&request, events) => {
                    output::note("that request is no longer open");
                    continue;
                }
            },
            false => refuse(&request),
        };
        match thread.respond(&request.item_id, response).await {
            Err(error) if error.code() != ErrorCode::ApprovalNotFound => return Err(error.into()),
            _ => {}
        }
    }
}

/// Waits until another client, a time limit or the end of the turn has settled `request`.
async fn settled(request: &Request, mut events: Subscription<Envelope>) {
    while let Some(envelope) = events.next().await {
        match envelope.event() {
            Event::PendingInputResolved(resolved) if request.has_id(&resolved.item_id) => return,
            event if event.ends_turn() => return,
            _ => {}
        }
    }
}

fn refuse(request: &Request) -> Response {
    let (what, advice) = match request.request_kind.is_question() {
        true => ("a question", "answer it in your next message"),
        false => ("an approval", "use a terminal, or --permissions on a new thread"),
    };
    let asked = describe::request(request).replace('\n', " ");
    output::warning(&format!("rejected {what}, as there is nobody to ask: {asked}; {advice}"));
    Response::new(Decision::Reject).text("Nobody is there to answer this request.")
}

async fn ask(request: &Request) -> Outcome<Response> {
    // Keys that were pressed before the request was shown are no answer to it.
    terminal::discard_typed();
    let is_plan = request.request_kind == RequestKind::PlanApproval;
    if !request.request_kind.is_question() || is_plan {
        match &request.tool_use {
            Some(ToolUse::Edit { diff, .. }) => {
                let whole = describe::request(request);
                heading(whole.strip_suffix(diff.trim_end()).unwrap_or(&whole));
                let paint = |line| format!("  {}", STDERR.paint(output::of_diff_line(line), line));
                diff.lines().for_each(|line| output::tell(&paint(line)));
            }
            _ => heading(&describe::request(request)),
        }
        return Ok(approval().await?.into());
    }
    let mut whole = Question::default();
    (whole.id, whole.question) = (request.item_id.clone(), request.description.clone());
    (whole.options, whole.allows_freeform) = (request.options.clone(), true);
    let questions = if request.questions.is_empty() { &[whole][..] } else { &request.questions };
    let mut response = Response::new(Decision::Accept);
    for one in questions {
        response = match question(one).await? {
            None => return Ok(Decision::Reject.into()),
            Some(Answer::One(text)) if request.questions.is_empty() => response.text(text),
            Some(answer) => response.answer(&one.id, answer),
        };
    }
    Ok(response)
}

fn heading(text: &str) {
    let text = STDERR.paint(BOLD, &text.trim_end().replace('\n', "\n  "));
    output::tell(&format!("{} {text}", STDERR.paint(YELLOW, "?")));
}

async fn approval() -> Outcome<Decision> {
    loop {
        output::prompt(&STDERR.paint(PLAIN, "  Allow? [y]es, [a]lways, [N]o: "));
        let line = terminal::read_line(false).await?.unwrap_or_default();
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(Decision::Accept),
            "a" | "always" => return Ok(Decision::AcceptAlways),
            "" | "n" | "no" => return Ok(Decision::Reject),
            _ => {}
        }
    }
}

/// `None` if the person declines to answer.
async fn question(question: &Question) -> Outcome<Option<Answer>> {
    heading(&question.question);
    for (number, option) in (1..).zip(&question.options) {
        let more = option.description.as_ref().filter(|more| **more != option.label);
        let more = more.map(|more| STDERR.paint(DIM, &format!("  {more}"))).unwrap_or_default();
        output::tell(&format!("  {number}. {}{more}", STDERR.paint(PLAIN, &option.label)));
    }
    let hint = match (question.options.is_empty(), question.multi_select) {
        (true, _) => "Answer",
        (false, false) if question.allows_freeform => "A number, or your own answer",
        (false, true) if question.allows_freeform => "Numbers, or your own answer",
        (false, false) => "A number",
        (false, true) => "Numbers",
    };
    loop {
        output::prompt(&format!("  {hint} (Enter declines): "));
        let line = terminal::read_line(question.is_secret).await?.unwrap_or_default();
        if line.trim().is_empty() {
            return Ok(None);
        }
        if let Some(answer) = understand(question, line.trim()) {
            return Ok(Some(answer));
        }
    }
}

fn understand(question: &Question, line: &str) -> Option<Answer> {
    let option = |word: &str| {
        let named = question.options.iter().find(|option| option.label.eq_ignore_ascii_case(word));
        // An option that is itself called `2` must not shadow the second one.
        let numbered =
            word.parse::<usize>().ok().and_then(|n| question.options.get(n.checked_sub(1)?));
        let option = numbered.or(named)?;
        Some(if option.value.is_empty() { &option.label } else { &option.value }.clone())
    };
    let chosen = match question.multi_select {
        true => (option(line).map(|one| vec![one]))
            .or_else(|| line.split([',', ' ']).filter(|w| !w.is_empty()).map(option).collect())
            .map(Answer::Many),
        false => option(line).map(Answer::One),
    };
    let is_free = question.allows_freeform || question.options.is_empty();
    chosen.or_else(|| is_free.then(|| line.into()))
}

#[test]
fn an_answer_is_a_number_a_label_or_free_text() -> serde_json::Result<()> {
    let options = serde_json::json!([{"label": "Dark red", "value": "r"}, {"label": "Blue"}]);
    let mut question: Question = serde_json::from_value(serde_json::json!({"options": options}))?;
    assert_eq!(understand(&question, "2"), Some("Blue".into()));
    assert_eq!(understand(&question, "dark RED"), Some("r".into()));
    assert_eq!(["0", "3", "1 2"].map(|line| understand(&question, line)), [None, None, None]);
    (question.multi_select, question.allows_freeform) = (true, true);
    assert_eq!(understand(&question, "2, 1"), Some(vec!["Blue".to_owned(), "r".into()].into()));
    assert_eq!(understand(&question, "1 or green"), Some("1 or green".into()));
    Ok(())
}
