//! Files sent with a message.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const IMAGE_EXTENSIONS: [&str; 12] =
    ["bmp", "gif", "heic", "heif", "ico", "jpeg", "jpg", "png", "svg", "tif", "tiff", "webp"];

records! {
    /// A file that is sent with a message. A path converts into one.
    pub struct Attachment {
        /// Absolute, or relative to the thread's working directory.
        pub path: PathBuf,
        /// The name to show.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name: Option<String>,
        /// The media type.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub mime_type: Option<String>,
        /// The size.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub bytes: Option<u64>,
        /// How the model gets it. The client infers this if it is not set.
        #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
        pub kind: Option<AttachmentType>,
        /// With `false` the runtime passes the path alone and never opens the file.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub hydrate: Option<bool>,
        /// The address of an image that the runtime took by URL.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub url: Option<String>,
        #[serde(skip)]
        content: Option<Content>,
    }
}

/// The bytes of a file that is not on disk yet.
#[derive(Clone, PartialEq)]
struct Content {
    name: String,
    bytes: Arc<Vec<u8>>,
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {} bytes", self.name, self.bytes.len())
    }
}

impl Attachment {
    /// The file at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// A file with this content, which sending writes among the thread's own files. Deleting the
    /// thread erases it.
    ///
    /// `name` can be a stranger's: only its last part names the file. Serializing the attachment
    /// leaves the content out, and what is read back cannot be sent.
    pub fn from_bytes(name: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        let content = Content { name: name.into(), bytes: Arc::new(content.into()) };
        Self { bytes: Some(content.bytes.len() as u64), content: Some(content), ..Self::default() }
    }

    /// Takes out what [`from_bytes`](Self::from_bytes) was given.
    #[doc(hidden)]
    pub fn take_content(&mut self) -> Option<(String, Arc<Vec<u8>>)> {
        self.content.take().map(|content| (content.name, content.bytes))
    }

    /// Sets the name to show.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the media type.
    #[must_use]
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self { mime_type: Some(mime_type.into()), ..self }
    }

    /// Sets the size.
    #[must_use]
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// Sets how the model gets it.
    #[must_use]
    pub fn kind(self, kind: AttachmentType) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// With `false`, passes the path alone: the file is neither opened nor copied.
    #[must_use]
    pub fn hydrate(self, hydrate: bool) -> Self {
        Self { hydrate: Some(hydrate), ..self }
    }
}

impl<P: AsRef<Path>> From<P> for Attachment {
    fn from(path: P) -> Self {
        Self::new(path.as_ref())
    }
}

open_enums! {
    /// How the model gets an attachment.
    pub enum AttachmentType {
        /// As a path, which it opens with its own tools.
        File = "file",
        /// As an image that it can see.
        Image = "image",
        /// As an image that the runtime took by URL.
        ImageUrl = "image-url",
    }
}

impl AttachmentType {
    /// An image if the media type or else the extension says so; otherwise a file.
    pub fn infer(path: impl AsRef<Path>, mime_type: Option<&str>) -> Self {
        let extension = path.as_ref().extension().unwrap_or_default();
        let is_image = mime_type.is_some_and(|mime| mime.to_lowercase().starts_with("image/"))
            || IMAGE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        if is_image { Self::Image } else { Self::File }
    }
}
