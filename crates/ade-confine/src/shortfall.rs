//! Finds what of a thread's rules a provider could not be held to. Some of this reads files.

use ade_protocol::config::Provider;

use crate::providers::codex_rules::{denies_mcp, further_servers, standing_allowances};
use crate::rules::Rules;
use crate::{Plan, Shell, Site};

impl Site {
    /// Why the policy, hooks or limit of `plan` cannot be kept on this machine's `provider`.
    pub fn unkept_rules(&self, provider: &Provider, plan: &Plan, shell: Shell) -> Option<String> {
        let must_show = plan.is_watched || plan.is_audited;
        let (is_codex, is_launched) =
            (*provider == Provider::Codex, self.real_program(provider).is_some());
        // Only plain `Ask` can bear a call that is not asked about.
        let is_lenient = !must_show && plan.rules()?.asks();
        let cause = match provider {
            _ if self.is_prepared() && !self.can_govern() => {
                "an earlier release has started this runtime".to_owned()
            }
            Provider::Codex | Provider::Claude
                if !is_launched && (!is_lenient || denies_the_unasked(plan, is_codex)) =>
            {
                "it has no launcher on this runtime".to_owned()
            }
            Provider::Codex if is_launched && self.codex_features().is_none() => {
                "it does not list its features".to_owned()
            }
            Provider::Codex => {
                let commands = standing_allowances(&self.variables, plan)
                    .filter(|_| must_show || shell != Shell::Sealed);
                let servers = || further_servers(&self.variables, plan);
                let file =
                    commands.or_else(|| servers().filter(|_| !is_lenient || denies_mcp(plan)));
                format!("{:?} lets it make calls unasked", file?)
            }
            _ => return None,
        };
        let needs = if must_show { "show every call" } else { "be held to these permissions" };
        Some(format!("{provider} cannot {needs}, since {cause}"))
    }

    /// What a provider does unasked under `Ask`, or beyond what an allowance reaches today.
    pub fn leeway(&self, provider: &Provider, plan: &Plan) -> Option<&'static str> {
        let theirs = plan.runtime_rules();
        Some(match provider {
            Provider::Codex | Provider::Claude if self.real_program(provider).is_none() => {
                "With no launcher, it does not ask about all that only reads."
            }
            Provider::Codex if further_servers(&self.variables, plan).is_some() => {
                "It asks about the user's and the project's MCP servers as their settings say."
            }
            Provider::Claude if theirs.is_some_and(|it| !it.asks() && it.allows("Edit")) => {
                "An earlier release or another client created it, so its edits reach any file."
            }
            _ => return None,
        })
    }
}

/// Why the policy that the session was created with stands in the way. No runtime can change it.
pub fn unkept_by_session(provider: &Provider, plan: &Plan, shell: Shell) -> Option<String> {
    let (theirs, ours) = (plan.runtime_rules(), plan.rules());
    // Only Claude itself reads such a denial, and only from the runtime's policy.
    let is_kept =
        |rule| *provider == Provider::Claude && theirs.as_ref().is_some_and(|it| it.denies(rule));
    let mut denials = ours.iter().flat_map(|it| &it.policy().denied_tools);
    if let Some(rule) = denials.find(|rule| rule.contains('(') && !is_kept(rule)) {
        return Some(format!("the stored denial {rule:?} matches no tool's name"));
    }
    let has_root = |it: &Rules| it.policy().sandbox_root.is_some();
    let is_in_the_way = match (provider, &theirs, &ours) {
        (Provider::OpenCode, ..) => false,
        (Provider::Claude, None, _) => plan.is_watched,
        (_, Some(theirs), _) if plan.is_watched => {
            !theirs.asks() || has_root(theirs) || !theirs.policy().allowed_tools.is_empty()
        }
        (Provider::Codex, Some(theirs), Some(_)) if has_root(theirs) && shell != Shell::Sealed => {
            true
        }
        (_, Some(theirs), Some(ours)) => allows_more(theirs, ours, plan),
        _ => false,
    };
    is_in_the_way.then(|| {
        format!(
            "an earlier release or another client created this thread, and on {provider} its \
             runtime decides some calls by the permissions of that time"
        )
    })
}

fn allows_more(theirs: &Rules, ours: &Rules, plan: &Plan) -> bool {
    let own = plan.tool_server.as_ref().map(|name| format!("mcp:{name}:*"));
    let mut allowed = theirs.policy().allowed_tools.iter().filter(|it| Some(*it) != own.as_ref());
    let root = theirs.policy().sandbox_root.as_deref();
    allowed.any(|rule| !ours.allows(rule) && !theirs.denies(rule))
        || ours.policy().denied_tools.iter().any(|denial| theirs.allows(denial))
        || (root.is_some() && root != plan.sandbox_root())
}

/// With no launcher nothing can be taken from a provider, and it has tools that never ask.
fn denies_the_unasked(plan: &Plan, is_codex: bool) -> bool {
    let names: &[_] = if is_codex { &["Read", "WebSearch", "Agent"] } else { &["Read"] };
    let denies = |name: &&str| plan.rules().is_some_and(|rules| rules.denies(name));
    names.iter().any(denies) || (is_codex && denies_mcp(plan))
}
