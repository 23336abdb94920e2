//! What the user says.

use std::sync::Arc;

use ade_confine::{Folders, Receipt};
use ade_machine::command_metadata;
use ade_machine::quirks::{Quirks, is_shell_command};
use ade_protocol::action::{RerunLastTurn, SendMessage, Steer};
use ade_protocol::config::{Attachment, AttachmentType, Provider};
use ade_protocol::event::{Patch, UserMessage};
use ade_protocol::literal;
use semver::Version;

use super::attachments::{Places, is_garbled};
use super::copies::Copies;
use crate::driver::Conversation;
use crate::setup::file_names::{LIST_GAP, fit_to, list, list_in};
use crate::setup::{MAX_MESSAGE_BYTES, check_name, check_offered_effort};
use crate::util::blocking;
use crate::{Error, Result};

/// The first runtime that heeds `hydrate`, and takes an absolute path inside the working directory.
const ATTACHMENTS_REWORKED: Version = Version::new(1, 2, 81);

/// A message: text, attachments, or both. A string converts into one.
///
/// Its text is never taken for a command, whatever it begins with, unless it is made by
/// [`command`](Self::command).
///
/// ```no_run
/// # use ade_client::{Message, Thread};
/// # async fn example(thread: Thread) -> ade_client::Result<()> {
/// let message = Message::new("What is wrong here?").attach("screenshot.png");
/// let reply = thread.send(message).await?.finish().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct Message {
    pub(super) text: String,
    pub(super) id: Option<String>,
    is_command: bool,
    display_text: Option<String>,
    attachments: Option<Vec<Attachment>>,
    reasoning_effort: Patch<String>,
    /// The files that the text has to name, since the runtime would not, or would open them.
    file_list: Option<String>,
}

impl Message {
    /// A message with this text, which may be empty if a file is attached.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// One of the provider's own commands, such as `/compact`. Never make one of a stranger's text:
    /// on Codex, `!` and `/shell` run a program outside the sandbox, under any permissions.
    pub fn command(text: impl Into<String>) -> Self {
        Self { is_command: true, ..Self::new(text) }
    }

    /// Makes the message safe to send again, also after a restart: the model gets it once, and each
    /// [`send`](crate::Thread::send) gives its one turn, running or stored.
    ///
    /// The id is any text of up to [`MAX_NAME_BYTES`](crate::MAX_NAME_BYTES), and counts for one key.
    /// Only `send` and `ask` take one.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// What tells it from another message with the same id. This can take a while.
    pub(super) fn digest(&self) -> String {
        let files = self.attachments.iter().flatten().cloned().map(|mut file| {
            let content = file.take_content().map(|(_, bytes)| Receipt::digest(&*bytes));
            (file.path.to_string_lossy().into_owned(), content)
        });
        let parts = (&self.text, self.is_command, files.collect::<Vec<_>>());
        Receipt::digest(serde_json::json!(parts).to_string())
    }

    /// For the calls that could not keep an id's promise.
    pub(super) fn without_id(self, call: &str) -> Result<Self> {
        let why = || Error::invalid(format!("`{call}` takes no message with an id; use `send`"));
        if self.id.is_some() { Err(why().unsent(true)) } else { Ok(self) }
    }

    /// In a running turn, the model would get it as text.
    pub(super) fn no_command(self, call: &str) -> Result<Self> {
        let why = || Error::invalid(format!("`{call}` takes no command; use `send`"));
        if self.is_command { Err(why().unsent(true)) } else { Ok(self) }
    }

    pub(super) fn without_effort(self, call: &str) -> Result<Self> {
        let why =
            || Error::invalid(format!("`{call}` sets no reasoning effort; use `update` first"));
        if self.reasoning_effort.is_unchanged() { Ok(self) } else { Err(why().unsent(true)) }
    }

    /// What the transcript shows in place of the text that the model gets.
    pub fn display_text(self, text: impl Into<String>) -> Self {
        Self { display_text: Some(text.into()), ..self }
    }

    /// Adds a file by its path, which is relative to the thread's working directory, or absolute
    /// and inside that or an attachment root; or one [from bytes](Attachment::from_bytes). A JPEG,
    /// PNG, GIF or WebP image goes to the model as an image.
    pub fn attach(mut self, file: impl Into<Attachment>) -> Self {
        self.attachments.get_or_insert_default().push(file.into());
        self
    }

    /// Sets all the files. For [`edit_last`](crate::Thread::edit_last), none removes the old ones.
    pub fn attachments(self, files: impl IntoIterator<Item = Attachment>) -> Self {
        Self { attachments: Some(files.into_iter().collect()), ..self }
    }

    /// The reasoning effort from this message on, for `send`. `None` is the model's default.
    pub fn reasoning_effort<'a>(self, effort: impl Into<Option<&'a str>>) -> Self {
        Self { reasoning_effort: patch(effort.into()), ..self }
    }

    /// Keeps showing the present text when more is added for the model.
    pub(super) fn with_hidden_suffix(mut self, suffix: &str) -> Self {
        self.display_text.get_or_insert_with(|| self.text.clone());
        self.text.push_str(suffix);
        self
    }

    /// The message as this thread's runtime will take it, and the files that were written for it.
    pub(super) async fn checked(self, conversation: &Arc<Conversation>) -> Result<(Self, Copies)> {
        let fitted = self.fitted_to(conversation).await;
        let provider = conversation.thread.facts().record.provider.clone();
        let taken = fitted.and_then(|(it, copies)| Ok((it.taken_by(&provider)?, copies)));
        taken.map_err(|error| error.unsent(true))
    }

    /// Codex could not resume a thread whose first message it has refused.
    fn taken_by(self, provider: &Provider) -> Result<Self> {
        let Some(limit) = Quirks::of(provider).longest_message else { return Ok(self) };
        let list = self.file_list.iter().flat_map(|list| [LIST_GAP, list]);
        let length: usize = list.chain([&*self.text]).map(|it| it.encode_utf16().count()).sum();
        if length > limit {
            return Err(Error::invalid(format!(
                "the message has {length} characters (UTF-16 units) and {provider} takes {limit}; \
                 attach the text as a file"
            )));
        }
        Ok(self)
    }

    async fn fitted_to(mut self, conversation: &Arc<Conversation>) -> Result<(Self, Copies)> {
        self.check_not_empty()?;
        self.check_size()?;
        check_name("the reasoning effort", self.reasoning_effort.change().flatten())?;
        if let Patch::Set(effort) = &self.reasoning_effort {
            check_offered_effort(&conversation.thread, effort)?;
        }
        if self.is_command && !literal::is_command(&self.text) {
            return Err(Error::invalid("a command begins with `/` or `!`; send this as a message"));
        }
        if !self.is_command {
            // A steer into a running turn is judged by what is shown.
            self.display_text = self.display_text.as_deref().map(literal::escape);
            self.text = literal::escape(&self.text);
            self.check_size()?;
        }
        let Some(files) = self.attachments.take_if(|files| !files.is_empty()) else {
            return Ok((self, Copies::default()));
        };

        let is_old = conversation.ready().await?.predates(&ATTACHMENTS_REWORKED);
        let (home, cwd) = (conversation.client.hub().home.clone(), conversation.thread.cwd());
        let record = conversation.thread.record();
        let places = Places {
            folders: Folders::of(&home, conversation.key()),
            home,
            cwd: cwd.clone(),
            roots: record.attachment_roots.unwrap_or_default(),
            granted: record
                .readable_dirs
                .into_iter()
                .chain(record.writable_dirs)
                .flatten()
                .collect(),
            needs_relative: is_old,
        };
        let (mut files, copies) = blocking(move || places.prepare(files)).await?;
        files.iter_mut().for_each(|file| fit_to(&record.provider, file));

        // Codex drops a file that an old runtime gives it, and cannot read a newer one's copy.
        let is_for_codex = |file: &Attachment| {
            record.provider == Provider::Codex && file.kind == Some(AttachmentType::File)
        };
        let is_withheld =
            |file: &Attachment| is_garbled(file) || (is_old && file.hydrate == Some(false));
        // A shell would run the names.
        let is_run = self.is_command && is_shell_command(&self.text);
        let named = files.iter().filter(|it| !is_run && (is_for_codex(it) || is_withheld(it)));
        self.file_list = list(named, &cwd)?;
        files.retain(|file| !is_withheld(file));
        self.attachments = Some(files);
        if self.file_list.is_some() {
            self.display_text.get_or_insert_with(|| self.text.clone());
        }
        self.check_size().map(|()| (self, copies))
    }

    /// Goes on naming the files that only the text of the message it replaces has named.
    pub(super) fn with_files_of(mut self, replaced: &str) -> Self {
        if self.attachments.is_none() && !self.is_command {
            self.file_list =
                list_in(replaced).filter(|list| !self.text.contains(list)).map(str::to_owned);
        }
        self
    }

    /// The list goes last, since a slash command must come first.
    pub(super) fn with_file_list(mut self) -> Self {
        match self.file_list.take() {
            Some(list) => self.with_hidden_suffix(&format!("{LIST_GAP}{list}")),
            None => self,
        }
    }

    pub(super) fn check_not_empty(&self) -> Result<()> {
        if self.text.trim().is_empty() && self.attachments.as_ref().is_none_or(Vec::is_empty) {
            return Err(Error::invalid("the message is empty; give it text or an attachment"));
        }
        Ok(())
    }

    fn check_size(&self) -> Result<()> {
        let parts = (&self.text, &self.display_text, &self.attachments, &self.file_list);
        let bytes = match self.text.len() > MAX_MESSAGE_BYTES {
            true => self.text.len(),
            false => (serde_json::to_vec(&parts))
                .map_err(|_| Error::invalid("an attachment's path is not UTF-8; rename the file"))?
                .len(),
        };
        if bytes > MAX_MESSAGE_BYTES {
            return Err(Error::invalid(format!(
                "the message has {bytes} bytes and the limit is {MAX_MESSAGE_BYTES}; attach the \
                 text as a file"
            )));
        }
        Ok(())
    }

    pub(super) fn into_send(self) -> SendMessage {
        let message = self.with_file_list();
        let mut send = SendMessage::new(message.text);
        send.metadata = message.is_command.then(command_metadata).unwrap_or_default();
        if let Some(id) = message.id {
            send.metadata[UserMessage::ID_FIELD] = id.into();
        }
        send.display_text = message.display_text;
        send.attachments = message.attachments.unwrap_or_default();
        send.reasoning_effort = message.reasoning_effort;
        send
    }

    pub(super) fn into_steer(self) -> Steer {
        let message = self.with_file_list();
        let mut steer = Steer::new(message.text);
        steer.metadata = message.is_command.then(command_metadata).unwrap_or_default();
        steer.display_text = message.display_text;
        steer.attachments = message.attachments.unwrap_or_default();
        steer
    }

    pub(super) fn into_rerun(self) -> RerunLastTurn {
        let (message, mut rerun) = (self.with_file_list(), RerunLastTurn::new());
        rerun.text = Some(message.text);
        rerun.display_text = message.display_text;
        rerun.attachments = message.attachments;
        rerun
    }
}

/// A blank value clears, as none does.
pub(super) fn patch(value: Option<&str>) -> Patch<String> {
    let value = value.map(str::trim).filter(|value| !value.is_empty());
    value.map_or(Patch::Cleared, |value| Patch::Set(value.to_owned()))
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}
