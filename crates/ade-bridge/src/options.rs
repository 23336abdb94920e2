//! The options that a view may pass. Each is built up from nothing, so no other can get through.

use std::path::Component;

use ade_client::{Ade, Error, Message, OpenOptions, Result, Update};
use ade_paths::relative_to;
use ade_protocol::ErrorCode;
use ade_protocol::config::{Attachment, AttachmentType};
use ade_protocol::input::{Decision, Response};
use ade_protocol::outcome::StopMode;
use serde_json::Value;

use crate::Opening;
use crate::args::{Args, Fields};
use crate::uploads::Files;
use crate::wire::invalid;

/// The option that makes a message a command. The gates have judged it.
pub(crate) const COMMAND: &str = "command";

impl Opening {
    pub(crate) fn new(peer: &str, key: &str, mut asked: Fields) -> Self {
        Self {
            peer: peer.to_owned(),
            key: key.to_owned(),
            summary: None,
            provider: asked.keep_id("provider").map(|name| name.as_str().into()),
            model: asked.keep_id("model"),
            title: asked.keep("title"),
            reasoning_effort: asked.keep("reasoningEffort"),
        }
    }

    pub(crate) fn into_options(self) -> OpenOptions {
        let mut options = OpenOptions::new();
        if let Some((provider, model)) = self.provider.zip(self.model) {
            options = options.model(provider, model);
        }
        let options = self.title.into_iter().fold(options, OpenOptions::title);
        self.reasoning_effort.into_iter().fold(options, OpenOptions::reasoning_effort)
    }
}

/// Reads `text, options`. `extras` names what the method takes besides `attachments`.
pub(crate) async fn message(
    ade: &Ade,
    args: &mut Args,
    extras: &[&str],
    uploads: impl FnOnce() -> Files,
) -> Result<Message> {
    let (text, mut options) = (args.text("text")?, args.fields());
    let is_command = options.keep(COMMAND) == Some(true);
    let mut message = if is_command { Message::command(text) } else { Message::new(text) };
    if extras.contains(&"displayText")
        && let Some(text) = options.keep::<String>("displayText")
    {
        message = message.display_text(text);
    }
    if extras.contains(&"reasoningEffort")
        && let Some(effort) = options.keep::<Option<String>>("reasoningEffort")
    {
        message = message.reasoning_effort(effort.as_deref());
    }
    let Some(listed) = options.keep::<Vec<Value>>("attachments") else { return Ok(message) };
    let is_cleared = listed.is_empty();
    let mut uploads = uploads();
    let files = listed.into_iter().filter_map(|it| attachment(it.into(), &mut uploads).transpose());
    let files = files.collect::<Result<Vec<_>>>()?;
    if files.is_empty() && !is_cleared {
        return Ok(message);
    }
    Ok(message.attachments(outside_state(ade, files).await?))
}

fn attachment(mut fields: Fields, uploads: &mut Files) -> Result<Option<Attachment>> {
    let name: Option<String> = fields.keep("name");
    let path = fields.keep::<String>("path").filter(|path| !path.trim().is_empty());
    let mut file = match (fields.check::<String>("uploadId", "a string")?, path) {
        (Some(id), _) => {
            let missing =
                || invalid("an attachment's `uploadId` is unknown or used; upload it again");
            let content = uploads.remove(id.trim()).ok_or_else(missing)?;
            Attachment::from_bytes(name.clone().unwrap_or(id), content)
        }
        (None, Some(path)) => Attachment::new(path),
        (None, None) => return Ok(None),
    };
    file.name = name;
    file.mime_type = fields.keep("mimeType");
    file.bytes = file.bytes.or(fields.keep("bytes"));
    file.hydrate = fields.keep("hydrate");
    // An `image-url` would have the provider fetch an address of the view's choosing.
    let is_on_disk = |kind: &_| matches!(kind, AttachmentType::File | AttachmentType::Image);
    file.kind = fields.keep("type").filter(is_on_disk);
    Ok(Some(file))
}

/// The runtime takes attachments from its state folder, which holds every thread's transcript.
async fn outside_state(ade: &Ade, files: Vec<Attachment>) -> Result<Vec<Attachment>> {
    let state = ade.home().state_dir();
    let check = move || {
        let is_refused = |file: &Attachment| match file.path.is_absolute() {
            true => relative_to(&file.path, &state).is_some(),
            false => file.path.components().any(|part| part == Component::ParentDir),
        };
        match files.iter().any(is_refused) {
            true => Err(invalid("an attachment's path has `..` or is in the runtime's own state")),
            false => Ok(files),
        }
    };
    let checked = tokio::task::spawn_blocking(check).await;
    checked.map_err(|error| Error::new(ErrorCode::Disposed, error.to_string()))?
}

/// Reads `patch, options`.
pub(crate) fn update(args: &mut Args) -> Update {
    let mut patch = args.fields();
    let mut update = Update::new().force(is_forced(args));
    if let Some(title) = patch.keep::<Option<String>>("title") {
        update = update.title(title.as_deref());
    }
    if let Some(effort) = patch.keep::<Option<String>>("reasoningEffort") {
        update = update.reasoning_effort(effort.as_deref());
    }
    patch.keep("fastMode").into_iter().fold(update, Update::fast_mode)
}

pub(crate) fn is_forced(args: &mut Args) -> bool {
    args.fields().keep("force").unwrap_or(false)
}

pub(crate) fn stop_mode(mut options: Fields) -> StopMode {
    let queue = options.keep::<String>("queue");
    match options.keep("mode").filter(StopMode::is_known) {
        Some(mode) => mode,
        None if queue.as_deref() == Some("keep") => StopMode::KeepQueue,
        None => StopMode::DropQueue,
    }
}

/// Reads `decision, responseText`.
pub(crate) fn approval(args: &mut Args) -> Result<Response> {
    const CHOICES: &str = "`accept`, `accept_always` or `reject`";
    let decision = match args.next::<String>("decision", CHOICES)?.as_str() {
        "accept" => Decision::Accept,
        "accept_always" => Decision::AcceptAlways,
        "reject" => Decision::Reject,
        _ => return Err(invalid(format!("`decision` must be {CHOICES}"))),
    };
    let remark: Option<String> = args.next("responseText", "a string")?;
    Ok(remark.into_iter().fold(Response::new(decision), Response::text))
}
