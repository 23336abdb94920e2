//! What a prepared home gives the providers, with stand-ins for their programs.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use ade_confine::{Folders, Plan, Setup, Shell, Site, Variables};
use ade_paths::Home;
use ade_protocol::config::Provider;
use tempfile::TempDir;

struct Rig {
    dir: TempDir,
    home: Home,
}

impl Rig {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::new(dir.path().join("it's a $(home)")).unwrap();
        let rig = Self { dir, home };
        rig.write("codex", "#!/bin/sh\npwd -P\nprintf '%s\\n' \"$@\"\n");
        fs::set_permissions(rig.dir.path().join("codex"), PermissionsExt::from_mode(0o755))
            .unwrap();
        rig
    }

    fn write(&self, file: &str, text: &str) {
        let file = self.dir.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    fn prepare(&self, hosts: &[(&str, &str)]) -> Variables {
        let codex = self.dir.path().join("codex");
        let paths = [
            ("HOME", self.dir.path()),
            ("ADE_HOME", self.home.as_path()),
            ("CODEX_EXECUTABLE", &codex),
            ("PATH", Path::new("/usr/bin:/bin")),
        ];
        let mut variables: Variables = paths.map(|(name, path)| (name.into(), path.into())).into();
        variables.extend(hosts.iter().map(|(name, value)| (name.into(), value.into())));
        Setup::default().prepare(&self.home, variables).unwrap()
    }
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn keys_that_the_users_files_name_pass_however_those_are_saved() {
    let codex =
        "\n[model_providers.own]\nenv_key = \"ONE\"\n\n[mcp_servers.a]\nenv_vars = [\"A\"]\n";
    let opencode = "// Mine\n{\n\"provider\": {\"own\": {\"key\": \"{env:B}\"},},\n}\n\n";
    for (start, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let rig = Rig::new();
        let saved = |text: &str| start.to_owned() + &text.replace('\n', line_end);
        rig.write(".codex/config.toml", &saved(codex));
        rig.write(".config/opencode/opencode.jsonc", &saved(opencode));
        let variables = rig.prepare(&[("A", "1"), ("B", "1"), ("C", "1")]);
        let has = ["A", "B", "C"].map(|name| variables.contains_key(OsStr::new(name)));
        assert_eq!(has, [true, true, false], "{line_end:?}");
    }
}

#[test]
fn a_folders_name_is_never_run() {
    let rig = Rig::new();
    let cwd = rig.dir.path().canonicalize().unwrap().join("a \"$(touch mark)\" `touch mark` \\ *");
    fs::create_dir(&cwd).unwrap();
    let variables = rig.prepare(&[]);
    let plan = Plan { key: "a".into(), cwd: Some(cwd.clone()), ..Plan::default() };
    Site::of(&rig.home, Some(variables.clone())).confine("s-1", &plan, Shell::Sandboxed).unwrap();

    let mut launcher = Command::new(&variables[OsStr::new("CODEX_EXECUTABLE")]);
    launcher.env_clear().envs(&variables).env("ADE_CHAT_SESSION_ID", "s-1");
    let said = output(launcher.current_dir(&cwd).arg("app-server"));
    assert_eq!(said.lines().next(), cwd.to_str());
    assert!(said.contains("default_permissions") && said.ends_with("app-server\n"), "{said}");
    assert_eq!(fs::read_dir(&cwd).unwrap().count(), 0);
    assert!(rig.home.as_path().join("launchers/sessions/s-1/ran").exists());
}

#[test]
fn a_proxys_password_stays_with_the_provider() {
    let (rig, proxies) = (Rig::new(), ["http://me:secret@127.0.0.1:9", "http://127.0.0.1:9"]);
    let variables = rig.prepare(&[("HTTPS_PROXY", proxies[0]), ("HTTP_PROXY", proxies[1])]);
    assert_eq!(variables[OsStr::new("HTTPS_PROXY")], proxies[0]);
    let mut shell = Command::new(&variables[OsStr::new("CLAUDE_CODE_SHELL")]);
    let seen = output(shell.env_clear().envs(&variables).args(["-c", "env"]));
    assert!(seen.contains(proxies[1]) && !seen.contains("secret"), "{seen}");
}

#[test]
fn an_opencode_file_that_may_name_a_plugin_is_unguarded() {
    let rig = Rig::new();
    let site = Site::of(&rig.home, Some(rig.prepare(&[])));
    let plan = Plan { cwd: Some(rig.dir.path().join("project/src")), ..Plan::default() };
    for (text, is_unguarded) in [
        ("\u{feff}{\"mcp\": {}}\r\n", false),
        ("{\"plugin\": [\"./a.js\"]}", true),
        ("{\"plugi\\u006es\": [\"a\"],}", true),
        ("{\"cut", true),
    ] {
        rig.write("project/opencode.json", text);
        let found = site.unguarded_settings(&Provider::OpenCode, &plan, &site.reach(&plan), false);
        assert_eq!(found.is_some(), is_unguarded, "{text}");
    }
}

#[test]
fn on_anothers_runtime_a_repository_that_names_a_program_is_unguarded() {
    let rig = Rig::new();
    let site = Site::of(&rig.home, Some([("HOME".into(), rig.dir.path().into())].into()));
    let plan = Plan { cwd: Some(rig.dir.path().join("project")), ..Plan::default() };
    let found = || site.unguarded_settings(&Provider::Claude, &plan, &site.reach(&plan), true);
    rig.write("project/.git", "gitdir: meta\n");
    rig.write("project/meta/commondir", "../common\n");
    rig.write("project/common/config", "[core]\nbare = false\n");
    assert_eq!(found(), None);
    rig.write("project/common/config", "[core]\nfsMonitor = ./run\n");
    assert!(found().unwrap().ends_with("common/config"));
}

#[test]
fn a_copy_of_a_home_leaves_the_originals_folder_alone() {
    let rig = Rig::new();
    let address = Folders::of(&rig.home, "k").address_for(None).unwrap();
    fs::write(address.join("note"), "kept").unwrap();

    let copy = Folders::of(&Home::new(rig.dir.path().join("copy")).unwrap(), "k");
    assert_ne!(copy.address_for(Some(&address)).unwrap(), address);
    copy.give_up(&address).unwrap();
    assert!(address.join("note").exists());

    let moved = rig.dir.path().join("copy.threads").join(address.file_name().unwrap());
    fs::rename(&address, &moved).unwrap();
    assert!(copy.address_for(Some(&address)).unwrap().join("note").exists());
}
