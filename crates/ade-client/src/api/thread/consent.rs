//! What a person has allowed a thread for good.

use ade_protocol::ToolUse;

use super::Thread;
use crate::Result;
use crate::setup::with_allowances;

impl Thread {
    /// The calls that were answered with [`AcceptAlways`](ade_protocol::input::Decision::AcceptAlways),
    /// oldest first. The very same call of this thread is not asked about again.
    pub async fn always_allowed(&self) -> Result<Vec<ToolUse>> {
        self.conversation.check_open()?;
        with_allowances(&self.conversation.thread, |all| all.list()).await
    }

    /// Takes one of those back, so that it is asked about again. `false` if it was not among them.
    pub async fn revoke(&self, tool_use: &ToolUse) -> Result<bool> {
        self.conversation.check_open()?;
        let tool_use = tool_use.clone();
        with_allowances(&self.conversation.thread, move |all| all.set(&tool_use, false)).await
    }
}
