//! Unpacking the native tree without letting it touch anything else.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path};

use ade_paths::relative_to;
use flate2::read::MultiGzDecoder;
use tar::{Archive, EntryType};

use super::DownloadError;

const MAX_UNPACKED_BYTES: u64 = 8 << 30;

/// Unpacks a gzipped tar into the new directory `root`, for as long as it is `wanted`.
pub(super) fn unpack(
    archive: &Path,
    root: &Path,
    wanted: &dyn Fn() -> bool,
) -> Result<(), DownloadError> {
    let broken = |cause| DownloadError::Unpack { cause };
    let refuse = |entry: &Path| Err(DownloadError::UnsafeEntry { entry: entry.to_owned() });
    fs::create_dir(root).map_err(DownloadError::disk(root))?;
    let mut archive = Archive::new(MultiGzDecoder::new(File::open(archive).map_err(broken)?));
    let (mut links, mut bytes) = (Vec::new(), 0_u64);

    for entry in archive.entries().map_err(broken)? {
        if !wanted() {
            return Err(broken(io::ErrorKind::Interrupted.into()));
        }
        let mut entry = entry.map_err(broken)?;
        let path = entry.path().map_err(broken)?.into_owned();
        let target = entry.link_name().map_err(broken)?.unwrap_or_default().into_owned();
        let kind = entry.header().entry_type();
        let harmless = match kind {
            EntryType::XGlobalHeader => continue,
            EntryType::Regular | EntryType::Directory => true,
            EntryType::Link => descends(&target),
            EntryType::Symlink => stays_inside(&path.with_file_name("").join(&target)),
            _ => false,
        };
        // Names can be judged as text only until there are links to go through.
        if !harmless
            || !descends(&path)
            || (!links.is_empty() && relative_to(&path, root).is_none())
        {
            return refuse(&path);
        }
        bytes = bytes.saturating_add(entry.size());
        if bytes > MAX_UNPACKED_BYTES {
            let what = "the unpacked runtime".to_owned();
            return Err(DownloadError::TooLarge { what, limit: MAX_UNPACKED_BYTES });
        }
        if kind.is_dir() {
            // Without its recorded mode: a read-only folder could be neither filled nor removed.
            fs::create_dir_all(root.join(&path)).map_err(broken)?;
        } else {
            entry.set_mask(0o022);
            entry.unpack_in(root).map_err(broken)?;
        }
        if kind.is_symlink() || kind.is_hard_link() {
            links.push(path);
        }
    }
    // A later link can change where an earlier one leads.
    if let Some(link) = links.iter().find(|link| relative_to(link, root).is_none()) {
        return refuse(link);
    }
    if !root.join("node_modules").is_dir() {
        return Err(broken(io::Error::other("the archive has no node_modules")));
    }
    Ok(())
}

fn descends(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn stays_inside(path: &Path) -> bool {
    descends(&path_clean::clean(path))
}
