//! Each platform's rules as functions of text, so that all of them are tested on any one.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Linux,
    Mac,
    Windows,
}

impl Style {
    pub(crate) const HOST: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::Mac
    } else {
        Self::Linux
    };

    /// Drops the `\\?\` prefix, which the runtime never writes.
    pub(crate) fn plain(self, path: &str) -> String {
        match path.strip_prefix(r"\\?\") {
            Some(rest) if self == Self::Windows => match rest.strip_prefix(r"UNC\") {
                Some(share) => format!(r"\\{share}"),
                None => rest.to_owned(),
            },
            _ => path.to_owned(),
        }
    }

    /// Whether an absolute, cleaned path is `/`, a drive or a bare share.
    pub(crate) fn is_root(self, path: &str) -> bool {
        let root_parts = match self {
            Self::Windows if self.plain(path).replace('/', r"\").starts_with(r"\\") => 2,
            Self::Windows => 1,
            Self::Linux | Self::Mac => 0,
        };
        self.parts(path).len() <= root_parts
    }

    pub(crate) fn same(self, a: &str, b: &str) -> bool {
        self.parts(a) == self.parts(b)
    }

    /// Whether `path` is `dir` or lies below it.
    pub(crate) fn within(self, path: &str, dir: &str) -> bool {
        self.parts(path).starts_with(&self.parts(dir))
    }

    fn parts(self, path: &str) -> Vec<String> {
        self.plain(path)
            .split(|c| c == '/' || (c == '\\' && self == Self::Windows))
            .filter(|part| !part.is_empty())
            .map(|part| match self {
                Self::Linux => part.to_owned(),
                Self::Mac | Self::Windows => part.to_lowercase(),
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Style::{Linux, Mac, Windows};

    #[test]
    fn windows_roots_are_drives_and_bare_shares() {
        for root in [r"C:\", "c:/", r"\\host", r"\\host\share\", "//host/share"] {
            assert!(Windows.is_root(root), "{root}");
        }
        for root in [r"\\?\D:\", r"\\?\UNC\host\share"] {
            assert!(Windows.is_root(root), "{root}");
        }
        for dir in [r"C:\a", r"\\host\share\a", r"\\?\C:\a", r"\\?\UNC\h\s\a"] {
            assert!(!Windows.is_root(dir), "{dir}");
        }
    }

    #[test]
    fn posix_has_one_root() {
        assert!(Linux.is_root("/") && Mac.is_root("//"));
        assert!(!Linux.is_root("/a") && !Linux.is_root("//host/share") && !Mac.is_root(r"/\"));
    }

    #[test]
    fn only_windows_drops_the_verbatim_prefix() {
        assert_eq!(Windows.plain(r"\\?\C:\Work"), r"C:\Work");
        assert_eq!(Windows.plain(r"\\?\UNC\host\s\a"), r"\\host\s\a");
        assert_eq!(Linux.plain(r"\\?\C:\Work"), r"\\?\C:\Work");
    }

    #[test]
    fn case_matters_only_on_linux() {
        assert!(Windows.same(r"C:\Users\Åsa", "c:/users/åsa/"));
        assert!(Mac.within("/Users/Me/App/x", "/users/me/app"));
        assert!(!Linux.same("/home/Me", "/home/me"));
    }

    #[test]
    fn containment_is_by_whole_parts() {
        assert!(Linux.within("/a/b", "/a/b") && Linux.within("/a/b/c", "/a/b"));
        assert!(!Linux.within("/a/bc", "/a/b") && !Linux.within(r"/a/b\c", "/a/b"));
        assert!(!Windows.within(r"D:\a\b", r"C:\a"));
    }
}
