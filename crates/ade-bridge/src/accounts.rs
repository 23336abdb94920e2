//! What the methods about accounts, API keys and presets do.

use ade_client::{NewCredential, Result, SignIn};
use ade_protocol::account::{Account, Preset, SignInStatus};
use serde::Serialize;
use serde_json::json;

use crate::args::Fields;
use crate::dispatch::{Context, unsupported};
use crate::wire::{Failure, Json, invalid, to_json};

/// How many sign-ins one peer has under way. Each is a process.
const MAX_SIGN_INS: usize = 16;

#[derive(Serialize)]
struct Progress {
    status: SignInStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<Account>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
}

impl Context<'_> {
    pub(crate) async fn on_accounts(mut self) -> Result<Json> {
        let (accounts, keys, presets) =
            (self.ade.accounts(), self.ade.credentials(), self.ade.presets());
        let args = &mut self.args;
        match self.method {
            "accounts.list" => {
                let only: Option<String> = args.next("provider", "a string")?;
                let mut all = accounts.list().await?;
                all.retain(|it| only.as_ref().is_none_or(|only| only == it.provider.as_str()));
                to_json(all)
            }
            "accounts.refresh" => to_json(accounts.refresh().await?),
            "accounts.add" => {
                let (provider, label) = (args.id("provider")?, args.fields().keep_id("label"));
                to_json(accounts.add(provider.as_str().into(), label.as_deref()).await?)
            }
            "accounts.rename" => {
                to_json(accounts.rename(&args.id("id")?, &args.id("label")?).await?)
            }
            "accounts.remove" => to_json(accounts.remove(&args.id("id")?).await?),
            "accounts.setDefault" => to_json(accounts.set_default(&args.id("id")?).await?),
            "accounts.signOut" => to_json(accounts.sign_out(&args.id("id")?).await?),

            "accounts.signIn" => self.begin_sign_in().await,
            "accounts.signInStatus" => self.progress().await,
            "accounts.signInSubmitCode" => {
                let (_, sign_in) = self.sign_in()?;
                to_json(sign_in.submit_code(&self.args.text("code")?).await?)
            }
            "accounts.signInCancel" => {
                let id = args.id("loginId")?;
                if let Some(sign_in) = self.session.sign_ins(|all| all.remove(&id))? {
                    sign_in.cancel().await;
                }
                to_json(())
            }

            "credentials.list" => {
                let only: Option<String> = args.next("provider", "a string")?;
                let mut all = keys.list().await?;
                all.retain(|it| only.as_ref().is_none_or(|only| *only == it.provider));
                to_json(all)
            }
            "credentials.add" => {
                // With `envVar`, a view could set any variable of a provider's.
                let mut given = args.fields();
                let [vendor, label, key] = ["provider", "label", "key"]
                    .map(|name| given.keep_id(name).unwrap_or_default());
                to_json(keys.add(NewCredential::new(vendor, label, key)).await?)
            }
            "credentials.remove" => {
                let id = args.id("id")?;
                let vendor = match args.next::<Option<String>>("provider", "a string")? {
                    None => {
                        let found =
                            keys.list().await?.into_iter().find(|it| it.credential_id == id);
                        found.ok_or_else(|| invalid("no key has this `id`"))?.provider
                    }
                    Some(vendor) => vendor,
                };
                to_json(json!({"removed": keys.remove(&vendor, &id).await?, "credentialId": id}))
            }
            "credentials.verify" => to_json(keys.verify(&args.id("provider")?).await?),

            "presets.list" => to_json(presets.list().await?),
            "presets.add" => {
                to_json(presets.add(&patched(Preset::default(), args.fields())?).await?)
            }
            "presets.update" => {
                let id = args.id("id")?;
                let old = presets.list().await?.into_iter().find(|it| it.id == id);
                let old = old.ok_or_else(|| invalid("no preset has this `id`"))?;
                to_json(presets.update(&patched(old, args.fields())?).await?)
            }
            "presets.remove" => to_json(json!({"removed": presets.remove(&args.id("id")?).await?})),
            other => Err(unsupported(other)),
        }
    }

    async fn begin_sign_in(mut self) -> Result<Json> {
        let (id, accounts) = (self.args.id("id")?, self.ade.accounts());
        if self.session.sign_ins(|all| all.len())? >= MAX_SIGN_INS {
            return Err(invalid(format!(
                "this view has {MAX_SIGN_INS} sign-ins; cancel some first"
            )));
        }
        let sign_in = match self.args.fields().keep("deviceAuth") {
            Some(true) => accounts.sign_in_by_device_code(&id).await?,
            _ => accounts.sign_in(&id).await?,
        };
        let status = sign_in.status();
        self.session.sign_ins(|all| all.insert(status.login_id.clone(), sign_in))?;
        to_json(json!({"loginId": status.login_id, "status": status}))
    }

    fn sign_in(&mut self) -> Result<(String, SignIn)> {
        let id = self.args.id("loginId")?;
        let found = self.session.sign_ins(|all| all.get(&id).cloned())?;
        let unknown = || invalid("this view has no such sign-in; call `accounts.signIn`");
        Ok((id, found.ok_or_else(unknown)?))
    }

    /// The outcome is given once.
    async fn progress(mut self) -> Result<Json> {
        let (id, sign_in) = self.sign_in()?;
        let mut progress = Progress { status: sign_in.status(), account: None, error: None };
        if progress.status.has_ended() {
            match sign_in.finish().await {
                Ok(account) => progress.account = Some(account),
                Err(error) => progress.error = Some(error.into()),
            }
            self.session.sign_ins(|all| all.remove(&id))?;
        }
        to_json(progress)
    }
}

fn patched(mut preset: Preset, mut given: Fields) -> Result<Preset> {
    preset.name = given.check("name", "a string")?.unwrap_or(preset.name);
    preset.provider = given.check("harness", "a string")?.unwrap_or(preset.provider);
    preset.model = given.check("model", "a string")?.unwrap_or(preset.model);
    preset.source = given.check("source", "a preset's source")?.or(preset.source);
    preset.reasoning_effort =
        given.check("reasoningEffort", "a string")?.or(preset.reasoning_effort);
    Ok(preset)
}
