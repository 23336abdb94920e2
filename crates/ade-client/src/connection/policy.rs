//! What the client does by itself when something goes wrong.

use std::time::Duration;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// The least time between two reconnects.
pub(super) const RECONNECT_SPACING: Duration = Duration::from_millis(50);
const LONGEST_RECONNECT_SPACING: Duration = Duration::from_secs(2);
/// A connection that has lasted this long ends a row of cuts.
const STEADY_AFTER: Duration = Duration::from_secs(1);
/// How many cuts in a row may be chance.
const PROMPT_RECONNECTS: u32 = 4;

/// How the client recovers when the runtime or the connection is lost. `true` converts into the
/// default, and `false` into no recovery.
///
/// A cut connection is made again at once, and running turns go on. If it keeps being cut, the
/// reconnects slow to one in two seconds. A runtime that has ended is started again, and its turns
/// fail. Attempts count as a row until the runtime has completed a turn or run for a minute, so one
/// that crashes after every start is given up on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct AutoRestart {
    pub(super) max_attempts: u32,
    backoff: Duration,
}

impl Default for AutoRestart {
    fn default() -> Self {
        Self { max_attempts: 5, backoff: Duration::from_secs(1) }
    }
}

impl AutoRestart {
    /// Five attempts, the first after one second.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many starts in a row are tried, at least one.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: attempts.max(1), ..self }
    }

    /// The wait before the first attempt. It doubles with each further one, up to a minute.
    pub fn backoff(self, backoff: Duration) -> Self {
        Self { backoff, ..self }
    }

    pub(super) fn is_on(self) -> bool {
        self.max_attempts > 0
    }

    pub(super) fn wait_before(self, attempt: u32) -> Duration {
        let doubled = self.backoff.saturating_mul(2_u32.saturating_pow(attempt.saturating_sub(1)));
        doubled.min(LONGEST_BACKOFF.max(self.backoff))
    }
}

impl From<bool> for AutoRestart {
    fn from(on: bool) -> Self {
        if on { Self::new() } else { Self { max_attempts: 0, ..Self::new() } }
    }
}

/// Paces the reconnects to a runtime that keeps cutting the connection.
#[derive(Default)]
pub(super) struct Reconnects {
    in_a_row: u32,
}

impl Reconnects {
    /// The wait before replacing a connection that has `lasted` so long.
    pub(super) fn wait_after(&mut self, lasted: Duration) -> Duration {
        self.in_a_row = if lasted < STEADY_AFTER { self.in_a_row.saturating_add(1) } else { 0 };
        let factor = 2_u32.saturating_pow(self.in_a_row.saturating_sub(PROMPT_RECONNECTS));
        let spacing = RECONNECT_SPACING.saturating_mul(factor).min(LONGEST_RECONNECT_SPACING);
        spacing.saturating_sub(lasted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_minute() {
        let waits = [1, 2, 3, 7, u32::MAX].map(|n| AutoRestart::new().wait_before(n).as_secs());
        assert_eq!(waits, [1, 2, 4, 60, 60]);
    }

    #[test]
    fn reconnects_slow_down_until_a_connection_lasts() {
        let mut reconnects = Reconnects::default();
        let mut wait = |lasted| reconnects.wait_after(Duration::from_millis(lasted)).as_millis();
        assert_eq!([0; 10].map(&mut wait), [50, 50, 50, 50, 100, 200, 400, 800, 1600, 2000]);
        assert_eq!([0; 100].map(&mut wait), [2000; 100]);
        assert_eq!([900, 1000, 20].map(&mut wait), [1100, 0, 30]);
    }
}
