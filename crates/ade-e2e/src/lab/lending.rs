//! A started runtime that scenarios borrow in turn, since a start costs more than most of them.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use ade_sdk::Ade;
use anyhow::Result;
use tokio::runtime::Runtime;

use super::{Ground, Lab};
use crate::model::Model;
use crate::{Backend, Site};

const LIMIT: Duration = Duration::from_secs(120);

/// Owns the runtime, and the port on which each borrower plays the model.
pub(crate) struct Lender {
    owner: Ade,
    ground: Ground,
    model_port: TcpListener,
    tokio: Runtime,
}

impl Lender {
    pub(crate) fn start(backend: Backend) -> Result<Self> {
        let (tokio, (model_port, url)) = (Runtime::new()?, Model::listen()?);
        let ground = in_time(&tokio, Ground::prepare(&Site::current()?, backend, &url))?;
        let owner = in_time(&tokio, async { Ok(ground.builder().start().await?) })?;
        Ok(Self { owner, ground, model_port, tokio })
    }

    /// Gives a process what [`Lab::borrow`] needs: the loan as an argument, and the port as its input.
    pub(crate) fn lend_to(&self, borrower: &mut Command) -> Result<()> {
        borrower.arg(serde_json::to_string(&self.ground)?);
        borrower.stdin(port_as_input(self.model_port.try_clone()?)?);
        Ok(())
    }

    /// Deletes the last borrower's threads and files, and drops its late requests to the model.
    pub(crate) fn tidy(&self) -> Result<()> {
        in_time(&self.tokio, async {
            for key in self.owner.threads().list().await?.into_iter().filter_map(|row| row.key) {
                self.owner.threads().delete(&key).await?;
            }
            self.model_port.set_nonblocking(true)?;
            while self.model_port.accept().is_ok() {}
            self.ground.clear()
        })
    }

    /// Fails if any borrower has left a process behind.
    pub(crate) fn stop(self) -> Result<()> {
        in_time(&self.tokio, async {
            self.owner.dispose().await?;
            self.ground.no_process_left().await
        })
    }
}

impl Lab {
    pub(crate) fn borrow(backend: Backend, loan: &str) -> Result<Self> {
        let model = Model::serve(input_as_port()?)?;
        Ok(Self::on(serde_json::from_str(loan)?, backend, Site::current()?, model))
    }
}

fn in_time<T>(tokio: &Runtime, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio.block_on(async { tokio::time::timeout(LIMIT, work).await? })
}

fn port_as_input(port: TcpListener) -> Result<Stdio> {
    cfg_select! {
        unix => Ok(std::os::fd::OwnedFd::from(port).into()),
        _ => anyhow::bail!("only Unix can lend {port:?}"),
    }
}

fn input_as_port() -> Result<TcpListener> {
    cfg_select! {
        unix => Ok(std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned()?.into()),
        _ => anyhow::bail!("only Unix can borrow a port"),
    }
}
