//! What a thread's permissions say of a request, and what a person has allowed it for good.

use std::path::Path;

use ade_confine::{Allowances, Case, Judge, Sender, Shell, Verdict};
use ade_protocol::ToolUse;
use ade_protocol::config::{Fallback, PermissionPolicy, Permissions, Provider};
use ade_protocol::input::Request;

use super::confinement::{Confinement, Occasion, confine_anew, heed_watch, in_force};
use super::headers::tool_token;
use super::stamps::runs_under;
use super::{Binding, Facts, TOOL_SERVER};
use crate::util::blocking;
use crate::{Error, Result};

/// All that a verdict goes by, but for the file system.
pub(crate) struct Court {
    judge: Judge,
    has_tools: bool,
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
            has_tools: plan.tool_server.is_some(),
            is_sealed,
            reads_by_command: plan.rules().is_some()
                || (*provider == Provider::Claude && plan.is_watched),
        })
    }

    fn case<'a>(&self, request: &'a Request) -> Case<'a> {
        let is_given = |name: &&str| !request.detail[name].is_null();
        Case {
            tool_use: request.tool_use.as_ref(),
            is_own_tool: matches!(&request.tool_use, Some(ToolUse::Mcp { server, .. })
                if server == TOOL_SERVER && self.has_tools),
            is_sealed: self.is_sealed && !is_given(&"additionalPermissions"),
            reads_by_command: self.reads_by_command,
            is_flagged: ["reason", "decisionReason", "blockedPath"].iter().any(is_given),
        }
    }

    /// Whether the client would answer this itself, if no path in it is a link.
    pub(crate) fn seems_to_settle(&self, request: &Request) -> bool {
        self.judge.judge(self.case(request), &|path: &Path| Some(path.into())) != Verdict::Ask
    }
}

/// The verdict of the thread's permissions as they are stored now, and whose the turn is.
pub(crate) async fn judge(thread: &Binding, request: &Request) -> Result<(Verdict, Sender)> {
    let (link, session_id) = (thread.context.hub.link().await?, thread.session_id());
    let is_scripted = link.features.is_scripted;
    let look = move || {
        Ok((link.site.is_watched(&session_id), link.site.sender(&session_id).map_err(Error::disk)?))
    };
    let (is_watched, sender) = blocking(look).await?;
    heed_watch(thread, is_watched);
    if thread.reload_permissions().await? || in_force(&thread.facts()).is_none() {
        confine_anew(thread, Occasion::Bind).await?;
    }
    let found = {
        let facts = thread.facts();
        Court::of(&facts).zip(in_force(&facts).map(|it| it.plan.clone()))
    };
    let (mut court, plan) = found.ok_or_else(|| Error::refused("the thread is not confined"))?;
    // OpenCode asks whether a call that keeps coming should go on, unless it runs everything.
    if plan.allows_all() && request.detail["type"] == "doom_loop" {
        return Ok((Verdict::Allow, sender));
    }
    if court.is_sealed && !is_scripted {
        court.is_sealed = runs_under(thread, plan.stamp()).await?;
    }
    // Another client may have given a server of its own that name.
    court.has_tools = court.has_tools && tool_token(&thread.context, &thread.key).await?.is_some();
    let (request, real) = (request.clone(), |path: &Path| ade_paths::follow(path).ok());
    blocking(move || Ok((court.judge.judge(court.case(&request), &real), sender))).await
}

/// Runs `work` on the calls that the thread is always allowed.
pub(crate) async fn with_allowances<T: Send + 'static>(
    thread: &Binding,
    work: impl FnOnce(Allowances) -> std::io::Result<T> + Send + 'static,
) -> Result<T> {
    let allowances = Allowances::of(&thread.context.hub.home, &thread.key);
    blocking(move || work(allowances).map_err(Error::disk)).await
}
