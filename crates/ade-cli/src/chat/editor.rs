//! The line editor of `chat`.

use std::io::{self, IsTerminal};

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use crate::failure::{Failure, Outcome};
use crate::output::{self, STDERR};
use crate::turn::terminal::{self, Modes};

pub(super) enum Input {
    Text(String),
    CtrlC,
    End,
}

pub(super) struct Editor {
    /// `None` while a line is being read.
    editor: Option<DefaultEditor>,
    _modes: Modes,
}

impl Editor {
    /// An editor whose history begins with `earlier`.
    pub(super) fn new(earlier: impl Iterator<Item = String>) -> Outcome<Self> {
        // With the replies redirected, the prompt still belongs on the terminal.
        let behavior = match io::stdin().is_terminal() {
            true => Behavior::PreferTerm,
            false => Behavior::Stdio,
        };
        let config = Config::builder().behavior(behavior).auto_add_history(true).build();
        let mut editor = DefaultEditor::with_config(config).map_err(broken)?;
        // The editor would hand control characters straight to the terminal.
        for message in earlier.filter(|text| STDERR.paint(output::PLAIN, text) == *text) {
            editor.add_history_entry(message).map_err(broken)?;
        }
        Ok(Self { editor: Some(editor), _modes: Modes::save() })
    }

    /// One message. A backslash at the end of a line continues it, and so does a paste.
    pub(super) async fn read(&mut self) -> Outcome<Input> {
        let Some(mut editor) = self.editor.take() else { return Ok(Input::End) };
        let (editor, read) = terminal::detached(move || {
            let read = read_message(&mut editor);
            (editor, read)
        })
        .await?;
        self.editor = Some(editor);
        match read {
            Ok(text) => Ok(Input::Text(text)),
            Err(ReadlineError::Interrupted) => Ok(Input::CtrlC),
            Err(ReadlineError::Eof) => Ok(Input::End),
            Err(error) => Err(broken(error)),
        }
    }
}

fn read_message(editor: &mut DefaultEditor) -> rustyline::Result<String> {
    let is_typed = io::stdin().is_terminal();
    let mut text = editor.readline(if is_typed { "> " } else { "" })?;
    while is_typed && text.ends_with('\\') {
        text.pop();
        text = text + "\n" + &editor.readline("… ")?;
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

impl Drop for Editor {
    /// A signal that ends the chat mid-line leaves the editor no chance to tidy up.
    fn drop(&mut self) {
        if self.editor.is_none() && io::stdin().is_terminal() && STDERR.is_terminal {
            const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";
            output::tell(BRACKETED_PASTE_OFF);
        }
    }
}

fn broken(cause: ReadlineError) -> Failure {
    Failure::io("read the input", io::Error::other(cause))
}
