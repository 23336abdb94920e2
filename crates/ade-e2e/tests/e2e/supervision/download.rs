//! The builder's download options, against a release on loopback.

use std::fs;
use std::net::Ipv4Addr;
use std::sync::mpsc;
use std::time::Duration;

use ade_e2e::{Lab, Scenario};
use ade_sdk::{ErrorCode, RuntimeSource};
use anyhow::Result;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::process::Command;

use super::{fails, launcher, searching, target};
use crate::support::{CURRENT, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(CURRENT, a_download_fails_with_its_code_or_runs)]
}

/// Serves the lab's runtime as the releases `good`, `damaged` and `stalled`.
async fn serve(lab: &Lab) -> Result<String> {
    let binary = fs::read(launcher(lab, "release/ade", "")?)?;
    fs::create_dir_all(lab.dir().join("release/native/node_modules"))?;
    let mut tar = Command::new("tar");
    tar.args(["-czf", "-", "."]).current_dir(lab.dir().join("release/native"));
    let mut files = vec![
        (format!("ade-{}", target()), binary),
        (format!("ade-{}.native.tar.gz", target()), tar.output().await?.stdout),
    ];
    let line =
        |(name, content): &(_, _)| format!("{}  {name}\n", hex::encode(Sha256::digest(content)));
    files.push(("SHA256SUMS".into(), files.iter().map(line).collect::<String>().into()));

    let asset = async move |Path((tag, asset)): Path<(String, String)>| {
        let (_, mut content) = files.into_iter().find(|(name, _)| *name == asset).unwrap();
        match tag.as_str() {
            "good" => {}
            "damaged" => content.push(b'\n'),
            "stalled" => std::future::pending().await,
            _ => return Err(StatusCode::NOT_FOUND),
        }
        Ok(content)
    };
    let routes = axum::Router::new().route("/download/{tag}/{asset}", get(asset));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?.to_string();
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

async fn a_download_fails_with_its_code_or_runs(lab: Lab) -> Result<()> {
    use ErrorCode::{ChecksumMismatch, DownloadFailed};
    let address = serve(&lab).await?;
    let builder = searching(&lab).release_url(format!("http://{address}")).allow_download(true);
    let release = |tag| builder.clone().channel(tag);
    fails(release("absent").start().await, DownloadFailed, &["404"]);
    fails(release("damaged").start().await, ChecksumMismatch, &["SHA-256"]);
    let impatient = release("stalled").download_stall_limit(Duration::from_millis(100));
    fails(impatient.start().await, DownloadFailed, &["timed out"]);

    // The lab's proxy refuses all that it is asked for.
    assert!(lab.model().refused().is_empty());
    let proxied = release("good").release_url(format!("https://{address}")).env_remove("NO_PROXY");
    fails(proxied.start().await, DownloadFailed, &["proxy"]);
    assert_eq!(lab.model().refused(), [format!("CONNECT {address}")]);

    let (report, progress) = mpsc::channel();
    let good = release("good").on_download_progress(move |step| report.send(step).unwrap());
    for (source, short) in
        [(RuntimeSource::Downloaded, "download"), (RuntimeSource::CachedDownload, "cache")]
    {
        let is_new = source == RuntimeSource::Downloaded;
        let ade = good.clone().allow_download(is_new).start().await?;
        let whole =
            progress.try_iter().filter(|step| step.total_bytes == Some(step.received_bytes));
        assert_eq!(whole.count(), if is_new { 2 } else { 0 });
        let report = ade.doctor().await?;
        assert_eq!((report.runtime.source, report.binary.source), (source, short));
        assert_eq!(report.runtime.downloaded_this_session, is_new);
        assert!(report.runtime.checksum_verified && report.binary.checksum_verified);
        assert_eq!(report.binary.path, lab.home().join("bin/ade"));
        let thread = ade.threads().open("a", lab.options()).await?;
        assert_eq!(say(&thread, "{{say Installed}}").await?, "Installed");
        ade.dispose().await?;
    }
    Ok(())
}
