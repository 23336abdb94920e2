//! What a browser posts.

use std::fmt;

use ade_client::{MAX_ATTACHMENT_BYTES, Message, Result};
use ade_protocol::config::Attachment;
use ade_protocol::transcript::UserRow;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::failure::invalid;

/// The address of a file that was sent earlier, and whose content stays on the server.
pub(crate) const KEPT_FILE: &str = "data:,";
const MOST_FILES: usize = 20;

/// The body that `useChat` posts. Deserializing it drops all but the newest message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChatRequest {
    id: String,
    #[serde(rename = "messages", deserialize_with = "newest")]
    pub(crate) newest: Option<Posted>,
    #[serde(default)]
    pub(crate) trigger: Trigger,
    /// The message that is edited, continued or regenerated.
    pub(crate) message_id: Option<String>,
}

impl ChatRequest {
    /// The chat's id, which is its thread's key. The browser chooses it, so check whose it is. Keys are
    /// trimmed, so ids that differ only in space at their ends are one thread.
    pub fn chat_id(&self) -> &str {
        &self.id
    }
}

impl fmt::Debug for ChatRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatRequest").field("trigger", &self.trigger).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum Trigger {
    #[default]
    #[serde(rename = "submit-message")]
    Submit,
    #[serde(rename = "regenerate-message")]
    Regenerate,
}

#[derive(Deserialize)]
pub(crate) struct Posted {
    pub(crate) id: String,
    pub(crate) role: String,
    pub(crate) parts: Vec<PostedPart>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct PostedPart {
    #[serde(rename = "type")]
    kind: String,
    pub(crate) text: String,
    url: String,
    filename: Option<String>,
    media_type: Option<String>,
    pub(crate) tool_call_id: Option<String>,
    pub(crate) state: String,
    pub(crate) approval: Option<Approval>,
}

#[derive(Deserialize)]
pub(crate) struct Approval {
    pub(crate) id: String,
    pub(crate) approved: Option<bool>,
    pub(crate) reason: Option<String>,
}

fn newest<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Posted>, D::Error> {
    struct Newest;
    impl<'de> Visitor<'de> for Newest {
        type Value = Option<Posted>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of messages")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut all: A) -> Result<Self::Value, A::Error> {
            let mut newest = None;
            while let Some(next) = all.next_element()? {
                newest = Some(next);
            }
            Ok(newest)
        }
    }
    from.deserialize_seq(Newest)
}

impl Posted {
    fn parts_of(&self, kind: &str) -> impl Iterator<Item = &PostedPart> {
        self.parts.iter().filter(move |part| part.kind == kind)
    }

    pub(crate) fn text(&self) -> String {
        self.parts_of("text").map(|part| &*part.text).collect::<Vec<_>>().join("\n\n")
    }

    pub(crate) fn has_new_files(&self) -> bool {
        self.parts_of("file").any(|file| file.url != KEPT_FILE)
    }

    /// In its text, or in the number of its files.
    pub(crate) fn differs_from(&self, stored: &UserRow) -> bool {
        self.text().trim() != stored.text.trim()
            || self.parts_of("file").count() != stored.attachments.len()
    }

    pub(crate) fn as_edit_of(&self, stored: &UserRow) -> Result<Message> {
        let kept = self.parts_of("file").filter(|file| file.url == KEPT_FILE).count();
        if kept != 0 && kept != stored.attachments.len() {
            return Err(invalid("an edit has only some of its old files; attach those anew"));
        }
        // The page knows nothing of the files that only the stored text names.
        match stored.attachments.is_empty() && self.parts_of("file").next().is_none() {
            true => Ok(Message::new(self.text())),
            false => self.message(),
        }
    }

    /// The user's message, with no id. One that has only files from before leaves them as they are.
    pub(crate) fn message(&self) -> Result<Message> {
        if self.parts_of("file").count() > MOST_FILES {
            return Err(invalid(&format!("the message has over {MOST_FILES} files; attach fewer")));
        }
        let (kept, new): (Vec<_>, Vec<_>) =
            self.parts_of("file").partition(|it| it.url == KEPT_FILE);
        let message = Message::new(self.text());
        match (kept.is_empty(), new.is_empty()) {
            (true, _) => {
                Ok(message.attachments(new.into_iter().map(upload).collect::<Result<Vec<_>>>()?))
            }
            (false, true) => Ok(message),
            (false, false) => Err(invalid("an edit has old and new files; attach them all anew")),
        }
    }

    /// The approvals that the user has just answered.
    pub(crate) fn answers(&self) -> impl Iterator<Item = &Approval> {
        let answered = self.parts.iter().filter(|part| part.state == "approval-responded");
        answered.filter_map(|part| part.approval.as_ref())
    }
}

/// Any other address would have the server fetch or read what a stranger names.
fn upload(file: &PostedPart) -> Result<Attachment> {
    let (_, content) = (file.url.strip_prefix("data:").and_then(|it| it.split_once(";base64,")))
        .ok_or_else(|| invalid("a file's `url` is no `data:` URL in base64; send its content"))?;
    if content.len() / 4 > MAX_ATTACHMENT_BYTES.div_ceil(3) {
        return Err(invalid(&format!(
            "a file has over {MAX_ATTACHMENT_BYTES} bytes; send a smaller one"
        )));
    }
    let content =
        BASE64_STANDARD.decode(content).map_err(|_| invalid("a file's base64 is damaged"))?;
    // Providers go by an image's extension, and a pasted one has no name.
    let subtype = file.media_type.as_deref().and_then(|it| it.strip_prefix("image/"));
    let unnamed = || subtype.map_or("file".into(), |it| format!("image.{it}"));
    let mut attachment =
        Attachment::from_bytes(file.filename.clone().unwrap_or_else(unnamed), content);
    attachment.mime_type = file.media_type.clone().filter(|it| !it.is_empty());
    Ok(attachment)
}
