use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use ade_runtime::{Binary, Environment, Resolver, Result, RuntimeSource};
use tar::EntryType::{Directory, Fifo, Link, Regular, Symlink};

use crate::release::{MODULE, Reply, SUMS, Server, archive, archive_asset, binary_asset};
use crate::support::{Lab, ask, assert_error, eventually, mode};

fn from(server: &Server) -> Resolver {
    Resolver::new().release_url(server.url())
}

/// Has no `PATH`, and none of the proxies of the machine that runs the tests.
fn bare() -> Environment {
    let proxies = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
    proxies.into_iter().fold(Environment::new().clear(), Environment::remove)
}

async fn resolve(lab: &Lab, resolver: Resolver, environment: Environment) -> Result<Binary> {
    resolver.search_from(lab.at("")).resolve(&lab.home, &environment).await
}

/// Every file and link below `dir`, with its content.
fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap()) {
        if entry.file_type().unwrap().is_dir() {
            found.extend(files(&entry.path()));
        } else {
            found.insert(entry.path(), fs::read(entry.path()).unwrap_or_default());
        }
    }
    found
}

/// Fails an upgrade from an installed release, and checks that no file anywhere has changed.
async fn refused(resolver: Resolver, code: &str, words: &[&str]) {
    let lab = Lab::new();
    resolve(&lab, from(&Server::good()).channel("v1"), bare()).await.unwrap();
    let before = files(&lab.at(""));
    assert_error(&resolve(&lab, resolver.channel("v2"), bare()).await.unwrap_err(), code, words);
    assert!(files(&lab.at("")) == before, "files changed after {words:?}");
    assert_eq!(fs::read_dir(lab.at("home/cache")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_download_is_installed_runs_and_is_found_again() {
    let server = Server::with(archive(&[
        (Directory, "./", ""),
        (Symlink, "node_modules/.bin/run", "../tool/run"),
        MODULE,
        (Link, "copy", "node_modules/tool/run"),
    ]));
    let lab = Lab::new();
    lab.write("home/cache/download-staging-killed/half", "");
    let theirs = lab.write("home/cache/download-12-34/theirs", "");
    let (report, reports) = mpsc::channel();
    let resolver = from(&server).on_download_progress(move |step| report.send(step).unwrap());

    let binary = resolve(&lab, resolver, bare()).await.unwrap();
    assert_eq!((binary.source, binary.checksum_verified), (RuntimeSource::Downloaded, true));
    let root = binary.root.clone().unwrap();
    assert_eq!(fs::read_to_string(root.join("node_modules/.bin/run")).unwrap(), "module");
    assert_eq!([mode(&binary.path), mode(root.join("copy"))], [0o755; 2]);
    let marker = fs::read_to_string(root.join(".ade-sdk-channel")).unwrap();
    assert_eq!(marker, "{\"channel\":\"latest\",\"checksumVerified\":true}\n");
    assert_eq!(files(&lab.at("home/cache")).into_keys().collect::<Vec<_>>(), [theirs]);
    let last: BTreeMap<_, _> = reports.iter().map(|step| (step.asset.clone(), step)).collect();
    assert_eq!(last.keys().collect::<Vec<_>>(), [&binary_asset(), &archive_asset()]);
    assert!(last.values().all(|step| step.total_bytes == Some(step.received_bytes)));

    let (mut stream, child) = lab.spawn(&binary).await;
    assert_eq!(ask(&mut stream, "pid").await, child.pid());
    child.stop().await;

    let again = resolve(&lab, from(&server), bare()).await.unwrap();
    assert_eq!((again.source, again.checksum_verified), (RuntimeSource::CachedDownload, true));
    assert_eq!(server.requests("GET /releases/latest/download/").len(), 3);
}

#[tokio::test]
async fn another_tag_replaces_the_whole_cache() {
    let (lab, old) = (Lab::new(), Server::with(archive(&[MODULE, (Regular, "old", "")])));
    let root = resolve(&lab, from(&old), bare()).await.unwrap().root.unwrap();
    let new = Server::good();
    resolve(&lab, from(&new).channel("v1.3.0"), bare()).await.unwrap();
    assert_eq!(new.requests("GET /releases/download/v1.3.0/").len(), 3);
    assert!(!root.join("old").exists() && root.join("node_modules").exists());
}

#[tokio::test]
async fn each_bad_reply_has_its_own_error_and_changes_nothing() {
    let (download, checksum) = ("download_failed", "checksum_mismatch");
    for (asset, reply, code, words) in [
        (binary_asset(), Reply::NotFound, download, "HTTP 404"),
        (archive_asset(), Reply::Cut(1000), download, "cut after 4 bytes"),
        (binary_asset(), Reply::Cut(1 << 40), download, "over the limit"),
        (binary_asset(), Reply::Whole(b"forged".into()), checksum, "was discarded"),
        (archive_asset(), Reply::Whole(b"forged".into()), checksum, "was discarded"),
        (SUMS.into(), Reply::NotFound, checksum, "cannot be verified"),
        (SUMS.into(), Reply::Whole(b"<html>".into()), checksum, "does not list"),
    ] {
        let server = Server::good();
        server.set(&asset, reply);
        refused(from(&server), code, &[words, &asset]).await;
    }
}

#[tokio::test]
async fn a_stalled_server_times_out() {
    let server = Server::good();
    server.set(&binary_asset(), Reply::Stall);
    let impatient = from(&server).download_stall_limit(Duration::from_millis(300));
    refused(impatient, "download_failed", &["timed out"]).await;
}

#[tokio::test]
async fn an_archive_cannot_reach_outside_its_folder() {
    let outside = Lab::new();
    let victim = outside.write("victim", "intact");
    let victim = victim.to_str().unwrap();
    let up = [(Symlink, "here", "."), (Symlink, "here/up", "..")];
    for entries in [
        &[(Regular, "../../../escaped", "x")][..],
        &[(Regular, victim, "x")],
        &[(Symlink, "link", victim), (Regular, "link", "x")],
        &[(Symlink, "link", "../../..")],
        &[(Link, "link", victim)],
        &[(Link, "link", "../SHA256SUMS")],
        &[(Regular, "x", ""), (Symlink, "a/b/link", "../../x"), (Link, "moved", "a/b/link")],
        &up,
        &[up[0], up[1], (Directory, "up/escaped", "")],
        &[(Fifo, "pipe", "")],
    ] {
        let server = Server::with(archive(&[&[MODULE], entries].concat()));
        refused(from(&server), "download_failed", &["not a file within"]).await;
    }
    assert_eq!(fs::read_to_string(victim).unwrap(), "intact");
}

#[tokio::test]
async fn a_verified_archive_still_has_to_be_a_runtime() {
    let empty = Server::with(archive(&[(Regular, "readme", "")]));
    refused(from(&empty), "download_failed", &["no node_modules"]).await;
    let garbage = Server::with(b"this is no gzip stream".into());
    refused(from(&garbage), "download_failed", &["cannot unpack"]).await;
    let clash = Server::with(archive(&[MODULE, (Regular, "node_modules", "")]));
    refused(from(&clash), "download_failed", &["cannot unpack", "(os error"]).await;
}

#[tokio::test]
async fn an_install_that_fails_half_way_is_undone() {
    let lab = Lab::new();
    let root = resolve(&lab, from(&Server::good()), bare()).await.unwrap().root.unwrap();
    fs::write(root.join("old"), "").unwrap();
    fs::remove_dir_all(lab.at("home/bin")).unwrap();
    lab.write("home/bin", "a file where the folder should be");
    let before = files(&lab.at(""));
    let error = resolve(&lab, from(&Server::good()), bare()).await.unwrap_err();
    assert_error(&error, "download_failed", &["cannot write", "bin/ade"]);
    assert!(files(&lab.at("")) == before);
}

#[tokio::test]
async fn dropping_the_future_cancels_even_a_stalled_download() {
    let (lab, server) = (Lab::new(), Server::good());
    server.set(&archive_asset(), Reply::Stall);
    let (report, reports) = mpsc::channel();
    let patient = from(&server)
        .download_stall_limit(Duration::MAX)
        .on_download_progress(move |step| report.send(step).unwrap());
    let stalled = || reports.try_iter().any(|step| step.received_bytes == 4);
    tokio::select! {
        outcome = resolve(&lab, patient, bare()) => panic!("{outcome:?}"),
        () = eventually("the download stalls", stalled) => {}
    }
    let left: Vec<_> = files(lab.home.as_path()).into_keys().collect();
    assert_eq!(left, [lab.at("home/download.lock")]);
    resolve(&lab, from(&Server::good()), bare()).await.unwrap();
}

#[test]
fn processes_that_start_together_download_once() {
    let (lab, server) = (Lab::new(), Server::good());
    let mut hosts = [(); 3].map(|()| lab.host(&[("HOST_RELEASE_URL", &server.url())]));
    let reports = hosts.each_mut().map(|host| host.report());
    let mut sources = reports.each_ref().map(|report| report.rsplit(' ').next().unwrap());
    sources.sort();
    assert_eq!(sources, ["cached-download", "cached-download", "downloaded"], "{reports:?}");
    assert_eq!(server.requests("GET /files/").len(), 3);
}

#[test]
fn the_hosts_proxy_carries_the_download_unless_the_server_is_exempt() {
    for (exempt, proxied) in [("other.test", true), ("other.test, 127.0.0.1", false), ("*", false)]
    {
        let (lab, origin, proxy) = (Lab::new(), Server::good(), Server::good());
        let (url, through) = (origin.url(), format!("http://me:p%40ss@{}", proxy.address));
        let vars = [("HOST_RELEASE_URL", &*url), ("http_proxy", &through), ("NO_PROXY", exempt)];
        lab.host(&vars).owned_pid();
        assert_eq!(origin.requests("").is_empty(), proxied, "{exempt}");
        assert_eq!(proxy.requests(&format!("CONNECT {}", origin.address)).is_empty(), !proxied);
        assert_eq!(proxy.requests("Proxy-Authorization: Basic bWU6cEBzcw==").is_empty(), !proxied);
    }
}

#[tokio::test]
async fn https_goes_through_its_own_proxy_and_errors_show_no_password() {
    let (lab, origin, proxy) = (Lab::new(), Server::good(), Server::good());
    let resolver =
        Resolver::new().release_url(format!("https://me:hunter2@{}/releases", origin.address));
    let through = format!("http://me:hunter2@{}", proxy.address);
    let error =
        resolve(&lab, resolver.clone(), bare().set("HTTPS_PROXY", through)).await.unwrap_err();
    assert_error(&error, "download_failed", &[&format!("https://{}/releases", origin.address)]);
    assert_eq!(proxy.requests("CONNECT"), [format!("CONNECT {}", origin.address)]);
    assert!(origin.requests("").is_empty());

    let garbled = bare().set("HTTPS_PROXY", "gopher://me:hunter2@127.0.0.1");
    let refusal = resolve(&lab, resolver.clone(), garbled).await.unwrap_err();
    assert_error(&refusal, "invalid_option", &["HTTPS_PROXY"]);
    assert!(!format!("{error:?} {refusal:?} {resolver:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_release_url_has_to_be_http() {
    for url in ["", "mirror/releases", "file:///srv/releases", "http://127.0.0.1/r?key=1"] {
        let error =
            resolve(&Lab::new(), Resolver::new().release_url(url), bare()).await.unwrap_err();
        assert_error(&error, "invalid_option", &["release URL"]);
    }
}
