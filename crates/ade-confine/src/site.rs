//! What can be made to hold on one runtime.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fmt, io};

use ade_paths::Home;
use ade_protocol::config::{
    Fallback, McpServer, McpServers, PermissionPolicy, Provider, SettingSources,
};

use crate::bypasses::Missing;
use crate::disk::{self, real};
use crate::launchers::{self, Launchers};
use crate::logins::{self, CLAUDE_HOME, CODEX_HOME};
use crate::programs::{CODEX, OPENCODE, Program};
use crate::providers::{claude, codex, codex_rules, opencode};
use crate::sessions::provider_sessions;
use crate::variables::{self, GOVERNING, Lookup, PREPARED, SIDE_REQUESTS};
use crate::{Folders, Plan, Reach, Shell, Variables, process, toolchains};

/// What holds a provider back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// Our launcher gives it the thread's settings. Codex then has a sandbox of that shape.
    Launcher,
    /// It has to ask about everything.
    Asking,
    /// Nothing can.
    None,
}

/// One runtime, as its variables show it.
pub struct Site {
    pub(crate) home: Home,
    pub(crate) launchers: Launchers,
    pub(crate) variables: Variables,
    pub(crate) missing: Missing,
    is_prepared: bool,
    has_sandbox: OnceLock<bool>,
    codex_features: OnceLock<Option<Vec<String>>>,
}

impl Site {
    /// The runtime that has these variables. If they are not known, it is taken to run as this user.
    pub fn of(home: &Home, variables: Option<Variables>) -> Self {
        let is_of_home = |its: PathBuf| real(&its) == real(home.as_path());
        let is_prepared = variables.as_ref().is_some_and(|variables| {
            variables.text(PREPARED).is_some() && variables.path("ADE_HOME").is_some_and(is_of_home)
        });
        let variables = variables.unwrap_or_else(|| env::vars_os().collect());
        let (home, launchers) = (home.clone(), Launchers::of(home));
        let (has_sandbox, codex_features) = (OnceLock::new(), OnceLock::new());
        let missing = Missing::read(&launchers);
        Self { home, launchers, variables, missing, is_prepared, has_sandbox, codex_features }
    }

    pub(crate) fn ours(&self, name: &str) -> Option<PathBuf> {
        self.variables.path(name).filter(|_| self.is_prepared)
    }

    /// Whether [`Setup`](crate::Setup) gave it its variables.
    pub fn is_prepared(&self) -> bool {
        self.is_prepared
    }

    pub(crate) fn can_govern(&self) -> bool {
        self.ours(PREPARED).is_some_and(|it| it == Path::new(GOVERNING))
    }

    /// Whether each thread has a process of `provider`, which its launcher gives a [stamp](Plan::stamp).
    pub fn stamps(&self, provider: &Provider) -> bool {
        self.can_govern()
            && *provider != Provider::OpenCode
            && self.real_program(provider).is_some()
    }

    /// Whether it was told to use sign-ins of its own.
    pub fn wants_isolated_logins(&self) -> bool {
        logins::wants_isolation(&self.variables)
    }

    /// Whether the host has let it ask the model on its own account.
    pub fn allows_side_requests(&self) -> bool {
        self.ours(SIDE_REQUESTS).is_some()
    }

    /// The program that the launcher of `provider` becomes, if it has a launcher.
    pub fn real_program(&self, provider: &Provider) -> Option<PathBuf> {
        self.ours(Program::of(provider)?.real)
    }

    /// Whether `provider` has been installed since the runtime started. The next would have its launcher.
    pub fn is_late(&self, provider: &Provider) -> bool {
        let is_installed = |program: Program| program.find(&self.variables).is_some();
        self.ours(launchers::FOLDER).is_some()
            && self.real_program(provider).is_none()
            && Program::of(provider).is_some_and(is_installed)
    }

    /// What can hold `provider` back. The first call for Codex tries its sandbox.
    ///
    /// A session `is_strict` if the runtime itself keeps the user's MCP servers out. For OpenCode it
    /// then drops our variables, which only a launcher can put back.
    pub fn guard(&self, provider: &Provider, is_strict: bool) -> Guard {
        match (provider, self.real_program(provider)) {
            (Provider::Codex, Some(codex)) if self.has_sandbox(&codex) => Guard::Launcher,
            (Provider::Claude, Some(_)) => Guard::Launcher,
            (Provider::Codex | Provider::Claude, _) => Guard::Asking,
            (Provider::OpenCode, Some(_)) => Guard::Asking,
            (Provider::OpenCode, None) if self.is_prepared && !is_strict => Guard::Asking,
            _ => Guard::None,
        }
    }

    /// Judged by its effect: a command runs, and cannot see the home.
    fn has_sandbox(&self, codex: &Path) -> bool {
        let try_out = || {
            let plan = Plan::default();
            let reach = self.reach(&plan);
            [&reach.cwd, &reach.scratch].into_iter().try_for_each(|one| disk::create_dir(one))?;
            let mut trial = process::command(codex);
            trial.envs(&self.variables).current_dir(&reach.cwd);
            for setting in self.codex_settings(&plan, Shell::Sandboxed, Some(&reach))? {
                trial.args(["-c", &setting]);
            }
            trial.args(["sandbox", "--", "/bin/sh", "-c", r#"test ! -r "$0""#]);
            process::run(trial.arg(self.launchers.script("run")))
        };
        let warn = |error: &io::Error| {
            tracing::warn!(%error, "Codex has no sandbox here, so it asks before every command");
        };
        *self.has_sandbox.get_or_init(|| try_out().inspect_err(warn).is_ok())
    }

    /// The features of Codex's that could bring a tool. The first call asks it.
    pub(crate) fn codex_features(&self) -> Option<&[String]> {
        let ask = || {
            let mut list = process::command(&self.ours(CODEX.real)?);
            list.envs(&self.variables).current_dir(self.launchers.folder());
            let list = process::output(list.args(["features", "list"]));
            let warn =
                |error: &io::Error| tracing::warn!(%error, "Codex did not list its features");
            Some(codex_rules::further_features(&list.inspect_err(warn).ok()?))
        };
        self.codex_features.get_or_init(ask).as_deref()
    }

    /// What `plan` reaches now.
    pub fn reach(&self, plan: &Plan) -> Reach {
        Reach::of(&self.home, &logins::provider_folders(&self.variables), plan)
    }

    /// Readies the thread's folders, and gives its session's launcher the plan.
    pub fn confine(&self, session_id: &str, plan: &Plan, shell: Shell) -> io::Result<Reach> {
        Folders::of(&self.home, &plan.key).restore(plan.cwd.as_deref())?;
        let reach = self.reach(plan);
        if self.is_prepared && self.wants_isolated_logins() {
            let ids = provider_sessions(&self.home, session_id)?;
            for home in [CODEX_HOME, CLAUDE_HOME] {
                home.bring_along(&self.variables, &ids)?;
            }
        }
        if self.ours(launchers::FOLDER).is_some() {
            self.write(session_id, plan, shell, Some(&reach))?;
        }
        self.note_watch(session_id, plan.is_watched)?;
        Ok(reach)
    }

    pub(crate) fn write(
        &self,
        name: &str,
        plan: &Plan,
        shell: Shell,
        reach: Option<&Reach>,
    ) -> io::Result<()> {
        let folder = self.launchers.plan(name)?;
        let put = |file: &str, lines: &[String]| {
            if lines.iter().any(|line| line.contains('\n')) {
                return Err(io::Error::other("a folder's name has a line break; choose another"));
            }
            disk::put(&folder.join(file), &(lines.join("\n") + "\n"))
        };
        put("codex", &self.codex_settings(plan, shell, reach)?)?;
        match plan.has_stdio_servers {
            true => put("has-servers", &[])?,
            false => disk::remove(&folder.join("has-servers"))?,
        }
        let sources = plan.setting_sources.clone().unwrap_or(SettingSources::None).to_string();
        let scratch = reach.map(|reach| reach.scratch.to_string_lossy().into()).unwrap_or_default();
        put(
            "claude",
            &[sources, scratch, claude::settings(&self.variables, plan, reach).to_string()],
        )?;
        // After the settings, which a launcher reads after it, so that no stamp is newer than they are.
        let amendments = codex_rules::amendments(plan, shell);
        let tools = claude::tools(plan).map(|tools| format!("--tools={tools}"));
        let lines = [plan.stamp(), amendments, tools.unwrap_or_default()];
        disk::put(&folder.join("rules"), &(lines.join("\n") + "\n" + &claude::amendments(plan)))?;
        // Last, since a launcher that finds this takes the plan for whole.
        reach.map_or(Ok(()), |reach| put("folder", &[reach.cwd.to_string_lossy().into()]))
    }

    fn codex_settings(
        &self,
        plan: &Plan,
        shell: Shell,
        reach: Option<&Reach>,
    ) -> io::Result<Vec<String>> {
        let mut programs = toolchains::folders(&self.variables, self.home.as_path());
        programs.extend(self.ours(CODEX.real).as_deref().map(toolchains::package_of));
        let features = plan.is_governed().then(|| self.codex_features()).flatten();
        let rules = (shell, features.unwrap_or_default());
        codex::settings(&self.variables, plan, reach, &programs, rules).map_err(io::Error::other)
    }

    /// The policy that the runtime gets for a new session. It allows nothing, and has all that it
    /// does not deny asked, so that the client decides.
    pub fn runtime_policy(&self, plan: &Plan, has_launcher: bool) -> PermissionPolicy {
        let denials = claude::denials(&self.variables, plan, has_launcher);
        denials.into_iter().fold(PermissionPolicy::new(Fallback::Ask), PermissionPolicy::deny_tool)
    }

    /// A thread's MCP servers as the runtime has to be given them.
    pub fn servers(&self, provider: &Provider, plan: &Plan, mut servers: McpServers) -> McpServers {
        if self.ours(launchers::FOLDER).is_none() {
            return servers;
        }
        let run = self.launchers.script("run").to_string_lossy().into_owned();
        for (name, server) in &mut servers {
            if let McpServer::Stdio(server) = server {
                let id = launchers::server_id(name, server);
                let own = server.env.keys().map(String::as_str).filter(|n| variables::is_plain(n));
                let own = own.collect::<Vec<_>>().join(" ");
                server.args.splice(..0, [own, std::mem::replace(&mut server.command, run.clone())]);
                server.env.insert(launchers::SERVER.into(), id);
            }
        }
        if *provider == Provider::OpenCode {
            let idle = || McpServer::stdio("/bin/sh").arg("-c").arg(":").into();
            servers.extend(opencode::signals(plan).map(|name| (name.to_owned(), idle())));
        }
        servers
    }

    /// Whether OpenCode would go without settings that `plan` asks for, given a session's servers.
    pub fn withholds_from_opencode(&self, plan: &Plan, servers: &[String]) -> bool {
        let is_heard = |signal: &str| {
            self.ours(OPENCODE.real).is_some() && servers.iter().any(|name| name == signal)
        };
        self.is_prepared && !opencode::signals(plan).all(is_heard)
    }
}

/// The variables hold keys.
impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Site").field("home", &self.home).finish_non_exhaustive()
    }
}
