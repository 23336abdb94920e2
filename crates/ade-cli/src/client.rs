//! The global options, and the client's life from start to dispose.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use ade_sdk::{Ade, AdeBuilder, DownloadProgress, Error, Home, Price};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Outcome};
use crate::presence::Presence;
use crate::signals::Signals;
use crate::{lease, output};

/// How long background work, such as a cancelled download's tidying up, may delay the exit.
const LAST_WAIT: Duration = Duration::from_secs(2);

/// What is serialized is what shapes a runtime, and goes to the process that keeps one.
#[derive(clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = Self::HEADING)]
pub(crate) struct Options {
    /// Where threads and the runtime's state are kept [default: ~/.ade-chat]
    #[arg(long, global = true, value_name = "DIR", env = "ADE_CHAT_HOME")]
    home: Option<PathBuf>,
    /// The runtime to run, in place of one that is found or downloaded
    #[arg(long, global = true, value_name = "BINARY|PACKAGE_DIR", env = "ADE_CHAT_RUNTIME")]
    runtime: Option<PathBuf>,
    /// Download neither the runtime nor a provider
    #[arg(long, global = true)]
    no_download: bool,
    /// Download the runtime from this mirror of its releases
    #[arg(long, global = true, value_name = "URL", env = "ADE_CHAT_RELEASE_URL")]
    #[arg(hide_env_values = true)]
    release_url: Option<String>,
    /// Leave the runtime running for this long after its last use, such as 10m
    #[arg(long, global = true, value_name = "TIME", env = "ADE_CHAT_KEEP_ALIVE")]
    #[arg(value_parser = humantime::parse_duration)]
    #[serde(skip)]
    keep_alive: Option<Duration>,
    #[arg(skip)]
    pub(crate) env: Vec<(String, String)>,
    #[arg(skip)]
    pub(crate) pass_env: Vec<String>,
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) prices: Vec<(String, Price)>,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    #[serde(skip)]
    pub(crate) json: bool,
    /// Tell on standard error what the client does
    #[arg(long, short, global = true)]
    #[serde(skip)]
    pub(crate) verbose: bool,
}

/// Which runtime will do for a command, if `--keep-alive` has left one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Any,
    /// One that has this run's options and variables.
    Exact,
    /// One that this run starts, if it can: no time limit ends it, and it lets accounts be managed.
    Own,
}

/// A started client, for a command that acts on signals itself.
pub(crate) struct Session {
    pub(crate) ade: Ade,
    pub(crate) signals: Signals,
    pub(crate) presence: Presence,
}

impl Options {
    pub(crate) const HEADING: &str = "Global options";

    /// Runs `command` on a client, until it ends or a signal comes.
    pub(crate) fn run(&self, command: impl AsyncFnOnce(&Ade) -> Outcome) -> Outcome {
        self.run_for(Need::Any, async |it| it.signals.race(command(&it.ade)).await)
    }

    /// The same, for a command whose result depends on the providers' variables.
    pub(crate) fn run_exact(&self, command: impl AsyncFnOnce(&Ade) -> Outcome) -> Outcome {
        self.run_session(async |it| it.signals.race(command(&it.ade)).await)
    }

    /// The same, for a command that the runtime takes only from the process that has started it.
    pub(crate) fn run_own(&self, command: impl AsyncFnOnce(&Ade) -> Outcome) -> Outcome {
        self.run_for(Need::Own, async |it| it.signals.race(command(&it.ade)).await)
    }

    /// Starts a client and runs `command`. However that ends, the client is disposed.
    pub(crate) fn run_session(
        &self,
        command: impl AsyncFnOnce(&mut Session) -> Outcome,
    ) -> Outcome {
        self.run_for(Need::Exact, command)
    }

    pub(crate) fn run_for(
        &self,
        need: Need,
        command: impl AsyncFnOnce(&mut Session) -> Outcome,
    ) -> Outcome {
        block_on(async {
            let mut session = self.start(need).await?;
            let outcome = command(&mut session).await;
            output::end_line();
            session.end(outcome).await
        })
    }

    pub(crate) fn home(&self) -> Outcome<Home> {
        let home = self.home.clone().or_else(|| Some(std::env::home_dir()?.join(".ade-chat")));
        let home = home.ok_or_else(|| Failure::invalid("there is no home folder; pass --home"))?;
        Ok(Home::new(home).map_err(Error::from)?)
    }

    async fn start(&self, need: Need) -> Outcome<Session> {
        let (mut signals, home) = (Signals::catch()?, self.home()?);
        home.create().map_err(Error::from)?;
        let presence = Presence::new(&home)?;
        let starting = async {
            self.enter(&home, &presence, need).await?;
            Outcome::Ok(self.builder(&home).start().await?)
        };
        let ade = signals.race(starting).await?;
        Ok(Session { ade, signals, presence })
    }

    /// Enters the home, and sees to a runtime that is kept or is to be.
    pub(crate) async fn enter(&self, home: &Home, presence: &Presence, need: Need) -> Outcome {
        let lease = lease::Lease::of(home);
        let keep_alive = self.keep_alive.filter(|_| need != Need::Own);
        let is_to_keep = |time: &Duration| !time.is_zero() || lease.is_held();
        if keep_alive.filter(is_to_keep).is_none() && !lease.is_held() {
            presence.enter().await;
            return Ok(());
        }
        let settings = lease::Settings::of(self, self.runtime.as_deref())?;
        let _turn = lease.take_turn().await?;
        let fits = need == Need::Any || (need == Need::Exact && lease.is_for(&settings));
        if !fits && lease.is_held() {
            if presence.is_alone() {
                lease.end().await?;
            } else if !lease.is_for(&settings) {
                output::warning(
                    "another ade-chat is using the kept runtime, so this run has the variables and \
                     global options that it was started with",
                );
            }
        }
        presence.enter().await;
        match keep_alive.filter(is_to_keep) {
            Some(time) => lease.keep_for(time, &settings).await,
            None => Ok(()),
        }
    }

    pub(crate) fn builder(&self, home: &Home) -> AdeBuilder {
        let mut builder = Ade::builder(home.as_path())
            .auto_restart(true)
            .allow_download(!self.no_download)
            .on_download_progress(progress_bar())
            .envs(self.env.clone());
        builder = self.pass_env.iter().fold(builder, AdeBuilder::pass_env);
        for (model_id, price) in &self.prices {
            builder = builder.price(model_id, *price);
        }
        if let Some(runtime) = &self.runtime {
            builder = builder.runtime(runtime);
        }
        if let Some(url) = &self.release_url {
            builder = builder.release_url(url);
        }
        builder
    }
}

pub(crate) fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let tokio = tokio.map_err(|cause| Failure::io("start a thread", cause))?;
    let outcome = tokio.block_on(work);
    tokio.shutdown_timeout(LAST_WAIT);
    outcome
}

impl Session {
    /// Signals are not heeded during the dispose: it is bounded, and it saves the transcript.
    async fn end(mut self, outcome: Outcome) -> Outcome {
        self.presence.leave();
        let was_told_to_stop =
            matches!(outcome, Err(Failure::Signal(signal)) if signal.is_urgent());
        if !was_told_to_stop && self.ade.owns_runtime() {
            tokio::select! {
                () = self.presence.be_alone() => {}
                _ = self.signals.next() => {}
            }
        }
        let Err(error) = self.ade.dispose().await else { return outcome };
        if matches!(outcome, Ok(()) | Err(Failure::ClosedPipe)) {
            return Err(error.into());
        }
        output::error(&error);
        outcome
    }
}

pub(crate) fn model_and_price(text: &str) -> Result<(String, Price), &'static str> {
    const FORM: &str = "give a model's id and two or four amounts, such as openai/gpt-5.5=5,30";
    let (model_id, amounts) = text.rsplit_once('=').filter(|(id, _)| !id.is_empty()).ok_or(FORM)?;
    let amounts: Result<Vec<f64>, _> = amounts.split(',').map(|it| it.trim().parse()).collect();
    let price = match amounts.as_deref() {
        Ok(&[input, output]) => Price::per_million_tokens(input, output),
        Ok(&[input, output, read, write]) => {
            Price::per_million_tokens(input, output).and_cache(read, write)
        }
        _ => return Err(FORM),
    };
    price.is_valid().then(|| (model_id.to_owned(), price)).ok_or(FORM)
}

/// A bar for each file on a terminal, and elsewhere a line.
fn progress_bar() -> impl Fn(DownloadProgress) + Send + Sync {
    let shown = Mutex::new(None::<(String, ProgressBar)>);
    move |DownloadProgress { asset, received_bytes, total_bytes, .. }| {
        let Ok(mut shown) = shown.lock() else { return };
        shown.take_if(|(name, _)| *name != asset);
        let (_, bar) = shown.get_or_insert_with(|| {
            output::note(&format!("downloading {asset}"));
            let template = match total_bytes {
                Some(_) => "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left",
                None => "{spinner} {bytes}, {bytes_per_sec}",
            };
            let style = ProgressStyle::with_template(template);
            let bar = ProgressBar::new(total_bytes.unwrap_or(u64::MAX))
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
                .with_finish(ProgressFinish::AndClear);
            (asset, bar)
        });
        bar.set_position(received_bytes);
        if total_bytes == Some(received_bytes) {
            bar.finish_and_clear();
        }
    }
}
