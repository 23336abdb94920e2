//! Names a thread after its first message, so that the runtime asks no model for a title.

use ade_protocol::action::UpdateSession;
use ade_protocol::event::Patch;
use ade_protocol::literal;
use ade_store::Record;

use super::Conversation;

const LONGEST: usize = 60;

/// Whether the thread has no title but the one that the runtime gives to all.
pub(super) fn is_untitled(record: &Record) -> bool {
    let placeholders = [format!("{} chat", record.provider), "ai chat".into()];
    record.title.as_ref().is_none_or(|title| placeholders.contains(&title.to_lowercase()))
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

impl Conversation {
    /// The title that this message, as it is shown, gives the thread.
    pub(super) fn title_after(&self, shown: &str) -> Option<String> {
        let is_ours_to_name = !self.shared.link_now()?.site.allows_side_requests();
        (is_ours_to_name && is_untitled(&self.state().record)).then(|| title_from(shown))?
    }

    /// A failure costs only the title, which the next message gives.
    pub(super) async fn name(&self, title: Option<String>) {
        let (Some(title), Some(link)) = (title, self.shared.link_now()) else { return };
        let mut update = UpdateSession::new();
        update.title = Patch::Set(title);
        if let Err(error) = link.call(Some(&self.session_id()), &update).await {
            self.shared.report("title", &error);
        }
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
