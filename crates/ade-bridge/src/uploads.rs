//! Files that a view sends in parts, and that wait in memory for their message.

use std::collections::HashMap;

use ade_client::{MAX_ATTACHMENT_BYTES, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::args::Args;
use crate::wire::invalid;

const MAX_UPLOADS: usize = 64;
const MAX_ID_BYTES: usize = 128;

/// Each file's content by its id.
pub(crate) type Files = HashMap<String, Vec<u8>>;

/// One view's files, by their thread's key.
#[derive(Default)]
pub(crate) struct Uploads(HashMap<String, Files>);

impl Uploads {
    /// Reads `uploadId, offset, data`. A part that is refused takes the thread's files with it, so
    /// that none is sent short of a part.
    pub(crate) fn add(&mut self, key: &str, args: &mut Args) -> Result<()> {
        let mut files = self.take(key);
        let (id, offset) = (args.id("uploadId")?, args.next::<usize>("offset", "a whole number")?);
        let part = BASE64_STANDARD.decode(args.text("data")?);
        let part = part.map_err(|_| invalid("`data` must be base64"))?;
        if id.len() > MAX_ID_BYTES {
            return Err(invalid(format!("`uploadId` has over {MAX_ID_BYTES} bytes")));
        }
        let mut content = files.remove(&id).filter(|_| offset > 0).unwrap_or_default();
        if content.len() != offset {
            return Err(invalid("`offset` must be 0, or the bytes so far; upload the files again"));
        }
        let others = || self.0.values().chain([&files]).flat_map(Files::values);
        let bytes = others().map(Vec::len).sum::<usize>() + offset + part.len();
        if bytes > MAX_ATTACHMENT_BYTES || others().count() >= MAX_UPLOADS {
            return Err(invalid(format!(
                "a view can upload {MAX_UPLOADS} files of {MAX_ATTACHMENT_BYTES} bytes in all for \
                 a message; send fewer"
            )));
        }
        content.extend(part);
        files.insert(id, content);
        self.0.insert(key.to_owned(), files);
        Ok(())
    }

    pub(crate) fn take(&mut self, key: &str) -> Files {
        self.0.remove(key).unwrap_or_default()
    }
}
