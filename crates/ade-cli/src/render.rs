//! A conversation as Markdown, and `ade-chat render`.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::Path;

use ade_sdk::event::DeliveryState;
use ade_sdk::jsonl::{self, ReadError};
use ade_sdk::transcript::{Row, RowBody, RowFold, ToolKind, ToolRow, UserRow};
use ade_sdk::{Error, ErrorCode, ToolUse, TurnStatus};

use crate::failure::Outcome;
use crate::output::{self, STDOUT};
use crate::{describe, input, markdown};

/// With this many bad lines in a row, the file is something else.
const HOPELESS: usize = 20;

/// Prints what can be read, and then fails if some line could not be.
pub(crate) fn run(path: &Path, json: bool) -> Outcome {
    let (mut fold, mut first_fault, mut faults, mut in_a_row) = (RowFold::default(), None, 0, 0);
    for line in jsonl::read(BufReader::new(input::open(path)?)) {
        match line {
            Ok(envelope) => {
                fold.push(&envelope);
                in_a_row = 0;
            }
            Err(ReadError::Io { source, .. }) => return Err(input::unreadable(path, &source)),
            Err(fault) => {
                first_fault.get_or_insert(fault);
                (faults, in_a_row) = (faults + 1, in_a_row + 1);
            }
        }
        if in_a_row == HOPELESS {
            break;
        }
    }
    output::print(&conversation(fold.rows(), json)?)?;

    let name = input::name(path);
    let Some(fault) = first_fault else {
        if !fold.rows().iter().any(is_told) {
            output::warning(&format!("{name} holds no messages"));
        }
        return Ok(());
    };
    let loss = match faults {
        _ if in_a_row == HOPELESS => {
            format!("reading stopped after {HOPELESS} such lines in a row")
        }
        1 => "it was left out".to_owned(),
        _ => format!("{faults} lines were left out"),
    };
    let message = format!("{name}: {fault}, and {loss}; give what `ade-chat export KEY` prints");
    Err(Error::new(ErrorCode::ProtocolError, message).into())
}

/// The rows for standard output: as JSON, as Markdown, or on a terminal styled.
pub(crate) fn conversation(rows: &[Row], json: bool) -> Outcome<String> {
    if json {
        return output::json(&rows.iter().filter(|row| is_told(row)).collect::<Vec<_>>());
    }
    let blocks = blocks(rows);
    Ok(match STDOUT.is_styled() {
        true => {
            blocks.iter().map(|it| markdown::terminal::styled(it)).collect::<Vec<_>>().join("\n")
        }
        false => STDOUT.verbatim(blocks.join("\n")),
    })
}

/// The id of the last row of each turn that has begun and has no end, by the turn's id.
fn loose_ends(rows: &[Row]) -> HashMap<&str, &str> {
    let mut open = HashMap::new();
    for (row, turn) in rows.iter().filter_map(|row| Some((row, row.turn_id.as_deref()?))) {
        match &row.body {
            RowBody::Status(status) if status.turn_status != TurnStatus::Started => {
                _ = open.remove(turn)
            }
            RowBody::Status(_) => _ = open.insert(turn, row.id.as_str()),
            _ => _ = open.entry(turn).and_modify(|last| *last = &row.id),
        }
    }
    open
}

/// That a turn has started or completed goes without saying.
fn is_told(row: &Row) -> bool {
    match &row.body {
        RowBody::Status(status) => {
            matches!(status.turn_status, TurnStatus::Failed | TurnStatus::Interrupted)
        }
        RowBody::Tool(tool) => !describe::is_question(tool),
        _ => true,
    }
}

fn blocks(rows: &[Row]) -> Vec<String> {
    let (mut blocks, loose_ends) = (Vec::new(), loose_ends(rows));
    let (mut has_assistant_begun, mut last_error) = (false, None);
    let is_loose_end =
        |row: &Row| row.turn_id.as_deref().and_then(|it| loose_ends.get(it)) == Some(&&*row.id);
    for row in rows {
        let ending = is_loose_end(row)
            .then(|| "*The turn has no end: it was cut off, or still runs.*\n".to_owned());
        if !is_told(row) {
            blocks.extend(ending);
            continue;
        }
        let is_users = matches!(row.body, RowBody::User(_));
        if is_users || !has_assistant_begun {
            blocks.push(if is_users { "## User\n" } else { "## Assistant\n" }.to_owned());
        }
        has_assistant_begun = !is_users;
        blocks.push(match &row.body {
            RowBody::User(message) => user_message(message),
            RowBody::Text(reply) => prose(&reply.text),
            RowBody::Reasoning(thought) => quote(&format!("*Thinking:* {}", thought.text)),
            RowBody::Tool(tool) => tool_call(tool),
            RowBody::Request(row) => {
                let is_question = row.request.request_kind.is_question();
                let label = if is_question { "Question" } else { "Approval" };
                let (asked, verdict) = (describe::request(&row.request), describe::verdict(row));
                format!("**{label}** ({verdict})\n\n{}", fenced("", &asked))
            }
            RowBody::Error(error) => {
                last_error = Some(&error.message);
                quote(&format!("**Error:** {}", error.message))
            }
            RowBody::Continued(moved) => quote(&describe::continuation(moved)),
            RowBody::Status(status) if status.synthetic && status.message.is_none() => {
                "*The turn was cut off.*\n".to_owned()
            }
            RowBody::Status(status) if status.turn_status == TurnStatus::Interrupted => {
                "*The turn was interrupted.*\n".to_owned()
            }
            RowBody::Status(status) => match &status.message {
                Some(message) if last_error.take() != Some(message) => {
                    quote(&format!("**The turn failed:** {message}"))
                }
                _ => "*The turn failed.*\n".to_owned(),
            },
            _ => "*Some events are missing here.*\n".to_owned(),
        });
        blocks.extend(ending);
    }
    blocks
}

fn user_message(message: &UserRow) -> String {
    let mut text = prose(&message.text);
    for file in &message.attachments {
        text += &format!("\n*Attached:* {}\n", code(&file.path.to_string_lossy()));
    }
    if matches!(message.delivery_state, Some(DeliveryState::Queued | DeliveryState::Unprocessed)) {
        text += "\n*The model has not seen this message.*\n";
    }
    text
}

fn tool_call(tool: &ToolRow) -> String {
    let ((label, subject), output) = (describe::call(tool), describe::output(tool));
    let mut text = format!("**Tool:** {}", code(&label));
    text.extend(describe::mishap(tool).map(|mishap| format!(" ({mishap})")));
    text.push('\n');
    let (diff, output) = match &tool.tool_use {
        ToolUse::Edit { diff, .. } if tool.kind == ToolKind::FileChange => {
            (diff.clone(), String::new())
        }
        ToolUse::Edit { diff, .. } => (diff.clone(), output),
        _ => (String::new(), output),
    };
    for (language, block) in [("", subject), ("diff", diff), ("", output)] {
        if !block.trim().is_empty() {
            text += &format!("\n{}", fenced(language, &block));
        }
    }
    text
}

/// The text as it was written. A code block that it leaves open is closed after it.
fn prose(text: &str) -> String {
    let mut open: Option<&str> = None;
    for line in text.lines().filter(|line| !line.starts_with("    ")).map(str::trim) {
        let Some(mark) = line.chars().next().filter(|c| matches!(c, '`' | '~')) else { continue };
        let (fence, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
        open = match open {
            None if fence.len() >= 3 && !rest.contains('`') => Some(fence),
            Some(open) if fence.starts_with(open) && rest.is_empty() => None,
            unchanged => unchanged,
        };
    }
    let end = if text.ends_with('\n') { "" } else { "\n" };
    format!("{text}{end}{}", open.map(|fence| format!("{fence}\n")).unwrap_or_default())
}

fn quote(text: &str) -> String {
    text.lines().map(|line| format!("> {line}").trim_end().to_owned() + "\n").collect()
}

fn fenced(language: &str, text: &str) -> String {
    let fence = backticks_around(text, 3);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}

fn code(text: &str) -> String {
    let (ticks, text) = (backticks_around(text, 1), text.replace(['\r', '\n'], " "));
    let space = if text.contains('`') { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

fn backticks_around(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

#[test]
fn only_a_code_block_that_is_left_open_is_closed() {
    for whole in ["```\na\n```\n", "```a``` b\n", "````\n```\n````\n", "~~~\n```\n~~~~\n"] {
        assert_eq!(prose(whole), whole);
    }
    assert_eq!(prose("````rust\n```\nfn"), "````rust\n```\nfn\n````\n");
}
