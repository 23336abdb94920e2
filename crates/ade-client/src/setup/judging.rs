//! What a thread's permissions say of a request, and what a person has allowed it for good.

use std::path::Path;

use ade_confine::{Allowances, Case, Judge, Shell, Verdict};
use ade_protocol::ToolUse;
use ade_protocol::config::{Fallback, PermissionPolicy, Permissions, Provider};
use ade_protocol::input::Request;

use super::confinement::{Confinement, Occasion, confine_anew, in_force};
use super::stamps::runs_under;
use super::{Binding, Facts, TOOL_SERVER};
use crate::util::blocking;
use crate::{Error, Result};

/// All that a verdict goes by, but for the file system.
pub(crate) struct Court {
    judge: Judge,
    tools: Vec<String>,
    is_sealed: bool,
    /// Whether a command may pass for reading.
    reads_by_command: bool,
}

impl Court {
    /// `None` while the thread is not confined.
    pub(crate) fn of(facts: &Facts) -> Option<Self> {
        let Confinement { provider, plan, shell, reach, .. } = in_force(facts)?;
        let is_sealed = *provider == Provider::Codex && *shell == Shell::Sealed;
        let usual = PermissionPolicy::new(Fallback::Ask);
        // What each provider does unasked by its own rules, it may do when it is made to ask.
        let permissions = match (&plan.permissions, provider) {
            (Permissions::Default, Provider::OpenCode) => usual.allow_tool("mcp:*").into(),
            (Permissions::Default, _) if is_sealed => usual.allow_tool("Edit").into(),
            (given, _) => given.clone(),
        };
        Some(Self {
            judge: Judge::new(&permissions, &plan.servers, (**reach).clone()),
            tools: facts.tools.clone(),
            is_sealed,
            reads_by_command: plan.rules().is_some()
                || (*provider == Provider::Claude && plan.is_watched),
        })
    }

    fn case<'a>(&self, request: &'a Request) -> Case<'a> {
        let is_given = |name: &&str| !request.detail[name].is_null();
        Case {
            tool_use: request.tool_use.as_ref(),
            is_own_tool: matches!(&request.tool_use, Some(ToolUse::Mcp { server, tool, .. })
                if server == TOOL_SERVER && self.tools.contains(tool)),
            is_sealed: self.is_sealed && !is_given(&"additionalPermissions"),
            is_flagged: !self.reads_by_command
                || ["reason", "decisionReason", "blockedPath"].iter().any(is_given),
        }
    }

    /// Whether the client would answer this itself, if no path in it is a link.
    pub(crate) fn seems_to_settle(&self, request: &Request) -> bool {
        self.judge.judge(self.case(request), &|path: &Path| Some(path.into())) != Verdict::Ask
    }
}

/// The verdict of the thread's permissions, as they are stored now.
pub(crate) async fn judge(thread: &Binding, request: &Request) -> Result<Verdict> {
    if thread.reload_permissions().await? || in_force(&thread.facts()).is_none() {
        confine_anew(thread, Occasion::Bind).await?;
    }
    let found = {
        let facts = thread.facts();
        Court::of(&facts).zip(in_force(&facts).map(|it| it.plan.clone()))
    };
    let (mut court, plan) = found.ok_or_else(|| Error::refused("the thread is not confined"))?;
    let link = thread.context.hub.link().await?;
    if court.is_sealed && !link.features.is_scripted {
        court.is_sealed = runs_under(thread, plan.stamp()).await?;
    }
    let (request, session_id) = (request.clone(), thread.session_id());
    let is_own_watch =
        super::guards::plan_of(&thread.key, &thread.record(), thread.watch()).is_watched;
    blocking(move || {
        let verdict = court.judge.judge(court.case(&request), &|path| ade_paths::follow(path).ok());
        // Another client's hook has to see it first.
        let is_anothers = !is_own_watch && link.site.is_watched(&session_id);
        Ok(if is_anothers { verdict.min(Verdict::Ask) } else { verdict })
    })
    .await
}

/// Runs `work` on the calls that the thread is always allowed.
pub(crate) async fn with_allowances<T: Send + 'static>(
    thread: &Binding,
    work: impl FnOnce(Allowances) -> std::io::Result<T> + Send + 'static,
) -> Result<T> {
    let allowances = Allowances::of(&thread.context.hub.home, &thread.key);
    blocking(move || work(allowances).map_err(Error::disk)).await
}
