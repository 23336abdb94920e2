//! A client puts the conversation so far in front of a new session's first message.

/// The user's messages in the recap that `text` begins with, and the message after it.
#[doc(hidden)]
pub fn split_recap(text: &str) -> (Vec<String>, &str) {
    let split = || {
        let (tag, rest) = text.strip_prefix("[earlier conversation ")?.split_once(']')?;
        let (recap, message) =
            rest.split_once(&format!("\n[end of earlier conversation {tag}]\n\n"))?;
        // Each part is an entry, and then the start of the next one's heading.
        let (mut said, mut is_users) = (Vec::new(), false);
        let last = format!("{recap}\n[");
        for part in last.split(&format!(" {tag}]\n")) {
            let (entry, next) = part.rsplit_once("\n[")?;
            said.extend(is_users.then(|| entry.to_owned()));
            is_users = next == "user";
        }
        Some((said, message))
    };
    split().unwrap_or((Vec::new(), text))
}
