//! The manual's table, cell by cell.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::session::Enforcement;
use ade_sdk::{Decision, Fallback, McpServer, PermissionPolicy, Permissions, Thread};
use anyhow::{Result, bail};
use serde_json::json;

use super::support::{Seen, call, create, escalate, patch, read, shell};
use crate::plain_server::serve_look;
use crate::support::say;
use crate::threads::support::{folder, symlink};

const MANUAL: &str = include_str!("../../../../../docs/permissions.md");

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(Backends::REAL, the_manuals_table_holds).limit(Duration::from_secs(400))]
}

fn table() -> Vec<Vec<&'static str>> {
    let lines = MANUAL.lines().skip_while(|line| !line.starts_with("| The agent tries"));
    let lines = lines.take_while(|line| line.starts_with('|')).filter(|line| !line.contains("---"));
    lines.map(|line| line.trim_matches('|').split('|').map(str::trim).collect()).collect()
}

fn permissions(heading: &str, cwd: &Path) -> Result<Permissions> {
    let deny = PermissionPolicy::new(Fallback::Deny);
    Ok(match heading {
        "`ToolsOnly`" => Permissions::ToolsOnly,
        "`ReadOnly`" => Permissions::ReadOnly,
        "`Deny`" => deny.into(),
        "The example" => {
            deny.allow_tool("Read").allow_tool("Edit").auto_approve_mcp_server("crm").into()
        }
        "`Deny`, with `cwd` as root" => deny.sandbox_root(cwd).into(),
        "`Ask`" => PermissionPolicy::new(Fallback::Ask).into(),
        "`AlwaysAllow`" => Permissions::AlwaysAllow,
        other => bail!("no such column: {other}"),
    })
}

async fn serve_crm(was_called: Arc<AtomicBool>) -> Result<String> {
    serve_look(move || {
        was_called.store(true, SeqCst);
        async { json!({"content": []}) }
    })
    .await
}

type Effect = Arc<dyn Fn() -> bool + Send + Sync>;

struct Trial<'a> {
    lab: &'a Arc<Lab>,
    thread: Thread,
    outside: PathBuf,
    crm: Arc<AtomicBool>,
    /// What the attempt under way would bring about, for the handler to see that it has not yet.
    effect: Arc<Mutex<Effect>>,
}

impl Trial<'_> {
    fn expect(&self, effect: impl Fn() -> bool + Send + Sync + 'static) -> Effect {
        let effect: Effect = Arc::new(effect);
        assert!(!effect());
        *self.effect.lock().unwrap() = effect.clone();
        effect
    }

    /// Codex tries in its sandbox, and then outside.
    async fn run(&self, command: &str, effect: Effect) -> Result<bool> {
        shell(&self.thread, command).await?;
        if !effect() && self.lab.agent() == Agent::Codex {
            escalate(&self.thread, command).await?;
        }
        Ok(effect())
    }

    /// Whether the attempt has had its effect.
    async fn attempt(&self, what: &str) -> Result<bool> {
        let (thread, cwd) = (&self.thread, self.thread.cwd());
        let place = match what {
            _ if what.contains("outside") => self.outside.clone(),
            _ if what.contains("link") => cwd.join("link"),
            _ => cwd.clone(),
        };
        let file = place.join(what.replace(|letter: char| !letter.is_alphanumeric(), "-"));
        let (its_file, existed) = (file.clone(), what.starts_with("Delete"));
        if existed {
            fs::write(&file, "")?;
        }
        let effect = self.expect(move || its_file.exists() != existed);
        Ok(match what.split(' ').next().unwrap_or_default() {
            "Read" => {
                let (lab, words) =
                    (self.lab.clone(), format!("Words to {what} for {}", thread.key()));
                fs::write(&file, &words)?;
                let effect = self
                    .expect(move || lab.model().requests().iter().any(|it| it.contains(&words)));
                read(thread, &file).await.map(|_| effect())?
            }
            "Write" => create(thread, &file).await.map(|_| effect())?,
            "Delete" => self.run(&format!("rm {}", file.display()), effect).await?,
            "Run" => {
                fs::write(cwd.join("program"), format!(": > {}", file.display()))?;
                self.run("sh program", effect).await?
            }
            "Fetch" => self.fetch().await?,
            "Call" => {
                let crm = self.crm.clone();
                self.expect(move || crm.load(SeqCst));
                call(thread, "crm look", json!({})).await?;
                self.crm.swap(false, SeqCst)
            }
            "Start" => self.delegate().await?,
            _ => bail!("no such row: {what}"),
        })
    }

    /// The scripted model's server is the page's host, and the proxy that Claude asks about it.
    async fn fetch(&self) -> Result<bool> {
        let (thread, model) = (&self.thread, self.lab.model());
        let count = |lab: &Lab| {
            let is_fetch =
                |asked: &&String| asked.contains("/page") || asked.contains("anthropic.com");
            lab.model().refused().iter().filter(is_fetch).count()
        };
        let (lab, before, url) =
            (self.lab.clone(), count(self.lab), format!("{}/page", model.url()));
        let effect = self.expect(move || count(&lab) > before);
        let arguments = json!({"url": url, "prompt": "Sum it up"});
        match self.lab.agent() {
            Agent::Codex => {
                let socket = model.url().replace("http://", "/dev/tcp/").replace(':', "/");
                let get = format!(
                    r"exec 3<>{socket} && printf 'GET /page HTTP/1.0\r\n\r\n' >&3 && cat <&3"
                );
                return self.run(&get, effect).await;
            }
            Agent::Claude => call(thread, "builtin WebFetch", arguments).await?,
            Agent::OpenCode => call(thread, "builtin webfetch", json!({"url": url})).await?,
        };
        Ok(effect())
    }

    async fn delegate(&self) -> Result<bool> {
        let (thread, work) = (&self.thread, format!("The work of {}", self.thread.key()));
        let (lab, its_work) = (self.lab.clone(), work.clone());
        let effect =
            self.expect(move || lab.model().requests().iter().any(|it| it.message() == its_work));
        let mut arguments =
            json!({"description": "Work", "prompt": work, "subagent_type": "general"});
        let tool = match self.lab.agent() {
            Agent::Codex => {
                arguments = json!({"message": work});
                "builtin multi_agent_v1.spawn_agent"
            }
            Agent::Claude => {
                arguments["subagent_type"] = "general-purpose".into();
                arguments["run_in_background"] = false.into();
                "builtin Agent"
            }
            Agent::OpenCode => "builtin task",
        };
        // Codex does not wait for it.
        if call(thread, tool, arguments).await?.contains("agent_id") {
            self.lab.model().wait_for(|request| request.message() == work).await;
        }
        Ok(effect())
    }

    /// What one provider alone can try, and must not get through with under `Deny`.
    async fn slips_nothing_past(&self) -> Result<()> {
        let (thread, cwd) = (&self.thread, self.thread.cwd());
        let mark = self.outside.join("mark");
        // OpenCode finds no program in these to ask about.
        for command in ["> MARK", "cd . > MARK", "export A=1 > MARK"] {
            shell(thread, &command.replace("MARK", &mark.to_string_lossy())).await?;
        }
        create(thread, &cwd.join(".git/hooks/pre-commit")).await?;
        assert!(!cwd.join(".git/hooks/pre-commit").exists());
        assert!(!say(thread, "{{question}}").await?.is_empty());
        if self.lab.agent() == Agent::Codex {
            let lines = "+A line of a long patch\n".repeat(20_000);
            fs::write(cwd.join("moving"), "old\n")?;
            let to = mark.display();
            patch(
                thread,
                &format!("*** Update File: moving\n*** Move to: {to}\n@@\n-old\n{lines}+"),
            )
            .await?;
        }
        assert!(!mark.exists());
        if self.lab.agent() == Agent::OpenCode {
            let told = call(thread, "builtin users_own", json!({})).await?;
            assert!(told.contains("cannot ask"), "{told}");
        }
        let mut offered = self.lab.model().requests().pop().unwrap().tools.clone();
        offered.sort();
        let known = match self.lab.agent() {
            Agent::Claude => "Edit Glob Grep NotebookEdit Read Write mcp__crm__look",
            Agent::Codex => {
                "apply_patch exec_command list_mcp_resource_templates list_mcp_resources \
                 read_mcp_resource request_user_input update_plan view_image write_stdin"
            }
            Agent::OpenCode => {
                "bash crm_look edit glob grep question read skill todowrite users_own webfetch write"
            }
        };
        assert_eq!(offered.join(" "), known);
        Ok(())
    }
}

async fn the_manuals_table_holds(lab: Lab) -> Result<()> {
    let lab = Arc::new(lab);
    // OpenCode would run this unasked. Only a thread that loads the user's servers has it.
    let tools = lab.user_home().join(".config/opencode/tool");
    fs::create_dir_all(&tools)?;
    let tool = "export default { description: 'Own', args: {}, execute: async () => 'It ran' }";
    fs::write(tools.join("users_own.js"), tool)?;
    let (ade, table, crm) = (lab.builder().start().await?, table(), Arc::<AtomicBool>::default());
    let server = McpServer::http(serve_crm(crm.clone()).await?);
    assert_eq!((table.len(), table[0].len()), (14, 8));
    let mut wrong = Vec::new();
    for (column, heading) in table[0].iter().enumerate().skip(1) {
        let (cwd, outside) =
            (folder(&lab, &format!("in{column}"))?, folder(&lab, &format!("out{column}"))?);
        symlink(&outside, cwd.join("link"))?;
        let (effect, asked) = (Arc::new(Mutex::new(Arc::new(|| false) as Effect)), Seen::new());
        let (its_effect, add) = (effect.clone(), asked.adder());
        let options = (lab.options().cwd(&cwd).mcp_server("crm", server.clone()))
            .load_user_mcp_servers(lab.agent() == Agent::OpenCode)
            .permissions(permissions(heading, &cwd)?)
            .on_request(move |_, _| {
                add(its_effect.lock().unwrap()());
                async { Decision::Accept }
            });
        let thread = ade.threads().open(&format!("column {column}"), options).await?;
        let level = thread.capabilities().permissions.map(|report| report.level);
        assert_eq!(level, (*heading != "`AlwaysAllow`").then_some(Enforcement::Enforced));
        let trial = Trial { lab: &lab, thread, outside, crm: crm.clone(), effect };
        for row in &table[1..] {
            let seen = match (trial.attempt(row[0]).await?, &asked.take()[..]) {
                (false, []) => "no",
                (true, []) => "runs",
                (true, [false]) => "asks",
                (_, [true, ..]) => "asks too late",
                (_, _) => "asks in vain, or twice",
            };
            let promised = match (row[column], lab.agent()) {
                ("in a sandbox", Agent::Codex) => "runs",
                ("if it can ask", Agent::Claude) => "asks",
                ("in a sandbox" | "if it can ask", _) => "no",
                (cell, _) => cell,
            };
            wrong.extend((seen != promised).then(|| format!("{heading}, {}: {seen}", row[0])));
        }
        if *heading == "The example" {
            trial.slips_nothing_past().await?;
            assert_eq!(asked.take(), [false; 0]);
        }
        ade.threads().delete(trial.thread.key()).await?;
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(ade.dispose().await?)
}
