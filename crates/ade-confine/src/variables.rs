//! Which of the host's variables reach a provider, and which reach the programs that it starts.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Marks a runtime as one whose variables were set by [`Setup`](crate::Setup).
pub(crate) const PREPARED: &str = "ADESDK_PREPARED";
/// Its value since the launchers keep a thread's rules.
pub(crate) const GOVERNING: &str = "2";
pub(crate) const SIDE_REQUESTS: &str = "ADESDK_SIDE_REQUESTS";

/// A complete set of variables.
pub type Variables = BTreeMap<OsString, OsString>;

/// What commands and stdio servers get. A name that ends in `*` is a prefix.
const FOR_COMMANDS: &str = "\
    PATH HOME USER LOGNAME SHELL TERM TZ TMPDIR LANG LANGUAGE LC_* \
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOROOT GOPATH JAVA_HOME VIRTUAL_ENV \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
    NO_PROXY no_proxy";
/// Commands get these too, unless the address holds a password.
const PROXIES: &str = "HTTPS_PROXY HTTP_PROXY ALL_PROXY https_proxy http_proxy all_proxy";
const FOR_WINDOWS: &str = "\
    SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERNAME USERPROFILE HOMEDRIVE HOMEPATH \
    APPDATA LOCALAPPDATA PROGRAMDATA PROGRAMFILES*";
const SIGN_INS: &str = "\
    ANTHROPIC_* CLAUDE_* OPENAI_* CODEX_* OPENCODE_* CURSOR_* FACTORY_* PI_* OLLAMA_* LMSTUDIO_* \
    AWS_* AZURE_* GOOGLE_* GEMINI_* CLOUDSDK_* CLOUD_ML_REGION VERTEX_* \
    AI_GATEWAY_API_KEY CEREBRAS_API_KEY COHERE_API_KEY DEEPINFRA_API_KEY DEEPSEEK_API_KEY \
    FIREWORKS_API_KEY GROQ_API_KEY MISTRAL_API_KEY MOONSHOT_API_KEY OPENROUTER_API_KEY \
    PERPLEXITY_API_KEY TOGETHER_API_KEY XAI_API_KEY";
/// How providers are found and tuned, and where they keep their files and keys.
const SETTINGS: &str = "\
    ADE_* MOCK_SCRIPT NODE_PATH NODE_USE_ENV_PROXY NODE_USE_SYSTEM_CA npm_config_registry \
    XDG_* DBUS_SESSION_BUS_ADDRESS ASDF_* MISE_* NVM_DIR VOLTA_HOME PNPM_HOME BUN_INSTALL \
    DO_NOT_TRACK DISABLE_* API_TIMEOUT_MS MCP_TIMEOUT MCP_TOOL_TIMEOUT MAX_THINKING_TOKENS \
    MAX_MCP_OUTPUT_TOKENS BASH_DEFAULT_TIMEOUT_MS BASH_MAX_TIMEOUT_MS";
/// By these, the processes of a runtime are found when it ends.
pub(crate) const SPAWN_MARKS: &str = "ADESDK_SPAWN_*";

/// These keep the user's own folders while sign-ins are isolated.
pub(crate) const MACHINE: &str = "ADESDK_MACHINE_*";

pub(crate) fn is_named<'a>(patterns: impl IntoIterator<Item = &'a str>, name: &str) -> bool {
    let fits = |pattern: &str| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    };
    patterns.into_iter().any(fits)
}

pub(crate) fn is_for_providers(name: &str) -> bool {
    let lists = [FOR_COMMANDS, PROXIES, FOR_WINDOWS, SIGN_INS, SETTINGS, SPAWN_MARKS, MACHINE];
    is_named(lists.into_iter().flat_map(str::split_whitespace), name)
}

pub(crate) fn is_for_commands(name: &str, value: &OsStr) -> bool {
    let has_password = value.as_encoded_bytes().contains(&b'@');
    is_named(FOR_COMMANDS.split_whitespace(), name)
        || (is_named(PROXIES.split_whitespace(), name) && !has_password)
}

/// Whether a shell can hold a variable of this name.
pub(crate) fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Reading and writing by a plain name. An empty variable reads as unset, as it does to the runtime.
pub(crate) trait Lookup {
    fn text(&self, name: &str) -> Option<&str>;
    fn put(&mut self, name: &str, value: impl Into<OsString>);

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.text(name).map(PathBuf::from)
    }

    fn user_home(&self) -> PathBuf {
        self.path("HOME").or_else(env::home_dir).unwrap_or_default()
    }

    /// The folder that `name` gives, or else `default` in the user's home.
    fn folder(&self, name: &str, default: &str) -> PathBuf {
        self.path(name).unwrap_or_else(|| self.user_home().join(default))
    }

    /// The folders of `PATH`. A relative one would be looked for in a thread's folder.
    fn search_path(&self) -> Vec<PathBuf> {
        let list = self.text("PATH").unwrap_or_default();
        env::split_paths(list).filter(|folder| folder.is_absolute()).collect()
    }
}

impl Lookup for Variables {
    fn text(&self, name: &str) -> Option<&str> {
        self.get(OsStr::new(name))?.to_str().map(str::trim).filter(|text| !text.is_empty())
    }

    fn put(&mut self, name: &str, value: impl Into<OsString>) {
        self.insert(name.into(), value.into());
    }
}
