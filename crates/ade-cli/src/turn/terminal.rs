//! Reading the keyboard in a way that a signal or an event can cut short.

use std::io;
use std::time::Duration;

use tokio::sync::oneshot;

pub(crate) use self::os::{Modes, discard_typed};
use crate::failure::{Failure, Outcome};
use crate::output;

const POLL: Duration = Duration::from_millis(25);

/// Runs a blocking read on a thread that, unlike one of tokio's, does not hold up the exit.
pub(crate) async fn detached<T: Send + 'static>(
    read: impl FnOnce() -> T + Send + 'static,
) -> Outcome<T> {
    let (sender, receiver) = oneshot::channel();
    let reader = std::thread::Builder::new().spawn(move || drop(sender.send(read())));
    reader.map_err(|cause| Failure::io("start a thread", cause))?;
    receiver.await.map_err(|cause| Failure::io("read the keyboard", io::Error::other(cause)))
}

/// A line, or `None` for Ctrl-D. The read begins only once the line is typed, so that a prompt
/// that is given up does not swallow the next one.
pub(crate) async fn read_line(is_secret: bool) -> Outcome<Option<String>> {
    let modes = Modes::save();
    if is_secret {
        modes.hide_typing();
    }
    while !os::has_line() {
        tokio::time::sleep(POLL).await;
    }
    let line = detached(|| io::stdin().lines().next().transpose()).await?;
    let line = line.map_err(|cause| Failure::io("read the keyboard", cause))?;
    output::echoed(line.is_none() || is_secret);
    Ok(line)
}

#[cfg(unix)]
mod os {
    use std::io::stdin;
    use std::os::fd::AsFd;

    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    use nix::sys::termios::{FlushArg, LocalFlags, SetArg, Termios, tcflush, tcgetattr, tcsetattr};

    // Each of these fails only if there is no terminal any more, and so nothing to set.

    /// The terminal's settings, which come back when this is dropped.
    pub(crate) struct Modes(Option<Termios>);

    impl Modes {
        pub(crate) fn save() -> Self {
            Self(tcgetattr(stdin()).ok())
        }

        pub(super) fn hide_typing(&self) {
            if let Some(mut modes) = self.0.clone() {
                modes.local_flags.remove(LocalFlags::ECHO);
                let _ = tcsetattr(stdin(), SetArg::TCSANOW, &modes);
            }
        }
    }

    impl Drop for Modes {
        fn drop(&mut self) {
            if let Some(modes) = &self.0 {
                let _ = tcsetattr(stdin(), SetArg::TCSANOW, modes);
            }
        }
    }

    pub(crate) fn discard_typed() {
        let _ = tcflush(stdin(), FlushArg::TCIFLUSH);
    }

    pub(super) fn has_line() -> bool {
        let stdin = stdin();
        let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
        poll(&mut watched, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
    }
}

/// Windows has none of this without `unsafe`. Ctrl-C ends a read there by itself.
#[cfg(not(unix))]
mod os {
    pub(crate) struct Modes;

    impl Modes {
        pub(crate) fn save() -> Self {
            Self
        }

        pub(super) fn hide_typing(&self) {
            crate::output::warning("this terminal will show the secret as you type it");
        }
    }

    pub(crate) fn discard_typed() {}

    pub(super) fn has_line() -> bool {
        true
    }
}
