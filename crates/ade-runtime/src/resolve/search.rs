//! The four steps that look on this machine. All of it blocks.

use std::env;
use std::path::{Path, PathBuf};

use ade_paths::Home;

use super::cache::Cache;
use super::platform::{self, OS};
use super::{Resolver, given_path};
use crate::{Binary, Environment, Error, Result, RuntimeSource};

pub(super) enum Search {
    Found(Binary),
    /// One line for each place that was tried.
    Missed(Vec<String>),
}

impl Resolver {
    pub(super) fn search(&self, home: &Home, environment: &Environment) -> Result<Search> {
        if let Some(path) = given_path(self.runtime.as_deref())? {
            return self.pinned(path, environment).map(Search::Found);
        }
        if self.root.is_some() || self.node_modules.is_some() {
            tracing::warn!("the runtime root and node modules are ignored: no runtime is pinned");
        }
        let mut looked = vec!["a pinned runtime (none was given)".to_owned()];
        if let Some(target) = platform::target() {
            if let Some(binary) = self.installed_package(target, &mut looked)? {
                return Ok(Search::Found(binary));
            }
            match Cache::of(home, target).find(self.checked_channel()?) {
                Ok(binary) => return Ok(Search::Found(binary)),
                Err(miss) => looked.push(miss),
            }
        }
        Ok(on_path(environment, &mut looked).map_or(Search::Missed(looked), Search::Found))
    }

    fn pinned(&self, path: PathBuf, environment: &Environment) -> Result<Binary> {
        let source = if self.packaged { RuntimeSource::Packaged } else { RuntimeSource::Explicit };
        let mut binary = if path.is_dir() {
            Binary::in_package(&path, platform::binary_name(OS), source)?
        } else {
            let spellings =
                platform::spellings(OS, &path, environment.child_var("PATHEXT").as_deref());
            let remedy = "give the path of an `ade` binary or of a runtime package's folder";
            let file = spellings.into_iter().find(|file| file.is_file());
            Binary::at(file.ok_or(Error::NotFound { what: "the runtime", path, remedy })?, source)
        };

        let root = given_path(self.root.as_deref())?;
        let modules = given_path(self.node_modules.as_deref())?
            .or_else(|| Some(root.as_ref()?.join("node_modules")));
        if let Some(modules) = modules {
            let root = root.unwrap_or_else(|| modules.parent().unwrap_or(&modules).to_owned());
            binary.root = Some(existing("the runtime root", root)?);
            binary.node_modules = Some(existing("the runtime's module folder", modules)?);
        }
        Ok(binary)
    }

    /// Node's rule: `node_modules` in the start directory and in each directory above it.
    fn installed_package(&self, target: &str, looked: &mut Vec<String>) -> Result<Option<Binary>> {
        // Never the current folder, which can be a stranger's checkout.
        let beside_exe = || Some(env::current_exe().ok()?.parent()?.to_owned());
        let Some(start) = given_path(self.search_from.as_deref())?.or_else(beside_exe) else {
            return Ok(None);
        };
        let package = Path::new("node_modules").join("@ade-dev").join(format!("runtime-{target}"));
        let mut places = start.ancestors().map(|dir| dir.join(&package));
        if let Some(dir) = places.find(|dir| dir.join("package.json").is_file()) {
            let name = platform::binary_name(OS);
            return Binary::in_package(&dir, name, RuntimeSource::BundledPackage).map(Some);
        }
        looked.push(format!("{} in {} and above", package.display(), start.display()));
        Ok(None)
    }
}

fn existing(what: &'static str, path: PathBuf) -> Result<PathBuf> {
    let remedy = "point the option at the runtime package's `native` tree, or leave it out";
    if path.is_dir() { Ok(path) } else { Err(Error::NotFound { what, path, remedy }) }
}

fn on_path(environment: &Environment, looked: &mut Vec<String>) -> Option<Binary> {
    let list = environment.child_var("PATH").unwrap_or_default();
    let pathext = environment.child_var("PATHEXT");
    let shown = if list.is_empty() { "which is empty".into() } else { list.to_string_lossy() };
    looked.push(format!("`ade` on PATH ({shown})"));
    env::split_paths(&list)
        .filter(|dir| Path::new(dir.to_string_lossy().trim()).is_absolute())
        .filter_map(|dir| given_path(Some(&dir)).ok().flatten())
        .flat_map(|dir| platform::spellings(OS, &dir.join("ade"), pathext.as_deref()))
        .find(|file| platform::is_executable(file))
        .map(|file| Binary::at(file, RuntimeSource::Path))
}
