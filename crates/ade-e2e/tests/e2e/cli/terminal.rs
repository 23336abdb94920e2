//! `ade-chat` in a real terminal, which tmux provides.

use std::time::{Duration, Instant};

use ade_e2e::{Agent, Backends, Lab, Scenario, skip};
use ade_mock::Reply;
use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::program::command_line;
use crate::support::signal;

/// After this long, the screen tells more than the scenario's time limit would.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);
const NO_TMUX: &str = "tmux is not installed";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL.only(&[Agent::Claude]), a_chat_asks_stops_and_resumes),
        Scenario::new(Backends::CURRENT.only(&[Agent::Codex]), the_terminal_is_left_in_order),
    ]
}

async fn a_chat_asks_stops_and_resumes(lab: Lab) -> Result<()> {
    let Some(mut screen) = Terminal::open(&lab).await? else { return skip(NO_TMUX) };
    screen
        .enter(&format!("ade chat k --model {} --cwd project", lab.model_id()), "new, on")
        .await?;
    screen.say("My order is 7 {{say Noted}}", "\nNoted").await?;

    let note = lab.dir().join("note");
    let touch = format!("{{{{shell touch {}}}}}", note.display());
    screen.say(&touch, "Allow?").await?;
    screen.enter("n", "Tool said:").await?;
    assert!(!note.exists());
    screen.wait_for("\n>").await?;
    let before_the_call = screen.seen;
    screen.press(&["Up", "Enter"], "Allow?").await?;
    screen.enter("y", "Tool said:").await?;
    // Claude sends the call and its request for approval in either order.
    screen.seen = before_the_call;
    screen.wait_for("• Shell touch").await?;
    screen.wait_for("Tool said:").await?;
    assert_eq!(note.exists(), lab.backend().is_real(), "only the real provider runs it");

    screen.say("{{question}}", "2. Blue").await?;
    screen.enter("2", "Tool said:").await?;
    screen.wait_for("Blue").await?;

    screen.say("{{hold}}", "holding").await?;
    screen.press(&["C-c"], "(interrupted)").await?;
    screen.wait_for("\n>").await?;
    screen.press(&["C-d"], "exit 0").await?;
    assert!(lab.runtime_process().is_err());

    screen.enter("ade chat k", "resumed, on").await?;
    screen.wait_for("> {{hold}}\nholding").await?;
    screen.say("{{recall}}", "My order is 7").await?;
    screen.say("/quit", "exit 0").await
}

async fn the_terminal_is_left_in_order(lab: Lab) -> Result<()> {
    let Some(mut screen) = Terminal::open(&lab).await? else { return skip(NO_TMUX) };
    let risky = Reply::new().approval("rm \x1b[2Kx").if_refused(Reply::text("Kept")).say("Gone");
    lab.script(|script| {
        script.on("odd", Reply::text("a\x1b]2;taken\x07\x1b[2Jb")).on("risky", risky)
    })
    .await?;
    screen.enter("ade send k odd --provider codex", "a␛]2;taken␇␛[2Jb\nexit 0").await?;
    screen.enter("ade export k | ade render", "a␛]2;taken␇␛[2Jb\nexit 0").await?;
    screen.enter("ade send k risky", "rm ␛[2Kx").await?;
    screen.wait_for("Allow?").await?;
    screen.enter("y", "Gone\nexit 0").await?;

    let table =
        Reply::text("**Sizes**\n\n| a | b |\n|-|-|\n| 1 ").hold().say("| 2 |\n| long | 3 |");
    lab.script(|script| script.on("table", table)).await?;
    let before_the_table = screen.seen;
    screen.enter("ade send k table", "Sizes\n\na │ b").await?;
    screen.seen = before_the_table;
    lab.release().await?;
    screen.wait_for("table\nSizes\n\na    │ b\n1    │ 2\nlong │ 3\nexit 0").await?;
    screen.enter("ade send k risky </dev/null", "exit 0").await?;

    for (variable, has_color) in [("NO_COLOR=1", false), ("NO_COLOR=", true)] {
        screen.seen = 0;
        screen.tmux(&["send-keys", "-R", ";", "clear-history"]).await?;
        screen.enter(&format!("{variable} ade usage nobody"), "exit 1").await?;
        let styled = screen.tmux(&["capture-pane", "-p", "-e"]).await?;
        assert_eq!(styled.contains('\x1b'), has_color, "{styled:?}");
    }

    // A prompt that is given up takes nothing from the next line.
    screen.enter("ade chat k --request-timeout 200ms", "resumed").await?;
    screen.wait_for("Kept").await?;
    screen.say("/history", "User\n\nodd").await?;
    screen.wait_for("long │ 3").await?;
    screen.wait_for("Kept").await?;
    screen.say("risky", "Kept").await?;
    screen.say("first \\", "\n…").await?;
    screen.enter("second", "You said: first").await?;
    screen.say("/quit", "exit 0").await?;

    screen.enter("stty -g >before; ade chat k", "resumed").await?;
    screen.wait_for("You said: first").await?;
    screen.say("risky", "Allow?").await?;
    screen.press(&["C-c"], "(interrupted)").await?;
    // The runtime's death costs the chat nothing.
    let killed = lab.runtime_process()?;
    assert!(killed.kill());
    while !lab.runtime_process().is_ok_and(|runtime| runtime.pid != killed.pid) {
        tokio::time::sleep(POLL).await;
    }
    screen.say("{{say Back}}", "\nBack").await?;
    screen.wait_for("\n>").await?;
    let chat = lab.processes()?.into_iter().find(|one| one.command[0].ends_with("/ade-chat"));
    signal("TERM", &chat.context("the chat has ended")?.pid.to_string()).await?;
    screen.wait_for("exit 143").await?;
    screen.enter("stty -g | cmp - before; echo same=$?", "same=0").await
}

/// A shell in which `ade` runs the program and then prints its exit code.
struct Terminal {
    lab: Lab,
    /// How much of the screen's text has been matched.
    seen: usize,
}

impl Terminal {
    async fn open(lab: &Lab) -> Result<Option<Self>> {
        if Command::new("tmux").arg("-V").output().await.is_err() {
            return Ok(None);
        }
        let program = command_line(lab)?.join(" ");
        let shell = format!("PS1='$ '\nade() {{ {program} \"$@\"; echo \"exit $?\" >&2; }}\n");
        std::fs::write(lab.dir().join("rc"), shell)?;
        let mut terminal = Self { lab: lab.clone(), seen: 0 };
        let start = "-f /dev/null new-session -d -x 200 -y 200 bash --noediting --rcfile rc";
        terminal.tmux(&start.split(' ').collect::<Vec<_>>()).await?;
        terminal.wait_for("$").await?;
        Ok(Some(terminal))
    }

    fn command(&self) -> std::process::Command {
        let mut tmux = std::process::Command::new("tmux");
        tmux.env_clear().envs(self.lab.env()).current_dir(self.lab.dir()).args(["-S", "./tmux"]);
        tmux
    }

    async fn tmux(&self, args: &[&str]) -> Result<String> {
        let output = Command::from(self.command()).args(args).output().await?;
        ensure!(output.status.success(), "tmux: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Waits for `text` to appear after what was last waited for.
    async fn wait_for(&mut self, text: &str) -> Result<()> {
        let start = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p", "-S", "-"]).await?;
            if let Some(at) = screen.get(self.seen..).and_then(|rest| rest.find(text)) {
                self.seen += at + text.len();
                return Ok(());
            }
            ensure!(
                start.elapsed() < PATIENCE,
                "no {text:?} on this screen:\n{}",
                screen.trim_end()
            );
            tokio::time::sleep(POLL).await;
        }
    }

    async fn press(&mut self, keys: &[&str], expected: &str) -> Result<()> {
        self.tmux(&[&["send-keys"], keys].concat()).await?;
        self.wait_for(expected).await
    }

    async fn enter(&mut self, line: &str, expected: &str) -> Result<()> {
        self.tmux(&["send-keys", "-l", line]).await?;
        self.press(&["Enter"], expected).await
    }

    /// Enters a line at the chat's next prompt.
    async fn say(&mut self, line: &str, expected: &str) -> Result<()> {
        self.wait_for("\n>").await?;
        self.enter(line, expected).await
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // The lab reports a server that is left.
        drop(self.command().arg("kill-server").output());
    }
}
