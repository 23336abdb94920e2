//! Checks options before anything is sent. The runtime would drop or repair bad ones in silence.

use std::path::PathBuf;

use ade_paths::{Home, SandboxRoot, WorkDir, attachment_roots};
use ade_protocol::config::{Budget, Instructions, PermissionPolicy, Permissions, Provider};

use crate::util::{not_blank, not_empty};
use crate::{Error, OpenOptions, Result};

/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;
/// The runtime cuts a policy's lists off here, which would drop denials.
const MAX_RULES: usize = 256;

pub(super) fn check_key(key: &str) -> Result<&str> {
    match not_blank("the thread's key", key)? {
        key if key.len() > MAX_KEY_BYTES => Err(Error::invalid(format!(
            "the thread's key has {} bytes and the limit is {MAX_KEY_BYTES}; use a shorter one",
            key.len()
        ))),
        key => Ok(key),
    }
}

pub(crate) fn check_instructions(instructions: &Instructions) -> Result<()> {
    not_blank("`instructions`", &instructions.text)?;
    match instructions.mode.is_known() {
        true => Ok(()),
        false => Err(Error::invalid("the mode of `instructions` must be `append` or `replace`")),
    }
}

pub(crate) fn check_budget(budget: &Budget) -> Result<()> {
    match budget.is_valid() {
        true => Ok(()),
        false => {
            Err(Error::invalid("a budget needs a limit, and each must be finite and at least 0"))
        }
    }
}

impl OpenOptions {
    /// The options in canonical form. This reads the file system.
    pub(super) fn validated(mut self, home: &Home) -> Result<Self> {
        if let Some((provider, model)) = &mut self.model {
            *model = not_blank("the model", model)?.to_owned();
            if model.starts_with("opencode/") {
                *provider = Provider::OpenCode;
            }
        }
        self.title = not_empty(self.title.map(|title| title.trim().to_owned()));
        self.reasoning_effort = not_empty(self.reasoning_effort);
        self.instructions.as_ref().map(check_instructions).transpose()?;
        self.budget.as_ref().map(check_budget).transpose()?;
        if let Some(unknown) = self.setting_sources.as_ref().filter(|sources| !sources.is_known()) {
            return Err(Error::invalid(format!(
                "{:?} is no setting source; use `none`, `project`, `user` or `all`",
                unknown.as_str()
            )));
        }
        if let Some(cwd) = &mut self.cwd {
            *cwd = WorkDir::new(&*cwd, home)?.as_path().to_owned();
        }
        for roots in [&mut self.attachment_roots, &mut self.refresh_attachment_roots] {
            if let Some(roots) = roots {
                let canonical = attachment_roots(&*roots, home)?;
                *roots = canonical.iter().map(|root| root.as_path().to_owned()).collect();
            }
        }
        if let Some(Permissions::Policy(policy)) = &mut self.permissions {
            tidy_policy(policy)?;
        }
        #[cfg(feature = "tools")]
        ade_tools::check_tools(&self.tools)
            .map_err(|error| Error::wrap(ade_protocol::ErrorCode::InvalidOption, error))?;
        Ok(self)
    }
}

fn tidy_policy(policy: &mut PermissionPolicy) -> Result<()> {
    let lists =
        [&mut policy.allowed_tools, &mut policy.denied_tools, &mut policy.auto_approve_mcp_servers];
    for list in lists {
        if list.len() > MAX_RULES {
            return Err(Error::invalid(format!(
                "a policy's list has {} rules and the limit is {MAX_RULES}; use `*` to merge some",
                list.len()
            )));
        }
        for rule in list {
            *rule = not_blank("a policy's rule", rule)?.to_owned();
        }
    }
    if let Some(root) = &mut policy.sandbox_root {
        *root = PathBuf::from(SandboxRoot::new(&*root)?.as_path());
    }
    match policy.approval_timeout_ms {
        Some(0) => Err(Error::invalid("a policy's approval timeout must be at least 1 ms")),
        _ => Ok(()),
    }
}
