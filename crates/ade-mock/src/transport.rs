//! A Unix socket or a Windows named pipe.

pub(crate) use platform::{Client, Listener, Server, connect, endpoint_in, remove};

#[cfg(unix)]
mod platform {
    use std::io;
    use std::os::unix::fs::FileTypeExt;
    use std::path::{Path, PathBuf};

    use tokio::net::{UnixListener, UnixStream};

    pub(crate) type Client = UnixStream;
    pub(crate) type Server = UnixStream;

    pub(crate) struct Listener(UnixListener);

    impl Listener {
        /// Takes over a dead socket file, but not one that answers.
        pub(crate) fn bind(endpoint: &Path) -> io::Result<Self> {
            if std::os::unix::net::UnixStream::connect(endpoint).is_ok() {
                return Err(io::Error::new(
                    io::ErrorKind::AddrInUse,
                    "ADE brain socket is already in use.",
                ));
            }
            if let Some(folder) = endpoint.parent() {
                std::fs::create_dir_all(folder)?;
            }
            remove(endpoint)?;
            UnixListener::bind(endpoint).map(Self)
        }

        pub(crate) async fn accept(&mut self) -> io::Result<Server> {
            Ok(self.0.accept().await?.0)
        }
    }

    pub(crate) async fn connect(endpoint: &Path) -> io::Result<Client> {
        UnixStream::connect(endpoint).await
    }

    pub(crate) fn endpoint_in(folder: &Path) -> PathBuf {
        folder.join("ade.sock")
    }

    pub(crate) fn remove(endpoint: &Path) -> io::Result<()> {
        match endpoint.symlink_metadata() {
            Ok(file) if file.file_type().is_socket() => std::fs::remove_file(endpoint),
            _ => Ok(()),
        }
    }
}

#[cfg(windows)]
mod platform {
    use std::io;
    use std::path::{Path, PathBuf};
    use std::time::Duration;

    use tokio::net::windows::named_pipe::{
        ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions,
    };

    const ERROR_PIPE_BUSY: i32 = 231;

    pub(crate) type Client = NamedPipeClient;
    pub(crate) type Server = NamedPipeServer;

    pub(crate) struct Listener {
        endpoint: PathBuf,
        next: NamedPipeServer,
    }

    impl Listener {
        /// Does not insist on the first instance: control connections outlive a refusal.
        pub(crate) fn bind(endpoint: &Path) -> io::Result<Self> {
            if ClientOptions::new().open(endpoint).is_ok() {
                return Err(io::Error::new(
                    io::ErrorKind::AddrInUse,
                    "ADE brain socket is already in use.",
                ));
            }
            Ok(Self { endpoint: endpoint.into(), next: ServerOptions::new().create(endpoint)? })
        }

        pub(crate) async fn accept(&mut self) -> io::Result<Server> {
            self.next.connect().await?;
            Ok(std::mem::replace(&mut self.next, ServerOptions::new().create(&self.endpoint)?))
        }
    }

    pub(crate) async fn connect(endpoint: &Path) -> io::Result<Client> {
        for _ in 0..100 {
            match ClientOptions::new().open(endpoint) {
                Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                outcome => return outcome,
            }
        }
        Err(io::Error::from_raw_os_error(ERROR_PIPE_BUSY))
    }

    pub(crate) fn endpoint_in(_folder: &Path) -> PathBuf {
        format!(r"\\.\pipe\ade-mock-{}", uuid::Uuid::new_v4()).into()
    }

    pub(crate) fn remove(_endpoint: &Path) -> io::Result<()> {
        Ok(())
    }
}
