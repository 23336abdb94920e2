//! The folders that belong to one key.
//!
//! A thread's own folder lies in the home, so that a copy of the home is a whole backup. The runtime
//! refuses a working directory there, and so it is given an *address*: a folder beside the home,
//! which becomes a link once the session exists. Addresses hold nothing, and are made again if lost.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use ade_paths::Home;
use sha2::{Digest, Sha256};
use tempfile::{Builder, TempPath};

use crate::disk::{self, failed, name_of, real};
use crate::launchers::Launchers;

/// How the name of a folder of addresses ends.
const ADDRESSES: &str = ".threads";

/// The folders that belong to one key.
#[derive(Debug, Clone)]
pub struct Folders {
    home: Home,
    /// A key can be any text, so its hash names them.
    id: String,
}

/// Stands for a session that is being created. Until it is dropped, launchers wait for their plans.
#[derive(Debug)]
pub struct Reservation(TempPath);

impl Reservation {
    /// Has launchers wait for their plans until the runtime ends.
    pub fn keep(self) -> io::Result<()> {
        Ok(self.0.keep().map(drop)?)
    }
}

impl Folders {
    /// The folders of `key`. Nothing is created.
    pub fn of(home: &Home, key: &str) -> Self {
        Self { home: home.clone(), id: hex::encode(&Sha256::digest(key)[..16]) }
    }

    fn own(&self) -> PathBuf {
        self.home.as_path().join("thread-folders").join(&self.id)
    }

    /// It lies in the runtime's state, from where that takes attachments.
    pub(crate) fn files(&self) -> PathBuf {
        self.home.state_dir().join("thread-files").join(&self.id)
    }

    pub(crate) fn attachments(&self) -> PathBuf {
        self.files().join("attachments")
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.files().join("tmp")
    }

    /// Whether `cwd` stands for the key's own folder, and is not one that the host gave.
    pub fn is_address(&self, cwd: &Path) -> bool {
        name_of(cwd).starts_with(&self.id)
            && cwd.parent().is_some_and(|parent| name_of(parent).ends_with(ADDRESSES))
    }

    /// Announces that a session is about to be created.
    pub fn reserve(&self) -> io::Result<Reservation> {
        let folder = Launchers::of(&self.home).creating();
        disk::create_dir(&folder)?;
        let file = Builder::new().tempfile_in(&folder).map_err(failed("write in", &folder))?;
        Ok(Reservation(file.into_temp_path()))
    }

    /// The working directory to create a session with, given the one that the key has had. It is
    /// among the temporary files if the home's parent cannot be written to.
    pub fn address_for(&self, cwd: Option<&Path>) -> io::Result<PathBuf> {
        let [beside, temporary] = self.address_folders();
        match cwd {
            Some(cwd) if !self.is_address(cwd) => return Ok(cwd.into()),
            Some(cwd) => {
                // It may have moved with the home. The one that was left is another home's.
                let places = [&beside, &temporary].map(|folder| folder.join(name_of(cwd)));
                if let Some(place) = places.iter().find(|place| self.is_the_folder(place)) {
                    return Ok(real(place));
                } else if self.is_the_folder(cwd) {
                    tracing::warn!(?cwd, "a thread's files have not come along with its home");
                }
            }
            None => {}
        }
        let new_in = |folder: &Path| {
            self.claim(folder)?;
            let prefix = format!("{}-", self.id);
            Ok(real(&Builder::new().prefix(&prefix).tempdir_in(folder)?.keep()))
        };
        new_in(&beside).or_else(|error: io::Error| {
            tracing::debug!(%error, "the address of a thread's folder is a temporary file");
            new_in(&temporary)
        })
    }

    /// Whether an address holds the thread's files itself. An empty one of a thread that has moved
    /// in was left by a client that died before it could make the link.
    fn is_the_folder(&self, address: &Path) -> bool {
        let is_left =
            || self.own().is_dir() && disk::entries(address).is_ok_and(|it| it.is_empty());
        disk::is_real_dir(address) && !is_left()
    }

    /// Where the addresses of the home's threads can be.
    pub(crate) fn address_folders(&self) -> [PathBuf; 2] {
        let mut beside = real(self.home.as_path()).into_os_string();
        beside.push(ADDRESSES);
        let hash = hex::encode(&Sha256::digest(beside.as_encoded_bytes())[..8]);
        [beside.into(), env::temp_dir().join(format!("ade-sdk-{hash}{ADDRESSES}"))]
    }

    /// Makes sure of a folder of addresses. Another user's could lead an agent anywhere.
    fn claim(&self, folder: &Path) -> io::Result<()> {
        disk::create_dir(folder)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            disk::create_dir(&self.files())?;
            if folder.symlink_metadata()?.uid() != self.files().metadata()?.uid() {
                return Err(failed("use", folder)(io::Error::other("it is another user's")));
            }
        }
        Ok(())
    }

    /// Turns a new address into a link to the key's own folder. On Windows it stays the folder.
    pub fn move_in(&self, address: &Path) -> io::Result<()> {
        if cfg!(unix) && self.is_address(address) && disk::entries(address)?.is_empty() {
            disk::remove(address)?;
        }
        self.restore(Some(address))
    }

    /// Makes the working directory again if it is gone, and says whether it was.
    pub fn restore_cwd(&self, cwd: &Path) -> io::Result<bool> {
        if cwd.is_dir() {
            return Ok(false);
        }
        if self.is_address(cwd) {
            return self.restore(Some(cwd)).map(|()| true);
        }
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o755);
        builder.recursive(true).create(cwd).map_err(|cause| {
            let message = format!(
                "the thread's working directory {} is gone, and cannot be made again: {cause}; \
                 restore it",
                cwd.display()
            );
            io::Error::new(cause.kind(), message)
        })?;
        warn_of_loss(cwd);
        Ok(true)
    }

    /// Creates whatever is missing.
    pub(crate) fn restore(&self, cwd: Option<&Path>) -> io::Result<()> {
        [self.attachments(), self.scratch()].iter().try_for_each(|one| disk::create_dir(one))?;
        // Only a folder that exists can be hidden from an agent that works above it.
        let [beside, _] = self.address_folders();
        if let Err(error) = disk::create_dir(&beside) {
            tracing::debug!(%error, "addresses will be temporary files");
        }
        let Some(address) = cwd.filter(|cwd| self.is_address(cwd)) else { return Ok(()) };
        self.claim(address.parent().unwrap_or(address))?;
        #[cfg(unix)]
        if !self.is_the_folder(address) {
            if disk::is_real_dir(address) {
                disk::remove(address)?;
            }
            let is_lost = address.is_symlink() && !address.exists() && !self.own().exists();
            disk::create_dir(&self.own())?;
            if is_lost {
                warn_of_loss(&self.own());
            }
            // A copy of the home must not work in the original's folder, nor redirect its link.
            match std::os::unix::fs::symlink(real(&self.own()), address) {
                Err(_) if real(address) == real(&self.own()) => {}
                Err(_) if !address.exists() && address.is_symlink() => {
                    disk::remove(address)?;
                    return self.restore(cwd);
                }
                linked => linked.map_err(failed("link the thread's folder at", address))?,
            }
        }
        disk::create_dir(address)
    }

    /// Copies a file to where the agent can read it, and returns the copy.
    pub fn keep_copy(&self, file: &Path, name: &Path) -> io::Result<PathBuf> {
        self.keep(name, |copy| fs::copy(file, copy).map(drop)).map_err(failed("copy", file))
    }

    /// Writes a file where the agent can read it, and returns its path.
    pub fn keep_bytes(&self, content: &[u8], name: &Path) -> io::Result<PathBuf> {
        self.keep(name, |file| fs::write(file, content)).map_err(failed("write", name))
    }

    /// Each file has a folder to itself, so that it keeps its name and replaces no other.
    fn keep(
        &self,
        name: &Path,
        write: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let attachments = self.attachments();
        disk::create_dir(&attachments)?;
        let folder = Builder::new().prefix("").tempdir_in(&attachments)?;
        let name = name.file_name().unwrap_or("file".as_ref());
        write(&folder.path().join(name))?;
        Ok(folder.keep().join(name))
    }

    /// Removes an address, unless it is or leads to the folder of another copy of the home.
    pub fn give_up(&self, cwd: &Path) -> io::Result<()> {
        let is_anothers = match cwd.is_symlink() {
            true => cwd.exists() && real(cwd) != real(&self.own()),
            false => !self.address_folders().iter().any(|it| real(cwd).starts_with(real(it))),
        };
        if self.is_address(cwd) && !is_anothers { disk::remove(cwd) } else { Ok(()) }
    }

    /// Removes what was made for a key that no session came of.
    pub fn remove_unused(&self) -> io::Result<()> {
        for folder in self.address_folders().iter().filter(|it| disk::is_real_dir(it)) {
            disk::entries(folder)?.iter().try_for_each(|address| self.give_up(address))?;
        }
        self.remove(None)
    }

    /// Removes them all. A `cwd` that the host gave is never touched.
    pub(crate) fn remove(&self, cwd: Option<&Path>) -> io::Result<()> {
        cwd.map(|cwd| self.give_up(cwd)).transpose()?;
        [self.own(), self.files()].iter().try_for_each(|folder| disk::remove(folder))
    }
}

fn warn_of_loss(folder: &Path) {
    tracing::warn!(?folder, "a thread's working directory was gone, and begins again empty");
}
