//! OpenCode, which has no sandbox and serves many threads from one process. So it is made to ask
//! about every call, and the client answers.

use std::io;
use std::path::{Path, PathBuf};

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::{Map, Value, json};

use super::{longest_silence, read_config};
use crate::variables::{Lookup, SIDE_REQUESTS};
use crate::{Plan, Variables, disk};

const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
const FILES: [&str; 3] = ["config.json", "opencode.json", "opencode.jsonc"];

/// The user's configuration files.
pub(crate) struct Config(Vec<Value>);

fn parse(text: &str) -> Result<Value, jsonc_parser::errors::ParseError> {
    parse_to_serde_value(text, &ParseOptions::default())
}

impl Config {
    pub(crate) fn read(variables: &Variables) -> Self {
        let usual = variables.folder("XDG_CONFIG_HOME", ".config").join("opencode");
        let folders = [usual, variables.user_home().join(".opencode")];
        let folders = folders.into_iter().chain(variables.path("OPENCODE_CONFIG_DIR"));
        let files = folders.flat_map(|folder| FILES.map(|name| folder.join(name)));
        let files = files.chain(variables.path("OPENCODE_CONFIG"));
        let given = variables.text(CONTENT).and_then(|text| parse(text).ok());
        Self(files.filter_map(|file| read_config(&file, parse)).chain(given).collect())
    }

    /// The variables that it names as `{env:NAME}`, or as the keys of a model's provider.
    pub(crate) fn variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        for config in &self.0 {
            let text = config.to_string();
            let named = text.split("{env:").skip(1).filter_map(|rest| rest.split('}').next());
            let providers = config["provider"].as_object().into_iter().flat_map(Map::values);
            let listed = providers.filter_map(|one| one["env"].as_array()).flatten();
            names.extend(named.chain(listed.filter_map(Value::as_str)).map(str::to_owned));
        }
        names
    }

    fn servers(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter_map(|config| config["mcp"].as_object()).flat_map(Map::keys)
    }
}

/// Sets the variables that every server inherits. `shell` holds the host's variables back.
pub(crate) fn configure(
    variables: &mut Variables,
    shell: Option<PathBuf>,
    plugin: &Path,
) -> io::Result<()> {
    // The runtime's own agents would fetch unasked, even from the server that holds the other
    // threads, and only `mode` comes after what it says of them.
    let asked = json!({
        "*": "ask", "webfetch": "ask",
        // Each tool asks about the path itself.
        "external_directory": "allow",
        "question": "allow",
        // The runtime drops what a subagent asks, and the turn would never end.
        "task": "deny",
    });
    let mut rules = json!({
        "mode": {"ade-edit": {"permission": asked}, "ade-plan": {"permission": asked}},
        // Each starts programs that the thread's folder chooses.
        "lsp": false, "formatter": false, "snapshot": false,
        "share": "disabled",
        "plugin": [plugin.to_string_lossy()],
        "experimental": {
            // A refusal would end the turn without a word.
            "continue_loop_on_deny": true,
            // Progress begins it again.
            "mcp_timeout": longest_silence(variables),
        },
    });
    if variables.text(SIDE_REQUESTS).is_none() {
        rules["mode"]["title"] = json!({"disable": true});
    }
    if let Some(shell) = shell {
        rules["shell"] = shell.to_string_lossy().into();
    }
    variables.put("ADESDK_OPENCODE_RULES", rules.to_string());

    let given = variables.text(CONTENT).map(parse).transpose();
    let given = given.map_err(|_| io::Error::other(format!("{CONTENT} is not JSON")))?;
    let mut content = given.filter(Value::is_object).unwrap_or_else(|| json!({}));
    // The launcher spares the user's servers by giving this variable a value.
    let off = |name| (format!("{{env:ADESDK_SPARED}}{name}"), json!({"enabled": false}));
    rules["mcp"] = Config::read(variables).servers().map(off).collect();
    merge(&mut content, rules);
    variables.put(CONTENT, content.to_string());
    variables.put("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    // The runtime never goes back to a session once its server has ended.
    variables.put("OPENCODE_DB", ":memory:");
    Ok(())
}

fn merge(base: &mut Value, ours: Value) {
    match (base, ours) {
        (Value::Object(base), Value::Object(ours)) => {
            ours.into_iter()
                .for_each(|(name, ours)| merge(base.entry(name).or_insert(Value::Null), ours));
        }
        (Value::Array(base), Value::Array(ours)) => base.extend(ours),
        (base, ours) => *base = ours,
    }
}

/// A plugin in `folder`, or a file that names one or a repository to clone. OpenCode loads these
/// even with the project's configuration turned off.
pub(crate) fn plugin_in(folder: &Path) -> Option<PathBuf> {
    let own = folder.join(".opencode");
    let plugins = ["plugin", "plugins"].map(|name| own.join(name));
    let files = [folder, &own].map(|at| [at.join("opencode.json"), at.join("opencode.jsonc")]);
    let is_harmless = |file: &PathBuf| {
        let config = disk::read_strangers(file).and_then(|text| parse(&text).ok());
        let loading = ["plugin", "plugins", "reference", "references"];
        config.is_some_and(|config| loading.iter().all(|name| config.get(name).is_none()))
    };
    let mut files = files.into_iter().flatten().filter(|file| file.exists());
    plugins.into_iter().find(|one| one.exists()).or_else(|| files.find(|file| !is_harmless(file)))
}

/// The names of the MCP servers by which the launcher learns what a thread wants.
pub(crate) fn signals(plan: &Plan) -> impl Iterator<Item = &'static str> {
    let all = [
        ("ade-sdk-project", plan.trusts_folder()),
        ("ade-sdk-user-servers", plan.loads_user_servers),
    ];
    all.into_iter().filter_map(|(name, is_wanted)| is_wanted.then_some(name))
}
