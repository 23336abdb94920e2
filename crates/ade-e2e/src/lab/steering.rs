//! Telling the model what to do and asking what it saw, alike on the mock and the real runtime.

use std::sync::PoisonError;

use ade_mock::{Control, Cue, Reply, Script};
use anyhow::{Result, ensure};

use super::Lab;

impl Lab {
    /// Waits until a `{{hold}}` has begun.
    pub async fn wait_for_hold(&self) -> Result<()> {
        if self.backend().is_real() {
            self.model().wait_for_hold().await;
            return Ok(());
        }
        Ok(self.control().await?.wait_for_hold().await?)
    }

    /// Waits until a `{{hold}}` has begun, then lets all that are held go on.
    pub async fn release(&self) -> Result<()> {
        self.wait_for_hold().await?;
        if self.backend().is_real() {
            self.model().release();
        } else {
            self.control().await?.release().await?;
        }
        Ok(())
    }

    /// Gives these replies, one each, to the next messages that contain the text; the last reply
    /// repeats. `""` fits every message, a reply that holds a cue is played, and the rule added
    /// first wins.
    ///
    /// A mock begins every sequence again when it restarts or its script changes.
    pub async fn reply_to(&self, text: &str, replies: &[&str]) -> Result<()> {
        if self.backend().is_real() {
            self.model().reply_to(text, replies);
            return Ok(());
        }
        let add = |script: Script, (index, &reply): (usize, &&str)| {
            let reply = Cue::find(reply).map_or(Reply::text(reply), |_| Reply::new().cue(reply));
            if index + 1 < replies.len() {
                script.once(text, reply)
            } else {
                script.on(text, reply)
            }
        };
        self.script(|script| replies.iter().enumerate().fold(script, add)).await
    }

    /// Each message that has reached the model, from any thread, oldest first.
    ///
    /// A mock must be running to tell. A real provider that retries a request repeats its message.
    pub async fn messages_seen_by_model(&self) -> Result<Vec<String>> {
        if self.backend().is_real() {
            return Ok(self.model().messages());
        }
        let messages = self.control().await?.messages().await?;
        Ok(messages.into_iter().map(|message| message.text).collect())
    }

    /// Answers a message that contains `text` with `before`, a tool call, and then `after`.
    pub async fn reply_around_call(&self, text: &str, before: &str, after: &str) -> Result<()> {
        if self.backend().is_real() {
            self.model().reply_around_call(text, before, after);
            return Ok(());
        }
        self.script(|script| script.on(text, Reply::text(before).shell("pwd", "/").say(after)))
            .await
    }

    /// Changes the mock's script, for the mock that runs and for those started later.
    pub async fn script(&self, change: impl FnOnce(Script) -> Script) -> Result<()> {
        ensure!(!self.backend().is_real(), "only a mock has a script");
        let script = {
            let mut script = self.0.script.lock().unwrap_or_else(PoisonError::into_inner);
            *script = change(script.clone());
            script.clone()
        };
        // Replaced whole, since a restarting mock may read it at any moment.
        let draft = self.dir().join("script.draft");
        script.save(&draft)?;
        std::fs::rename(draft, self.dir().join(super::SCRIPT_FILE))?;
        let offer = async || anyhow::Ok(self.control().await?.set_script(script.clone()).await?);
        // One that is starting takes no call yet, and its old script may end it before it does.
        while self.runtime_process().is_ok()
            && let Err(error) = offer().await
        {
            tracing::debug!("the mock does not take its script yet: {error:#}");
            tokio::time::sleep(super::POLL).await;
        }
        Ok(())
    }

    /// The controls of the mock that runs.
    pub async fn control(&self) -> Result<Control> {
        ensure!(!self.backend().is_real(), "only a mock has controls");
        Ok(Control::connect(self.socket()?).await?)
    }
}
