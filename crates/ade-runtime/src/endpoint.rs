//! Where a home's runtime listens. Every client, in any language, has to derive the same place.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use ade_paths::Home;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

use crate::{Error, Result};

/// A connection to the runtime.
#[cfg(unix)]
pub type Stream = tokio::net::UnixStream;
/// A connection to the runtime.
#[cfg(windows)]
pub type Stream = tokio::net::windows::named_pipe::NamedPipeClient;

/// How long a listener may be too busy to take a connection.
const BUSY_LIMIT: Duration = Duration::from_secs(10);

/// A Unix socket, or a named pipe on Windows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint(PathBuf);

impl Endpoint {
    /// The endpoint of `home`'s runtime. Does not touch the file system.
    ///
    /// # Errors
    ///
    /// `invalid_option` when both the home and the temporary directory are too long for a socket.
    pub fn for_home(home: &Home) -> Result<Self> {
        let var = |name: &str| std::env::var(name).ok();
        #[cfg(unix)]
        let path = socket_path(home.as_str(), rustix::process::getuid().as_raw(), var)?;
        #[cfg(windows)]
        let path = pipe_name(home.as_str(), var);
        Ok(Self::at(path))
    }

    /// The socket or pipe at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The socket's path or the pipe's name.
    pub fn as_path(&self) -> &Path {
        &self.0
    }

    /// Connects once. Only a listener that is too busy to accept is waited for, up to 10 s.
    ///
    /// # Errors
    ///
    /// `connect_failed`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves nothing behind.
    pub async fn connect(&self) -> Result<Stream> {
        self.open().await.map_err(|cause| self.unreachable(cause))
    }

    /// A connection, or `None` if nothing listens.
    pub(crate) async fn answer(&self) -> Result<Option<Stream>> {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};
        match self.open().await {
            Ok(stream) => Ok(Some(stream)),
            Err(cause) => match cause.kind() {
                NotFound | ConnectionRefused | ConnectionReset | BrokenPipe => Ok(None),
                _ => Err(self.unreachable(cause)),
            },
        }
    }

    async fn open(&self) -> io::Result<Stream> {
        const ERROR_PIPE_BUSY: i32 = 231;
        let busy = |cause: &io::Error| {
            cause.kind() == io::ErrorKind::WouldBlock
                || (cfg!(windows) && cause.raw_os_error() == Some(ERROR_PIPE_BUSY))
        };
        let deadline = Instant::now() + BUSY_LIMIT;
        loop {
            #[cfg(unix)]
            let attempt = Stream::connect(&self.0).await;
            #[cfg(windows)]
            let attempt = tokio::net::windows::named_pipe::ClientOptions::new().open(&self.0);
            match attempt {
                Err(cause) if busy(&cause) && Instant::now() < deadline => {
                    sleep(Duration::from_millis(10)).await;
                }
                attempt => return attempt,
            }
        }
    }

    fn unreachable(&self, cause: io::Error) -> Error {
        Error::Connect { endpoint: self.clone(), cause }
    }

    /// Makes the socket's directory private. In a shared temporary directory, another user could
    /// otherwise pose as the runtime.
    pub(crate) fn secure(&self) -> Result<()> {
        #[cfg(unix)]
        if let Some(dir) = self.0.parent() {
            private_dir(dir).map_err(|cause| Error::SocketDir { path: dir.to_owned(), cause })?;
        }
        Ok(())
    }

    /// Removes a socket that is known not to answer. Any other kind of file is left alone.
    pub(crate) fn remove_dead_socket(&self) -> Result<()> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::FileTypeExt;
            if self.0.symlink_metadata().is_ok_and(|found| found.file_type().is_socket()) {
                crate::files::remove(&self.0).map_err(Error::home_file("remove", &self.0))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

#[cfg(unix)]
fn private_dir(dir: &Path) -> io::Result<()> {
    use std::fs;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};

    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    if dir.symlink_metadata()?.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    if dir.metadata()?.mode() & 0o077 != 0 {
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}

#[cfg(any(unix, test))]
fn socket_path(home: &str, uid: u32, var: impl Fn(&str) -> Option<String>) -> Result<String> {
    const LONGEST_IN_HOME: usize = 100;
    // The runtime cuts a longer path short without a word.
    const LONGEST: usize = if cfg!(target_os = "linux") { 107 } else { 103 };

    let in_home = format!("{home}/sock/ade.sock");
    if in_home.len() <= LONGEST_IN_HOME {
        return Ok(in_home);
    }
    // Node's rule for the temporary directory, which is not that of `std::env::temp_dir`.
    let (name, tmp) = ["TMPDIR", "TMP", "TEMP"]
        .into_iter()
        .find_map(|name| Some((name, var(name).filter(|dir| !dir.is_empty())?)))
        .unwrap_or(("TMPDIR", "/tmp".to_owned()));
    let path = format!("{}/ade-sdk-{uid}/{}.sock", tmp.trim_end_matches('/'), id(home));
    if path.len() > LONGEST {
        return Err(Error::InvalidOption(format!(
            "the home is too long to hold the runtime's socket, and so is {name}: {path} has {} \
             bytes and the limit is {LONGEST}; shorten the home or {name}",
            path.len()
        )));
    }
    Ok(path)
}

#[cfg(any(windows, test))]
fn pipe_name(home: &str, var: impl Fn(&str) -> Option<String>) -> String {
    let part = |name| var(name).unwrap_or_default().trim().to_owned();
    let (home, domain, user) = (home.replace('/', r"\"), part("USERDOMAIN"), part("USERNAME"));
    format!(r"\\.\pipe\ade-sdk-{}", id(&format!("{home}\n{domain}\\{user}").to_lowercase()))
}

fn id(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vars(pairs: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        |name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
    }

    #[test]
    fn the_socket_stays_in_the_home_up_to_100_bytes() {
        let in_home = |home: String| socket_path(&home, 7, vars(&[])).unwrap().starts_with(&home);
        assert!(in_home(format!("/{}", "a".repeat(85))));
        assert!(!in_home(format!("/{}", "a".repeat(86))));
        assert!(!in_home(format!("/{}", "é".repeat(43))));
    }

    #[test]
    fn a_long_home_uses_the_temporary_directory_as_node_finds_it() {
        let home = format!("/srv/{}", "a".repeat(90));
        let path = |pairs| socket_path(&home, 501, vars(pairs));
        assert_eq!(path(&[]).unwrap(), "/tmp/ade-sdk-501/22620124a2a46c03fde58996.sock");
        let chosen = path(&[("TMPDIR", ""), ("TMP", "/t/"), ("TEMP", "/u")]).unwrap();
        assert!(chosen.starts_with("/t/ade-sdk-501/"));

        let refused = socket_path(&home, 501, vars(&[("TMPDIR", &home)])).unwrap_err();
        assert_eq!(refused.code(), "invalid_option");
        assert!(refused.to_string().contains("shorten the home or TMPDIR"));
    }

    #[test]
    fn the_pipe_name_matches_the_typescript_clients() {
        let user = vars(&[("USERDOMAIN", "CORP "), ("USERNAME", "Ada")]);
        assert_eq!(
            pipe_name(r"C:\Users\Ada\AppData\Roaming\MyApp/ade", user),
            r"\\.\pipe\ade-sdk-012d3aab7aae5a37838871c6"
        );
    }
}
