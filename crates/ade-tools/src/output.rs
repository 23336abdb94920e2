//! What a tool gives the model.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::model::ContentBlock;
use serde::Serialize;

/// A tool's result of text and images, in the order in which they are added.
///
/// ```
/// # use ade_tools::ToolOutput;
/// # fn draw() -> Vec<u8> { Vec::new() }
/// let output = ToolOutput::new().text("Sales by month").image(draw());
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct ToolOutput {
    parts: Vec<Part>,
}

#[derive(Clone, PartialEq, Eq)]
enum Part {
    Text(String),
    Image(Vec<u8>),
}

impl ToolOutput {
    /// The most bytes that the images of one result can have together. That is 5 MB in base64.
    pub const MAX_IMAGE_BYTES: usize = 3_750_000;
    /// The most images in one result.
    pub const MAX_IMAGES: usize = 10;

    /// A result with nothing in it yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds text.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.parts.push(Part::Text(text.into()));
        self
    }

    /// Adds the bytes of a PNG, JPEG, GIF or WebP file.
    ///
    /// With bytes of another kind, or beyond a limit, the model gets a tool error in place of the
    /// result.
    pub fn image(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.parts.push(Part::Image(bytes.into()));
        self
    }

    fn images(&self) -> impl Iterator<Item = &[u8]> {
        self.parts.iter().filter_map(|part| match part {
            Part::Image(bytes) => Some(bytes.as_slice()),
            Part::Text(_) => None,
        })
    }
}

/// It shows none of the content.
impl fmt::Debug for ToolOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolOutput").field("images", &self.images().count()).finish_non_exhaustive()
    }
}

/// What a tool can return: a [`ToolOutput`], or any `Serialize` value.
pub trait IntoToolOutput: Sealed {}

impl<T: Sealed> IntoToolOutput for T {}

/// A result in MCP's terms.
#[derive(Debug)]
pub struct Content(pub(crate) Vec<ContentBlock>);

pub trait Sealed {
    /// The error ends the sentence "the tool ran, but".
    fn into_content(self) -> Result<Content, String>;
}

impl<T: Serialize> Sealed for T {
    fn into_content(self) -> Result<Content, String> {
        // Not through `Value`, which would sort the fields.
        let text = serde_json::to_string(&self).and_then(|json| match json.starts_with('"') {
            true => serde_json::from_str(&json),
            false => Ok(json),
        });
        let text: String = text.map_err(|error| format!("its result is not JSON: {error}"))?;
        Ok(Content(vec![ContentBlock::text(text)]))
    }
}

/// An image that a model's API refuses stays in the conversation, and fails every later turn too.
impl Sealed for ToolOutput {
    fn into_content(self) -> Result<Content, String> {
        let (count, bytes) = (self.images().count(), self.images().map(<[_]>::len).sum::<usize>());
        if count > Self::MAX_IMAGES || bytes > Self::MAX_IMAGE_BYTES {
            let (most, most_bytes) = (Self::MAX_IMAGES, Self::MAX_IMAGE_BYTES);
            return Err(format!(
                "its images are too many or too large: {count} with {bytes} bytes, where the limit \
                 is {most} with {most_bytes}"
            ));
        }
        let block = |part| match part {
            Part::Text(text) => Ok(ContentBlock::text(text)),
            Part::Image(bytes) => {
                let kind = media_type(&bytes).ok_or("an image is not a PNG, JPEG, GIF or WebP")?;
                Ok(ContentBlock::image(BASE64_STANDARD.encode(bytes), kind))
            }
        };
        self.parts.into_iter().map(block).collect::<Result<_, String>>().map(Content)
    }
}

fn media_type(image: &[u8]) -> Option<&'static str> {
    match image {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
