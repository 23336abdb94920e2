//! Finds what of a thread's rules a provider could not be held to.

use ade_protocol::config::Provider;

use crate::providers::codex_rules::users_allowances;
use crate::rules::Rules;
use crate::{Plan, Shell, Site};

impl Site {
    /// Why the policy, hooks or limit of `plan` cannot be kept on `provider`. This reads files.
    pub fn unkept_rules(&self, provider: &Provider, plan: &Plan, shell: Shell) -> Option<String> {
        if !plan.is_governed() && !plan.is_audited {
            return None;
        }
        if self.is_prepared() && !self.can_govern() {
            return Some(
                "an earlier release has started this runtime, and it keeps no rules".into(),
            );
        }
        let (is_codex, is_launched) =
            (*provider == Provider::Codex, self.real_program(provider).is_some());
        let needs = match plan.is_watched || plan.is_audited {
            true => "show every call",
            false => "be held to these permissions",
        };
        let cause = match provider {
            Provider::Codex | Provider::Claude
                if !is_launched && needs_launcher(plan, is_codex) =>
            {
                "it has no launcher on this runtime".to_owned()
            }
            Provider::Codex if is_launched && self.codex_features().is_none() => {
                "it does not list its features".to_owned()
            }
            Provider::Codex if plan.is_watched || shell != Shell::Sealed => {
                format!("{:?} lets it run commands unasked", users_allowances(&self.variables)?)
            }
            _ => return None,
        };
        Some(format!("{provider} cannot {needs}, since {cause}"))
    }
}

/// Why the policy that the session was created with stands in the way. No runtime can change it.
pub fn unkept_by_session(provider: &Provider, plan: &Plan, shell: Shell) -> Option<String> {
    let theirs = plan.runtime_rules();
    let decides = |it: &Rules| {
        !it.asks() || it.policy().sandbox_root.is_some() || !it.policy().allowed_tools.is_empty()
    };
    let is_looser = |theirs: &Rules, ours: &Rules| {
        let own = plan.tool_server.as_ref().map(|name| format!("mcp:{name}:*"));
        let mut allowed =
            theirs.policy().allowed_tools.iter().filter(|it| Some(*it) != own.as_ref());
        let is_narrowed = |denial: &String| !theirs.denies(denial) && theirs.allows(denial);
        allowed.any(|rule| !ours.allows(rule) && !theirs.denies(rule))
            || ours.policy().denied_tools.iter().any(is_narrowed)
            || theirs
                .policy()
                .sandbox_root
                .as_deref()
                .is_some_and(|it| Some(it) != plan.sandbox_root())
    };
    let is_in_the_way = match (provider, &theirs, plan.rules()) {
        (Provider::OpenCode, ..) => false,
        (Provider::Claude, None, _) => plan.is_watched,
        (_, Some(theirs), _) if plan.is_watched => decides(theirs),
        (Provider::Codex, Some(theirs), Some(_))
            if theirs.policy().sandbox_root.is_some() && shell != Shell::Sealed =>
        {
            true
        }
        (_, Some(theirs), Some(ours)) => is_looser(theirs, &ours),
        _ => false,
    };
    is_in_the_way.then(|| {
        format!(
            "an earlier release or another client created this thread, and on {provider} its \
             runtime decides some calls by the permissions of that time"
        )
    })
}

/// With no launcher nothing can be taken from a provider, and it has tools that never ask.
fn needs_launcher(plan: &Plan, is_codex: bool) -> bool {
    let Some(rules) =
        plan.rules().filter(|rules| rules.asks() && !plan.is_watched && !plan.is_audited)
    else {
        return true;
    };
    let is_unasked = |rule: &String| {
        let names: &[_] = if is_codex { &["read", "websearch", "agent"] } else { &["read"] };
        names.iter().any(|name| rules.denies(name)) || (is_codex && rule.starts_with("mcp:"))
    };
    rules.policy().denied_tools.iter().any(is_unasked)
}
