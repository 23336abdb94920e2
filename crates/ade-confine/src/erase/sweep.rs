//! Finishes erasures while no runtime holds its logs and databases open.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::{Erasure, STAGED, pending};
use crate::launchers::is_id;
use crate::sessions::state_file;
use crate::{Site, disk, process};

/// Rewriting a larger database of the user's would hold up both Codex and the client.
const LARGEST_DATABASE: u64 = 256 << 20;
/// By then, about a month has gone by.
const MOST_FAILURES: u32 = 55;

/// Finishes the erasures of the site's home. No runtime may be running on it.
///
/// `runtime` is its program, which has the SQLite that wrote its database.
pub fn sweep(site: &Site, runtime: &Path) -> io::Result<()> {
    let folder = pending(&site.home);
    let (mut files, mut erasures, mut is_due) = (Vec::new(), Vec::<Erasure>::new(), false);
    for file in disk::entries(&folder)? {
        // What is left of a write that was cut short, or of an earlier try, names nothing.
        if file.extension().is_some_and(|it| it == "json")
            && let Ok(erasure) = serde_json::from_str(&disk::read(&file)?.unwrap_or_default())
        {
            let age = file.metadata()?.modified()?.elapsed().unwrap_or(Duration::MAX);
            is_due |= age >= pause(&erasure);
            files.push(file);
            erasures.push(erasure);
        }
    }
    if !is_due {
        return Ok(());
    }
    // A provider may have outlasted the wait for it.
    erasures.iter().try_for_each(|erasure| erasure.erase_sessions(site))?;

    let state = site.home.state_dir();
    disk::remove(&state.join(STAGED))?;
    // The runtime makes each of these again.
    for (folder, start) in [
        (".ade/transcripts/logs", "ade-cli"),
        (".ade/cache", "search-index.db"),
        (".ade", "ade.db."),
    ] {
        let files = disk::entries(&state.join(folder))?;
        let mut doomed = files.iter().filter(|file| disk::name_of(file).starts_with(start));
        doomed.try_for_each(|file| disk::remove(file))?;
    }
    let Err(error) = compact(site, runtime, &erasures) else { return disk::remove(&folder) };
    tracing::warn!(%error, "`ade.db` or Codex's databases may keep text of a deleted thread");
    for (file, mut erasure) in files.iter().zip(erasures) {
        erasure.failures = erasure.failures.saturating_add(1);
        match erasure.failures < MOST_FAILURES {
            true => disk::put(file, &serde_json::to_string(&erasure)?)?,
            false => disk::remove(file)?,
        }
    }
    Ok(())
}

/// A database that stays in use must not slow every start and stop down.
fn pause(erasure: &Erasure) -> Duration {
    let minutes = erasure.failures.checked_sub(3).map_or(0, |doublings| 1 << doublings.min(10));
    Duration::from_secs(60 * minutes)
}

/// SQLite keeps what was deleted until a database is rewritten.
fn compact(site: &Site, runtime: &Path, erasures: &[Erasure]) -> io::Result<()> {
    let own = site.home.state_dir().join(".ade/ade.db");
    if !own.exists() {
        return Ok(());
    }
    let with_provider = erasures.iter().filter(|erasure| !erasure.provider_sessions.is_empty());
    let mut others: Vec<PathBuf> = Vec::new();
    for home in with_provider.flat_map(|erasure| &erasure.codex_homes) {
        others.extend(
            disk::entries(home)?
                .into_iter()
                .filter(|file| disk::name_of(file).ends_with(".sqlite")),
        );
    }
    others.sort();
    others.dedup();
    let is_large = |file: &mut PathBuf| file.metadata().is_ok_and(|it| it.len() > LARGEST_DATABASE);
    for file in others.extract_if(.., is_large) {
        tracing::warn!(?file, "too large to rewrite, so it may keep text of a deleted thread");
    }
    let sessions: Vec<_> = erasures.iter().flat_map(|erasure| &erasure.provider_sessions).collect();
    let text = |file: &PathBuf| file.to_string_lossy().into_owned();
    let others: Vec<_> = others.iter().map(text).collect();
    let orphans: Vec<_> = erasures.iter().flat_map(|erasure| &erasure.orphans).collect();
    let job =
        json!({"own": text(&own), "sessions": sessions, "orphans": orphans, "others": others});

    let folder = pending(&site.home);
    disk::put(&folder.join("compact.cjs"), include_str!("../scripts/compact.cjs"))?;
    disk::put(&folder.join("job"), &job.to_string())?;
    let mut node = process::command(runtime);
    node.arg("--version").current_dir(&folder).envs(&site.variables);
    process::run(
        node.env("NODE_OPTIONS", "--require=./compact.cjs").env("ADE_CLI_NO_DELEGATE", "1"),
    )?;
    match folder.join("job").exists() {
        true => Err(io::Error::other("this runtime runs no script")),
        false => {
            let mut orphans = orphans.into_iter().filter(|id| is_id(id));
            orphans.try_for_each(|id| disk::remove(&state_file(&site.home, id)))
        }
    }
}
