//! What the providers' statuses mean for the user.

use ade_sdk::{Provider, ProviderStatus, ProviderStatuses, StatusSource};

pub(crate) struct Trouble {
    pub(crate) state: &'static str,
    pub(crate) remedy: Option<String>,
}

/// What keeps a provider from working, as far as the runtime can tell.
pub(crate) fn trouble(status: &ProviderStatus) -> Option<Trouble> {
    let remedy = |verb: &str, command: &Option<String>| match (command, &status.docs_url) {
        (Some(command), _) => Some(format!("{verb} with `{command}`")),
        (None, url) => url.as_ref().map(|url| format!("see {url}")),
    };
    let (state, remedy) = match status {
        _ if status.source == StatusSource::Derived && !status.available => ("no models", None),
        // Newer runtimes download a provider, and have no command that installs one.
        _ if !status.installed && status.install_command.is_none() && status.detail.is_some() => {
            ("not installed", status.detail.clone())
        }
        _ if !status.installed => ("not installed", remedy("install it", &status.install_command)),
        _ if !status.authenticated => ("no login found", remedy("sign in", &status.login_command)),
        _ if status.requires_configuration => ("not set up", remedy("set it up", &None)),
        _ => return None,
    };
    Some(Trouble { state, remedy })
}

/// Runtime 1.2.77 lists OpenCode's models only after a refresh, and each run has a new runtime.
pub(crate) fn lacks_opencode(statuses: &ProviderStatuses) -> bool {
    let is_missing = |status: &ProviderStatus| status.installed && !status.available;
    statuses.get(&Provider::OpenCode).is_some_and(is_missing)
}
