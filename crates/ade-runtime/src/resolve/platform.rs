//! The platforms that the runtime is released for, in Node's names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub(crate) const OS: &str = if cfg!(windows) {
    "win32"
} else if cfg!(target_os = "macos") {
    "darwin"
} else {
    std::env::consts::OS
};

pub(crate) const ARCH: &str = if cfg!(target_arch = "x86_64") {
    "x64"
} else if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    std::env::consts::ARCH
};

/// This machine's release target, if there is one.
pub(crate) fn target() -> Option<&'static str> {
    ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64", "win32-x64"]
        .into_iter()
        .find(|target| target.split_once('-') == Some((OS, ARCH)))
}

pub(crate) fn binary_name(os: &str) -> &'static str {
    if os == "win32" { "ade.exe" } else { "ade" }
}

/// The files that a shell would try for `program`.
pub(super) fn spellings(os: &str, program: &Path, pathext: Option<&OsStr>) -> Vec<PathBuf> {
    if os != "win32" || program.extension().is_some() {
        return vec![program.to_owned()];
    }
    let list = pathext.and_then(OsStr::to_str).filter(|list| !list.trim().is_empty());
    list.unwrap_or(".COM;.EXE;.BAT;.CMD")
        .split(';')
        .filter_map(|extension| extension.trim().strip_prefix('.'))
        .filter(|extension| !extension.contains(['/', '\\']))
        .map(|extension| program.with_extension(extension.to_lowercase()))
        .collect()
}

pub(super) fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    if rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_err() {
        return false;
    }
    path.is_file()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_tries_each_extension_in_order() {
        let tried = |os, name: &str, list: Option<&str>| {
            let paths = spellings(os, name.as_ref(), list.map(OsStr::new));
            paths.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(tried("win32", "ade", None), "ade.com ade.exe ade.bat ade.cmd");
        assert_eq!(tried("win32", "ade", Some(".CMD; .EXE;;")), "ade.cmd ade.exe");
        assert_eq!(tried("win32", "ade.cmd", None), "ade.cmd");
        assert_eq!(tried("linux", "ade", Some(".EXE")), "ade");
    }
}
