//! The sandbox has what the suite needs, and the demo runs in it.

use ade_e2e::{Agent, Backends, Lab, Scenario, skip};
use anyhow::{Result, ensure};
use tokio::process::Command;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let codex = &[Agent::Codex];
    vec![
        Scenario::new(Backends::CURRENT.only(codex), chromium_runs_a_page),
        Scenario::new(Backends::CURRENT.only(codex), the_demo_runs),
        Scenario::new(Backends::REAL.only(codex), the_demo_runs),
    ]
}

async fn output(command: &mut Command) -> Result<String> {
    let output = command.kill_on_drop(true).output().await?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "it failed ({}): {errors}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

async fn chromium_runs_a_page(lab: Lab) -> Result<()> {
    let Some(mut chromium) = lab.chromium() else { return skip("there is no Chromium on PATH") };
    let page = lab.dir().join("page.html");
    std::fs::write(&page, "<body><script>document.body.append(`sum ${40 + 2}`)</script>")?;
    let dom = output(chromium.arg("--dump-dom").arg(format!("file://{}", page.display()))).await?;
    assert!(dom.contains("sum 42"), "{dom}");
    Ok(())
}

async fn the_demo_runs(lab: Lab) -> Result<()> {
    let mut demo = Command::new(lab.site().target().join("debug/ade-demo"));
    let shown = output(demo.args((!lab.backend().is_real()).then_some("--mock"))).await?;
    assert!(shown.contains("scripted") && shown.contains("Earlier: "), "{shown}");
    Ok(())
}
