//! A session on its way to being created: its guards, and its folder. All of this blocks.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use ade_confine::{Folders, Plan, Reservation, note_session};
use ade_paths::Home;
use ade_protocol::action::Create;
use ade_protocol::config::Provider;
use ade_protocol::session::SessionSummary;
use ade_store::Record;

use super::guards::{Session, Watch, as_sent, plan_of};
use crate::connection::Link;
use crate::{Error, Result};

pub(super) struct Draft {
    pub(super) key: String,
    pub(super) home: Home,
    pub(super) link: Arc<Link>,
    pub(super) watch: Watch,
    /// It names the key's last session, if there was one.
    pub(super) record: Record,
    pub(super) create: Create,
    /// The working directory of that session.
    pub(super) last_address: Option<PathBuf>,
}

impl Draft {
    /// Adds what confines the session, or refuses it. Launchers wait from now until `settle`.
    pub(super) fn confined(mut self) -> Result<(Self, Reservation)> {
        self.add_guards()?;
        let folders = Folders::of(&self.home, &self.key);
        let is_new = self.record.session_id.is_empty();
        if !is_new {
            note_session(&self.home, &self.key, &self.record.session_id).map_err(Error::disk)?;
        }
        let reservation = folders.reserve().map_err(Error::disk)?;
        // A thread from before they had folders of their own keeps the shared one.
        if is_new || self.record.cwd.is_some() {
            let address = folders.address_for(self.record.cwd.as_deref()).map_err(Error::disk)?;
            self.create.requested_cwd = Some(address.to_string_lossy().into_owned());
            self.record.cwd = Some(address);
        }
        Ok((self, reservation))
    }

    pub(super) fn add_guards(&mut self) -> Result<()> {
        let Self { link, record, create, .. } = self;
        let (site, provider) = (&link.site, record.provider.clone());
        let mut plan = plan_of(&self.key, record, self.watch);
        if provider == Provider::OpenCode {
            if link.lacks_launcher(&provider) && site.is_prepared() {
                // Our variables keep the user's servers out, and a strict session would lose them.
                create.strict_mcp_config = None;
            }
        } else if link.lacks_launcher(&Provider::Codex) {
            create.strict_mcp_config = Some(!plan.loads_user_servers);
        }
        // A session can get a policy only now, so it gets one whatever its first provider is.
        record.is_confined_by_policy = link.lacks_launcher(&Provider::Claude).then_some(true);
        plan.runtime_policy =
            Some(site.runtime_policy(&plan, record.is_confined_by_policy.is_none()));
        create.permission_policy.clone_from(&plan.runtime_policy);
        create.mcp_servers =
            as_sent(link, &provider, &plan, std::mem::take(&mut create.mcp_servers));

        let is_strict = create.strict_mcp_config == Some(true);
        let session = Session { link, record, plan: &plan, is_strict };
        if !plan.allows_all() || plan.is_watched {
            let mut modes = session.modes(&SessionSummary::default());
            modes.entry("permissionMode").or_insert("default");
            create.permission_modes = modes;
        }
        session.assess(&site.reach(&plan)).0.map_or(Ok(()), Err)
    }

    /// Hands the plan to the launcher of the session that was `stored`, or tidies up if none was.
    pub(super) fn settle(self, stored: Option<Record>, waiting: Reservation) -> io::Result<()> {
        let folders = Folders::of(&self.home, &self.key);
        let Some(record) = stored else {
            let address = self.record.cwd.filter(|it| Some(it) != self.last_address.as_ref());
            return address.map_or(Ok(()), |address| folders.give_up(&address));
        };
        // After a move of the home, the last one may be another user's.
        if let Some(last) = self.last_address.filter(|it| Some(it) != self.record.cwd.as_ref())
            && let Err(error) = folders.give_up(&last)
        {
            tracing::debug!(%error, "the last address of a thread's folder stays");
        }
        // The runtime has started Claude in the folder, and only a launcher makes that wait.
        let is_in_use =
            record.provider == Provider::Claude && self.link.lacks_launcher(&record.provider);
        let address = record.cwd.as_ref().filter(|_| !is_in_use);
        let moved = address.map_or(Ok(()), |address| folders.move_in(address));
        let (runtime_policy, link) = (self.create.permission_policy, &*self.link);
        let plan = Plan { runtime_policy, ..plan_of(&self.key, &record, self.watch) };
        let is_strict = self.create.strict_mcp_config == Some(true);
        let shell = Session { link, record: &record, plan: &plan, is_strict }.shell();
        match moved.and_then(|()| link.site.confine(&record.session_id, &plan, shell)) {
            Ok(_) => Ok(()),
            // Its provider must not start on the plan of a session that no thread has.
            Err(error) => waiting.keep().and(Err(error)),
        }
    }
}
