//! One server of the file. Each field is used or refused, so none is ignored.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ade_sdk::McpServer;
use serde_json::{Map, Value};

use super::expand::expand;

/// Where a server's relative paths may begin.
pub(super) struct Folders {
    /// The thread's `--cwd`, in which a server runs by itself.
    pub(super) thread: Option<PathBuf>,
    pub(super) current: PathBuf,
    pub(super) file: Option<PathBuf>,
}

pub(super) struct Entry<'a> {
    pub(super) fields: Map<String, Value>,
    pub(super) folders: &'a Folders,
}

/// What follows "the server NAME". It never quotes a value, which may be a token.
type Refusal = String;

impl Entry<'_> {
    /// The server and its disabled tools, unless it is turned off.
    pub(super) fn read(mut self) -> Result<Option<(McpServer, Vec<String>)>, Refusal> {
        if self.flag("disabled")? == Some(true) || self.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        let kind = self.text(&["type", "transport", "transportType"])?.unwrap_or_default();
        let kind = kind.to_lowercase().replace(['-', '_'], "");
        let url = self.text(&["url", "serverUrl", "httpUrl"])?;
        let server = match (kind.as_str(), url, self.text(&["command"])?) {
            (kind @ ("" | "http" | "streamablehttp" | "sse"), Some(url), None) => {
                let mut server =
                    if kind == "sse" { McpServer::sse(url) } else { McpServer::http(url) };
                server.headers = self.table("headers")?;
                server.into()
            }
            ("" | "stdio", None, Some(command)) => self.stdio(command)?,
            _ => {
                return Err(
                    "needs either a `url` and the type http or sse, or a `command` and the \
                            type stdio"
                        .into(),
                );
            }
        };
        let disabled_tools = self.list("disabledTools")?;
        self.fields.remove("description");
        let says_something = |(_, value): &(&String, &Value)| match value {
            Value::Array(all) => !all.is_empty(),
            Value::Object(all) => !all.is_empty(),
            value => !value.is_null(),
        };
        match self.fields.iter().find(says_something).map(|(name, _)| name.as_str()) {
            None => Ok(Some((server, disabled_tools))),
            Some(name @ ("autoApprove" | "alwaysAllow")) => Err(format!(
                "has `{name}`, but a file gives no consent; remove it, and use --allow-tool"
            )),
            Some(name) => Err(format!("has `{name}`, which cannot be kept here; remove it")),
        }
    }

    fn stdio(&mut self, command: String) -> Result<McpServer, Refusal> {
        let mut words = [vec![command], self.list("args")?].concat();
        let Folders { thread, current, file } = self.folders;
        let bases = || thread.iter().chain([current]).chain(file);
        let folder = match self.text(&["cwd"])? {
            Some(cwd) => {
                let found = bases().map(|base| base.join(&cwd)).find(|folder| folder.is_dir());
                Some(found.ok_or("has a `cwd` that is no folder")?)
            }
            // Only a server that names a file there is run in the current folder: `npx` and
            // `python -m` would load what they find in it.
            None => {
                let paths = || words.iter().filter(|word| is_relative_path(word));
                let holding = |is_it: fn(&Path) -> bool| {
                    paths().find_map(|path| bases().find(|base| is_it(&base.join(path))))
                };
                // A script decides before a folder does, since `.` is in every one.
                let found = holding(Path::is_file).or_else(|| holding(Path::exists));
                found.filter(|base| Some(*base) != thread.as_ref()).cloned()
            }
        };
        if let Some(folder) = folder {
            words = run_in(&folder, words)?;
        }
        let mut server = McpServer::stdio(words.remove(0));
        (server.args, server.env) = (words, self.table("env")?);
        Ok(server.into())
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        self.fields.remove(name).filter(|value| !value.is_null())
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>, Refusal> {
        let flag =
            |it: Value| it.as_bool().ok_or_else(|| format!("needs true or false as `{name}`"));
        self.take(name).map(flag).transpose()
    }

    /// The first of a field's spellings. A second one is left, and so refused.
    fn text(&mut self, names: &[&str]) -> Result<Option<String>, Refusal> {
        let found = names.iter().find_map(|name| Some((name, self.take(name)?)));
        found.map(|(name, value)| self.word(name, value)).transpose()
    }

    fn list(&mut self, name: &str) -> Result<Vec<String>, Refusal> {
        match self.take(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(all)) => all.into_iter().map(|one| self.word(name, one)).collect(),
            Some(_) => Err(format!("needs a list as `{name}`")),
        }
    }

    fn table(&mut self, name: &str) -> Result<BTreeMap<String, String>, Refusal> {
        match self.take(name) {
            None => Ok(BTreeMap::new()),
            Some(Value::Object(all)) => {
                all.into_iter().map(|(key, one)| Ok((key, self.word(name, one)?))).collect()
            }
            Some(_) => Err(format!("needs an object as `{name}`")),
        }
    }

    fn word(&self, field: &str, value: Value) -> Result<String, Refusal> {
        let project = self.folders.thread.as_ref().unwrap_or(&self.folders.current);
        match value {
            Value::String(text) => expand(&text, project, |name| std::env::var(name).ok())
                .map_err(|why| format!("{why} (in `{field}`)")),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(format!("needs text in `{field}`")),
        }
    }
}

/// Such as `./run` or `server.py`.
fn is_relative_path(word: &str) -> bool {
    word.contains(['.', '/', '\\']) && Path::new(word).is_relative()
}

/// The runtime has no field for a server's folder. The words reach the shell as arguments only.
#[cfg(unix)]
fn run_in(folder: &Path, words: Vec<String>) -> Result<Vec<String>, Refusal> {
    let folder = folder.to_str().ok_or("would run in a folder whose name is not UTF-8")?;
    let shell = ["/bin/sh", "-c", r#"cd "$0" && exec "$@""#, folder];
    Ok(shell.into_iter().map(Into::into).chain(words).collect())
}

#[cfg(not(unix))]
fn run_in(_: &Path, _: Vec<String>) -> Result<Vec<String>, Refusal> {
    Err("has a `cwd` or a relative path, which needs Unix; give absolute paths".into())
}
