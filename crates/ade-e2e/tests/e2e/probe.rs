use ade_e2e::raw::{RawClient, RawRuntime};
use ade_e2e::{Agent, Backends, Lab, Scenario};
use anyhow::Result;
use serde_json::json;
use std::process::Stdio;
use std::time::{Duration, Instant};
pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(Backends::REAL, cues).limit(Duration::from_secs(300))]
}
async fn start(lab: &Lab) -> Result<(RawRuntime, RawClient)> {
    let mut runtime = RawRuntime::spawn(lab, Stdio::null)?;
    let mut client = runtime.connect().await?;
    client.handshake().await?;
    client.subscribe().await?;
    Ok((runtime, client))
}
async fn cues(lab: Lab) -> Result<()> {
    let (r, mut c) = start(&lab).await?;
    let mcp = lab.dir().join("mcp.js");
    std::fs::write(
        &mcp,
        r#"require('readline').createInterface({input:process.stdin}).on('line',l=>{const m=JSON.parse(l);if(m.id===undefined)return;const r={initialize:{protocolVersion:m.params?.protocolVersion,capabilities:{tools:{}},serverInfo:{name:'x',version:'1'}},'tools/list':{tools:[{name:'find-order',inputSchema:{type:'object',properties:{n:{type:'number'}}}}]},'tools/call':{content:[{type:'text',text:'order '+m.params?.arguments?.n}]}}[m.method];console.log(JSON.stringify(r?{jsonrpc:'2.0',id:m.id,result:r}:{jsonrpc:'2.0',id:m.id,error:{code:-32601,message:'no'}}))})"#,
    )?;
    std::fs::write(lab.project().join("n.txt"), "FILEMARK")?;
    std::process::Command::new("bash").current_dir(lab.project()).arg("-c").arg("echo iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg== | base64 -d > d.png").status()?;
    let s = c.create(&lab, json!({"requestedCwd": lab.project(), "permissionPolicy":{"fallback":"ask","autoApproveMcpServers":["my-shop"]}, "mcpServers":{"my-shop":{"type":"stdio","command":"/usr/bin/node","args":[mcp]}}})).await?;
    let esc = format!("{{{{escalate touch {0}/e; ls {0}/e}}}}", lab.dir().display());
    for m in [
        "hi\n\nthere",
        "{{say a b}}",
        "{{count 3 50}}",
        "{{flood 3 4}}",
        "{{recall}}",
        "{{think}}",
        "{{shell echo hi}}",
        &esc,
        r#"{{tool my-shop find-order {"n":7}}}"#,
        "{{question}}",
        "{{unicode}}",
        "{{split}}",
        "{{lone}}",
        "after lone",
        "{{fail 400}}",
        "after fail",
        "attach {{say ok}}",
    ] {
        let t = Instant::now();
        let att = if m.starts_with("attach") {
            json!([{"path":"n.txt","type":"file"},{"path":"d.png","type":"image"}])
        } else {
            json!([])
        };
        c.call("send", json!({"sessionId":s,"text":m,"attachments":att})).await?;
        let mut all = vec![];
        loop {
            let e = c.until(&s, "approval_request").await?;
            all.extend(e.0.clone());
            if e.last()["type"] == "done" {
                break;
            }
            let p = c.call("pendingInputs", json!({"sessionId":s})).await?;
            if m == "{{question}}" {
                let q = p["requests"][0]["questions"][0]["id"].as_str().unwrap_or("?");
                eprintln!("> asked {} {q}", e.last()["requestKind"]);
                c.call("respondToInput", json!({"sessionId":s,"itemId":e.last()["itemId"],"decision":"accept","answers":{q:"Blue"}})).await?;
            } else {
                c.call(
                    "approve",
                    json!({"sessionId":s,"itemId":e.last()["itemId"],"decision":"accept"}),
                )
                .await?;
            }
        }
        let mut kinds: Vec<_> = all
            .iter()
            .map(|e| e["type"].as_str().unwrap().to_string())
            .filter(|k| ["reasoning", "approval_request", "error", "system_notice"].contains(&&**k))
            .collect();
        kinds.dedup();
        let all = ade_e2e::raw::Events(all);
        eprintln!(
            "> {m:?} => {:?} {} {kinds:?} {:.1?} {}",
            all.text(),
            all.last()["status"],
            t.elapsed(),
            if m.starts_with("hi") { all.last()["usage"].to_string() } else { String::new() }
        );
    }
    eprintln!("> images {}", lab.model().requests().last().unwrap().images);
    c.send(&s, "h1 {{hold}}").await?;
    c.until(&s, "text").await?;
    c.call("interrupt", json!({"sessionId":s})).await?;
    eprintln!("> {}", c.until(&s, "done").await?.last()["status"]);
    tokio::time::sleep(Duration::from_secs(2)).await;
    c.send(&s, "h2 {{hold}}").await?;
    c.until(&s, "user_message").await?;
    lab.wait_for_hold().await?;
    let st = c.call("steer", json!({"sessionId":s,"text":"steered"})).await?;
    if lab.agent() != Agent::Codex {
        eprintln!(
            "> {:?}",
            c.call("dispatchSteer", json!({"sessionId":s,"steerId":st["steerId"],"mode":"inline"}))
                .await
                .map_err(|e| e.to_string())
        );
    }
    lab.release().await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    eprintln!("> seen {:?}", lab.messages_seen_by_model().await?);
    eprintln!("> sides {} refused {:?}", lab.model().side_requests().len(), lab.model().refused());
    r.stop().await?;
    lab.processes()?.iter().for_each(|p| {
        p.kill();
    });
    Ok(())
}
