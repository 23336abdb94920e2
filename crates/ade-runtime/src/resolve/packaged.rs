//! A runtime shipped inside an application.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{given_path, platform};
use crate::{Binary, Result, RuntimeSource};

/// Where [`resolve_packaged_runtime`] looks, and for which machine.
#[derive(Debug, Clone)]
#[must_use]
pub struct PackagedOptions {
    dir: PathBuf,
    platform: String,
    arch: String,
}

impl Default for PackagedOptions {
    fn default() -> Self {
        let (platform, arch) = (platform::OS.into(), platform::ARCH.into());
        Self { dir: "ade-runtime".into(), platform, arch }
    }
}

impl PackagedOptions {
    /// The folder `ade-runtime`, for this machine.
    pub fn new() -> Self {
        Self::default()
    }

    /// The runtime's folder within the resources.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = dir.into();
        self
    }

    /// `darwin`, `linux` or `win32`.
    pub fn platform(mut self, platform: impl Into<String>) -> Self {
        self.platform = platform.into();
        self
    }

    /// `arm64` or `x64`.
    pub fn arch(mut self, arch: impl Into<String>) -> Self {
        self.arch = arch.into();
        self
    }
}

/// A complete runtime in an application's resources.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PackagedRuntime {
    /// The executable.
    pub binary_path: PathBuf,
    /// Its native tree.
    pub runtime_root: PathBuf,
    /// The modules in that tree.
    pub runtime_node_modules: PathBuf,
}

/// Finds a runtime with the npm package's layout in an application's `resources`. Blocks briefly.
///
/// `None` means that this build has no runtime for this machine: there is no binary, or on macOS
/// it has no code for the architecture.
///
/// # Errors
///
/// `binary_not_found` if the binary was shipped without `native/node_modules`.
pub fn resolve_packaged_runtime(
    resources: impl AsRef<Path>,
    options: &PackagedOptions,
) -> Result<Option<PackagedRuntime>> {
    let Some(resources) = given_path(Some(resources.as_ref()))? else { return Ok(None) };
    let (dir, name) = (resources.join(&options.dir), platform::binary_name(&options.platform));
    let path = dir.join("bin").join(name);
    if !path.is_file() || (options.platform == "darwin" && lacks_code(&path, &options.arch)) {
        return Ok(None);
    }
    let binary = Binary::in_package(&dir, name, RuntimeSource::Packaged)?;
    Ok(binary.root.zip(binary.node_modules).map(|(runtime_root, runtime_node_modules)| {
        PackagedRuntime { binary_path: path, runtime_root, runtime_node_modules }
    }))
}

/// True only for a Mach-O file that certainly cannot run on `arch`.
fn lacks_code(binary: &Path, arch: &str) -> bool {
    let wanted = match arch {
        "x64" => 0x0100_0007,
        "arm64" => 0x0100_000C,
        _ => return false,
    };
    let mut header = Vec::new();
    File::open(binary).and_then(|file| file.take(4096).read_to_end(&mut header)).is_ok()
        && cpu_types(&header).is_some_and(|types| !types.contains(&wanted))
}

fn cpu_types(header: &[u8]) -> Option<Vec<u32>> {
    let word = |at: usize| Some(u32::from_be_bytes(*header.get(at..)?.first_chunk()?));
    let universal = |entry: usize| (0..word(4)? as usize).map(|n| word(8 + n * entry)).collect();
    match word(0)? {
        0xCAFE_BABE => universal(20),
        0xCAFE_BABF => universal(32),
        0xCFFA_EDFE => Some(vec![word(4)?.swap_bytes()]),
        0xFEED_FACF => Some(vec![word(4)?]),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::cpu_types;

    #[test]
    fn mach_o_headers_give_their_cpu_types() {
        let read = |words: &[u32]| {
            cpu_types(&words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>())
        };
        assert_eq!(read(&[0xCFFA_EDFE, 0x0C00_0001]), Some(vec![0x0100_000C]));
        assert_eq!(read(&[0xFEED_FACF, 7]), Some(vec![7]));
        assert_eq!(read(&[0xCAFE_BABE, 2, 7, 0, 0, 0, 0, 12]), Some(vec![7, 12]));
        assert_eq!(read(&[0xCAFE_BABF, 2, 7, 0, 0, 0, 0, 0, 0, 0, 12]), Some(vec![7, 12]));
        assert_eq!(read(&[0xCAFE_BABE, u32::MAX, 7]), None);
        assert_eq!(read(&[0x7F45_4C46, 7]), None);
    }
}
