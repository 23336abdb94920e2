//! The live view: history and new events as one list of rows.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::transcript::{RequestState, Row, RowBody, RowChange};
use ade_sdk::{
    ChatView, Decision, MAX_BACKLOG_EVENTS, OpenOptions, Thread, ToolDecision, ViewUpdate,
};
use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use serde_json::json;
use tokio::sync::watch;

use super::next_request;
use crate::support::{REAL, at_once, restarted, say};

const CODEX: &[Agent] = &[Agent::Codex];

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::CURRENT, joins_a_running_turn_and_pages_back),
        Scenario::new(REAL, pages_back_through_many_turns).shares_runtime(),
        Scenario::new(Backends::CURRENT.only(CODEX), restores_a_request_older_than_its_page),
        Scenario::new(Backends::CURRENT, outlives_a_cut_a_crash_and_a_lost_session),
        Scenario::new(Backends::CURRENT.only(CODEX), a_slow_reader_misses_no_text_and_no_retry),
        Scenario::new(Backends::CURRENT, a_request_raised_while_it_loads_follows_its_call),
        Scenario::new(Backends::ALL, a_request_keeps_its_place_if_the_reader_pauses)
            .shares_runtime(),
        Scenario::new(
            Backends::CURRENT.only(CODEX),
            a_verdict_after_the_turns_end_opens_no_request,
        ),
    ]
}

/// A view, and the rows that a window has when it goes by the updates alone.
pub(super) struct Screen {
    view: ChatView,
    pub(super) rows: Vec<Row>,
}

impl Screen {
    pub(super) async fn of(thread: &Thread) -> Result<Self> {
        let view = thread.view().await?;
        Ok(Self { rows: view.rows().to_vec(), view })
    }

    pub(super) async fn until(&mut self, is_there: impl Fn(&Self) -> bool) -> Result<()> {
        while !is_there(self) {
            match self.view.next().await.context("the view ended")?? {
                ViewUpdate::Changed(changes) => {
                    changes.into_iter().try_for_each(|change| self.apply(change))?;
                }
                _ => self.rows = self.view.rows().to_vec(),
            }
            assert!(self.rows == self.view.rows(), "the updates do not add up to the rows");
        }
        Ok(())
    }

    /// Waits until the last reply is `text`.
    pub(super) async fn shows(&mut self, text: &str) -> Result<()> {
        self.until(|screen| screen.replies().last() == Some(&text)).await
    }

    fn apply(&mut self, change: RowChange) -> Result<()> {
        let rows = &mut self.rows;
        let place = |rows: &[Row], id: &str| rows.iter().position(|row| row.id == id);
        match change {
            RowChange::Add { row, .. } if place(rows, &row.id).is_none() => rows.push(row),
            RowChange::Replace { row, .. } => {
                let at = place(rows, &row.id).context("no row to replace")?;
                rows[at] = row;
            }
            RowChange::Append { id, text, timestamp, .. } => {
                let at = place(rows, &id).context("no row to extend")?;
                rows[at].body.text_mut().context("no text to extend")?.push_str(&text);
                rows[at].timestamp = timestamp;
            }
            RowChange::Remove { id, .. } => rows.retain(|row| row.id != id),
            other => bail!("{other:?} does not fit the rows"),
        }
        Ok(())
    }

    pub(super) fn replies(&self) -> Vec<&str> {
        let texts = self.rows.iter().filter_map(|row| match &row.body {
            RowBody::Text(reply) => Some(reply.text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The state of each request, and whether it can be answered.
    pub(super) fn requests(&self) -> Vec<(RequestState, bool)> {
        let states = self.rows.iter().filter_map(|row| match &row.body {
            RowBody::Request(asked) => Some((asked.state, asked.request.answerable)),
            _ => None,
        });
        states.collect()
    }

    fn ids(&self) -> Vec<&str> {
        self.rows.iter().map(|row| row.id.as_str()).collect()
    }

    /// Applies the updates that have come.
    fn catch_up(&mut self) -> Result<()> {
        self.until(|_| false).now_or_never().unwrap_or(Ok(()))
    }
}

async fn joins_a_running_turn_and_pages_back(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let mut from_the_start = Screen::of(&thread).await?;
    assert!(from_the_start.rows.is_empty() && !from_the_start.view.has_older());
    let mut replies = Vec::new();
    for count in [150, 151, 152, 153] {
        replies.push(say(&thread, &format!("{{{{count {count} 0}}}}")).await?);
    }

    let turn = thread.send("{{count 120 1}}").await?;
    let mut late = Screen::of(&thread).await?;
    replies.push(turn.finish().await?.text);
    replies.push(say(&thread, "{{split}}").await?);
    late.shows(&replies[5]).await?;
    from_the_start.shows(&replies[5]).await?;
    assert_eq!(from_the_start.replies(), replies);
    let shown = late.replies().len();
    assert!(shown < replies.len() && late.replies() == replies[replies.len() - shown..]);

    while late.view.has_older() {
        late.view.load_older().await?;
    }
    late.rows = late.view.rows().to_vec();
    say(&thread, "{{say Last}}").await?;
    late.shows("Last").await?;
    from_the_start.shows("Last").await?;
    assert_eq!(late.rows, from_the_start.rows);

    ade.dispose().await?;
    while late.view.next().await.transpose()?.is_some() {}
    Ok(())
}

/// The real runtime joins deltas, so it takes many turns to fill a page.
async fn pages_back_through_many_turns(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let mut replies = Vec::new();
    let mut late = loop {
        replies.push(say(&thread, format!("Turn {}", replies.len())).await?);
        let screen = Screen::of(&thread).await?;
        if screen.replies().len() < replies.len() {
            break screen;
        }
    };
    while late.view.has_older() {
        late.view.load_older().await?;
    }
    late.rows = late.view.rows().to_vec();
    assert_eq!(late.replies(), replies);
    Ok(ade.dispose().await?)
}

async fn restores_a_request_older_than_its_page(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let control = lab.control().await?;
    let mut turn = thread.send("{{escalate rm -r build}}").await?;
    let request = next_request(&mut turn).await?;
    let message = json!({"type": "user_message", "text": "Later", "turnId": "seed"});
    control.seed_events(&thread.id(), [message]).await?;
    control.seed(&thread.id(), 300).await?;

    let mut early = Screen::of(&thread).await?;
    assert!(early.view.has_older());
    assert_eq!(early.requests(), [(RequestState::Pending, true)]);
    let mut paged = Screen::of(&thread).await?;
    paged.view.load_older().await?;
    paged.rows = paged.view.rows().to_vec();
    assert_eq!(paged.requests(), [(RequestState::Pending, true)]);

    // The list still has the request when it is made, and arrives after the answer.
    control.answer("pendingInputs", Answer::hold_reply().times(1)).await?;
    let answer_meanwhile = async {
        control.wait_for_hold().await?;
        thread.approve(&request.item_id, Decision::Reject).await?;
        anyhow::Ok(control.release().await?)
    };
    let (late, _) = tokio::try_join!(Screen::of(&thread), answer_meanwhile)?;
    assert_eq!(late.requests(), [(RequestState::Rejected, false)]);
    early.until(|screen| screen.requests() == [(RequestState::Rejected, false)]).await?;
    turn.finish().await?;
    Ok(ade.dispose().await?)
}

async fn outlives_a_cut_a_crash_and_a_lost_session(lab: Lab) -> Result<()> {
    let cut = Reply::text("one ").cut().say("two");
    lab.script(|script| script.on("cut", cut).on("ask", Reply::new().approval("make"))).await?;
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let mut screen = Screen::of(&thread).await?;
    say(&thread, "cut").await?;
    screen.shows("one two").await?;

    // The transcript says nothing of what became of a request that died with the runtime.
    let control = lab.control().await?;
    next_request(&mut thread.send("ask").await?).await?;
    control.flush().await?;
    let mut events = ade.events();
    lab.runtime_process()?.kill();
    restarted(&mut events).await?;
    assert_eq!(Screen::of(&thread).await?.requests(), [(RequestState::Expired, false)]);
    say(&thread, "{{say Back}}").await?;
    screen.shows("Back").await?;
    assert_eq!(screen.replies(), ["one two", "Back"]);
    assert_eq!(screen.requests(), [(RequestState::Expired, false)]);

    lab.control().await?.forget(&thread.id()).await?;
    lab.runtime_process()?.kill();
    screen.until(|screen| screen.rows.is_empty()).await?;
    say(&thread, "{{say Anew}}").await?;
    screen.shows("Anew").await?;
    assert_eq!(screen.replies(), ["Anew"]);
    Ok(ade.dispose().await?)
}

async fn a_slow_reader_misses_no_text_and_no_retry(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let flood = format!("{{{{flood {} 1}}}}", MAX_BACKLOG_EVENTS + 100);
    say(&thread, "{{say Retracted}}").await?;
    let mut screen = Screen::of(&thread).await?;
    let edited = thread.edit_last(&flood).await?.0.finish().await?.text;
    screen.shows(&edited).await?;
    assert_eq!(screen.replies().len(), 1);

    let second = say(&thread, &flood).await?;
    screen.until(|screen| screen.replies() == [&edited, &second]).await?;

    // The host is told of the request while the view still has to read what came before it.
    say(&thread, &flood).await?;
    next_request(&mut thread.send("{{escalate ls}}").await?).await?;
    screen.until(|screen| !screen.requests().is_empty()).await?;
    assert!(screen.rows.iter().any(|row| matches!(row.body, RowBody::Tool(_))));
    Ok(ade.dispose().await?)
}

async fn a_request_raised_while_it_loads_follows_its_call(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let options = lab.options().before_tool(async |_, _| ToolDecision::Ask);
    let (thread, control) = (ade.threads().open("a", options).await?, lab.control().await?);
    // The view has read the transcript by the time that it asks for this.
    control.answer("pendingInputs", Answer::hold().times(1)).await?;
    let ask_meanwhile = async {
        control.wait_for_hold().await?;
        let mut turn = thread.send("{{shell touch made}}").await?;
        next_request(&mut turn).await?;
        control.release().await?;
        anyhow::Ok(turn)
    };
    let (screen, turn) = tokio::try_join!(Screen::of(&thread), ask_meanwhile)?;
    assert_eq!(screen.requests(), [(RequestState::Pending, true)]);
    assert_eq!(screen.ids(), Screen::of(&thread).await?.ids());
    turn.interrupt().await?;
    Ok(ade.dispose().await?)
}

/// A hook that sets the flag, and asks for consent once that is cleared.
fn judging_slowly(lab: &Lab) -> (OpenOptions, watch::Sender<bool>) {
    let is_judging = watch::Sender::new(false);
    let flag = is_judging.clone();
    let options = lab.options().before_tool(move |_, _| {
        flag.send_replace(true);
        let mut flag = flag.subscribe();
        async move { flag.wait_for(|it| !it).map(|_| ToolDecision::Ask).await }
    });
    (options, is_judging)
}

/// It reads the request's event while the client judges that, and no more until the turn is over.
async fn a_request_keeps_its_place_if_the_reader_pauses(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    for decision in [Some(Decision::Accept), None] {
        let (options, is_judging) = judging_slowly(&lab);
        let thread = ade.threads().open(&format!("{decision:?}"), options).await?;
        let mut screen = Screen::of(&thread).await?;
        let mut turn = thread.send("{{shell touch made}}").await?;
        is_judging.subscribe().wait_for(|it| *it).await?;
        screen.catch_up()?;
        assert_eq!(screen.requests(), []);

        is_judging.send_replace(false);
        let request = next_request(&mut turn).await?;
        match decision {
            Some(decision) => thread.approve(&request.item_id, decision).await?,
            None => drop(turn.interrupt().await?),
        }
        turn.finish().await?;
        screen.catch_up()?;
        let [(state, false)] = screen.requests()[..] else { bail!("{:?}", screen.requests()) };
        assert_eq!(state == RequestState::Accepted, decision.is_some());
        let place =
            |is_it: fn(&RowBody) -> bool| screen.rows.iter().rposition(|it| is_it(&it.body));
        let request = place(|body| matches!(body, RowBody::Request(_)));
        assert!(request < place(|body| matches!(body, RowBody::Status(_))), "{:?}", screen.ids());
    }
    Ok(ade.dispose().await?)
}

async fn a_verdict_after_the_turns_end_opens_no_request(lab: Lab) -> Result<()> {
    // The runtime does not list it, and no event settles it.
    let asked = json!({
        "type": "approval_request", "itemId": "r", "kind": "command", "turnId": "$TURN",
        "detail": {"command": "touch made"},
    });
    lab.script(|script| script.on("Go", Reply::new().event(asked).hold())).await?;
    let ade = lab.builder().start().await?;
    let (options, is_judging) = judging_slowly(&lab);
    let (thread, control) = (ade.threads().open("a", options).await?, lab.control().await?);
    let mut screen = Screen::of(&thread).await?;
    let turn = thread.send("Go").await?;
    is_judging.subscribe().wait_for(|it| *it).await?;
    screen.catch_up()?;

    // The client asks whether the request has outlived its turn, and the verdict comes first.
    control.answer("pendingInputs", Answer::hold_reply().times(1)).await?;
    lab.release().await?;
    turn.finish().await?;
    control.wait_for_hold().await?;
    screen.catch_up()?;
    is_judging.send_replace(false);
    assert_eq!(thread.pending_approvals().await?, []);
    control.release().await?;
    say(&thread, "{{say Next}}").await?;
    screen.catch_up()?;
    assert_eq!((screen.replies(), screen.requests()), (vec!["Next"], vec![]));
    Ok(ade.dispose().await?)
}
