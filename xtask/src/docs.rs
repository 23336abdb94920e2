//! Compiles the Rust blocks of the README and the manual, in packages outside the workspace.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::workspace::{Workspace, cargo, run};

/// What a block of the manual may take for granted.
const PRELUDE: &str = "#![allow(unused)]
use ade_sdk::*;
use std::{path::PathBuf, time::Duration};
async fn token_for(key: &str, server: &str) -> String { String::new() }
fn draw(rows: &[transcript::Row]) {}
fn patch(changes: &[transcript::RowChange]) {}
fn main() {}
";
const GIVEN: &str = "ade: Ade, thread: Thread, options: OpenOptions, mock: ade_mock::Mock, \
                     downloads: PathBuf, music: PathBuf";

pub(crate) fn check(workspace: &Workspace) -> Result<()> {
    let path = |name| workspace.root.join("crates").join(name);
    let (sdk, mock) = (path("ade-sdk"), path("ade-mock"));
    let tokio = r#"tokio = { version = "1", features = ["macros", "rt-multi-thread"] }"#;

    let readme = blocks(&workspace.root.join("README.md"))?;
    let (_, program) = readme.first().context("the README has no Rust block")?;
    compile(workspace, "readme", &format!("ade-sdk.path = {sdk:?}\n{tokio}"), program)?;

    let mut manual = PRELUDE.to_owned();
    for page in fs::read_dir(workspace.root.join("docs"))? {
        let page = page?.path();
        let name = page.file_name().and_then(|name| name.to_str()?.strip_suffix(".md"));
        let Some(name) = name else { continue };
        for (line, code) in blocks(&page)? {
            let result = "Result<(), Box<dyn std::error::Error>>";
            writeln!(
                manual,
                "async fn {name}_line_{line}({GIVEN}) -> {result} {{\n{code}Ok(()) }}"
            )?;
        }
    }
    let dependencies = format!(
        "ade-sdk = {{ path = {sdk:?}, features = [\"tools\", \"bridge\", \"ai-sdk\"] }}\n\
         ade-mock.path = {mock:?}\n\
         serde = {{ version = \"1\", features = [\"derive\"] }}\n\
         serde_json = \"1\"\n{tokio}"
    );
    compile(workspace, "manual", &dependencies, &manual)
}

/// The blocks that are marked `rust` and nothing else, with their line numbers.
fn blocks(page: &Path) -> Result<Vec<(usize, String)>> {
    let text = fs::read_to_string(page)?;
    let (mut lines, mut blocks) = (text.lines().zip(1..), Vec::new());
    while let Some((_, start)) = lines.find(|(line, _)| *line == "```rust") {
        let code = lines.by_ref().take_while(|(line, _)| *line != "```");
        blocks.push((start, code.flat_map(|(line, _)| [line, "\n"]).collect()));
    }
    Ok(blocks)
}

fn compile(workspace: &Workspace, name: &str, dependencies: &str, source: &str) -> Result<()> {
    let folder = workspace.target.join("check-docs").join(name);
    fs::create_dir_all(folder.join("src"))?;
    let package = format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n[workspace]");
    // The workspace's profile and lock file, so that what it has compiled serves here too.
    let profile = "[profile.dev.package.\"*\"]\ndebug = false";
    let manifest = format!("{package}\n{profile}\n[dependencies]\n{dependencies}\n");
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::copy(workspace.root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    fs::write(folder.join("src/main.rs"), source)?;
    run(cargo().current_dir(folder).args(["check", "--target-dir"]).arg(&workspace.target))
}
