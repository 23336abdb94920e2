//! A JSON array in a file, which several clients may change.

use std::io;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::disk;

#[derive(Debug, Clone)]
pub(crate) struct ListFile(pub(crate) PathBuf);

impl ListFile {
    /// A missing file is an empty list.
    pub(crate) fn read<T: DeserializeOwned>(&self) -> io::Result<Vec<T>> {
        let all = disk::read(&self.0)?.map(|text| serde_json::from_str(&text)).transpose();
        Ok(all.map_err(|error| disk::failed("read", &self.0)(error.into()))?.unwrap_or_default())
    }

    /// Stores what `edit` makes of the list, if that says that it has changed anything.
    pub(crate) fn change<T: Serialize + DeserializeOwned>(
        &self,
        edit: impl FnOnce(&mut Vec<T>) -> bool,
    ) -> io::Result<bool> {
        disk::create_dir(self.0.parent().unwrap_or(&self.0))?;
        // Another client must not put back what this one takes out.
        let lock = self.0.with_extension("lock");
        let lock = std::fs::File::create(&lock).map_err(disk::failed("create", &lock))?;
        lock.lock()?;
        let mut all = self.read()?;
        if !edit(&mut all) {
            return Ok(false);
        }
        disk::put(&self.0, &serde_json::to_string(&all)?).map(|()| true)
    }
}
