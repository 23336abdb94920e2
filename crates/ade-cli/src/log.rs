//! The library's log, as lines for a person on standard error.

use std::fmt::Debug;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::output::{self, DIM};

pub(crate) fn install(verbose: bool) {
    // Only our own crates: others log whole frames, with header values in them.
    let level = if verbose { LevelFilter::DEBUG } else { LevelFilter::WARN };
    let log = tracing_subscriber::registry()
        .with(Lines { verbose })
        .with(Targets::new().with_target("ade", level));
    if let Err(error) = tracing::subscriber::set_global_default(log) {
        output::warning(&error.to_string());
    }
}

struct Lines {
    verbose: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // An old runtime would be warned of on every run. `doctor` tells, and so does each option
        // that it ignores.
        if !self.verbose && event.metadata().fields().field("range").is_some() {
            return;
        }
        let mut line = Line::default();
        event.record(&mut line);
        match *event.metadata().level() {
            Level::ERROR | Level::WARN => output::warning(&line.text()),
            _ => output::labelled(DIM, "debug", &line.text()),
        }
    }
}

#[derive(Default)]
struct Line {
    sentences: Vec<String>,
    details: Vec<String>,
}

impl Line {
    fn text(&self) -> String {
        match self.details.is_empty() {
            true => self.sentences.join(": "),
            false => format!("{} ({})", self.sentences.join(": "), self.details.join(", ")),
        }
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.sentences.insert(0, value.to_owned()),
            "error" | "detail" => self.sentences.push(value.to_owned()),
            name => self.details.push(format!("{name}: {value}")),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let text = format!("{value:?}");
        self.record_str(field, &serde_json::from_str(&text).unwrap_or(text));
    }
}
