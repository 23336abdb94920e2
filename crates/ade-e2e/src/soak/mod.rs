//! Interleaves calls and faults over many threads, and checks that nothing is lost or doubled.
//!
//! A seed fixes the choice of calls and faults. Their timing is the machine's.

mod actor;
mod audit;
mod faults;

use std::sync::Arc;
use std::time::Duration;

use ade_sdk::{Ade, Cursor, Envelope, Thread};
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::actor::Actor;
pub use self::audit::Tally;
use self::audit::{Journal, Watched, is_dropped_text};
use self::faults::{Fault, Rig};
use crate::Lab;

/// Whatever takes longer than this hangs.
const PATIENCE: Duration = Duration::from_secs(90);
const ACTORS_PER_THREAD: usize = 2;

/// The size of a run.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// Chooses the calls, the faults and how the mock behaves.
    pub seed: u64,
    /// How many conversations run side by side.
    pub threads: usize,
    /// How many cuts, crashes and disposes there are.
    pub faults: u64,
}

/// Runs the plan on a lab in which nothing has been started.
pub async fn run(lab: &Lab, plan: Plan) -> Result<Tally> {
    // Tokio opens some descriptors for good when it first runs a child.
    lab.builder().start().await?.dispose().await?;
    let before = resources()?;
    let tally = exercise(lab, plan).await.or_else(|failure| {
        let kept = lab.site().out().join(format!("soak-{}-{}", lab.provider(), plan.seed));
        std::fs::remove_dir_all(&kept).ok();
        std::process::Command::new("cp").arg("-rT").arg(lab.home()).arg(&kept).status()?;
        Err(failure.context(format!("{plan:?} failed; its home is in {}", kept.display())))
    })?;
    lab.no_process_left().await?;
    // The lab's own model keeps connections for a moment after the providers have gone.
    let returned = within("freeing tasks and descriptors", async {
        while resources()?.iter().zip(before).any(|(&now, before)| now > before) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        anyhow::Ok(())
    });
    returned.await.with_context(|| format!("{before:?} became {:?}", resources()))??;
    Ok(tally)
}

/// How many tasks and descriptors this process has.
fn resources() -> Result<[usize; 2]> {
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    Ok([tasks, std::fs::read_dir("/dev/fd")?.count()])
}

async fn exercise(lab: &Lab, plan: Plan) -> Result<Tally> {
    let mut rng = Rng::with_seed(plan.seed);
    let rig = Rig::new(lab, &mut rng).await?;
    let journal = Arc::new(Journal::default());
    let mut watched: Vec<_> = (0..plan.threads).map(|n| Watched::new(format!("t{n}"))).collect();
    loop {
        let (ade, kills) = (rig.start_client().await?, journal.tally().kills);
        let mut round = Round::begin(lab, &ade, &watched, &journal, &mut rng).await?;
        let is_last = tokio::select! {
            is_last = disturb(&rig, &journal, plan, &mut rng) => is_last?,
            Some(Ok(Err(failure))) = round.actors.join_next() => return Err(failure),
        };
        round.stop.cancel();
        let mut stored = Vec::new();
        if is_last {
            round.actors_end().await?;
            stored = try_join_all(round.threads.iter().map(|t| settle(t, lab, &rig))).await?;
            round.followers_reach(&stored).await?;
            journal.check_messages(&lab.messages_seen_by_model().await?)?;
        }
        within("dispose", ade.dispose()).await??;
        journal.end_upheaval();
        round.end(&mut watched, journal.tally().kills > kills).await?;
        if is_last {
            rig.stop().await?;
            for (watched, stored) in watched.iter().zip(&stored) {
                watched.check(stored, &journal).with_context(|| watched.key.clone())?;
            }
            return Ok(journal.tally());
        }
    }
}

/// Causes faults until it is time to dispose, and returns whether that was the last of them.
async fn disturb(rig: &Rig, journal: &Journal, plan: Plan, rng: &mut Rng) -> Result<bool> {
    let mut in_a_row = 0;
    while journal.tally().faults() < plan.faults {
        // Some faults hit the recovery from the one before.
        in_a_row = if in_a_row < 2 && rng.u8(..4) == 0 { in_a_row + 1 } else { 0 };
        if in_a_row == 0 {
            within("a turn after a fault", journal.next_completion()).await??;
        }
        tokio::time::sleep(rig.pace() * rng.u32(..20)).await;
        match rig.choose(rng) {
            Fault::Dispose => {
                journal.begin_upheaval();
                journal.count(|tally| tally.disposes += 1);
                return Ok(false);
            }
            fault => within("a fault", rig.cause(fault, journal)).await??,
        }
    }
    Ok(true)
}

/// One client's life.
struct Round {
    threads: Vec<Thread>,
    stop: CancellationToken,
    actors: JoinSet<Result<()>>,
    subscribers: Vec<tokio::task::JoinHandle<Vec<Envelope>>>,
    followers: Vec<(tokio::task::JoinHandle<()>, watch::Receiver<Vec<Envelope>>)>,
}

impl Round {
    async fn begin(
        lab: &Lab,
        ade: &Ade,
        watched: &[Watched],
        journal: &Arc<Journal>,
        rng: &mut Rng,
    ) -> Result<Self> {
        let open = async |one: &Watched| ade.threads().open(&one.key, lab.options()).await;
        let threads = within("open", try_join_all(watched.iter().map(open))).await??;
        let (stop, mut actors) = (CancellationToken::new(), JoinSet::new());
        let subscribers = threads.iter().map(|t| tokio::spawn(t.events().collect())).collect();
        let followers = threads.iter().zip(watched).map(|(t, w)| follow(t, w.position())).collect();
        for (index, thread) in threads.iter().enumerate() {
            for _ in 0..ACTORS_PER_THREAD {
                // Where nobody interrupts, every accepted steer has to reach the model.
                let actor = Actor::new(lab, thread, journal, rng.fork(), index % 2 == 0);
                actors.spawn(actor.run(stop.clone()));
            }
        }
        Ok(Self { threads, stop, actors, subscribers, followers })
    }

    async fn actors_end(&mut self) -> Result<()> {
        while let Some(ended) = self.actors.join_next().await {
            ended??;
        }
        Ok(())
    }

    async fn followers_reach(&mut self, stored: &[Vec<Envelope>]) -> Result<()> {
        for ((_, seen), stored) in self.followers.iter_mut().zip(stored) {
            let last = stored.last().and_then(Envelope::cursor);
            let has_it = seen.wait_for(|seen| seen.iter().rev().any(|e| e.cursor() == last));
            within("the last stored event", has_it).await?.context("a follower failed")?;
        }
        Ok(())
    }

    async fn end(mut self, watched: &mut [Watched], had_kills: bool) -> Result<()> {
        self.actors_end().await?;
        for ((subscriber, (follower, followed)), watched) in
            self.subscribers.into_iter().zip(self.followers).zip(watched)
        {
            let seen = within("the end of a subscription", subscriber).await??;
            watched.subscribed.push((seen, had_kills));
            within("the end of a transcript", follower).await??;
            watched.followed.extend(followed.borrow().iter().cloned());
        }
        Ok(())
    }
}

/// Reads on from a cursor, as a web service does for a browser.
fn follow(
    thread: &Thread,
    position: Cursor,
) -> (tokio::task::JoinHandle<()>, watch::Receiver<Vec<Envelope>>) {
    let (mut events, (sender, seen)) = (thread.events_after(position), watch::channel(Vec::new()));
    let task = tokio::spawn(async move {
        while let Some(next) = events.next().await {
            match next {
                Ok(envelope) => sender.send_modify(|seen| seen.push(envelope)),
                Err(error) => tracing::info!(%error, "a follower has ended"),
            }
        }
    });
    (task, seen)
}

/// Shows that the thread still works, and returns what the runtime has stored of it.
async fn settle(thread: &Thread, lab: &Lab, rig: &Rig) -> Result<Vec<Envelope>> {
    let last_turn = async {
        // This outlives a cut that is still to come.
        thread.summary().await?;
        actor::until_idle(thread).await.context("waiting until it is idle")?;
        let turn = thread.send("{{say The end}}").await.context("sending when it is idle")?;
        let text = match turn.finish().await {
            Err(error) if is_dropped_text(&error, lab.backend()) => None,
            reply => Some(reply.context("the last turn")?.text),
        };
        // A queue that has outlived its runtime runs only now.
        actor::until_idle(thread).await.context("waiting for the queue")?;
        anyhow::Ok(text)
    };
    let text =
        within("the last turn", last_turn).await?.with_context(|| thread.key().to_owned())?;
    ensure!(text.as_ref().is_none_or(|text| text == "The end"), "the last turn said {text:?}");
    rig.stored(thread).await
}

async fn within<T>(what: &str, work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(PATIENCE, work).await.with_context(|| format!("{what} hangs"))
}
