//! Names a thread after its first message, so that the runtime asks no model for a title.

use ade_machine::quirks::is_placeholder_title;
use ade_protocol::action::UpdateSession;
use ade_protocol::event::Patch;
use ade_protocol::literal;
use ade_store::Record;

use super::Binding;

const LONGEST: usize = 60;

/// Whether the thread has no title but the one that the runtime gives to all.
pub(super) fn is_untitled(record: &Record) -> bool {
    record.title.as_ref().is_none_or(|title| is_placeholder_title(title, &record.provider))
}

/// The first words of a message.
fn title_from(message: &str) -> Option<String> {
    let line = message.lines().map(str::trim).find(|line| !line.is_empty())?;
    let line: String = line.chars().take(4 * LONGEST).collect();
    let line = literal::unescape(&line).replace(char::is_control, " ");
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let Some((end, _)) = line.char_indices().nth(LONGEST) else { return Some(line) };
    let whole_words = line[..end].rsplit_once(' ').map_or(&line[..end], |(words, _)| words);
    Some(format!("{whole_words}…"))
}

/// Names an untitled thread after a message, as that is shown. A failure costs only the title, which
/// the next message gives.
pub(crate) async fn name_after(thread: &Binding, shown: &str) {
    let hub = &thread.context.hub;
    let link = hub.link_now().filter(|link| !link.site.allows_side_requests());
    let title = is_untitled(&thread.facts().record).then(|| title_from(shown)).flatten();
    let (Some(title), Some(link)) = (title, link) else { return };
    let mut update = UpdateSession::new();
    update.title = Patch::Set(title);
    if let Err(error) = link.call(Some(&thread.session_id()), &update).await {
        hub.report("title", &error);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_the_first_words_of_the_first_line() {
        assert_eq!(title_from("\n \u{2060}!Where  is\x1b 7?\nMore").unwrap(), "!Where is 7?");
        assert_eq!(title_from(&"word ".repeat(99)).unwrap(), ["word"; 12].join(" ") + "…");
        assert_eq!(title_from(&"é".repeat(99)).unwrap(), "é".repeat(LONGEST) + "…");
        assert_eq!(title_from(" \n"), None);
    }
}
