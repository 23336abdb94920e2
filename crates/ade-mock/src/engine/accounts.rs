//! Accounts, sign-ins, API keys and presets, which only the current profile has.

use std::io;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Engine, Refusal, compact, merged, new_id, now, refuse, required, text, time_in};

/// Each group's name in the handshake, and its actions.
pub(super) const DOMAINS: [(&str, &str); 3] = [
    (
        "providerAccounts",
        "list create rename remove setDefault signOut refresh loginStart loginStatus loginSubmitCode \
         loginCancel",
    ),
    ("credentials", "list store remove verify"),
    ("presets", "list create update remove"),
];
/// The providers that can have several accounts. Each begins with one of its own name.
pub(super) const WITH_ACCOUNTS: [&str; 2] = ["claude", "codex"];
const EMAIL: &str = "user@example.com";

/// What outlives a restart. It has no key.
#[derive(Serialize, Deserialize)]
pub(super) struct Accounts {
    instances: Vec<Value>,
    credentials: Vec<Value>,
    presets: Vec<Value>,
}

fn instance(id: &str, provider: &str, label: &str) -> Value {
    json!({"id": id, "provider": provider, "label": label, "signedIn": false, "isDefault": false, "createdAt": now()})
}

fn signed_in() -> Value {
    let window = |kind, label, left, hours: u64| {
        let resets_at = time_in(std::time::Duration::from_secs(hours * 3600));
        json!({"type": kind, "label": label, "percentLeft": left, "resetsAt": resets_at})
    };
    let windows = [window("five_hour", "5 hours", 80, 5), window("weekly", "Week", 55, 100)];
    json!({
        "signedIn": true, "account": {"email": EMAIL, "plan": "pro"},
        "usage": {"state": "ok", "readAt": now(), "note": null, "windows": windows},
    })
}

fn with_id<'a>(all: &'a mut [Value], id: &str) -> Result<&'a mut Value, Refusal> {
    all.iter_mut()
        .find(|it| it["id"] == id)
        .map_or_else(|| refuse(format!("Nothing has the id '{id}'.")), Ok)
}

fn change(row: &mut Value, members: &Value) -> Value {
    *row = merged(row.take(), members);
    row.clone()
}

fn of_provider(all: &[Value], args: &Value) -> Value {
    let fits = |it: &&Value| args["provider"].is_null() || it["provider"] == args["provider"];
    all.iter().filter(fits).cloned().collect()
}

impl Accounts {
    pub(super) fn find(&self, provider: &Value, id: &Value) -> Option<&Value> {
        let is_it =
            |it: &&Value| if id.is_null() { it["isDefault"] == true } else { it["id"] == *id };
        self.instances.iter().filter(|it| it["provider"] == *provider).find(is_it)
    }

    fn on_instances(&mut self, action: &str, args: &Value) -> Result<Value, Refusal> {
        let all = &mut self.instances;
        match action {
            "list" | "refresh" => return Ok(json!({"instances": of_provider(all, args)})),
            "create" if !WITH_ACCOUNTS.contains(&required(args, "provider")?) => {
                return refuse("Only Claude and Codex can have several accounts.");
            }
            "create" => {
                let label = args["label"].as_str().unwrap_or("Account");
                all.push(instance(&new_id(), text(&args["provider"]), label));
                return Ok(json!({"instance": all.last()}));
            }
            _ => {}
        }
        let id = required(args, "id")?;
        let named = with_id(all, id)?.clone();
        let members = match action {
            "rename" => json!({"label": required(args, "label")?}),
            "signOut" => {
                json!({"signedIn": false, "account": null, "usage": {"state": "signed_out", "windows": []}})
            }
            "setDefault" => {
                let peers = all.iter_mut().filter(|it| it["provider"] == named["provider"]);
                peers.for_each(|it| it["isDefault"] = false.into());
                json!({"isDefault": true})
            }
            _ if named["isDefault"] == true => {
                return refuse("The default account cannot be removed.");
            }
            _ => {
                all.retain(|it| it["id"] != id);
                return Ok(json!({"removed": true}));
            }
        };
        Ok(json!({"instance": change(with_id(all, id)?, &members)}))
    }

    fn on_credentials(&mut self, action: &str, args: &Value) -> Result<Value, Refusal> {
        let all = &mut self.credentials;
        if action == "list" {
            return Ok(json!({"credentials": of_provider(all, args)}));
        }
        let provider = required(args, "provider")?;
        let id = args["credentialId"].as_str().map_or_else(new_id, Into::into);
        let count = all.len();
        all.retain(|it| it["provider"] != provider || it["credentialId"] != id);
        Ok(match action {
            "remove" => json!({"credentialId": id, "removed": all.len() < count}),
            "verify" => {
                let ok = all.iter().any(|it| it["provider"] == provider);
                let message = if ok { "The key works." } else { "There is no key." };
                json!({"provider": provider, "ok": ok, "message": message, "verifiedAt": now()})
            }
            _ => {
                let key = required(args, "key")?;
                let tail = key.get(key.len().saturating_sub(4)..);
                all.push(compact(json!({
                    "provider": provider, "credentialId": id, "label": required(args, "label")?, "source": "store",
                    "maskedTail": tail, "envVar": args["envVar"], "baseUrl": args["baseUrl"],
                    "protocol": args["protocol"], "models": args["models"], "createdAt": now(), "updatedAt": now(),
                })));
                json!({"credential": all.last()})
            }
        })
    }

    fn on_presets(&mut self, action: &str, args: &Value) -> Result<Value, Refusal> {
        let all = &mut self.presets;
        Ok(match action {
            "list" => json!({"presets": all}),
            "create" => {
                ["name", "harness", "model"]
                    .iter()
                    .try_for_each(|it| required(args, it).map(drop))?;
                all.push(merged(args.clone(), &json!({"id": new_id()})));
                json!({"preset": all.last()})
            }
            "update" => json!({"preset": change(with_id(all, required(args, "id")?)?, args)}),
            _ => json!({"removed": all.extract_if(.., |it| it["id"] == args["id"]).count() > 0}),
        })
    }
}

impl Engine {
    pub(super) fn accounts(&self) -> io::Result<Accounts> {
        let file = self.state_folder().join("accounts.json");
        if file.exists() {
            return Ok(serde_json::from_slice(&std::fs::read(file)?)?);
        }
        let first = |name| {
            merged(
                merged(instance(name, name, "Default"), &signed_in()),
                &json!({"isDefault": true}),
            )
        };
        Ok(Accounts {
            instances: WITH_ACCOUNTS.map(first).into(),
            credentials: vec![],
            presets: vec![],
        })
    }

    /// `name` is a domain and one of its actions, such as `credentials.store`.
    pub(super) fn manage(self: &Rc<Self>, name: &str, args: &Value) -> Result<Value, Refusal> {
        let (domain, action) = name.split_once('.').unwrap_or_default();
        if !self.host_actions(domain).contains(&action) {
            return refuse(format!("Unsupported action: {name}."));
        }
        let mut accounts = self.accounts()?;
        let result = match domain {
            "credentials" => accounts.on_credentials(action, args),
            "presets" => accounts.on_presets(action, args),
            _ if action.starts_with("login") => self.sign_in(&mut accounts, action, args),
            _ => accounts.on_instances(action, args),
        }?;
        std::fs::write(self.state_folder().join("accounts.json"), json!(accounts).to_string())?;
        Ok(result)
    }

    pub(super) fn host_actions(&self, domain: &str) -> Vec<&'static str> {
        let has_it = self.is_current() && self.has_capability(domain);
        let actions = DOMAINS.into_iter().filter(|(name, _)| *name == domain && has_it);
        let script = self.script.borrow();
        let is_kept =
            |action: &&str| !script.without_actions.contains(&format!("{domain}.{action}"));
        actions.flat_map(|(_, actions)| actions.split(' ')).filter(is_kept).collect()
    }

    /// Claude waits for a code. Codex waits for the user, who is a hold.
    fn sign_in(
        self: &Rc<Self>,
        accounts: &mut Accounts,
        action: &str,
        args: &Value,
    ) -> Result<Value, Refusal> {
        let mut logins = self.logins.borrow_mut();
        if action == "loginStart" {
            let (account, id) =
                (with_id(&mut accounts.instances, required(args, "id")?)?, new_id());
            let takes_code = account["provider"] == "claude";
            let login = json!({
                "loginId": id, "instanceId": account["id"], "provider": account["provider"], "state": "running",
                "url": format!("https://example.com/sign-in/{id}"), "awaitingCode": takes_code, "output": "Raw output",
                "deviceCode": (args["deviceAuth"] == true).then_some("ABCD-1234"), "startedAt": now(),
            });
            logins.insert(id.clone(), login.clone());
            if !takes_code {
                let (engine, user) = (self.clone(), self.hold(None));
                self.spawn(async move {
                    user.await;
                    let mut logins = engine.logins.borrow_mut();
                    let login = logins.get_mut(&id).filter(|it| it["state"] == "running");
                    login.into_iter().for_each(|it| it["state"] = "verifying".into());
                });
            }
            return Ok(json!({"login": login}));
        }
        let Some(login) = logins.get_mut(required(args, "loginId")?) else {
            return refuse("There is no such sign-in.");
        };
        let end = |state| json!({"state": state, "awaitingCode": false, "endedAt": now()});
        let members = match (action, text(&login["state"])) {
            ("loginStatus", "verifying") => {
                change(with_id(&mut accounts.instances, text(&login["instanceId"]))?, &signed_in());
                merged(end("succeeded"), &json!({"email": EMAIL}))
            }
            ("loginCancel", "running" | "verifying") => end("cancelled"),
            ("loginSubmitCode", "running") if required(args, "code")? == "wrong" => {
                merged(end("failed"), &json!({"message": "The code was refused."}))
            }
            ("loginSubmitCode", "running") => json!({"state": "verifying", "awaitingCode": false}),
            _ => json!({}),
        };
        Ok(json!({"login": change(login, &members)}))
    }
}
