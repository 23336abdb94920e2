//! The real runtime's files, packed as a release, then downloaded, installed and run.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use ade_e2e::raw::RawClient;
use ade_e2e::{Lab, Scenario};
use ade_paths::Home;
use ade_runtime::{Resolver, RuntimeSource, acquire, probe_version};
use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use axum::routing::get;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::process::Command;

use crate::launch::environment;
use crate::support::REAL;

const TAG: &str = "v1.2.77";

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(REAL, a_downloaded_runtime_holds_a_turn)]
}

/// The release's files by name, made from the npm package.
async fn pack(package: &Path) -> Result<HashMap<String, Bytes>> {
    let manifest = std::fs::read(package.join("native/manifest.json"))?;
    let manifest: serde_json::Value = serde_json::from_slice(&manifest)?;
    let target = manifest["target"].as_str().context("the manifest names no target")?;
    // The system's tools, so that the archive is not written by the crates that read it.
    let mut tar = Command::new("bash");
    tar.args(["-o", "pipefail", "-c", "tar -cf - . | gzip -1"]).current_dir(package.join("native"));
    let tree = tar.output().await?;
    ensure!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));

    let mut files = HashMap::from([
        (format!("ade-{target}"), Bytes::from(std::fs::read(package.join("bin/ade"))?)),
        (format!("ade-{target}.native.tar.gz"), tree.stdout.into()),
    ]);
    let line = |(name, content)| format!("{}  {name}\n", hex::encode(Sha256::digest(content)));
    let sums: String = files.iter().map(line).collect();
    files.insert("SHA256SUMS".into(), sums.into());
    Ok(files)
}

async fn a_downloaded_runtime_holds_a_turn(lab: Lab) -> Result<()> {
    let files = pack(lab.runtime()).await?;
    let mut routes = axum::Router::new();
    for (name, content) in files.clone() {
        routes = routes.route(&format!("/download/{TAG}/{name}"), get(async move || content));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let server = tokio::spawn(axum::serve(listener, routes).into_future());

    let received = Arc::new(Mutex::new(HashMap::new()));
    let log = Arc::clone(&received);
    let resolver = Resolver::new().search_from(lab.dir()).release_url(url).channel(TAG);
    let resolver = resolver.on_download_progress(move |progress| {
        log.lock().unwrap().insert(progress.asset, progress.received_bytes);
    });
    let (home, environment) = (Home::new(lab.home())?, environment(&lab));
    let binary = resolver.resolve(&home, &environment).await?;
    assert_eq!((binary.source, binary.checksum_verified), (RuntimeSource::Downloaded, true));
    assert!(binary.path.starts_with(lab.home()));
    let assets = files.into_iter().filter(|(name, _)| name != "SHA256SUMS");
    let sizes: HashMap<_, _> = assets.map(|(name, content)| (name, content.len() as u64)).collect();
    assert_eq!(*received.lock().unwrap(), sizes);
    let mut diff = Command::new("diff");
    diff.args(["-rq", "-x", ".ade-sdk-channel"]).arg(lab.runtime().join("native"));
    assert!(diff.arg(binary.root.as_ref().unwrap()).status().await?.success());

    server.abort();
    let cached = resolver.resolve(&home, &environment).await?;
    assert_eq!((cached.source, &cached.path), (RuntimeSource::CachedDownload, &binary.path));
    assert_eq!(probe_version(&cached, &environment).await.as_deref(), Some("ade 1.2.77"));

    let runtime = acquire(&home, &cached, &environment).await?;
    let mut client = RawClient::new(runtime.stream);
    client.handshake().await?;
    client.subscribe().await?;
    let session = client.create(&lab, json!({})).await?;
    assert_eq!(client.turn(&session, "Hello").await?.text(), "You said: Hello");
    runtime.child.context("no runtime was started")?.stop().await;
    Ok(())
}
