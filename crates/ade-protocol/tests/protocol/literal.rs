use ade_protocol::literal::{as_typed, escape, is_command, unescape};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::stored;

#[test]
fn only_what_would_be_read_is_marked() {
    for (typed, sent) in [
        ("!ls", "^!ls"),
        ("\u{feff} \n/shell ls", "\u{feff} \n^/shell ls"),
        ("see (@chat:7) and @term:a", "see (^@chat:7) and ^@term:a"),
        (
            "@/etc/passwd @~/x @a/../b @\"a b\" @C:\\x",
            "^@/etc/passwd ^@~/x ^@a/../b ^@\"a b\" ^@C:\\x",
        ),
    ] {
        assert_eq!(escape(typed).replace('\u{2060}', "^"), sent);
    }
    for code in ["Hi!\n/usr\n!x", "@@ -1 +1 @@\n @Override", "ana@chat:7", "npm i @scope/name"] {
        assert_eq!(escape(code), code);
    }
}

#[test]
fn every_repeat_of_a_message_reads_as_typed() {
    let sent = escape("!a");
    let echo = json!({"type": "user_message", "text": sent, "displayText": sent, "new": 1});
    let restored = json!({"type": "queue_recovery", "restoredSteers": [{"text": sent}]});
    for event in [echo, restored] {
        let read: Value = serde_json::from_str(as_typed(stored(1, &event)).json()).unwrap();
        assert_eq!(read["event"].to_string(), event.to_string().replace('\u{2060}', ""));
    }
    let reply = stored(1, json!({"type": "text", "text": sent}));
    assert_eq!(as_typed(reply.clone()), reply);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_comes_back_and_is_no_command(
        parts in vec(select(&["!", "/", "@", "chat:", " ", "\u{feff}", "\u{2060}", "é", ".."][..]), 0..8)
    ) {
        let (typed, sent) = (parts.concat(), escape(&parts.concat()));
        prop_assert!(!is_command(&sent) && !sent.starts_with("@chat:") && !sent.contains(" @chat:"));
        prop_assert_eq!(unescape(&sent), typed);
    }
}
