//! Results with images.

use std::convert::Infallible;

use ade_tools::{Tool, ToolOutput};
use serde_json::{Value, json};

use crate::serving;

const GIF: &[u8] = b"GIF89a";

async fn result_of(output: ToolOutput) -> Value {
    let give = move |(), _| std::future::ready(Ok::<_, Infallible>(output.clone()));
    let (_server, client) = serving(vec![Tool::new("draw", "", give)]).await;
    client.request("tools/call", json!({ "name": "draw" })).await["result"].take()
}

#[tokio::test]
async fn parts_keep_their_order_and_an_image_is_typed_by_its_bytes() {
    let output = ToolOutput::new().image(GIF).text("Two").image(*b"RIFF....WEBP");
    let expected = json!([
        { "type": "image", "mimeType": "image/gif", "data": "R0lGODlh" },
        { "type": "text", "text": "Two" },
        { "type": "image", "mimeType": "image/webp", "data": "UklGRi4uLi5XRUJQ" },
    ]);
    assert_eq!(result_of(output).await["content"], expected);
}

#[tokio::test]
async fn what_a_model_would_refuse_is_a_tool_error() {
    let of_size = |bytes: usize| [GIF, &vec![0; bytes - GIF.len()]].concat();
    let full = ToolOutput::new().image(of_size(ToolOutput::MAX_IMAGE_BYTES));
    let many = (0..ToolOutput::MAX_IMAGES).fold(ToolOutput::new(), |all, _| all.image(GIF));
    for at_limit in [full, many] {
        assert_eq!(result_of(at_limit.clone()).await["isError"], false);
        assert_eq!(result_of(at_limit.image(GIF)).await["isError"], true);
    }
    let drawing = result_of(ToolOutput::new().text("A").image("<svg/>")).await;
    let refusal = "the tool ran, but an image is not a PNG, JPEG, GIF or WebP";
    assert_eq!(drawing["content"], json!([{ "type": "text", "text": refusal }]));
}
