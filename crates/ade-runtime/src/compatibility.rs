use semver::{Version, VersionReq};
use serde::Serialize;

/// The runtime versions that this build of the SDK supports in full, in npm's notation. A later
/// release may have another range.
pub const SUPPORTED_RUNTIME_RANGE: &str = ">=1.2.82 <2.0.0";

/// How a runtime's version compares with [`SUPPORTED_RUNTIME_RANGE`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Compatibility {
    /// Whether the version is in the range, or belongs to a development build.
    pub supported: bool,
    /// [`SUPPORTED_RUNTIME_RANGE`].
    pub range: &'static str,
    /// What the runtime reported.
    pub version: Option<String>,
    /// Why the version was not compared with the range, if it was not.
    pub note: Option<String>,
}

impl Compatibility {
    /// Judges the version from the handshake. A pre-release counts as its release.
    #[doc(hidden)]
    pub fn of(version: Option<&str>) -> Self {
        let version = version.map(str::trim).filter(|text| !text.is_empty());
        let (supported, note) = match version.map(release) {
            None => (true, Some("no version was reported, so this counts as a development build")),
            Some(Some(release)) if release == Version::new(0, 0, 0) => {
                (true, Some("version 0.0.0 counts as a development build"))
            }
            Some(Some(release)) => (in_range(&release), None),
            Some(None) => (false, Some("the version does not begin with three numbers")),
        };
        Self {
            supported,
            range: SUPPORTED_RUNTIME_RANGE,
            version: version.map(str::to_owned),
            note: note.map(str::to_owned),
        }
    }
}

fn release(text: &str) -> Option<Version> {
    let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let (major, minor) = (parts.next()?, parts.next()?);
    let patch = parts.next()?.split(|c: char| !c.is_ascii_digit()).next()?;
    Some(Version::new(major.parse().ok()?, minor.parse().ok()?, patch.parse().ok()?))
}

fn in_range(release: &Version) -> bool {
    // The range is published in npm's notation, where a space stands for Cargo's comma.
    VersionReq::parse(&SUPPORTED_RUNTIME_RANGE.replace(' ', ","))
        .is_ok_and(|range| range.matches(release))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_judged_by_their_three_numbers() {
        for (version, supported, noted) in [
            ("1.2.82", true, false),
            (" v1.10.0\n", true, false),
            ("1.2.82-alpha.1", true, false),
            ("1.2.82.4", true, false),
            ("1.2.77", false, false),
            ("2.0.0-rc.1", false, false),
            ("0.0.0", true, true),
            (" ", true, true),
            ("1.2", false, true),
            ("nightly", false, true),
        ] {
            let found = Compatibility::of(Some(version));
            assert_eq!((found.supported, found.note.is_some()), (supported, noted), "{version}");
        }
        assert_eq!(Compatibility::of(Some(" ")), Compatibility::of(None));
    }
}
