use super::*;

fn sending(key: &str) -> Value {
    json!([key, "Look", { "attachments": [{ "uploadId": "u", "name": "../notes.txt" }] }])
}

#[tokio::test]
async fn the_parts_of_an_upload_become_a_file_of_one_message() {
    let rig = Rig::new().await;
    let view = View::of(&rig.bridge().build());
    for key in ["a", "b"] {
        view.open(key).await;
    }
    view.ok("thread.upload", json!(["a", "u", 0, "b25l"])).await;
    view.ok("thread.upload", json!(["a", "u", 3, "IHR3bw=="])).await;
    assert_eq!(view.code("thread.send", sending("b")).await, "invalid_option");
    view.ok("thread.send", sending("a")).await;
    let path = rig.last_call("send").await["attachments"][0]["path"].take();
    let path = std::path::Path::new(path.as_str().unwrap());
    assert!(path.ends_with("notes.txt") && path.starts_with(rig.ade.home().state_dir()));
    assert_eq!(std::fs::read_to_string(path).unwrap(), "one two");
    assert_eq!(view.code("thread.steer", sending("a")).await, "invalid_option");
}

#[tokio::test]
async fn an_upload_with_a_refused_part_cannot_be_sent() {
    let rig = Rig::new().await;
    let view = View::of(&rig.bridge().build());
    view.open("a").await;
    for bad in [json!(["a", "u", 4, "b25l"]), json!(["a", "u", 3, "*"])] {
        view.ok("thread.upload", json!(["a", "u", 0, "b25l"])).await;
        assert_eq!(view.code("thread.upload", bad).await, "invalid_option");
        assert_eq!(view.code("thread.send", sending("a")).await, "invalid_option");
    }
    let (part, size) = ("AAAA".repeat(1_000_000), 3_000_000);
    for n in 0..=ade_client::MAX_ATTACHMENT_BYTES / size {
        let fits = (n + 1) * size <= ade_client::MAX_ATTACHMENT_BYTES;
        let code = view.code("thread.upload", json!(["a", n.to_string(), 0, part])).await;
        assert_eq!(code, if fits { "ok" } else { "invalid_option" });
    }
}
