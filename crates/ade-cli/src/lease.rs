//! `--keep-alive`, from the side of a command: starting, finding and ending the keeper.
//!
//! The keeper is an `ade-chat` that owns the runtime and does nothing else. It holds a lock while
//! it lives, and leaves when its terms have run out or are gone. So no process id is ever trusted.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use ade_sdk::{Error, Home};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::charges::Charges;
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::presence::{lock_file, wait_for};

/// Variables that differ from one shell, terminal or command to the next, and shape no runtime.
const PASSING: &str = "_ PWD OLDPWD SHLVL LINES COLUMNS NO_COLOR COLORTERM GPG_TTY WINDOWID STY \
                       ADE_CHAT_* TERM* TMUX* SSH_CLIENT SSH_CONNECTION SSH_TTY ITERM_* KITTY_* \
                       WEZTERM_* ALACRITTY_* KONSOLE_* GNOME_TERMINAL_* WT_* VSCODE_* ZELLIJ* =*";

/// What the keeper answers once it has tried to start: nothing, or an error's code and message.
pub(crate) type Readiness = Option<(String, String)>;

/// What a runtime is started with.
pub(crate) struct Settings {
    /// The global options, which can hold secrets and so go through a pipe.
    options: Vec<u8>,
    /// Tells them, and the variables, from others.
    digest: String,
}

impl Settings {
    pub(crate) fn of(options: &impl Serialize, runtime: Option<&Path>) -> Outcome<Self> {
        let options = serde_json::to_vec(options);
        let options = options.map_err(|cause| Failure::io("pass the options on", cause))?;
        let is_passing = |name: &str| {
            PASSING.split_whitespace().any(|it| match it.strip_suffix('*') {
                Some(start) => name.starts_with(start),
                None => name == it,
            })
        };
        let variables =
            std::env::vars_os().filter(|(name, _)| !is_passing(&name.to_string_lossy()));
        let variables: BTreeMap<_, _> = variables.collect();
        let rest = format!(
            "{:?}",
            (variables, runtime.map(std::path::absolute), env!("CARGO_PKG_VERSION"))
        );
        let digest =
            hex::encode(Sha256::new().chain_update(&options).chain_update(rest).finalize());
        Ok(Self { options, digest })
    }
}

#[derive(Serialize, Deserialize, PartialEq)]
pub(crate) struct Terms {
    /// How long the runtime may go unused.
    pub(crate) idle: Duration,
    settings: String,
}

pub(crate) struct Lease(PathBuf);

impl Lease {
    pub(crate) fn of(home: &Home) -> Self {
        Self(home.as_path().join("keep-alive"))
    }

    pub(crate) fn terms(&self) -> Option<Terms> {
        serde_json::from_slice(&fs::read(self.terms_path()).ok()?).ok()
    }

    pub(crate) fn charges(&self) -> Charges {
        Charges(self.0.join("threads"))
    }

    fn terms_path(&self) -> PathBuf {
        self.0.join("terms.json")
    }

    fn keepers_lock(&self) -> PathBuf {
        self.0.join("keeper.lock")
    }

    /// Whether a keeper lives.
    pub(crate) fn is_held(&self) -> bool {
        let lock = File::open(self.keepers_lock());
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn is_for(&self, settings: &Settings) -> bool {
        self.terms().is_some_and(|terms| terms.settings == settings.digest)
    }

    /// Makes this process the keeper, until the file is dropped.
    pub(crate) async fn hold(&self) -> Outcome<File> {
        let lock = lock_file(&self.keepers_lock())?;
        wait_for(|| lock.try_lock(), "waiting for the runtime that was kept before").await;
        Ok(lock)
    }

    /// Only one command at a time starts or ends a keeper.
    pub(crate) async fn take_turn(&self) -> Outcome<File> {
        let action = format!("create {}", self.0.display());
        fs::create_dir_all(&self.0).map_err(|cause| Failure::io(&action, cause))?;
        let lock = lock_file(&self.0.join("change.lock"))?;
        wait_for(|| lock.try_lock(), "waiting for another ade-chat to start or stop the runtime")
            .await;
        Ok(lock)
    }

    /// Starts a keeper, or gives the one that lives a new time limit.
    pub(crate) async fn keep_for(&self, idle: Duration, settings: &Settings) -> Outcome {
        let is_held = self.is_held();
        let settings_in_force = match self.terms() {
            Some(terms) if is_held && terms.idle == idle => return Ok(()),
            Some(terms) if is_held => terms.settings,
            // It has been told to stop, and does when this command is done.
            None if is_held => return Ok(()),
            _ => settings.digest.clone(),
        };
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            serde_json::to_writer(&mut draft, &Terms { idle, settings: settings_in_force })?;
            io::Result::Ok(draft.persist(self.terms_path())?)
        };
        write().map_err(|cause| Failure::io("note how long the runtime is kept", cause))?;
        if is_held {
            return Ok(());
        }
        match start_keeper(settings)
            .await
            .map_err(|cause| Failure::io("keep the runtime", cause))?
        {
            Some((code, message)) => Err(Error::new(code.as_str().into(), message).into()),
            None => Ok(()),
        }
    }

    /// Has the keeper leave once no command needs its runtime, and waits until both are gone.
    pub(crate) async fn end(&self) -> Outcome {
        let withdraw = || match fs::remove_file(self.terms_path()) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            _ => Ok(()),
        };
        withdraw().map_err(|cause| Failure::io("stop the kept runtime", cause))?;
        let lock = lock_file(&self.keepers_lock())?;
        // Between two tries, another command can start the next keeper.
        let attempt = || withdraw().map_err(TryLockError::Error).and(lock.try_lock_shared());
        wait_for(attempt, "waiting for another ade-chat that uses the runtime").await;
        Ok(())
    }
}

/// It has none of this process's streams, so that a reader of those sees their end.
async fn start_keeper(settings: &Settings) -> io::Result<Readiness> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.arg("keeper").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(windows)]
    {
        const NEW_PROCESS_GROUP: u32 = 0x0000_0200;
        const NO_WINDOW: u32 = 0x0800_0000;
        command.creation_flags(NEW_PROCESS_GROUP | NO_WINDOW);
    }
    let mut keeper = command.spawn()?;
    let streams = keeper.stdin.take().zip(keeper.stdout.take()).zip(keeper.stderr.take());
    let ((mut input, answer), notes) = streams.ok_or(io::ErrorKind::BrokenPipe)?;
    input.write_all(&settings.options).await?;
    drop(input);
    let pass_on = async {
        let mut notes = BufReader::new(notes).lines();
        while let Ok(Some(note)) = notes.next_line().await {
            output::tell(&output::STDERR.paint(output::PLAIN, &note));
        }
        std::future::pending().await
    };
    let (mut answer, mut line) = (BufReader::new(answer.take(1 << 20)), String::new());
    tokio::select! {
        biased;
        () = pass_on => {}
        read = answer.read_line(&mut line) => drop(read?),
    }
    serde_json::from_str(&line).map_err(|_| io::Error::other("its process ended at the start"))
}
