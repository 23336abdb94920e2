//! A test of an application's own code on a scripted model. It needs `ade-mock` as a
//! dev-dependency, and no runtime, key or network.
//!
//! ```text
//! cargo test -p ade-sdk --example scripted_test
//! ```

use ade_sdk::{Ade, Decision, OpenOptions, Provider, Result};

/// The code under test: an assistant that may do anything but delete.
pub async fn assist(ade: &Ade, task: &str) -> Result<String> {
    let options = OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5").on_request(
        |_, request| async move {
            let deletes = request.detail["command"].as_str().is_none_or(|it| it.contains("rm "));
            if deletes { Decision::Reject } else { Decision::Accept }
        },
    );
    let thread = ade.threads().open("assistant", options).await?;
    Ok(thread.send(task).await?.finish().await?.text)
}

#[tokio::test]
async fn it_builds_but_does_not_delete() -> Result<(), Box<dyn std::error::Error>> {
    use ade_mock::{Mock, Reply, Script};

    let run = |command| Reply::new().approval(command).if_refused(Reply::text("No.")).say("Done.");
    let mock =
        Mock::start(Script::new().on("build", run("make")).on("tidy", run("rm -r src"))).await?;
    let ade = Ade::builder(mock.home()).attach(mock.endpoint()).start().await?;

    assert_eq!(assist(&ade, "Please build it").await?, "Done.");
    assert_eq!(assist(&ade, "Please tidy up").await?, "No.");
    Ok(())
}
