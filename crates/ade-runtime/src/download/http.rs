//! Fetching a release's files. The only user of ureq.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustls::crypto::aws_lc_rs;
use sha2::{Digest, Sha256};
use tokio::sync::{oneshot, watch};
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::DownloadError;
use crate::resolve::cache::LATEST;
use crate::{DownloadProgress, Environment, Error, Resolver, Result};

/// For one file, however steadily it trickles in.
pub(super) const FILE_LIMIT: Duration = Duration::from_secs(2 * 60 * 60);

/// One release on one server.
#[derive(Clone)]
pub(super) struct Release {
    agent: Agent,
    url: String,
    /// The URL without its user name and password.
    shown: String,
}

/// A file to fetch, and where it goes.
pub(super) struct Transfer {
    pub(super) asset: String,
    pub(super) max_bytes: u64,
    pub(super) path: PathBuf,
    pub(super) file: File,
}

impl Release {
    pub(super) fn new(resolver: &Resolver, environment: &Environment) -> Result<Self> {
        let base = resolver.release_url.trim().trim_end_matches('/');
        let url = match resolver.checked_channel()? {
            LATEST => format!("{base}/latest/download"),
            tag => format!("{base}/download/{tag}"),
        };
        let (scheme, shown) = describe(&url).ok_or_else(|| {
            let rule = "the release URL has to be an http or https URL without a query";
            Error::InvalidOption(rule.to_owned())
        })?;
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(aws_lc_rs::default_provider()));
        let stall = Some(resolver.stall_limit.min(FILE_LIMIT));
        let config = Agent::config_builder()
            .user_agent(concat!("ade-sdk/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build())
            .https_only(scheme == "https")
            .proxy(proxy(&scheme, environment)?)
            // Three requests gain nothing from a pool, and a server may close an idle connection.
            .max_idle_connections(0)
            .timeout_resolve(stall)
            .timeout_connect(stall)
            .timeout_per_read(stall)
            .timeout_per_write(stall)
            .timeout_global(Some(FILE_LIMIT));
        Ok(Self { agent: config.build().new_agent(), url, shown })
    }

    /// Streams a file to disk and gives its SHA-256.
    ///
    /// The work is on a thread of its own, which stops at its next read once this future is
    /// dropped. A stalled read in `spawn_blocking` would hold up the async runtime's shutdown.
    pub(super) async fn fetch(
        &self,
        transfer: Transfer,
        report: &(dyn Fn(DownloadProgress) + Send + Sync),
    ) -> Result<String, DownloadError> {
        let asset = transfer.asset.clone();
        let (progress, mut updates) = watch::channel((0, None));
        let (finish, outcome) = oneshot::channel();
        let release = self.clone();
        let lost = |cause: String| DownloadError::Unreachable { url: self.shown.clone(), cause };
        thread::Builder::new()
            .name("ade-download".to_owned())
            .spawn(move || drop(finish.send(release.copy(transfer, &progress))))
            .map_err(|cause| lost(cause.to_string()))?;
        while updates.changed().await.is_ok() {
            let (received_bytes, total_bytes) = *updates.borrow_and_update();
            report(DownloadProgress { asset: asset.clone(), received_bytes, total_bytes });
        }
        outcome.await.map_err(|cause| lost(cause.to_string()))?
    }

    fn copy(
        &self,
        Transfer { asset, max_bytes, path, mut file }: Transfer,
        progress: &watch::Sender<(u64, Option<u64>)>,
    ) -> Result<String, DownloadError> {
        let url = || format!("{}/{asset}", self.shown);
        let response = self.agent.get(format!("{}/{asset}", self.url)).call();
        let body = response.map_err(|cause| match cause {
            ureq::Error::StatusCode(status) => DownloadError::Status { url: url(), status },
            ureq::Error::Timeout(_) => DownloadError::TimedOut { url: url() },
            cause => DownloadError::Unreachable { url: url(), cause: cause.to_string() },
        });
        let body = body?.into_body();
        let total = body.content_length();
        let mut body = body.into_reader();
        let (mut digest, mut received, mut buffer) = (Sha256::new(), 0, vec![0; 128 * 1024]);
        loop {
            if received.max(total.unwrap_or(0)) > max_bytes {
                return Err(DownloadError::TooLarge { what: url(), limit: max_bytes });
            }
            let cut = |cause: String| DownloadError::Cut { url: url(), received, cause };
            progress.send((received, total)).map_err(|_| cut("cancelled".to_owned()))?;
            let chunk = match body.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => &buffer[..length],
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) => {
                    return Err(match ureq::Error::from(cause) {
                        ureq::Error::Timeout(_) => DownloadError::TimedOut { url: url() },
                        cause => cut(cause.to_string()),
                    });
                }
            };
            file.write_all(chunk).map_err(DownloadError::disk(&path))?;
            digest.update(chunk);
            received += chunk.len() as u64;
        }
        file.sync_all().map_err(DownloadError::disk(&path))?;
        Ok(hex::encode(digest.finalize()))
    }
}

/// The scheme of a usable URL, and the URL as it may be shown.
fn describe(url: &str) -> Option<(String, String)> {
    let uri: Uri = url.parse().ok().filter(|_| !url.contains(['?', '#']))?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let server = uri.authority()?.as_str().rsplit('@').next()?;
    Some((scheme.to_owned(), format!("{scheme}://{server}{}", uri.path())))
}

/// The proxy by curl's conventions. ureq's own choice ignores the scheme and what the host set.
fn proxy(scheme: &str, environment: &Environment) -> Result<Option<Proxy>> {
    let var = |name: &str| {
        let value = environment.proxy_var(name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then(|| (name.to_uppercase(), value))
    };
    let Some((name, url)) = var(&format!("{scheme}_proxy")).or_else(|| var("all_proxy")) else {
        return Ok(None);
    };
    // The value may hold a password, so it stays out of the message.
    let unusable =
        |_| Error::InvalidOption(format!("{name} is not a proxy's URL; correct or unset it"));
    let given = Proxy::new(&url).map_err(unusable)?;
    let mut proxy = Proxy::builder(given.protocol()).host(given.host()).port(given.port());
    if let Some(username) = given.username() {
        proxy = proxy.username(username).password(given.password().unwrap_or_default());
    }
    let (_, exempt) = var("no_proxy").unwrap_or_default();
    for host in exempt.split(',').map(|host| host.trim().trim_start_matches('.')) {
        if !host.is_empty() {
            proxy = proxy.no_proxy(host).no_proxy(&format!(".{host}"));
        }
    }
    proxy.build().map(Some).map_err(unusable)
}
