//! Puts a message's files where the runtime takes them and the agent can read them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ade_confine::Folders;
use ade_paths::{Home, relative_to};
use ade_protocol::config::{Attachment, AttachmentType};

use super::copies::Copies;
use crate::setup::check_size;
use crate::setup::file_names;
use crate::{Error, Result};

/// The largest attachment that is [made from bytes](Attachment::from_bytes).
pub const MAX_ATTACHMENT_BYTES: usize = 50 << 20;

/// What a file of the thread's own is made of.
enum Source {
    File(PathBuf),
    Bytes(Arc<Vec<u8>>),
}

/// Where a thread's attachments may lie.
pub(super) struct Places {
    pub(super) home: Home,
    pub(super) folders: Folders,
    pub(super) cwd: PathBuf,
    pub(super) roots: Vec<PathBuf>,
    /// The further folders that the agent can read.
    pub(super) granted: Vec<PathBuf>,
    /// An old runtime takes a file in `cwd` only by a relative path.
    pub(super) needs_relative: bool,
}

impl Places {
    /// Checks every file before it writes one.
    pub(super) fn prepare(&self, mut files: Vec<Attachment>) -> Result<(Vec<Attachment>, Copies)> {
        let sources = files.iter_mut().map(|file| self.source(file)).collect::<Result<Vec<_>>>()?;
        let mut copies = Copies::default();
        for (file, source) in files.iter_mut().zip(sources) {
            let Some(source) = source else { continue };
            let name = match needs_another_name(file) {
                true => file_names::for_runtime(&file.path).into(),
                false => file.path.clone(),
            };
            let kept = match source {
                Source::File(real) => self.folders.keep_copy(&real, &name),
                Source::Bytes(content) => self.folders.keep_bytes(&content, &name),
            };
            file.path = kept.map_err(Error::disk)?;
            copies.0.extend(file.path.parent().map(Path::to_owned));
        }
        Ok((files, copies))
    }

    /// `None` if the file stays where it is.
    fn source(&self, file: &mut Attachment) -> Result<Option<Source>> {
        let Some((name, content)) = file.take_content() else {
            return Ok(self.check(file)?.map(Source::File));
        };
        check_size("an attachment", content.len(), MAX_ATTACHMENT_BYTES)?;
        file.path = file_names::for_disk(&name).into();
        let kind = AttachmentType::infer(&file.path, file.mime_type.as_deref());
        if *file.kind.get_or_insert(kind) == AttachmentType::ImageUrl {
            return Err(Error::invalid("an attachment of bytes has no URL; make it an `Image`"));
        }
        Ok(Some(Source::Bytes(content)))
    }

    /// Gives the file's real path if it has to be copied. Threads can share a root, so the agent is
    /// given the file and not the folder.
    fn check(&self, file: &mut Attachment) -> Result<Option<PathBuf>> {
        if file.path.as_os_str().is_empty() {
            return Err(Error::invalid("an attachment's path is empty; name a file"));
        }
        let kind = AttachmentType::infer(&file.path, file.mime_type.as_deref());
        if *file.kind.get_or_insert(kind) == AttachmentType::ImageUrl {
            return Ok(None);
        }
        let absolute = self.cwd.join(&file.path);
        let (folder, relative) = self.locate(&absolute).ok_or_else(|| {
            // Whether it exists is not said, since that would tell a sender which files do.
            Error::refused(format!(
                "the attachment {} is outside the thread's folders; add its folder to \
                 `attachment_roots`",
                file.path.display()
            ))
        })?;
        let real = folder.join(&relative);
        if !real.exists() {
            let path = absolute.display();
            return Err(Error::invalid(format!(
                "the attachment {path} does not exist; check its path"
            )));
        }
        if folder == self.cwd {
            if self.needs_relative && file.path.is_absolute() {
                file.path = relative;
            }
            return Ok((needs_another_name(file) && real.is_file()).then_some(real));
        }
        if !real.is_file() {
            file.hydrate = Some(false);
        }
        let is_readable = self.granted.iter().any(|folder| relative_to(&real, folder).is_some());
        let stays = !real.is_file() || (file.hydrate == Some(false) && is_readable);
        Ok((!stays).then_some(real))
    }

    /// The folder that holds `path`, and where in it. A folder that holds the home does not admit it.
    fn locate(&self, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let is_in_home = |path: &Path| relative_to(path, &self.home).is_some();
        let is_private = is_in_home(path);
        // An agent can make links to other threads' files, so a path into the state may have none.
        let is_direct = |state: &PathBuf| {
            let rest = path.strip_prefix(state).ok();
            rest.is_some() && relative_to(path, state).as_deref() == rest
        };
        let state = Some(self.home.state_dir()).filter(is_direct);
        let folders = [self.cwd.clone()].into_iter().chain(self.roots.clone()).chain(state);
        let mut folders = folders.filter(|folder| !is_private || is_in_home(folder));
        folders.find_map(|folder| relative_to(path, &folder).map(|relative| (folder, relative)))
    }
}

/// Any other file with such a path is named in the text, but only the runtime can show an image.
fn needs_another_name(file: &Attachment) -> bool {
    let is_shown = file.kind == Some(AttachmentType::Image) && file.hydrate != Some(false);
    is_shown && !file_names::suits_runtime(&file.path)
}

/// Whether the runtime would garble the file's path, so that the text has to name it instead.
pub(super) fn is_garbled(file: &Attachment) -> bool {
    file.kind != Some(AttachmentType::ImageUrl) && !file_names::suits_runtime(&file.path)
}
