//! The system's programs that lie outside the system's own folders, which a build needs.

use std::path::{Path, PathBuf};

use crate::Variables;
use crate::disk::{name_of, real};
use crate::variables::Lookup;

/// What the programs of a `bin` or `shims` folder keep beside it. Never `share` or `etc`, which in
/// a user's home hold other programs' data.
const BESIDE_PROGRAMS: &str =
    "lib lib64 libexec include pyvenv.cfg versions installs Cellar opt pkg src go.env conf";
const ROOTS: [&str; 3] = ["GOROOT", "JAVA_HOME", "VIRTUAL_ENV"];
const CERTIFICATES: [&str; 3] = ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"];

/// The folders on `PATH` and what their programs need, less any that holds or lies in `private`.
pub(crate) fn folders(variables: &Variables, private: &Path) -> Vec<PathBuf> {
    let mut found = variables.search_path();
    for programs in found.clone().iter().filter(|one| ["bin", "shims"].contains(&name_of(one))) {
        let top = real(programs.parent().unwrap_or(programs));
        // Beside `~/bin` are the user's own projects.
        if top != real(&variables.user_home()) && top.parent().is_some() {
            found.extend(BESIDE_PROGRAMS.split(' ').map(|name| top.join(name)));
        }
    }
    // Cargo's folder also holds its credentials.
    let cargo = variables.folder("CARGO_HOME", ".cargo");
    found.extend(["bin", "registry", "git"].map(|name| cargo.join(name)));
    found.push(variables.folder("RUSTUP_HOME", ".rustup"));
    found.push(variables.folder("GOPATH", "go").join("pkg/mod"));
    found.extend(ROOTS.iter().chain(&CERTIFICATES).filter_map(|name| variables.path(name)));

    let (user, private) = (real(&variables.user_home()), real(private));
    found.retain(|path| {
        let path = real(path);
        path.is_absolute()
            && path.exists()
            && !(user.starts_with(&path)
                || private.starts_with(&path)
                || path.starts_with(&private))
    });
    found
}

/// What Codex needs to start itself again inside its sandbox: its file, or its whole package.
pub(crate) fn package_of(program: &Path) -> PathBuf {
    let program = real(program);
    match program.ancestors().nth(2) {
        // npm puts the package with the binary beside the one with the script, or inside it.
        Some(top) if top.ends_with("@openai/codex") => top.parent().unwrap_or(top).to_owned(),
        Some(top) if top.join("codex-package.json").exists() => top.to_owned(),
        _ => program,
    }
}
