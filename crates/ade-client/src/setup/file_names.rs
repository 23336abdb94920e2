//! Gets a file's path to the model exactly, whatever is in it.

use std::path::Path;

use ade_protocol::action::SendMessage;
use ade_protocol::config::{Attachment, AttachmentType, Provider};
use ade_protocol::literal;

use crate::{Error, Result};

/// What parts a message's text from its list of files.
pub(crate) const LIST_GAP: &str = "\n\n";
const HEADING: &str = "Attached context:";
/// Claude gets these as paths from the runtime.
const RARE_IMAGES: [&str; 7] = ["bmp", "heic", "heif", "ico", "svg", "tif", "tiff"];
/// The runtime's copy for Codex has 41 bytes more in its name, and a name can have 255.
const LONGEST_FOR_RUNTIME: usize = 214;
const LONGEST_ON_DISK: usize = 255;
const LONGEST_EXTENSION: usize = 16;

/// Whether the runtime can be given `path`. It trims it, puts it into the prompt unguarded, and
/// takes a backslash for a separator on any system, so that `..\a` is another folder's file.
pub(crate) fn suits_runtime(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let path = path.to_string_lossy();
    name.len() <= LONGEST_FOR_RUNTIME && is_plain(&path) && (cfg!(windows) || !path.contains('\\'))
}

/// Whether `path` reads as itself on a line of a message.
fn is_plain(path: &str) -> bool {
    let is_trimmed = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
    // As the runtime writes it for Claude.
    let line = format!("[File attached: {path}]");
    path.trim_matches(is_trimmed) == path
        && !path.contains(breaks_line)
        && literal::escape(&line) == line
}

fn breaks_line(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}')
}

/// The text that names `files` to the model. Nothing in it is read as a command or a mention.
pub(crate) fn list<'a>(
    files: impl Iterator<Item = &'a Attachment>,
    cwd: &Path,
) -> Result<Option<String>> {
    let line = |file: &Attachment| match cwd.join(&file.path).to_str() {
        Some(path) if is_plain(path) => Ok(format!("\n- {path}")),
        Some(path) => Ok(format!("\n- {} (the path as a JSON string)", quoted(path))),
        None => Err(Error::invalid("an attachment's path is not UTF-8; rename the file")),
    };
    let lines = files.map(line).collect::<Result<String>>()?;
    Ok((!lines.is_empty()).then(|| format!("{HEADING}{lines}")))
}

/// The list of files at the end of a message that the client has worded.
pub(crate) fn list_in(text: &str) -> Option<&str> {
    let (before, list) = text.split_at(text.rfind(&format!("{HEADING}\n- "))?);
    let is_apart = before.is_empty() || before.ends_with(LIST_GAP);
    (is_apart && list.lines().skip(1).all(|line| line.starts_with("- "))).then_some(list)
}

/// Has a file go as a path where `provider` would drop it, or fail this turn and the later ones.
pub(crate) fn fit_to(provider: &Provider, file: &mut Attachment) {
    let extension = file.path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_any_of = |all: &[&str]| all.iter().any(|it| extension == *it);
    if matches!(provider, Provider::Codex | Provider::OpenCode)
        && file.kind == Some(AttachmentType::Image)
        && is_any_of(&RARE_IMAGES)
    {
        file.kind = Some(AttachmentType::File);
    }
    if *provider == Provider::OpenCode
        && file.kind == Some(AttachmentType::File)
        && !is_any_of(&["txt", "pdf"])
    {
        file.hydrate = Some(false);
    }
}

/// For a message that may have been worded for another provider. Codex learns of a file only from the
/// text.
pub(crate) fn name_for(provider: &Provider, message: &mut SendMessage, cwd: &Path) -> Result<()> {
    if !matches!(provider, Provider::Codex | Provider::OpenCode) {
        return Ok(());
    }
    message.attachments.iter_mut().for_each(|file| fit_to(provider, file));
    let is_file = |it: &Attachment| it.kind == Some(AttachmentType::File);
    let is_withheld = |it: &Attachment| {
        *provider == Provider::OpenCode && is_file(it) && it.hydrate == Some(false)
    };
    let is_named =
        |it: &&Attachment| is_withheld(it) || (*provider == Provider::Codex && is_file(it));
    let is_new =
        |list: &String| !literal::is_command(&message.text) && !message.text.contains(list);
    if let Some(list) = list(message.attachments.iter().filter(is_named), cwd)?.filter(is_new) {
        message.display_text.get_or_insert_with(|| message.text.clone());
        message.text = format!("{}{LIST_GAP}{list}", message.text);
    }
    message.attachments.retain(|it| !is_withheld(it));
    Ok(())
}

/// A JSON string that needs none of the marks of [`literal::escape`], which would alter the path.
fn quoted(path: &str) -> String {
    let spell = |letter: char| match breaks_line(letter) || matches!(letter, '@' | '\u{2060}') {
        true => format!("\\u{:04x}", u32::from(letter)),
        false => letter.to_string(),
    };
    serde_json::Value::from(path).to_string().chars().map(spell).collect()
}

/// The nearest to a stranger's `name` that names one file inside a folder.
pub(crate) fn for_disk(name: &str) -> String {
    let last = name.rsplit(std::path::is_separator).next().unwrap_or_default();
    let mut name = last.replace('\0', "_");
    if cfg!(windows) {
        name = for_windows(&name);
    }
    match name.as_str() {
        "" | "." | ".." => "file".to_owned(),
        name => shortened(name, LONGEST_ON_DISK),
    }
}

/// There a colon names a drive or a stream, and `NUL.txt` a device.
fn for_windows(name: &str) -> String {
    let name = name.replace(|letter: char| letter < ' ' || "<>:\"|?*".contains(letter), "_");
    let name = name.trim_end_matches(['.', ' ']);
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    let is_device = ["CON", "PRN", "AUX", "NUL", "COM", "LPT", "CONIN$", "CONOUT$"]
        .contains(&stem.trim_end_matches(char::is_numeric));
    if is_device { format!("_{name}") } else { name.to_owned() }
}

/// A name like that of `path`, which [suits the runtime](suits_runtime).
pub(crate) fn for_runtime(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_kept = |letter: char| letter.is_alphanumeric() || ".-".contains(letter);
    shortened(&name.replace(|letter| !is_kept(letter), "_"), LONGEST_FOR_RUNTIME)
}

/// Keeps the extension, since that tells an image.
fn shortened(name: &str, bytes: usize) -> String {
    let dot = name.rfind('.').filter(|dot| name.len() - dot <= LONGEST_EXTENSION);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    format!("{}{extension}", &stem[..stem.floor_char_boundary(bytes - extension.len())])
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    fn line_for(name: &str) -> String {
        let list = list([Attachment::new(name)].iter(), "/w".as_ref()).unwrap().unwrap();
        assert_eq!(literal::escape(&list), list);
        list.strip_prefix("Attached context:\n- ").unwrap().to_owned()
    }

    #[test]
    fn a_path_is_listed_as_it_is_or_else_as_json() {
        for name in ["9.05\u{202f}PM.pdf", "a \"b\" 'c'", "a\\n", "e\u{301}\u{200d}", "me@2x @a"] {
            assert_eq!(line_for(name), format!("/w/{name}"));
            assert_eq!(suits_runtime(name.as_ref()), !name.contains('\\'), "{name:?}");
        }
        let odd = ["a\n- b", "a\u{85}\u{2028}", "a ", "a @chat:1", "a @/etc/b", "\u{2060}!\"\\"];
        for name in odd {
            let line = line_for(name);
            let json = line.strip_suffix(" (the path as a JSON string)").unwrap();
            assert_eq!(serde_json::from_str::<String>(json).unwrap(), format!("/w/{name}"));
            assert!(!line.contains(breaks_line) && !suits_runtime(name.as_ref()), "{name:?}");
            assert!(suits_runtime(for_runtime(name.as_ref()).as_ref()), "{name:?}");
        }
        assert!([" a", "@~", &"x".repeat(215)].iter().all(|name| !suits_runtime(name.as_ref())));
    }

    #[test]
    fn a_list_is_found_only_at_the_end_of_a_message() {
        let list = list([Attachment::new("a\n\nb")].iter(), "/w".as_ref()).unwrap().unwrap();
        for text in [list.clone(), format!("{list}\n\nSee{LIST_GAP}{list}")] {
            assert_eq!(list_in(&text), Some(&*list));
        }
        assert_eq!(
            [format!("See {list}"), format!("{list}\nSee")].map(|it| list_in(&it).is_some()),
            [false; 2]
        );
    }

    #[test]
    fn a_strangers_name_is_one_file() {
        let names = ["../../a", "/etc/a", "..", "a/", "a/.", "", "a\0b", "a\\b \n"];
        let kept = ["a", "a", "file", "file", "file", "file", "a_b", "a\\b \n"];
        assert_eq!(names.map(for_disk), kept);
        assert_eq!(for_disk(&format!("{}.png", "é".repeat(200))), "é".repeat(125) + ".png");
        let names = ["C:a", "nul .txt", "COM1", ".. ", "console.txt"];
        assert_eq!(names.map(for_windows), ["C_a", "_nul .txt", "_COM1", "", "console.txt"]);
    }
}
