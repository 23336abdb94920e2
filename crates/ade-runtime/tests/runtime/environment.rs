use std::collections::BTreeMap;
use std::fs;

use ade_runtime::{Environment, Logins, Resolver, acquire};
use secrecy::ExposeSecret;
use tokio::io::AsyncWriteExt;

use crate::support::{Lab, assert_error};

const RECORD: &str = "/usr/bin/env > env";

fn recorded(lab: &Lab) -> BTreeMap<String, String> {
    let text = fs::read_to_string(lab.at("env")).unwrap();
    text.lines()
        .filter_map(|line| line.split_once('='))
        .map(|(k, v)| (k.into(), v.into()))
        .collect()
}

async fn seen_by_child(resolver: Resolver, environment: Environment) -> BTreeMap<String, String> {
    let lab = Lab::new();
    let resolver = resolver.runtime(lab.runtime(RECORD).await.path);
    let binary = resolver.resolve(&lab.home, &environment).await.unwrap();
    acquire(&lab.home, &binary, &environment).await.unwrap().child.unwrap().stop().await;
    recorded(&lab)
}

#[tokio::test]
async fn the_hosts_variables_pass_except_its_ade_ones() {
    let passed = [
        ("HTTPS_PROXY", "http://127.0.0.1:9"),
        ("NO_PROXY", "localhost"),
        ("NODE_EXTRA_CA_CERTS", "/etc/ca.pem"),
        ("OPENAI_API_KEY", "dummy"),
        ("ADE_RUNTIME_ROOT", "/inherited"),
    ];
    let foreign = [("ADE_HOME", "/other"), ("ADE_CLI_PATH", "x"), ("ADE_DEFAULT_ROLE", "cto")];
    let lab = Lab::new();
    lab.runtime(RECORD).await;
    let run = |more: &[(&str, &str)]| {
        let mut host = lab.host(&[&passed[..], &foreign, more].concat());
        host.owned_pid();
        (recorded(&lab), host.process.id())
    };

    let (vars, host_pid) = run(&[]);
    assert!(passed.iter().all(|(name, value)| vars[*name] == *value));
    let ade: Vec<_> = vars.keys().filter_map(|name| name.strip_prefix("ADE_")).collect();
    let ours = "CURSOR_RELAY_API_BASE_URL DEFAULT_ROLE DISABLE_PRODUCT_ANALYTICS \
                EMBEDDED_HOST_TOKEN EMBEDDED_PARENT_PID EMBEDDED_PROVIDER_LOGINS HOME RUNTIME_ROOT \
                SENTRY_DISABLED USAGE_RESEARCH";
    assert_eq!(ade.join(" "), ours);
    assert_eq!(vars["ADE_HOME"], lab.home.as_str());
    assert_eq!(vars["ADE_DEFAULT_ROLE"], "agent");
    assert_eq!(vars["ADE_EMBEDDED_PARENT_PID"], host_pid.to_string());
    assert_eq!(vars["ADE_EMBEDDED_PROVIDER_LOGINS"], "machine");

    let (vars, _) = run(&[("HOST_REMOVES", "OPENAI_API_KEY")]);
    assert!(!vars.contains_key("OPENAI_API_KEY") && vars.contains_key("NO_PROXY"));
    let (vars, _) = run(&[("HOST_REMOVES", "*")]);
    assert!(passed.iter().all(|(name, _)| !vars.contains_key(*name)));
    assert!(vars["KEPT"] == "yes" && vars.contains_key("ADE_HOME"));
}

#[tokio::test]
async fn switches_and_explicit_variables_reach_the_child() {
    let lab = Lab::new();
    let modules = lab.write("native/node_modules/x", "").parent().unwrap().to_owned();
    let environment = Environment::new()
        .analytics(false)
        .relay(false)
        .logins(Logins::Isolated)
        .set("ADE_TOOLS_ROOT", "/tools")
        .set("ADE_HOME", "/other")
        .set("NODE_PATH", "/old");
    let vars = seen_by_child(Resolver::new().runtime_node_modules(&modules), environment).await;
    assert_eq!(vars["ADE_DISABLE_PRODUCT_ANALYTICS"], "1");
    assert_eq!(vars["ADE_CURSOR_RELAY_API_BASE_URL"], "off://relay");
    assert_eq!(vars["ADE_EMBEDDED_PROVIDER_LOGINS"], "isolated");
    assert_eq!(vars["ADE_TOOLS_ROOT"], "/tools");
    assert_ne!(vars["ADE_HOME"], "/other");
    assert_eq!(vars["ADE_RUNTIME_ROOT"], lab.at("native").to_str().unwrap());
    assert_eq!(vars["ADE_RUNTIME_NODE_MODULES"], modules.to_str().unwrap());
    assert_eq!(vars["NODE_PATH"], format!("{}:/old", modules.display()));
}

#[tokio::test]
async fn provider_downloads_follow_allow_download_unless_set() {
    for (allow, set, fetches) in [
        (true, None, true),
        (false, None, false),
        (false, Some(true), true),
        (true, Some(false), false),
    ] {
        let environment =
            set.map_or_else(Environment::new, |on| Environment::new().provider_downloads(on));
        let vars = seen_by_child(Resolver::new().allow_download(allow), environment).await;
        assert_eq!(!vars.contains_key("ADE_DISABLE_TOOLS_FETCH"), fetches, "{allow} {set:?}");
    }
}

#[tokio::test]
async fn an_impossible_variable_is_refused_without_its_value() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    for (name, value) in [("KEY=hunter2", ""), ("KEY", "hunter2\0")] {
        let environment = Environment::new().set(name, value);
        let error = acquire(&lab.home, &binary, &environment).await.unwrap_err();
        assert_error(&error, "invalid_option", &["KEY"]);
        assert!(!format!("{error} {error:?} {environment:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn the_host_token_is_new_each_time_and_is_never_shown() {
    let lab = Lab::new();
    // The pipes are read on other threads, which only a global subscriber hears.
    let log = fs::File::create(lab.at("log")).unwrap();
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(log).init();
    let blab = format!("{RECORD}; echo \"blab $ADE_EMBEDDED_HOST_TOKEN\" | tee /dev/stderr");

    let error = lab.acquire(&lab.program(&blab).await).await.unwrap_err();
    assert_error(&error, "spawn_failed", &["blab [redacted]"]);
    let first = recorded(&lab)["ADE_EMBEDDED_HOST_TOKEN"].clone();

    let (mut stream, child) = lab.spawn(&lab.runtime(&blab).await).await;
    let second = child.host_token().expose_secret();
    assert_eq!(recorded(&lab)["ADE_EMBEDDED_HOST_TOKEN"], second);
    assert!(second != first && hex::decode(second).unwrap().len() == 32);
    let record = lab.record();
    stream.write_all(b"fail\n").await.unwrap();
    let exit = child.exited().await;
    child.stop().await;

    let log = fs::read_to_string(lab.at("log")).unwrap();
    assert!(log.contains("stdout: blab [redacted]") && log.contains("stderr: blab [redacted]"));
    let shown = format!("{log} {error:?} {child:?} {exit:?} {record}");
    assert!(!shown.contains(&first) && !shown.contains(second));
}
