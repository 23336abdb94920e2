//! The stored form of the presets that the TypeScript client lacks. It would drop their names and
//! take the default, so each is a policy that allows nothing, and names its preset in a denial.

use ade_protocol::config::{Fallback, PermissionPolicy, Permissions};

/// The tools that the runtime leaves to Claude under a policy that denies by default.
const LEFT_TO_CLAUDE: &str = "CronCreate CronDelete CronList EnterWorktree ExitWorktree ListAgents \
                              ScheduleWakeup SendMessage Skill WebFetch WebSearch Workflow";

pub(super) fn stand_in(preset: &Permissions) -> Option<PermissionPolicy> {
    let own = match preset {
        Permissions::ToolsOnly => "ade-sdk:tools-only Glob Grep Read",
        Permissions::ReadOnly => "ade-sdk:read-only",
        _ => return None,
    };
    let denials = own.split(' ').chain(LEFT_TO_CLAUDE.split(' '));
    Some(denials.fold(PermissionPolicy::new(Fallback::Deny), PermissionPolicy::deny_tool))
}

/// A policy that has been changed in any way is no longer a preset, and is taken at its word.
pub(super) fn meaning_of(policy: PermissionPolicy) -> Permissions {
    let presets = [Permissions::ToolsOnly, Permissions::ReadOnly];
    let preset = presets.into_iter().find(|preset| stand_in(preset).as_ref() == Some(&policy));
    preset.unwrap_or(Permissions::Policy(policy))
}
