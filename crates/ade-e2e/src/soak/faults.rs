//! The runtime under test, and what is done to it.

use std::time::Duration;

use ade_sdk::{Ade, AutoRestart, ClientEvent, Envelope, Thread, TransportState};
use anyhow::{Result, bail, ensure};
use fastrand::Rng;

use super::audit::Journal;
use crate::{Lab, Relay};

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Cut,
    CutMidFrame,
    Kill,
    Dispose,
}

pub(super) struct Rig {
    lab: Lab,
    /// The real runtime cannot cut its own connections. So another client keeps it running, and the
    /// one under test is attached through a relay.
    real: Option<(Ade, Relay)>,
    client: std::sync::Mutex<Option<Ade>>,
}

fn tireless() -> AutoRestart {
    AutoRestart::new().max_attempts(u32::MAX).backoff(Duration::from_millis(5))
}

impl Rig {
    pub(super) async fn new(lab: &Lab, rng: &mut Rng) -> Result<Self> {
        let mut real = None;
        if lab.backend().is_real() {
            real =
                Some((lab.builder().auto_restart(tireless()).start().await?, Relay::start(lab)?));
        } else {
            match rng.u8(..4) {
                0 => lab.script(|script| script.ring_size(8)).await?,
                1 => lab.script(|script| script.without_capability("pushEvents")).await?,
                _ => {}
            }
        }
        Ok(Self { lab: lab.clone(), real, client: Default::default() })
    }

    pub(super) async fn start_client(&self) -> Result<Ade> {
        let builder = self.lab.builder().auto_restart(tireless());
        let ade = match &self.real {
            Some((_, relay)) => builder.attach(relay.path()).start().await?,
            None => builder.start().await?,
        };
        *super::audit::lock(&self.client) = Some(ade.clone());
        Ok(ade)
    }

    /// The unit of the pauses between faults.
    pub(super) fn pace(&self) -> Duration {
        Duration::from_millis(if self.real.is_some() { 20 } else { 2 })
    }

    pub(super) fn choose(&self, rng: &mut Rng) -> Fault {
        match (rng.u8(..10), &self.real) {
            (0..3, _) => Fault::Kill,
            (3, None) => Fault::Dispose,
            (4..7, None) => Fault::Cut,
            _ => Fault::CutMidFrame,
        }
    }

    pub(super) async fn cause(&self, fault: Fault, journal: &Journal) -> Result<()> {
        match (fault, &self.real) {
            (Fault::Kill, _) => return self.kill(journal).await,
            (_, Some((_, relay))) => relay.cut_mid_frame().await?,
            (Fault::Cut, None) => self.lab.control().await?.cut().await?,
            (_, None) => self.lab.control().await?.cut_mid_frame().await?,
        }
        journal.count(|tally| tally.cuts += 1);
        Ok(())
    }

    async fn kill(&self, journal: &Journal) -> Result<()> {
        let Some(client) = super::audit::lock(&self.client).clone() else { bail!("no client") };
        let mut events = client.events();
        journal.begin_upheaval();
        let runtime = self.lab.runtime_process()?;
        ensure!(runtime.kill(), "the runtime had gone by itself");
        journal.count(|tally| tally.kills += 1);
        while let Some(event) = events.next().await {
            let is_back = match event {
                ClientEvent::Restart { ok, .. } => ok,
                // The relay keeps accepting, so to the client a quick restart is only a long cut.
                ClientEvent::Transport { state: TransportState::Reconnected, .. }
                    if self.real.is_some() =>
                {
                    client.doctor().await?.socket.pid.is_some_and(|pid| pid != runtime.pid)
                }
                _ => false,
            };
            if is_back {
                journal.end_upheaval();
                return Ok(());
            }
        }
        bail!("the client ended instead of restarting")
    }

    /// What the runtime has on disk for a thread. A mock tells without the client's help.
    pub(super) async fn stored(&self, thread: &Thread) -> Result<Vec<Envelope>> {
        if self.real.is_some() {
            // A gap stands for a turn that a kill kept from being stored.
            let history = thread.history().await?;
            return Ok(history.into_iter().filter(|event| event.cursor().is_some()).collect());
        }
        let control = self.lab.control().await?;
        control.flush().await?;
        let lines = control.stored(&thread.id()).await?;
        Ok(lines.iter().map(|line| serde_json::from_str(line)).collect::<Result<_, _>>()?)
    }

    pub(super) async fn stop(self) -> Result<()> {
        if let Some((owner, _)) = &self.real {
            owner.dispose().await?;
        }
        Ok(())
    }
}
