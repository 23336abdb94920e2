//! Makes a stranger's text fit for an event or a log.

use ade_protocol::config::McpServer;

use crate::Variables;

const LONGEST_REASON: usize = 1000;
/// A value such as `1` is no secret, and to hide it would garble the text.
const SHORTEST_SECRET: usize = 4;
const SHORTEST_KEY_IN_PATH: usize = 16;
const HIDDEN: &str = "[hidden]";
/// A server can have the host's variables too, by `pass_env`.
const SECRET_NAMES: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL"];

/// Each value whole, in the parts that a server might print alone, and as JSON would quote those.
pub(super) fn secrets_of(server: &McpServer, variables: &Variables) -> Vec<String> {
    let mut values: Vec<&str> = Vec::new();
    match server {
        McpServer::Http(remote) | McpServer::Sse(remote) => {
            values.extend(remote.headers.values().map(String::as_str));
            let query = remote.url.split_once('?').into_iter().flat_map(|it| it.1.split('&'));
            values.extend(query.map(value_of).chain(login_in(&remote.url)));
            let path = remote.url.split('?').take(1).flat_map(|it| it.split('/').skip(3));
            values.extend(path.filter(|part| part.len() >= SHORTEST_KEY_IN_PATH));
        }
        McpServer::Stdio(local) => {
            values.extend(local.env.values().map(String::as_str));
            // A reason is of little use without the names of options and files.
            let mut earlier = "";
            for argument in &local.args {
                let (option, value) = match argument.split_once('=') {
                    Some(pair) if argument.starts_with('-') => pair,
                    _ => (earlier, argument.as_str()),
                };
                let is_secret = names_secret(option) || !value.starts_with(['-', '/', '.']);
                values.extend(is_secret.then_some(value));
                earlier =
                    if argument.starts_with('-') && value == argument { argument } else { "" };
            }
            for (name, value) in variables {
                let is_secret = names_secret(&name.to_string_lossy());
                values
                    .extend(value.to_str().and_then(|it| is_secret.then_some(it).or(login_in(it))));
            }
        }
        _ => {}
    }
    let mut secrets = Vec::new();
    for value in values {
        let password = login_in(value).unwrap_or(value).split_once(':').map(|it| it.1);
        let words = value.split(|it: char| it.is_whitespace() || ";,\"?&".contains(it));
        for part in words.flat_map(|word| [word, value_of(word)]).chain([value]).chain(password) {
            let quoted = serde_json::Value::from(part).to_string();
            let quoted = quoted.get(1..quoted.len() - 1).unwrap_or_default();
            if part.len() >= SHORTEST_SECRET {
                secrets.extend([part, quoted].map(str::to_owned));
            }
        }
    }
    secrets
}

fn names_secret(name: &str) -> bool {
    SECRET_NAMES.iter().any(|word| name.to_uppercase().contains(word))
}

fn value_of(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(_, value)| value)
}

fn login_in(url: &str) -> Option<&str> {
    Some(url.split_once("://")?.1.rsplit_once('@')?.0)
}

/// One line, with no secret and nothing that steers a terminal. A long text loses its middle.
pub(super) fn scrubbed(text: &str, secrets: &[String]) -> String {
    // Marked first and replaced after, since secrets can overlap.
    let mut is_secret = vec![false; text.len()];
    for (start, found) in secrets.iter().flat_map(|secret| text.match_indices(secret.as_str())) {
        is_secret.iter_mut().skip(start).take(found.len()).for_each(|it| *it = true);
    }
    let (mut shown, mut was_secret, mut is_in_escape) = (String::new(), false, false);
    for (at, letter) in text.char_indices() {
        let is_secret = is_secret.get(at) == Some(&true);
        match letter {
            _ if is_secret => shown.push_str(if was_secret { "" } else { HIDDEN }),
            '\u{1b}' => is_in_escape = true,
            _ if is_in_escape => is_in_escape = matches!(letter, '[' | ';' | '?' | '0'..='9'),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.push(' '),
            _ => shown.push(if letter.is_control() { ' ' } else { letter }),
        }
        was_secret = is_secret;
    }
    let mut line: Vec<_> = shown.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
    if line.len() > LONGEST_REASON {
        let half = LONGEST_REASON / 2;
        line.splice(half - 1..line.len() - half, ['…']);
    }
    line.into_iter().collect()
}

/// The verdict in our own words, for when its secrets are not known.
pub(super) fn gist(verdict: &str) -> String {
    const CAUSES: [(&[&str], &str); 5] = [
        (&["unauthorized", "forbidden", "authenticat", "needs_auth"], "it refused the credentials"),
        (&["certificate"], "its certificate was not accepted"),
        (&["timeout", "timed out"], "it did not answer in time"),
        (&["refused", "unable to connect", "sending request", "dns"], "it could not be reached"),
        (&[""], "the connection failed"),
    ];
    let verdict = verdict.to_lowercase();
    let found = CAUSES.iter().find(|(signs, _)| signs.iter().any(|sign| verdict.contains(sign)));
    found.map(|(_, cause)| (*cause).to_owned()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(server: impl Into<McpServer>, text: &str) -> String {
        let passed = Variables::from([("GH_TOKEN".into(), "from-host".into())]);
        scrubbed(text, &secrets_of(&server.into(), &passed))
    }

    #[test]
    fn secrets_are_hidden_in_the_forms_that_they_are_printed_in() {
        let local = (McpServer::stdio("db").arg("--key=in-flag").arg("/srv/db.js"))
            .env("URL", "pg://ana:hunter2@db")
            .env("PEM", "first\nsec\\ond")
            .env("DEBUG", "1");
        let text = r"hunter2, in-flag, from-host, sec\\ond, firstfirst in /srv/db.js:1";
        assert_eq!(shown(local, text), format!("{} in /srv/db.js:1", [HIDDEN; 5].join(", ")));
        let remote = McpServer::http("http://crm/mcp?k=in-query").header("A", "Bearer t0ken");
        assert_eq!(
            shown(remote, "bad t0ken at /mcp?k=in-query"),
            "bad [hidden] at /mcp?k=[hidden]"
        );
    }

    #[test]
    fn a_secret_can_look_like_a_path_or_an_option() {
        let local = McpServer::stdio("db").arg("--api-key=/Ab3x").arg("--token").arg("-x9yz");
        let local = local.arg("http://crm/?token=t0ken&x=1").arg("--verbose");
        let text = shown(local, "/Ab3x -x9yz t0ken --token --verbose");
        assert_eq!(text, "[hidden] [hidden] [hidden] --token --verbose");
        let url = "http://crm/api/0123456789abcdef/mcp";
        assert_eq!(shown(McpServer::http(url), url), "http://crm/api/[hidden]/mcp");
    }

    #[test]
    fn a_reason_is_one_short_plain_line() {
        assert_eq!(scrubbed("\u{1b}[1;31mNo\u{1b}[0m\r\n\u{7}  luck\u{202e}\n", &[]), "No luck");
        let long = scrubbed(&format!("first {} last", "é".repeat(5000)), &[]);
        assert!(long.starts_with("first") && long.ends_with("last"));
        assert_eq!(long.chars().count(), LONGEST_REASON);
    }
}
