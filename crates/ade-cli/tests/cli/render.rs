use std::process::Stdio;

use serde_json::{Value, json};

use crate::User;

fn export(events: impl IntoIterator<Item = Value>) -> String {
    let line = |(sequence, mut event): (u64, Value)| {
        event["turnId"] = "t".into();
        let time = "2030-01-01T00:00:00Z";
        format!(
            "{}\n",
            json!({"sessionId": "s", "timestamp": time, "sequence": sequence, "event": event})
        )
    };
    (1..).zip(events).map(line).collect()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn conversation() -> String {
    let command = |status, output, code: Option<u8>| {
        json!({"type": "command", "itemId": "c", "command": "cat notes", "status": status,
               "output": output, "exitCode": code})
    };
    export([
        json!({"type": "user_message", "text": "Café?", "attachments": [{"path": "menu.png"}]}),
        json!({"type": "status", "turnStatus": "started"}),
        json!({"type": "reasoning", "text": "Look first."}),
        command("running", "", None),
        json!({"type": "approval_request", "itemId": "c", "description": "Read it?"}),
        json!({"type": "pending_input_resolved", "itemId": "c", "resolution": "accepted"}),
        command("failed", "```\n", Some(2)),
        text("# <b>Ha"),
        json!({"type": "from_the_future"}),
        text("ha</b> *\x1b*\u{2028}\n\n```"),
        text("sh\nls"),
        json!({"type": "done", "status": "interrupted"}),
    ])
}

const MARKDOWN: &str = "\
## User

Café?

*Attached:* `menu.png`

## Assistant

> *Thinking:* Look first.

**Tool:** `Shell` (exit code 2)

```
cat notes
```

````
```
````

**Approval** (allowed)

```
Read it?
```

# <b>Haha</b> *\x1b*\u{2028}

```sh
ls
```

*The turn was interrupted.*
";

#[test]
fn an_export_reads_the_same_however_it_was_saved() {
    let clean = conversation();
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        clean.clone(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
        clean.trim_end().replace('\n', "\r"),
        clean.repeat(2),
    ];
    let user = User::new();
    for bytes in saved.map(String::into_bytes).into_iter().chain([utf16]) {
        std::fs::write(user.0.path().join("export.jsonl"), bytes).unwrap();
        let run = user.run(&["render", "export.jsonl"], "");
        assert_eq!((run.code, &*run.stdout, &*run.stderr), (Some(0), MARKDOWN, ""));
    }
    assert!(!user.0.path().join(".ade-chat").exists());

    let rows: Value = serde_json::from_str(&user.run(&["render", "--json"], clean).stdout).unwrap();
    assert_eq!(rows[0]["body"]["text"], "Café?");
}

#[test]
fn a_damaged_export_gives_what_it_can_and_names_the_line() {
    let user = User::new();
    let cut = user.run(&["render", "-"], conversation() + r#"{"sessionId": "#);
    assert_eq!(cut.stdout, MARKDOWN);
    cut.fails(1, "protocol_error", "line 13");
    user.run(&["render"], "a,b\n".repeat(1000)).fails(1, "protocol_error", "reading stopped");
    assert_eq!(user.run(&["render"], "").stderr, "warning: standard input holds no messages\n");
    user.run(&["render", "absent.jsonl"], "").fails(1, "invalid_option", "absent.jsonl");
    user.run(&["render", "."], "").fails(1, "invalid_option", "cannot read");
}

#[test]
fn a_long_reply_is_whole_and_a_closed_pipe_is_quiet() {
    let user = User::new();
    std::fs::write(user.0.path().join("long"), export(vec![text("0123456789"); 20_000])).unwrap();
    let whole = user.run(&["render", "long"], "").stdout;
    assert_eq!(whole, format!("## Assistant\n\n{}\n", "0123456789".repeat(20_000)));

    let mut command = user.command(&["render", "long"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_tools_image_is_named_and_its_data_left_out() {
    let parts = json!([{"type": "text", "text": "A dot"}, {"type": "image", "data": "R0lGODlh"}]);
    for result in [json!({"content": parts}), parts] {
        let end = json!({"type": "tool_result", "itemId": "c", "tool": "mcp__host__draw",
                         "result": result, "status": "completed"});
        let shown = User::new().run(&["render"], export([end])).stdout;
        assert!(shown.contains("A dot\n[image]") && !shown.contains("R0lGODlh"), "{shown}");
    }
}
