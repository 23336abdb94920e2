//! `--mcp-config`: the file of MCP servers that other agents' tools and editors read too.

mod entry;
mod expand;

use std::collections::BTreeMap;
use std::path::Path;

use ade_sdk::McpServers;
use jsonc_parser::ParseOptions;
use serde_json::Value;

use self::entry::{Entry, Folders};
use crate::failure::{Failure, Outcome};
use crate::input;

const MAX_BYTES: usize = 1 << 20;
const FORM: &str = r#"{"mcpServers": {"NAME": {"url": "…"}}}"#;

#[derive(Default)]
pub(super) struct Config {
    pub(super) servers: McpServers,
    /// A rule for each of the servers' `disabledTools`.
    pub(super) denied_tools: Vec<String>,
    /// The servers that are turned off.
    pub(super) disabled: Vec<String>,
    /// The file's names, and those that the providers take in their place.
    names: BTreeMap<String, String>,
}

impl Config {
    /// `cwd` is the thread's folder, if it is given one.
    pub(super) fn read(path: &Path, cwd: Option<&Path>) -> Outcome<Self> {
        let refuse = |why: String| Failure::invalid(format!("{}: {why}", input::name(path)));
        let bytes =
            input::read(path, MAX_BYTES)?.ok_or_else(|| refuse("it is over 1 MiB".into()))?;
        let text =
            String::from_utf8(bytes).map_err(|_| refuse("it is not UTF-8; save it so".into()))?;
        let current = std::env::current_dir()
            .map_err(|cause| Failure::io("find the current folder", cause))?;
        let file = current.join(path).parent().filter(|_| path != "-").map(Into::into);
        Self::parse(&text, &Folders { thread: cwd.map(Into::into), current, file }).map_err(refuse)
    }

    fn parse(text: &str, folders: &Folders) -> Result<Self, String> {
        // A missing comma in `args` is more likely a lost word than a style.
        let syntax = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        // The parser's own message could quote a token.
        let mut file: Value =
            jsonc_parser::parse_to_serde_value(text, &syntax).map_err(|fault| {
                let (line, column) = (fault.line_display(), fault.column_display());
                format!("line {line}, column {column} does not fit {FORM}")
            })?;
        let lists = ["/mcpServers", "/servers", "/mcp/servers"]
            .map(|at| file.pointer_mut(at).map(Value::take));
        if lists.iter().all(Option::is_none) {
            return Err(format!("it has no `mcpServers` or `servers`; write {FORM}"));
        }
        let mut config = Self::default();
        for list in lists.into_iter().flatten() {
            let Value::Object(list) = list else { return Err(format!("it does not fit {FORM}")) };
            for (name, entry) in list {
                config
                    .add(&name, entry, folders)
                    .map_err(|why| format!("the server {name:?} {why}"))?;
            }
        }
        Ok(config)
    }

    fn add(&mut self, name: &str, entry: Value, folders: &Folders) -> Result<(), String> {
        let Value::Object(fields) = entry else { return Err("is not an object".into()) };
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let Some((server, disabled)) = Entry { fields, folders }.read()? else {
            self.disabled.push(plain);
            return Ok(());
        };
        if self.servers.insert(plain.clone(), server).is_some() {
            return Err(format!("and another would both be called {plain:?}; rename one"));
        }
        self.denied_tools.extend(disabled.iter().map(|tool| format!("mcp:{plain}:{tool}")));
        self.names.insert(name.to_owned(), plain);
        Ok(())
    }

    /// The name under which a server of the file is known to the thread.
    pub(super) fn server_name(&self, name: &str) -> String {
        self.names.get(name).map_or(name, String::as_str).to_owned()
    }

    /// A rule that names a server as the file does must still match it.
    pub(super) fn rule(&self, rule: &str) -> String {
        match rule.strip_prefix("mcp:").and_then(|rest| rest.rsplit_once(':')) {
            Some((server, tool)) => format!("mcp:{}:{tool}", self.server_name(server)),
            None => rule.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        let current = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folders =
            Folders { thread: None, current: current.into(), file: Some(current.join("src")) };
        Config::parse(text, &folders)
    }

    #[test]
    fn an_editors_file_is_read() -> Result<(), String> {
        let config = parse(
            r#"{ // Mine
              "inputs": [],
              "servers": {
                "my.crm x": {"type": "streamableHttp", "url": "http://h/${UNSET_HERE:-mcp}", "disabledTools": ["drop"]},
                /* Later */ "off": {"disabled": true, "url": "${UNSET_HERE}"},
                "files": {"command": "fs", "args": ["src", 2,], "env": {"PORT": 80}, "autoApprove": []},
              },
            }"#,
        )?;
        let files =
            json!({"type": "stdio", "command": "fs", "args": ["src", "2"], "env": {"PORT": "80"}});
        let crm = json!({"type": "http", "url": "http://h/mcp"});
        assert_eq!(json!(config.servers), json!({"files": files, "my_crm_x": crm}));
        assert_eq!(config.denied_tools, ["mcp:my_crm_x:drop"]);
        assert_eq!(config.rule("mcp:my.crm x:*"), "mcp:my_crm_x:*");
        Ok(())
    }

    #[test]
    #[cfg(unix)]
    fn a_server_runs_where_its_relative_paths_lead() -> Result<(), String> {
        for (fields, folder) in [
            (r#""args": ["Cargo.toml"]"#, ""),
            (r#""args": ["./main.rs"]"#, "/src"),
            (r#""args": [".", "./main.rs"]"#, "/src"),
            (r#""cwd": "tests""#, "/tests"),
        ] {
            let config =
                parse(&format!(r#"{{"mcpServers": {{"a": {{"command": "run", {fields}}}}}}}"#))?;
            let args = json!(config.servers)["a"]["args"].take();
            assert_eq!(args[2], format!("{}{folder}", env!("CARGO_MANIFEST_DIR")));
            assert_eq!(args[3], "run");
        }
        Ok(())
    }

    #[test]
    fn what_cannot_work_is_refused_by_name() {
        for (servers, words) in [
            (r#"{"a": {"command": "x", "timeout": 5}}"#, "`timeout`"),
            (r#"{"a": {"command": "x", "autoApprove": ["t"]}}"#, "--allow-tool"),
            (r#"{"a": {"command": "x", "cwd": "nowhere"}}"#, "`cwd`"),
            (r#"{"a": {"command": "x", "disabled": "true"}}"#, "`disabled`"),
            (r#"{"a": {"url": "u", "env": {"A": "s3cret"}}}"#, "`env`"),
            (r#"{"a": {"url": "s3cret${UNSET_HERE}"}}"#, "UNSET_HERE"),
            (r#"{"a.b": {"url": "u"}, "a b": {"url": "u"}}"#, "a_b"),
            (r#"{"a": {"url": s3cret}}"#, "line 1"),
            (&"[".repeat(100_000), "line 1"),
        ] {
            let why = parse(&format!(r#"{{"mcpServers": {servers}}}"#)).err().unwrap_or_default();
            assert!(why.contains(words) && !why.contains("s3cret"), "{words}: {why}");
        }
        assert!(parse("{}").is_err_and(|why| why.contains("no `mcpServers`")));
    }
}
