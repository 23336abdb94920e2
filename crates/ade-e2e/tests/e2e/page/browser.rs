//! One tab of Chromium, driven over the DevTools protocol with real key presses and clicks.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use ade_e2e::Lab;
use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Child;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::support::signal;

pub(super) const NO_CHROMIUM: &str = "there is no Chromium on PATH, so the page is not tested";
const PATIENCE: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(40);

/// The first element on show that fits a selector and has a text.
const FIND: &str = "((selector, text) => [...document.querySelectorAll(selector)]\
                    .find((node) => node.checkVisibility() && node.innerText.includes(text)))";

pub(super) struct Browser {
    lab: Lab,
    process: Child,
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    tab: Option<Value>,
    last_id: u64,
    /// Uncaught exceptions and breaches of the content security policy.
    faults: Vec<Value>,
}

fn find(selector: &str, text: &str) -> String {
    format!("{FIND}({}, {})", json!(selector), json!(text))
}

impl Browser {
    /// `None` if this machine has no Chromium.
    pub(super) async fn start(lab: &Lab) -> Result<Option<Self>> {
        let Some(mut chromium) = lab.chromium() else { return Ok(None) };
        chromium.args(["--remote-debugging-port=0", "--no-startup-window", "--hide-scrollbars"]);
        let mut process = chromium.stderr(Stdio::piped()).spawn()?;
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let address = loop {
            let line = log.next_line().await?.context("Chromium ended at its start")?;
            match line.strip_prefix("DevTools listening on ") {
                Some(address) => break address.to_owned(),
                None => tracing::debug!("{line}"),
            }
        };
        tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
        let (socket, _) = tokio_tungstenite::connect_async(address).await?;
        let mut browser =
            Self { lab: lab.clone(), process, socket, tab: None, last_id: 0, faults: Vec::new() };
        let permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"];
        browser.call("Browser.grantPermissions", json!({ "permissions": permissions })).await?;
        browser.new_tab().await?;
        Ok(Some(browser))
    }

    /// Goes on in a new tab, and gives the one before for [`go_to`](Self::go_to).
    pub(super) async fn new_tab(&mut self) -> Result<Option<Value>> {
        let before = self.tab.take();
        let target = json!({ "url": "about:blank", "newWindow": true });
        let mut tab = self.call("Target.createTarget", target).await?;
        tab["flatten"] = true.into();
        self.tab = Some(self.call("Target.attachToTarget", tab).await?["sessionId"].take());
        for domain in ["Runtime.enable", "Log.enable"] {
            self.call(domain, json!({})).await?;
        }
        self.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true })).await?;
        self.resize(1040, 720).await?;
        Ok(before)
    }

    pub(super) fn go_to(&mut self, tab: Option<Value>) -> Option<Value> {
        std::mem::replace(&mut self.tab, tab)
    }

    /// Chooses files as the browser's own dialog would.
    pub(super) async fn pick(&mut self, files: &[&Path]) -> Result<()> {
        let input = self.call("Runtime.evaluate", json!({ "expression": "picker" })).await?;
        let chosen = json!({ "objectId": input["result"]["objectId"], "files": files });
        self.call("DOM.setFileInputFiles", chosen).await.map(drop)
    }

    /// Presses Tab or Shift+Tab until the focus is on such an element.
    pub(super) async fn reach(&mut self, key: &str, selector: &str, text: &str) -> Result<()> {
        self.sees(selector, text).await?;
        let (selector, text) = (json!(selector), json!(text));
        let fits = format!("(it => it.matches({selector}) && it.innerText.includes({text}))");
        for _ in 0..40 {
            if self.eval(&format!("{fits}(document.activeElement)")).await? == true {
                return Ok(());
            }
            self.press(key).await?;
        }
        bail!("{key} never reaches {selector} with {text}")
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        let mut call = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.clone();
        }
        self.socket.send(call.to_string().into()).await?;
        loop {
            let message = self.socket.next().await.context("Chromium has gone")??;
            let mut message: Value = serde_json::from_str(message.to_text()?)?;
            if message["id"] == self.last_id {
                ensure!(message["error"].is_null(), "{method} failed: {}", message["error"]);
                return Ok(message["result"].take());
            }
            let is_breach = message["params"]["entry"]["source"] == "security";
            if is_breach || message["method"] == "Runtime.exceptionThrown" {
                self.faults.push(message);
            }
        }
    }

    pub(super) async fn eval(&mut self, expression: &str) -> Result<Value> {
        let params =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut outcome = self.call("Runtime.evaluate", params).await?;
        ensure!(outcome["exceptionDetails"].is_null(), "{expression} threw: {outcome}");
        Ok(outcome["result"]["value"].take())
    }

    /// Waits until the expression is truthy, and gives its value. It may fail while a page loads.
    pub(super) async fn until(&mut self, expression: &str) -> Result<Value> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let outcome = self.eval(&format!("({expression}) || null")).await;
            ensure!(self.faults.is_empty(), "the page has faults: {:#?}", self.faults);
            match outcome {
                Ok(value) if !value.is_null() => return Ok(value),
                _ if Instant::now() < deadline => tokio::time::sleep(POLL).await,
                last => {
                    self.screenshot("failure").await?;
                    let shown = self.eval("document.body.innerText").await?;
                    bail!("never true: {expression}\nlast: {last:?}\nthe page shows: {shown}");
                }
            }
        }
    }

    pub(super) async fn sees(&mut self, selector: &str, text: &str) -> Result<()> {
        self.until(&format!("!!{}", find(selector, text))).await.map(drop)
    }

    pub(super) async fn sees_no(&mut self, selector: &str, text: &str) -> Result<()> {
        self.until(&format!("!{}", find(selector, text))).await.map(drop)
    }

    pub(super) async fn click(&mut self, selector: &str, text: &str) -> Result<()> {
        let place = self.centre_of(selector, text).await?;
        self.button("mousePressed", place.clone()).await?;
        self.button("mouseReleased", place).await
    }

    /// Does `meanwhile` between the press and the release.
    pub(super) async fn click_slowly(
        &mut self,
        selector: &str,
        text: &str,
        meanwhile: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let place = self.centre_of(selector, text).await?;
        self.button("mousePressed", place).await?;
        meanwhile(self).await?;
        let place = self.centre_of(selector, text).await?;
        self.button("mouseReleased", place).await
    }

    async fn centre_of(&mut self, selector: &str, text: &str) -> Result<Value> {
        // The page scrolls in the frame after a change, so the target must rest through one.
        let centre = "(async node => { node.scrollIntoView({block: 'nearest'}); \
                      const {x, y, width, height} = node.getBoundingClientRect(); \
                      await new Promise(requestAnimationFrame); \
                      const rests = !node.disabled && !node.ariaDisabled && node.getBoundingClientRect().y === y; \
                      return rests ? {x: x + width / 2, y: y + height / 2} : null; })";
        self.until(&format!("{centre}({})", find(selector, text))).await
    }

    async fn button(&mut self, change: &str, mut event: Value) -> Result<()> {
        event["type"] = change.into();
        (event["button"], event["clickCount"]) = ("left".into(), 1.into());
        self.call("Input.dispatchMouseEvent", event).await.map(drop)
    }

    /// Types into whatever has the focus.
    pub(super) async fn write(&mut self, text: &str) -> Result<()> {
        self.call("Input.insertText", json!({ "text": text })).await.map(drop)
    }

    pub(super) async fn press(&mut self, chord: &str) -> Result<()> {
        let (key, code, text, modifiers) = match chord {
            "Enter" => (chord, 13, "\r", 0),
            "Escape" => (chord, 27, "", 0),
            "Tab" => (chord, 9, "", 0),
            "ArrowDown" => (chord, 40, "", 0),
            "Space" => (" ", 32, " ", 0),
            "Ctrl+K" => ("k", 75, "", 2),
            "Shift+Tab" => ("Tab", 9, "", 8),
            _ => bail!("{chord} is not in the table"),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({
                "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text,
                "modifiers": modifiers,
            });
            self.call("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    /// A headless browser draws no list to click in.
    pub(super) async fn choose_model(&mut self, id: &str) -> Result<()> {
        self.until(&format!("[...model.options].some(({{value}}) => value === '{id}')")).await?;
        let choose = format!("model.value = '{id}'; model.dispatchEvent(new Event('change'))");
        self.eval(&choose).await.map(drop)
    }

    /// Sends a message by keyboard alone. The page must have put the focus in the composer.
    pub(super) async fn say(&mut self, text: &str) -> Result<()> {
        self.until("document.activeElement.id === 'message'").await?;
        self.write(text).await?;
        self.press("Enter").await
    }

    /// Waits for a reply with this text, and for the end of its turn.
    pub(super) async fn hears(&mut self, text: &str) -> Result<()> {
        self.sees(".reply", text).await?;
        self.until("!document.body.matches('.running, .sending')").await.map(drop)
    }

    pub(super) async fn open(&mut self, address: &str) -> Result<()> {
        self.load("Page.navigate", json!({ "url": address })).await
    }

    pub(super) async fn reload(&mut self) -> Result<()> {
        self.load("Page.reload", json!({})).await
    }

    async fn load(&mut self, method: &str, params: Value) -> Result<()> {
        self.eval("window.isOld = true").await?;
        self.call(method, params).await?;
        self.until("!window.isOld && document.querySelector('#title').innerText").await.map(drop)
    }

    pub(super) async fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size).await.map(drop)
    }

    pub(super) async fn prefer(&mut self, scheme: &str) -> Result<()> {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features })).await.map(drop)
    }

    /// Saves the window in `target/lab/out`.
    pub(super) async fn screenshot(&mut self, name: &str) -> Result<()> {
        let shot = self.call("Page.captureScreenshot", json!({})).await?;
        let png = base64::prelude::BASE64_STANDARD.decode(shot["data"].as_str().unwrap())?;
        let backend = [self.lab.backend().runtime.name(), self.lab.provider()];
        let file = format!("page-{name}-{}.png", backend.join("-"));
        Ok(std::fs::write(self.lab.site().out().join(file), png)?)
    }

    pub(super) async fn close(mut self) -> Result<()> {
        self.until("true").await?;
        signal("TERM", &self.process.id().context("Chromium has gone")?.to_string()).await?;
        Ok(self.process.wait().await.map(drop)?)
    }
}
