//! The judge against a real tree of folders and links, of which the system says where a path leads.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ade_paths::Home;
use ade_protocol::ToolUse;
use ade_protocol::config::{Fallback, PermissionPolicy, Permissions};
use path_clean::PathClean;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{Case, Judge, Verdict};
use crate::{Plan, Reach, stricter};

const SERVERS: [&str; 1] = ["crm"];
const RULES: [&str; 12] = [
    "Bash",
    "read",
    "Grep",
    "Write",
    "Web*",
    "WebFetch",
    "Task",
    "mcp:crm:*",
    "mcp__crm__find",
    "mcp:*",
    "NotebookEdit",
    "*",
];

/// `work` is the thread's folder, and `work/root` the sandbox root.
struct Tree(tempfile::TempDir);

impl Tree {
    fn new() -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        for folder in ["work/root/sub", "work/root2", "other/sub"] {
            fs::create_dir_all(tree.at(folder)).unwrap();
        }
        let links = [
            ("work/root/out", "../../other/sub"),
            ("work/root/up", ".."),
            ("work/root/in", "sub"),
            ("work/root/dangling", "../../other/new"),
            ("work/root/loop", "loop"),
            ("work/root/-n", "../../other"),
            ("other/back", "../work/root"),
        ];
        links.into_iter().for_each(|(link, target)| symlink(target, tree.at(link)).unwrap());
        tree
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(path)
    }

    fn judge(&self, permissions: &Permissions, call: &Value) -> Verdict {
        let (cwd, home) = (Some(self.at("work")), Home::new(self.at("home")).unwrap());
        let plan = Plan { cwd, permissions: permissions.clone(), ..Plan::default() };
        let judge =
            Judge::new(permissions, &SERVERS.map(String::from), Reach::of(&home, &[], &plan));
        let call: Option<ToolUse> = serde_json::from_value(call.clone()).unwrap();
        let case = Case {
            tool_use: call.as_ref(),
            is_own_tool: false,
            is_sealed: false,
            reads_by_command: true,
            is_flagged: false,
        };
        judge.judge(case, &|path| ade_paths::follow(path).ok())
    }

    /// Where a write to `path` lands, if it can be made. The file is taken away again.
    fn lands_at(path: &Path) -> Option<PathBuf> {
        let is_new = !path.exists() && fs::write(path, "").is_ok();
        let real = path.canonicalize().ok()?;
        is_new.then(|| fs::remove_file(&real).unwrap());
        Some(real)
    }
}

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(13),
        failure_persistence: None,
        ..Config::default()
    };
    let test = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, test).unwrap();
}

fn edit(paths: &[&Path]) -> Value {
    json!({"type": "edit", "paths": paths, "diff": ""})
}

fn command(text: &str) -> Value {
    json!({"type": "command", "command": text})
}

fn calls() -> Vec<Value> {
    let mcp =
        |server, tool| json!({"type": "mcp", "server": server, "tool": tool, "arguments": {}});
    let other = |name| json!({"type": "other", "name": name, "arguments": {}});
    let places = ["root/a", "a", "../other/a"];
    let mut calls = vec![
        Value::Null,
        command("make"),
        json!({"type": "fetch", "url": "u"}),
        json!({"type": "webSearch", "query": "q"}),
        json!({"type": "subagent", "prompt": "p"}),
        mcp("crm", "find"),
        mcp("crm", "erase"),
        mcp("users", "find"),
        other("CronCreate"),
        other("NextYearsTool"),
    ];
    calls.extend(places.map(|path| json!({"type": "read", "path": path})));
    calls.extend(places.map(|path| edit(&[Path::new(path)])));
    calls.extend(places.map(|path| command(&format!("cat {path}"))));
    calls
}

fn policies(root: PathBuf) -> impl Strategy<Value = PermissionPolicy> + Clone {
    let rules = || subsequence(&RULES[..], 0..3);
    let roots = select(vec![None, Some(root.clone()), Some(root.join("..").clean())]);
    (select(&[Fallback::Ask, Fallback::Deny][..]), rules(), rules(), roots).prop_map(
        |(fallback, allowed, denied, root)| {
            let policy = allowed
                .into_iter()
                .fold(PermissionPolicy::new(fallback), PermissionPolicy::allow_tool);
            root.into_iter().fold(
                denied.into_iter().fold(policy, PermissionPolicy::deny_tool),
                PermissionPolicy::sandbox_root,
            )
        },
    )
}

#[test]
fn a_sandbox_root_contains_whatever_the_links_and_dots() {
    let tree = Tree::new();
    let root = tree.at("work/root");
    let policy = PermissionPolicy::new(Fallback::Deny).sandbox_root(&root).into();
    let names = "root root root2 sub out up in dangling loop back other work .. .. . new";
    let allowed = std::cell::Cell::new(0);
    check(1500, vec(select(names.split(' ').collect::<Vec<_>>()), 0..4), |parts| {
        let path: PathBuf = ["root"].into_iter().chain(parts).collect();
        let verdict = tree.judge(&policy, &edit(&[&root.join("fine"), &path]));
        assert_eq!(verdict, tree.judge(&policy, &json!({"type": "read", "path": path})));
        // As the system reads it, and as a tool does that folds `..` first.
        let given = tree.at("work").join(&path);
        let is_inside = |it: &Path| Tree::lands_at(it).map(|real| real.starts_with(&root));
        match [is_inside(&given), is_inside(&given.clean())] {
            [Some(true), Some(true)] => assert_eq!(verdict, Verdict::Allow, "{path:?}"),
            [Some(false), _] | [_, Some(false)] => assert_eq!(verdict, Verdict::Refuse, "{path:?}"),
            _ => {}
        }
        allowed.set(allowed.get() + u32::from(verdict == Verdict::Allow));
    });
    assert!((300..1200).contains(&allowed.get()), "{allowed:?}");
}

#[test]
fn a_denial_wins_and_deny_waits_for_nobody() {
    let tree = Tree::new();
    check(300, (policies(tree.at("work/root")), select(calls())), |(policy, call)| {
        let verdict = tree.judge(&policy.clone().into(), &call);
        let Ok(known) = serde_json::from_value::<ToolUse>(call.clone()) else { return };
        assert!(policy.fallback == Fallback::Ask || verdict != Verdict::Ask);
        let name = known.name().to_uppercase();
        let both = policy.clone().allow_tool(&name).deny_tool(&name);
        assert_eq!(tree.judge(&both.into(), &call), Verdict::Refuse);
        assert!(tree.judge(&policy.allow_tool(name).into(), &call) >= verdict);
    });
}

#[test]
fn reopening_gives_no_more_than_either_allows() {
    let tree = Tree::new();
    let presets = select(vec![Permissions::Default, Permissions::AlwaysAllow]);
    let any =
        prop_oneof![4 => policies(tree.at("work/root")).prop_map(Permissions::from), 1 => presets];
    let narrow = select(vec![Permissions::ToolsOnly, Permissions::ReadOnly]);
    let any = prop_oneof![5 => any, 1 => narrow];
    check(400, (any.clone(), any), |(stored, given)| {
        let servers = SERVERS.map(String::from);
        let both = stricter(&stored, &given, &servers);
        if given == Permissions::Default && stored != Permissions::AlwaysAllow {
            return assert_eq!(both, stored);
        }
        for call in calls() {
            let least = tree.judge(&stored, &call).min(tree.judge(&given, &call));
            // By default a thread's own servers run unasked on OpenCode, and a preset keeps them.
            let is_own = stored == Permissions::Default && call["server"] == "crm" && both == given;
            assert!(tree.judge(&both, &call) <= least || is_own, "{call} under {both:?}");
        }
        assert_eq!(stricter(&both, &given, &servers), both);
    });
}

#[test]
fn a_stricter_preset_is_taken_as_it_is() {
    let ask = Permissions::from(PermissionPolicy::new(Fallback::Ask));
    let chain = [
        Permissions::AlwaysAllow,
        Permissions::Default,
        ask,
        Permissions::ReadOnly,
        Permissions::ToolsOnly,
    ];
    for (index, looser) in chain.iter().enumerate() {
        for tighter in &chain[index..] {
            assert_eq!(&stricter(looser, tighter, &[]), tighter);
            assert_eq!(&stricter(tighter, looser, &[]), tighter);
        }
    }
}

#[test]
fn only_plain_reading_passes_for_reading() {
    let tree = Tree::new();
    let verdict = |call: Value| tree.judge(&Permissions::ReadOnly, &call);
    let reading = [
        "ls -la",
        "cat a 'b c' | head -n 5",
        "rg --files; grep -rn \"a b\" root && pwd",
        "sed -n 1,20p a",
    ];
    for text in reading {
        assert_eq!(verdict(command(text)), Verdict::Allow, "{text}");
    }
    let more = [
        "",
        "cat a > b",
        "cat $(rm a)",
        "cat \"$HOME\"",
        "cat `rm a`",
        "cat a\nrm a",
        "cat a & rm a",
        "cat a || rm a",
        "cat *",
        "cat ~/a",
        "cat ../other/a",
        "cat root/out/a",
        "grep -R a",
        "grep -f/etc/passwd a",
        "rg --pre rm a",
        "rg -L a",
        "sed -n '1w b' a",
        "sed -n 1p -i a",
        "sed -i 1p a",
        "./cat a",
        "A=1 cat a",
        "cat 'a",
        "tail -f a",
        "cd .. && cat a",
    ];
    for text in more {
        assert_eq!(verdict(command(text)), Verdict::Refuse, "{text}");
    }
    for (text, cwd) in [("cat a", "../other"), ("cat sub -n", "root")] {
        assert_eq!(
            verdict(json!({"type": "command", "command": text, "cwd": cwd})),
            Verdict::Refuse
        );
    }
    for path in [" /etc", "\u{feff}/etc", "~/a", ""] {
        assert_eq!(verdict(json!({"type": "read", "path": path})), Verdict::Refuse, "{path:?}");
    }
    assert_eq!(verdict(json!({"type": "read", "path": ".", "pattern": "/api/.*"})), Verdict::Allow);
}

#[test]
fn no_rule_lets_it_plant_a_program() {
    let tree = Tree::new();
    let policy = PermissionPolicy::new(Fallback::Ask).allow_tool("Write").into();
    assert_eq!(tree.judge(&policy, &edit(&[Path::new(".gitignore")])), Verdict::Allow);
    for path in [".git/hooks/pre-commit", "root/.GIT/config", ".mcp.json", "../other/a"] {
        assert_eq!(tree.judge(&policy, &edit(&[Path::new(path)])), Verdict::Ask, "{path}");
    }
    assert_eq!(tree.judge(&policy, &edit(&[])), Verdict::Ask);
}
