//! A look at a home's runtime and at the providers that it has started. All of it blocks.

use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::Range;
use std::time::SystemTime;
use std::time::{Duration, Instant};

use ade_paths::Home;

use super::reclaim::{self, Holder};
use crate::process::{Kinship, Snapshot, Tree, end_commands};
use crate::{Endpoint, Variables};

const NOTICE_LIMIT: Duration = Duration::from_secs(10);

/// A process that is shown to be a home's runtime, or a child of that, as it was when it was found.
pub struct Running(Snapshot);

impl Running {
    /// The runtime that serves `home`, whoever started it.
    pub fn runtime_of(home: &Home) -> Option<Self> {
        match reclaim::holder(home, &Endpoint::for_home(home).ok()?) {
            Holder::Runtime { process, .. } => Some(Self(process)),
            Holder::Nobody | Holder::Ending => None,
        }
    }

    /// The processes that it has started itself.
    pub fn children(&self) -> Vec<Self> {
        self.0.children().into_iter().map(Self).collect()
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.0.pid
    }

    /// When it began, in whole seconds.
    pub fn started(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.0.started)
    }

    /// Whether a signal has stopped it.
    pub fn is_stopped(&self) -> bool {
        self.0.stopped
    }

    /// Its command line.
    pub fn arguments(&self) -> &[OsString] {
        &self.0.arguments
    }

    /// One of the variables that it was started with.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.0.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Of a runtime: kills the commands that began in `stretch`, with all that they started, and
    /// waits until they are gone. `kinship` picks their processes, by the variables that the runtime
    /// itself does not have. The runtime and its own children are never among them.
    pub fn end_commands(
        &self,
        stretch: &Range<SystemTime>,
        kinship: impl FnMut(&Variables) -> Option<Kinship>,
    ) -> io::Result<()> {
        end_commands(&self.0, stretch, kinship)
    }

    /// Kills it and all that it started, and waits until they are gone.
    pub fn kill(&self) {
        Tree::of(&self.0).kill();
    }

    /// Kills a child of the runtime's, and waits until that has noticed. A write to a dead provider
    /// before then would crash the runtime.
    pub fn kill_provider(&self) {
        self.kill();
        let deadline = Instant::now() + NOTICE_LIMIT;
        let is_listed = || Snapshot::of(self.0.pid).is_some_and(|it| it.started == self.0.started);
        while is_listed() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl std::fmt::Debug for Running {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Running").field(&self.pid()).finish()
    }
}
