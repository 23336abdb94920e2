//! Tells the commands that plainly do nothing but read. Codex has no other way to.

/// Each program, with the letters of the flags that make it follow no link and run or write nothing.
const READERS: [(&str, &str); 9] = [
    ("cat", "n"),
    ("grep", "aceEFHhIilnoqrsvwxABC"),
    ("head", "cn"),
    ("ls", "aAdFhlRrSt"),
    ("nl", "ab"),
    ("pwd", ""),
    ("rg", "ceFgilnoSvwABC"),
    ("tail", "cn"),
    ("wc", "clw"),
];

/// Every word of `command` that could name a file, if all that it does is to read such files and
/// its own folder.
pub(super) fn files_read_by(command: &str) -> Option<Vec<String>> {
    let mut files = vec![".".to_owned()];
    for words in parts(command)? {
        let (program, arguments) = words.split_first()?;
        let is_reading = match (program.as_str(), arguments) {
            ("sed", [quiet, lines, rest @ ..]) => {
                let is_range = |it: &str| it.split(',').all(|end| end.parse::<u64>().is_ok());
                quiet == "-n"
                    && lines.strip_suffix('p').is_some_and(is_range)
                    && !rest.iter().any(|word| word.starts_with('-'))
            }
            _ => {
                let (_, letters) = READERS.iter().find(|(name, _)| name == program)?;
                let is_known = |flag: &str| {
                    (program == "rg" && flag == "-files")
                        || flag.chars().all(|it| it.is_ascii_digit() || letters.contains(it))
                };
                arguments.iter().filter_map(|word| word.strip_prefix('-')).all(is_known)
            }
        };
        // Some programs take a flag that comes after a file for another file.
        files.extend(is_reading.then_some(arguments)?.iter().filter(|it| !it.is_empty()).cloned());
    }
    Some(files)
}

/// The words of each command in a list or a pipeline. `None` if the shell would do any more to it.
fn parts(command: &str) -> Option<Vec<Vec<String>>> {
    let (mut parts, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let mut letters = command.trim().chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\'' | '"' => {
                let (quoted, rest) = letters.as_str().split_once(letter)?;
                if letter == '"' && quoted.contains(['$', '`', '\\', '!']) {
                    return None;
                }
                word.get_or_insert_default().push_str(quoted);
                letters = rest.chars();
            }
            ' ' => words.extend(word.take()),
            '&' if letters.next() != Some('&') => return None,
            '&' | '|' | ';' => {
                words.extend(word.take());
                parts.push(std::mem::take(&mut words));
            }
            _ if letter.is_ascii_alphanumeric() || "_-./,:+@".contains(letter) => {
                word.get_or_insert_default().push(letter);
            }
            _ => return None,
        }
    }
    words.extend(word);
    parts.push(words);
    Some(parts)
}
