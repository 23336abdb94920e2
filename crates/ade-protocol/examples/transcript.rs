//! Prints an exported conversation and what it used, with no runtime.
//!
//! ```text
//! cargo run -p ade-protocol --example transcript -- export.jsonl
//! ```

use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::process::ExitCode;

use ade_protocol::jsonl;
use ade_protocol::transcript::{RowBody, RowFold, UsageFold};

#[allow(clippy::print_stderr, reason = "a program's own error message")]
fn main() -> ExitCode {
    match print_transcript() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("transcript: {error}");
            ExitCode::FAILURE
        }
    }
}

fn print_transcript() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("name an exported .jsonl file")?;
    let file = File::open(&path).map_err(|error| format!("{}: {error}", path.display()))?;

    let (mut chat, mut usage) = (RowFold::default(), UsageFold::default());
    for envelope in jsonl::read(BufReader::new(file)) {
        let envelope = envelope?;
        chat.push(&envelope);
        usage.push(&envelope);
    }

    let mut out = io::stdout().lock();
    for row in chat.rows() {
        let line = match &row.body {
            RowBody::User(message) => format!("you: {}", message.text),
            RowBody::Text(reply) => format!("agent: {}", reply.text),
            RowBody::Tool(tool) => format!("  {} ({})", tool.name, tool.status),
            RowBody::Request(asked) => {
                format!("  {} ({:?})", asked.request.description, asked.state)
            }
            RowBody::Error(error) => format!("error: {}", error.message),
            _ => continue,
        };
        // A model's text must not drive the terminal.
        let is_control = |c: char| c.is_control() && c != '\n' && c != '\t';
        writeln!(out, "{}", line.replace(is_control, "\u{fffd}"))?;
    }
    writeln!(out, "{} tokens", usage.total().total_tokens)?;
    Ok(())
}
