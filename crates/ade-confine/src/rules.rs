//! What a policy's lists say of a tool's name, and what two policies both allow.

use ade_protocol::config::{Fallback, PermissionPolicy, Permissions};

/// The names that stand for one kind of call. The first is the one that a `ToolUse` has.
const KINDS: [&[&str]; 3] = [
    &["read", "glob", "grep"],
    &["edit", "write", "multiedit", "notebookedit"],
    &["agent", "task"],
];

/// A policy, with its rules in one spelling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rules(PermissionPolicy);

impl Rules {
    /// The rules of a policy, or of a preset for a thread with these MCP servers.
    pub fn of(permissions: &Permissions, servers: &[String]) -> Option<Self> {
        let own = PermissionPolicy::new(Fallback::Deny);
        let own = servers.iter().fold(own, PermissionPolicy::auto_approve_mcp_server);
        Some(Self::new(match permissions {
            Permissions::Policy(policy) => policy.clone(),
            Permissions::ToolsOnly => own,
            Permissions::ReadOnly => own.allow_tool("Read"),
            _ => return None,
        }))
    }

    pub(crate) fn new(mut policy: PermissionPolicy) -> Self {
        let servers = std::mem::take(&mut policy.auto_approve_mcp_servers);
        policy.allowed_tools.extend(servers.iter().map(|name| format!("mcp:{}:*", name.trim())));
        policy.allowed_tools = policy.allowed_tools.iter().flat_map(|it| spellings(it)).collect();
        let denial = |rule: &String| match normal(rule) {
            // Claude alone has this tool, and its launcher can take that away by itself.
            notebooks if notebooks == "notebookedit" => vec![notebooks],
            _ => spellings(rule),
        };
        policy.denied_tools = policy.denied_tools.iter().flat_map(denial).collect();
        for list in [&mut policy.allowed_tools, &mut policy.denied_tools] {
            list.sort_unstable();
            list.dedup();
        }
        Self(policy)
    }

    pub(crate) fn policy(&self) -> &PermissionPolicy {
        &self.0
    }

    /// Whether a denial covers the tool of this name, or all tools of this prefix.
    pub fn denies(&self, name: &str) -> bool {
        covers(&self.0.denied_tools, name)
    }

    /// Whether an allowance does, and no denial.
    pub(crate) fn allows(&self, name: &str) -> bool {
        !self.denies(name) && covers(&self.0.allowed_tools, name)
    }

    pub(crate) fn asks(&self) -> bool {
        self.0.fallback == Fallback::Ask
    }

    /// Whether any call of this tool can run, with consent if need be.
    pub(crate) fn admits(&self, name: &str) -> bool {
        let has_paths = ["read", "edit"].contains(&kind_of(&normal(name)));
        let is_contained = has_paths && self.0.sandbox_root.is_some();
        self.allows(name) || (!self.denies(name) && (self.asks() || is_contained))
    }

    /// The same for any tool of an MCP server.
    pub(crate) fn admits_server(&self, server: &str) -> bool {
        let prefix = format!("mcp:{}:", server.to_lowercase());
        let is_its = |rule: &String| rule.starts_with(&prefix) && !self.denies(rule);
        self.admits(&format!("{prefix}*")) || self.0.allowed_tools.iter().any(is_its)
    }

    /// What both allow, and neither denies.
    fn and(&self, other: &Self) -> Self {
        let asks = self.asks() && other.asks();
        let mut both = PermissionPolicy::new(if asks { Fallback::Ask } else { Fallback::Deny });
        for (one, other) in [(self, other), (other, self)] {
            both.denied_tools.extend(one.0.denied_tools.clone());
            // Under `Ask`, reading the thread's folders needs no rule.
            let is_shared = |rule: &&String| {
                covers(&other.0.allowed_tools, rule) || (other.asks() && kind_of(rule) == "read")
            };
            both.allowed_tools.extend(one.0.allowed_tools.iter().filter(is_shared).cloned());
            let reads = one.allows("read") && other.asks() && !asks;
            both.allowed_tools.extend(reads.then(|| "read".to_owned()));
            if let (Some(inner), Some(outer)) = (&one.0.sandbox_root, &other.0.sandbox_root)
                && inner.starts_with(outer)
            {
                both.sandbox_root = Some(inner.clone());
            }
        }
        both.approval_timeout_ms =
            [self, other].iter().filter_map(|it| it.0.approval_timeout_ms).min();
        Self::new(both)
    }

    /// Whether it runs nothing unasked, and asks nothing, that `other` would not.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        let (both, own) = (self.and(other).0, &self.0);
        (both.fallback, &both.sandbox_root) == (own.fallback, &own.sandbox_root)
            && own.allowed_tools.iter().all(|rule| covers(&both.allowed_tools, rule))
            && both.denied_tools.iter().all(|rule| covers(&own.denied_tools, rule))
    }
}

/// The permissions of a thread that has `stored`, and is opened with `given`: what both allow.
pub fn stricter(stored: &Permissions, given: &Permissions, servers: &[String]) -> Permissions {
    let asking = || Rules::new(PermissionPolicy::new(Fallback::Ask));
    let new = match (stored, Rules::of(given, servers)) {
        (Permissions::AlwaysAllow, _) => return given.clone(),
        (_, Some(new)) if stored != given => new,
        // To give the default is not to ask for less.
        _ => return stored.clone(),
    };
    // The default leaves the thread's own servers to each provider, so a preset may allow them.
    let is_preset = matches!(given, Permissions::ToolsOnly | Permissions::ReadOnly);
    match Rules::of(stored, servers) {
        Some(old) if old.is_within(&new) && !(is_preset && new.is_within(&old)) => stored.clone(),
        Some(old) if !new.is_within(&old) => old.and(&new).0.into(),
        None if !new.is_within(&asking()) && !is_preset => asking().and(&new).0.into(),
        _ => given.clone(),
    }
}

fn normal(name: &str) -> String {
    let name = name.trim().to_lowercase();
    let name = match name.strip_prefix("mcp__") {
        Some(rest) => format!("mcp:{}", rest.replacen("__", ":", 1)),
        None => name,
    };
    let is_server = name.strip_prefix("mcp:").is_some_and(|rest| !rest.contains([':', '*']));
    if is_server { format!("{name}:*") } else { name }
}

fn kind_of(name: &str) -> &str {
    KINDS.iter().find(|names| names.contains(&name)).map_or(name, |names| names[0])
}

/// A rule, with each kind of call that it names by any of its names.
fn spellings(rule: &str) -> Vec<String> {
    let rule = normal(rule);
    let kinds = KINDS.iter().filter(|names| names.iter().any(|name| matches(&rule, name)));
    let kinds = kinds.map(|names| names[0].to_owned()).filter(|kind| !matches(&rule, kind));
    kinds.chain([kind_of(&rule).to_owned()]).collect()
}

fn matches(rule: &str, name: &str) -> bool {
    rule.strip_suffix('*').map_or(rule == name, |prefix| name.starts_with(prefix))
}

fn covers(rules: &[String], name: &str) -> bool {
    let name = normal(name);
    rules.iter().any(|rule| matches(rule, &name) || matches(rule, kind_of(&name)))
}
