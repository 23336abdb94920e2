//! Questions about a binary, for a health report. None of them fails: "not known" is `None`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::Serialize;

use crate::process::{Process, command, system32};
use crate::{Binary, Environment};

const VERSION_LIMIT: Duration = Duration::from_secs(20);
const SIGNATURE_LIMIT: Duration = Duration::from_secs(10);

/// What the operating system thinks of the runtime's code signature.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Signature {
    /// Whether the binary carries a signature.
    pub signed: bool,
    /// Who signed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authority: Option<String>,
    /// The verdict of Gatekeeper or Authenticode, if there is one.
    pub accepted: Option<bool>,
}

/// The last line of `--version`, such as `ade 1.2.77`. `None` on any failure, or after 20 s.
///
/// # Cancel safety
///
/// Dropping the future ends the process.
pub async fn probe_version(binary: &Binary, environment: &Environment) -> Option<String> {
    let vars = environment.for_binary(binary).ok()?;
    let mut version = command(&binary.path);
    // Without this, the binary may hand the question to another installation.
    version.arg("--version").env_clear().envs(vars).env("ADE_CLI_NO_DELEGATE", "1");
    let mut answer = ask(version, VERSION_LIMIT).await?;
    answer.stdout.pop().filter(|_| answer.success)
}

/// The binary's signature on macOS and Windows. `None` elsewhere, or if the system gave no answer.
///
/// # Cancel safety
///
/// Dropping the future ends the process.
pub async fn probe_signature(binary: &Binary) -> Option<Signature> {
    if cfg!(target_os = "macos") {
        let mut codesign = command("/usr/bin/codesign".as_ref());
        codesign.args(["-dv", "--verbose=2"]).arg(&binary.path);
        let mut signature = read_codesign(&ask(codesign, SIGNATURE_LIMIT).await?);
        if signature.signed {
            let mut spctl = command("/usr/sbin/spctl".as_ref());
            spctl.args(["--assess", "--type", "execute"]).arg(outermost_app(&binary.path));
            signature.accepted = ask(spctl, SIGNATURE_LIMIT).await.as_ref().and_then(read_spctl);
        }
        Some(signature)
    } else if cfg!(windows) {
        let mut powershell = command(&system32(r"WindowsPowerShell\v1.0\powershell.exe").ok()?);
        powershell.args(["-NoLogo", "-NoProfile", "-NonInteractive", "-Command"]).arg(
            "$s = Get-AuthenticodeSignature -LiteralPath $env:ADE_PROBED_BINARY; \
             'Status=' + $s.Status; 'Subject=' + $s.SignerCertificate.Subject",
        );
        // In a variable the path needs no quoting. PowerShell 7's module path hides the cmdlet.
        powershell.env("ADE_PROBED_BINARY", &binary.path).env_remove("PSModulePath");
        read_authenticode(&ask(powershell, SIGNATURE_LIMIT).await?)
    } else {
        None
    }
}

struct Answer {
    success: bool,
    stdout: Vec<String>,
    stderr: Vec<String>,
}

impl Answer {
    fn lines(&self) -> impl Iterator<Item = &String> {
        self.stderr.iter().chain(&self.stdout)
    }

    fn field(&self, prefix: &str) -> Option<&str> {
        self.lines().find_map(|line| line.strip_prefix(prefix)).filter(|value| !value.is_empty())
    }
}

async fn ask(command: Command, limit: Duration) -> Option<Answer> {
    let process = tokio::task::spawn_blocking(|| Process::spawn(command, None, drop))
        .await
        .ok()?
        .inspect_err(|error| tracing::debug!(%error, "could not run a probe"))
        .ok()?;
    let exit = tokio::time::timeout(limit, process.exited()).await;
    process.stop(Duration::ZERO);
    process.finished().await;
    Some(Answer {
        success: exit.ok()?.code == Some(0),
        stdout: process.stdout().lines(),
        stderr: process.stderr().lines(),
    })
}

fn read_codesign(answer: &Answer) -> Signature {
    let team = answer.field("TeamIdentifier=").filter(|team| *team != "not set");
    let authority = answer.field("Authority=").or(team).filter(|_| answer.success);
    Signature { signed: answer.success, authority: authority.map(str::to_owned), accepted: None }
}

/// Gatekeeper has no opinion of a bare executable.
fn read_spctl(answer: &Answer) -> Option<bool> {
    let bare = answer.lines().any(|line| line.to_lowercase().contains("not seem to be an app"));
    (answer.success || !bare).then_some(answer.success)
}

fn read_authenticode(answer: &Answer) -> Option<Signature> {
    Some(match answer.field("Status=").filter(|_| answer.success)? {
        "NotSigned" => Signature::default(),
        status => Signature {
            signed: true,
            authority: answer.field("Subject=").map(str::to_owned),
            accepted: Some(status == "Valid"),
        },
    })
}

fn outermost_app(binary: &Path) -> &Path {
    let is_app = |dir: &&Path| dir.extension().is_some_and(|end| end.eq_ignore_ascii_case("app"));
    binary.ancestors().filter(is_app).last().unwrap_or(binary)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(success: bool, text: &str) -> Answer {
        Answer { success, stdout: Vec::new(), stderr: text.lines().map(str::to_owned).collect() }
    }

    #[test]
    fn codesign_names_the_first_authority_or_the_team() {
        let authority = |text| read_codesign(&answer(true, text)).authority;
        assert_eq!(authority("Authority=Dev\nAuthority=Root\nTeamIdentifier=T").unwrap(), "Dev");
        assert_eq!(authority("TeamIdentifier=T").unwrap(), "T");
        assert_eq!(authority("Signature=adhoc\nTeamIdentifier=not set"), None);
        assert_eq!(read_codesign(&answer(false, "not signed at all")), Signature::default());
    }

    #[test]
    fn gatekeeper_judges_the_outermost_app() {
        assert_eq!(outermost_app("/A/My.APP/H.app/bin/ade".as_ref()), Path::new("/A/My.APP"));
        assert_eq!(outermost_app("/opt/ade".as_ref()), Path::new("/opt/ade"));
        assert_eq!(read_spctl(&answer(true, "")), Some(true));
        assert_eq!(read_spctl(&answer(false, "rejected")), Some(false));
        assert_eq!(read_spctl(&answer(false, "valid but does not seem to be an App")), None);
    }

    #[test]
    fn authenticode_accepts_only_a_valid_signature() {
        let read = |success, text| read_authenticode(&answer(success, text));
        let valid = serde_json::to_string(&read(true, "Status=Valid\nSubject=CN=Dev")).unwrap();
        assert_eq!(valid, r#"{"signed":true,"authority":"CN=Dev","accepted":true}"#);
        assert_eq!(read(true, "Status=HashMismatch").unwrap().accepted, Some(false));
        assert_eq!(read(true, "Status=NotSigned\nSubject="), Some(Signature::default()));
        assert_eq!(read(true, "Status=\nSubject="), None);
        assert_eq!(read(false, "Status=Valid"), None);
    }
}
