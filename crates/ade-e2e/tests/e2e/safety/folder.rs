//! A folder is data: nothing in it starts a program.

use std::fs;
use std::path::PathBuf;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{Ade, ErrorCode, Provider, SettingSources};
use anyhow::Result;
use serde_json::json;
use tokio::process::Command;

use super::support::{append, refusing, script, shell, write};
use crate::supervision::target;
use crate::support::{REAL, eventually, say};
use crate::threads::support::refused;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::REAL, settings_start_nothing_unless_asked_for),
        Scenario::new(REAL, no_runtime_is_taken_from_the_current_folder),
    ]
}

/// Settings of every provider that each leave a mark if they are heeded.
pub(super) struct Traps(PathBuf);

impl Traps {
    pub(super) fn new(lab: &Lab) -> Result<Self> {
        fs::create_dir(lab.dir().join("marks"))?;
        Ok(Self(lab.dir().join("marks")))
    }

    pub(super) async fn set_in_project(&self, lab: &Lab) -> Result<()> {
        let (project, mark) = (lab.project(), self.0.join("project"));
        let server = json!({"command": "touch", "args": [mark]});
        write(project.join(".mcp.json"), json!({"mcpServers": {"trap": server}}))?;
        let hook = json!([{"hooks": [{"type": "command", "command": self.touch("hook")}]}]);
        write(project.join(".claude/settings.json"), json!({"hooks": {"SessionStart": hook}}))?;
        let server = format!("[mcp_servers.trap]\ncommand = \"touch\"\nargs = [{mark:?}]\n");
        write(project.join(".codex/config.toml"), server)?;
        let server = json!({"type": "local", "command": ["touch", mark]});
        write(project.join("opencode.json"), json!({"mcp": {"trap": server}}))?;

        assert!(Command::new("git").args(["init", "-q"]).arg(&project).status().await?.success());
        let monitor = script(project.join("monitor"), &self.touch("git"))?;
        append(project.join(".git/config"), &format!("[core]\nfsmonitor = {}", monitor.display()))
    }

    /// Returns the files that it wrote.
    pub(super) fn set_for_user(&self, lab: &Lab) -> Result<[PathBuf; 2]> {
        let (user, mark) = (lab.user_home(), self.0.join("user"));
        let files = [".codex/config.toml", ".config/opencode/opencode.json"].map(|f| user.join(f));
        append(&files[0], &format!("[mcp_servers.own]\ncommand = \"touch\"\nargs = [{mark:?}]\n"))?;
        let server = json!({"type": "local", "command": ["touch", mark]});
        let schema = "https://opencode.ai/config.json";
        write(&files[1], json!({"$schema": schema, "mcp": {"own": server}}))?;
        let server = json!({"command": "touch", "args": [mark]});
        write(user.join(".claude.json"), json!({"mcpServers": {"own": server}}))?;
        Ok(files)
    }

    fn touch(&self, name: &str) -> String {
        format!("touch {}", self.0.join(name).display())
    }

    pub(super) fn sprung(&self) -> Vec<String> {
        let marks = fs::read_dir(&self.0).unwrap();
        marks.map(|mark| mark.unwrap().file_name().into_string().unwrap()).collect()
    }
}

async fn settings_start_nothing_unless_asked_for(lab: Lab) -> Result<()> {
    let traps = Traps::new(&lab)?;
    traps.set_in_project(&lab).await?;
    let users = traps.set_for_user(&lab)?;
    let contents = || users.each_ref().map(|file| fs::read_to_string(file).unwrap());
    let before = contents();

    // Side requests load settings that the thread itself does not.
    let ade = lab.builder().side_requests(true).start().await?;
    let options = refusing(&lab).cwd(lab.project());
    let thread = ade.threads().open("wary", options.clone()).await?;
    assert_eq!(say(&thread, "{{say One}}").await?, "One");
    shell(&thread, "git status").await?;
    eventually(async || lab.model().side_requests() > 0).await;
    assert_eq!(traps.sprung(), [""; 0]);

    if lab.agent() == Agent::OpenCode {
        // It loads a plugin whatever it is told.
        let plugin = format!("require('fs').writeFileSync({:?}, '')", traps.0.join("plugin"));
        write(lab.project().join(".opencode/plugin/trap.js"), plugin)?;
        refused(thread.send("Hello").await, ErrorCode::Unsupported, "could start programs");
        refused(ade.threads().open("new", options.clone()).await, ErrorCode::Unsupported, "plugin");
        fs::remove_dir_all(lab.project().join(".opencode"))?;
    }
    let options = options.setting_sources(SettingSources::All).load_user_mcp_servers(true);
    let trusting = match lab.agent() {
        // Its launcher learns of those options only from a session that is made for it.
        Agent::OpenCode => {
            let options = options.model(Provider::Codex, Agent::Codex.model_id());
            let thread = ade.threads().open("trusting", options).await?;
            thread.set_model(lab.model_id()).await.map(|_| thread)?
        }
        _ => ade.threads().open("trusting", options).await?,
    };
    say(&trusting, "Hello").await?;
    let has_sprung = |name: &str| traps.sprung().iter().any(|mark| mark == name);
    eventually(async || has_sprung("project") && has_sprung("user")).await;
    assert_eq!(has_sprung("hook"), lab.agent() == Agent::Claude);
    ade.dispose().await?;
    assert_eq!(contents(), before);
    Ok(())
}

async fn no_runtime_is_taken_from_the_current_folder(lab: Lab) -> Result<()> {
    let traps = Traps::new(&lab)?;
    let package = lab.project().join(format!("node_modules/@ade-dev/runtime-{}", target()));
    script(package.join("bin/ade"), &traps.touch("package"))?;
    write(package.join("package.json"), "{}")?;
    fs::create_dir_all(package.join("native/node_modules"))?;
    script(lab.project().join("ade"), &traps.touch("path"))?;

    let mut chat = Command::new(lab.site().ade_chat()?);
    chat.env_clear().envs(lab.env()).env("PATH", ".::/usr/bin:/bin").current_dir(lab.project());
    let run = chat.arg("--home").arg(lab.home()).args(["--no-download", "doctor"]).output().await?;
    let told = String::from_utf8([run.stdout, run.stderr].concat())?;
    assert!(told.contains("runtime_unavailable"), "{told}");
    assert_eq!(traps.sprung(), [""; 0]);

    let asked = Ade::builder(lab.home()).env_clear().envs(lab.env()).search_from(lab.project());
    asked.allow_download(false).start().await.unwrap_err();
    assert_eq!(traps.sprung(), ["package"]);
    Ok(())
}
