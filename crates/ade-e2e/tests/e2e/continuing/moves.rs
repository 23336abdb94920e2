//! A home at another path.

use std::fs;
use std::path::Path;

use ade_e2e::{Lab, Scenario};
use ade_sdk::event::ContinuationReason::Moved;
use ade_sdk::{Ade, Decision};
use anyhow::Result;

use super::{WHOAMI, export, messages, new_user_home, reasons, recall, whoami};
use crate::safety::support::{files_with, shell};
use crate::support::{REAL, say};
use crate::threads::support::folder;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(REAL, a_copy_works_beside_its_original)]
}

/// A client of the home, for a user who has only Codex's settings.
async fn start_at(lab: &Lab, home: &Path) -> Result<Ade> {
    let user = lab.dir().join("other-user");
    new_user_home(lab, &user).await?;
    let builder = Ade::builder(home).runtime(lab.runtime()).env_clear().envs(lab.env());
    Ok(builder.env("HOME", user).start().await?)
}

async fn a_copy_works_beside_its_original(lab: Lab) -> Result<()> {
    let options = || lab.options().tool(whoami()).on_request(async |_, _| Decision::Accept);
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", options().title("Notes")).await?;
    shell(&thread, "echo kept > note").await?;
    say(&ade.threads().open("gone", lab.options()).await?, "zqgone").await?;
    ade.threads().archive("a").await?;
    let (before, spent) = (export(&ade, "a").await?, thread.usage());
    let created = ade.threads().get("a").await?.unwrap().started_at;
    ade.dispose().await?;
    let (elsewhere, original_note) = (folder(&lab, "elsewhere")?, thread.cwd().join("note"));
    let copy = elsewhere.join("home");
    super::copy(&lab.home(), &copy).await?;

    let ade = start_at(&lab, &copy).await?;
    assert_eq!(export(&ade, "a").await?, before);
    let thread = ade.threads().open("a", options()).await?;
    assert!(thread.usage() == spent && thread.cwd().starts_with(&copy));
    assert_eq!(thread.pending_approvals().await?, []);
    assert_eq!(recall(&thread).await?, ["{{shell echo kept > note}}"]);
    assert!(shell(&thread, "cat note; echo changed > note").await?.contains("kept"));
    assert!(say(&thread, WHOAMI).await?.contains("you are a"));
    let after = export(&ade, "a").await?;
    assert!(
        after.starts_with(&before) && reasons(&after) == [Moved] && messages(&after).len() == 4
    );

    ade.threads().delete("gone").await?;
    let [row] = &ade.threads().list().await?[..] else { panic!("one row is left") };
    assert!(row.archived && row.title.as_deref() == Some("Notes") && row.started_at == created);
    ade.dispose().await?;
    assert_eq!(files_with("zqgone", &elsewhere).await?, "");

    let (ade, original) = lab.open("a").await?;
    assert_eq!(fs::read_to_string(original_note)?, "kept\n");
    assert_eq!(recall(&original).await?, ["{{shell echo kept > note}}"]);
    assert_eq!(reasons(&export(&ade, "a").await?), []);
    Ok(ade.dispose().await?)
}
