//! A turn that has several messages.

use ade_e2e::{Backends, Lab, Scenario};
use ade_sdk::Permissions;
use anyhow::Result;
use futures_util::StreamExt;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(Backends::ALL, a_tool_call_parts_two_messages).shares_runtime()]
}

async fn a_tool_call_parts_two_messages(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let options = lab.options().permissions(Permissions::AlwaysAllow);
    let thread = ade.threads().open("a", options).await?;
    lab.reply_around_call("Where", "I will look that up.", "## Result").await?;
    let turn = thread.send("Where is it?").await?;
    let streamed: String = turn.text().collect().await;
    let reply = turn.finish().await?;
    assert_eq!(reply.text, "I will look that up.\n\n## Result");
    assert_eq!((streamed, &*reply.last_message), (reply.text, "## Result"));

    lab.reply_around_call("How many", "1", "2").await?;
    assert_eq!(thread.ask::<u32>("How many?").await?, 2);
    Ok(ade.dispose().await?)
}
