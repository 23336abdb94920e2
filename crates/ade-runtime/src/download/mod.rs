//! The last step of the resolution: fetch a release, verify it and put it in the home's cache.

mod error;
mod http;
mod install;
mod unpack;

use std::fs;
use std::sync::Arc;

use ade_paths::Home;
pub use error::DownloadError;
use http::{FILE_LIMIT, Release};
use install::Staging;
use tokio::task::spawn_blocking;

use crate::files::Lock;
use crate::resolve::cache::Cache;
use crate::{Binary, Environment, Error, Resolver, Result, RuntimeSource};

const CHECKSUMS: &str = "SHA256SUMS";
const MAX_ASSET_BYTES: u64 = 2 << 30;
const MAX_CHECKSUMS_BYTES: u64 = 1 << 20;

pub(crate) async fn run(
    resolver: &Resolver,
    home: &Home,
    environment: &Environment,
    target: &str,
) -> Result<Binary> {
    let release = Release::new(resolver, environment)?;
    let channel = resolver.checked_channel()?.to_owned();
    let (cache, assets) = (Cache::of(home, target), asset_names(target));

    let its_home = home.clone();
    spawn_blocking(move || its_home.create()).await??;
    let lock_path = home.as_path().join("download.lock");
    let lock = Lock::take(&lock_path, FILE_LIMIT).await.map_err(DownloadError::disk(&lock_path))?;
    let (its_cache, its_channel) = (cache.clone(), channel.clone());
    if let Ok(fetched_meanwhile) = spawn_blocking(move || its_cache.find(&its_channel)).await? {
        return Ok(fetched_meanwhile);
    }

    let (home, names) = (home.clone(), assets.clone());
    let (binary, archive, checksums, staging) = spawn_blocking(move || {
        let staging = Staging::create(&home, lock)?;
        let binary = staging.transfer(&names[0], MAX_ASSET_BYTES)?;
        let archive = staging.transfer(&names[1], MAX_ASSET_BYTES)?;
        Ok::<_, Error>((
            binary,
            archive,
            staging.transfer(CHECKSUMS, MAX_CHECKSUMS_BYTES)?,
            staging,
        ))
    })
    .await??;
    tracing::info!(channel, "downloading the runtime");
    let report = &*resolver.on_progress;
    let digests = [release.fetch(binary, report).await?, release.fetch(archive, report).await?];
    let listing = release.fetch(checksums, &drop).await;
    listing.map_err(|cause| DownloadError::NoChecksums(Box::new(cause)))?;

    // The blocking work goes on only while this future, and so this value, is alive.
    let alive = Arc::new(());
    let waiter = Arc::downgrade(&alive);
    spawn_blocking(move || {
        let path = staging.path(CHECKSUMS);
        let listing = fs::read(&path).map_err(DownloadError::disk(&path))?;
        for (asset, digest) in assets.iter().zip(digests) {
            verify(&String::from_utf8_lossy(&listing), asset, digest)?;
        }
        staging.install(&assets, &cache, &channel, &|| waiter.strong_count() > 0)?;
        let binary = Binary::new(cache.binary, Some(cache.root), RuntimeSource::Downloaded);
        Ok(Binary { checksum_verified: true, ..binary })
    })
    .await?
}

/// The binary and the native tree.
fn asset_names(target: &str) -> [String; 2] {
    let extension = if target.starts_with("win32") { ".exe" } else { "" };
    [format!("ade-{target}{extension}"), format!("ade-{target}.native.tar.gz")]
}

/// Checks a digest against a listing in `sha256sum`'s format, where a later line wins.
fn verify(listing: &str, asset: &str, actual: String) -> Result<(), DownloadError> {
    let entry = |line: &str| {
        let (digest, name) = line.trim().split_once(char::is_whitespace)?;
        let name = name.trim_start().trim_start_matches('*').rsplit('/').next()?;
        let valid = digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
        (valid && name == asset).then(|| digest.to_lowercase())
    };
    let asset = asset.to_owned();
    match listing.trim_start_matches('\u{feff}').lines().rev().find_map(entry) {
        Some(expected) if expected == actual => Ok(()),
        Some(expected) => Err(DownloadError::Mismatch { asset, expected, actual }),
        None => Err(DownloadError::NotListed { asset }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_windows_binary_has_an_extension() {
        assert_eq!(asset_names("win32-x64"), ["ade-win32-x64.exe", "ade-win32-x64.native.tar.gz"]);
        assert_eq!(asset_names("darwin-x64"), ["ade-darwin-x64", "ade-darwin-x64.native.tar.gz"]);
    }

    #[test]
    fn listings_are_read_as_people_save_them() {
        let (right, wrong) = ("ab".repeat(32), "cd".repeat(32));
        let check = |listing: String| verify(&listing, "ade", right.clone());
        check(format!("\u{feff}{} *dist/ade\r\n\r\n", right.to_uppercase())).unwrap();
        check(format!("{wrong}  ade\n# note\n{right}\tade\nabc  ade\n{wrong}  ade.gz")).unwrap();
        let later_wins = check(format!("{right}  ade\n{wrong}  ade"));
        assert!(matches!(later_wins, Err(DownloadError::Mismatch { .. })));
        assert!(matches!(check("<html>".into()), Err(DownloadError::NotListed { .. })));
    }
}
