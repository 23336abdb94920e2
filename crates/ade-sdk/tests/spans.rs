//! What `tracing-opentelemetry` exports of turns and tool calls.
#![cfg(test)]
#![cfg(feature = "tools")]

use std::sync::{Arc, Mutex};

use ade_mock::{Mock, Reply, Script};
use ade_sdk::serde_json::json;
use ade_sdk::{Ade, Decision, OpenOptions, Provider, Tool};
use opentelemetry::Value;
use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

#[derive(Debug, Clone, Default)]
struct Exported(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Exported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

impl Exported {
    async fn wait_for(&self, name: &str) {
        while !self.0.lock().unwrap().iter().any(|span| span.name == name) {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    }

    #[track_caller]
    fn take(&self, name: &str) -> SpanData {
        let mut all = self.0.lock().unwrap();
        let at = all.iter().position(|span| span.name == name);
        let at = at.unwrap_or_else(|| panic!("no {name:?} in {all:#?}"));
        assert!(!format!("{:?}", all[at].attributes).contains("secret"), "{:#?}", all[at]);
        all.remove(at)
    }
}

#[track_caller]
fn assert_has<const N: usize>(span: &SpanData, wanted: [(&str, Value); N]) {
    for (name, value) in wanted {
        let found = span.attributes.iter().rfind(|it| it.key.as_str() == name);
        assert_eq!(found.map(|it| &it.value), Some(&value), "{name} of {span:#?}");
    }
}

#[tokio::test]
async fn a_turn_and_its_calls_go_under_the_callers_span() -> Result<(), Box<dyn std::error::Error>>
{
    let exported = Exported::default();
    let traces = SdkTracerProvider::builder().with_simple_exporter(exported.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(traces.tracer("test"));
    let _default = tracing_subscriber::registry().with(layer).set_default();

    let script = Script::new()
        .on("look", Reply::new().tool("find", json!({"value": "secret"})).say_output())
        .on("run", Reply::new().approval("secret").fail("secret"))
        .on("build", Reply::new().shell("pwd", "secret"))
        .on("count", Reply::text("7").usage(100, 20, 10));
    let mock = Mock::start(script).await?;
    let ade = Ade::builder(mock.home()).attach(mock.endpoint()).start().await?;
    let find = async |it: String, _| Ok::<_, String>(info_span!("query").in_scope(|| it));

    for (provider, model, vendor) in [
        (Provider::Claude, "anthropic/claude-sonnet-5", "anthropic"),
        (Provider::OpenCode, "opencode/ollama/lab-model", "ollama"),
        (Provider::Codex, "openai/gpt-5.5", "openai"),
    ] {
        let options = OpenOptions::new().model(provider, model).agent_name("support");
        let options = options.tool(Tool::new("find", "Finds", find));
        let options = options.on_request(async |_, _| Decision::Reject);
        let thread = ade.threads().open(&format!("secret {vendor}"), options).await?;

        // It outlives its handle and its caller.
        drop(thread.send("look, a secret").instrument(info_span!("request")).await?);
        exported.wait_for("request").await;
        let (turn, call) =
            (exported.take("invoke_agent support"), exported.take("execute_tool mcp:host:find"));
        assert_eq!(turn.parent_span_id, exported.take("request").span_context.span_id());
        assert_eq!(call.parent_span_id, turn.span_context.span_id());
        let owners = [&call, &turn].map(|span| span.span_context.span_id());
        assert!(owners.contains(&exported.take("query").parent_span_id));
        assert_eq!((&turn.span_kind, &call.span_kind), (&SpanKind::Client, &SpanKind::Internal));
        assert_eq!((&turn.status, &call.status), (&Status::Unset, &Status::Unset));
        assert_has(
            &turn,
            [
                ("gen_ai.operation.name", "invoke_agent".into()),
                ("gen_ai.provider.name", vendor.into()),
                ("gen_ai.request.model", model.into()),
                ("gen_ai.agent.name", "support".into()),
                ("gen_ai.conversation.id", thread.id().into()),
            ],
        );
        assert_has(
            &call,
            [
                ("gen_ai.operation.name", "execute_tool".into()),
                ("gen_ai.tool.name", "mcp:host:find".into()),
                ("gen_ai.tool.type", "function".into()),
                ("gen_ai.conversation.id", thread.id().into()),
            ],
        );

        let before = thread.usage().cache_read_tokens;
        assert_eq!(thread.ask::<u8>("count").await?, 7);
        assert_eq!(thread.usage().cache_read_tokens - before, 20);
        assert_has(
            &exported.take("invoke_agent support"),
            [
                ("gen_ai.output.type", "json".into()),
                ("gen_ai.usage.input_tokens", 100.into()),
                ("gen_ai.usage.output_tokens", 10.into()),
                ("gen_ai.usage.cache_read.input_tokens", 20.into()),
                ("gen_ai.usage.cache_write.input_tokens", 0.into()),
            ],
        );

        thread.send("run").await?.finish().await.unwrap_err();
        for (name, why) in
            [("invoke_agent support", "failed_turn"), ("execute_tool Bash", "refused")]
        {
            let span = exported.take(name);
            assert!(matches!(span.status, Status::Error { .. }));
            assert_has(&span, [("error.type", why.into())]);
        }
    }

    let thread = ade.threads().open("b", OpenOptions::new().model(Provider::Codex, "any")).await?;
    thread.steer("build").instrument(info_span!("request")).await?;
    exported.wait_for("request").await;
    let request = exported.take("request").span_context.span_id();
    assert_eq!(exported.take("invoke_agent").parent_span_id, request);
    assert_has(&exported.take("execute_tool Bash"), [("process.exit.code", 0.into())]);
    Ok(())
}
