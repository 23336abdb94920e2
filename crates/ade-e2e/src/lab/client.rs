//! A client on the lab's runtime.

use std::sync::atomic::Ordering;

use ade_sdk::{Ade, AdeBuilder, OpenOptions, Provider, Result, Thread};
use tokio::process::Command;

use super::Lab;

impl Lab {
    /// A builder with the lab's home, runtime and variables, and nothing of the process's own.
    ///
    /// # Panics
    ///
    /// At a second call on a shared runtime, where what looks like a restart would be none.
    pub fn builder(&self) -> AdeBuilder {
        let is_second = self.0.has_client.swap(true, Ordering::Relaxed);
        assert!(
            !(is_second && self.0.ground.is_borrowed()),
            "this scenario cannot share a runtime"
        );
        self.0.ground.builder()
    }

    /// Options with the lab's provider and model.
    pub fn options(&self) -> OpenOptions {
        OpenOptions::new().model(Provider::from(self.provider()), self.model_id())
    }

    /// Starts a client, and opens `key` on the lab's model.
    pub async fn open(&self, key: &str) -> Result<(Ade, Thread)> {
        let ade = self.builder().start().await?;
        let thread = ade.threads().open(key, self.options()).await?;
        Ok((ade, thread))
    }

    /// `ade-chat serve` on the lab's home, runtime and variables. Port 0 is any free one.
    pub fn serve(&self, port: u16) -> anyhow::Result<Command> {
        let mut chat = Command::new(self.site().ade_chat()?);
        chat.env_clear().envs(self.env()).kill_on_drop(true);
        chat.arg("--home").arg(self.home()).arg("--runtime").arg(self.runtime());
        // A client keeps its own `ADE_*` variables from the runtime.
        for (name, value) in self.env().iter().filter(|(name, _)| name.starts_with("ADE_")) {
            chat.arg(format!("--env={name}={value}"));
        }
        chat.args(["serve", "--port", &port.to_string()]);
        Ok(chat)
    }
}
