//! Finds and ends the commands that an agent began in a stretch of time.
//!
//! A command is all the processes that hang together by descent, by a session of their own or by an
//! id in their variables. It began when the first of them did, so what an older command starts
//! later is spared with it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use sysinfo::{Pid, ProcessesToUpdate, UpdateKind};

use super::instance::{Halt, Instance, origin, session_of};
use super::tree::{KILL_LIMIT, POLL, basics, is_running, system, variables_in};
use super::{SPAWN_MARK, Snapshot};
use crate::Variables;

/// What a process's variables say of the command that it belongs to.
#[derive(Debug, Clone, Default)]
pub struct Kinship {
    /// What all of that command's processes have, and no others.
    pub id: Option<String>,
    /// How long Linux had been up when it began.
    pub uptime: Option<Duration>,
}

/// A process that is no older than the runtime, and is neither that nor a provider.
struct Candidate {
    instance: Instance,
    parent: Option<u32>,
    /// Unless a process that is no candidate has it too.
    session: Option<u32>,
    /// Empty unless they show that it comes from this runtime.
    variables: Variables,
}

fn candidates(runtime: &Snapshot) -> io::Result<Vec<Candidate>> {
    let unlisted = || io::Error::other("the system does not list its processes");
    let mut system = system(ProcessesToUpdate::All, basics()).ok_or_else(unlisted)?;
    let runtime_id = Pid::from_u32(runtime.pid);
    let (spared, others): (Vec<_>, Vec<_>) = system.processes().values().partition(|it| {
        it.start_time() < runtime.started
            || [Some(it.pid()), it.parent()].contains(&Some(runtime_id))
    });
    let spared_sessions: HashSet<_> = spared.into_iter().filter_map(session_of).collect();
    // Taken before the rest is read, so that a process that gets the id meanwhile is not signalled.
    let instances: Vec<_> =
        others.iter().filter_map(|it| Instance::of(it.pid().as_u32())).collect();
    let ids: Vec<_> = instances.iter().map(|it| Pid::from_u32(it.pid)).collect();
    let details = basics().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&ids), true, details);

    let spawn_marks = runtime.variables.keys();
    let spawn_marks = spawn_marks.filter(|name| name.to_string_lossy().starts_with(SPAWN_MARK));
    let candidate = |instance: Instance| {
        let process = system.process(Pid::from_u32(instance.pid)).filter(|it| is_running(it))?;
        let mut variables = variables_in(process);
        if !spawn_marks.clone().all(|name| variables.contains_key(name)) {
            variables.clear();
        }
        // What the runtime has too says nothing of a command.
        variables.retain(|name, value| runtime.variables.get(name) != Some(value));
        let session = session_of(process).filter(|id| !spared_sessions.contains(id));
        Some(Candidate { instance, parent: process.parent().map(Pid::as_u32), session, variables })
    };
    Ok(instances.into_iter().filter_map(candidate).collect())
}

struct Member<'a>(&'a Candidate, Option<Kinship>);

impl Member<'_> {
    fn began(&self) -> Duration {
        let noted = self.1.as_ref().and_then(|it| it.uptime);
        noted.unwrap_or(Duration::MAX).min(self.0.instance.started)
    }

    fn is_parent_of(&self, child: &Self) -> bool {
        // Windows keeps a dead parent's id, which a younger process may have by now.
        child.0.parent == Some(self.0.instance.pid)
            && child.0.instance.started >= self.0.instance.started
    }

    /// Whether `other` belongs to the same command. An unmarked parent is whoever took an orphan.
    fn brings(&self, other: &Self) -> bool {
        let ids = [self, other].map(|it| it.1.as_ref().and_then(|kinship| kinship.id.as_ref()));
        self.is_parent_of(other)
            || (other.1.is_some() && other.is_parent_of(self))
            || (self.0.session.is_some() && self.0.session == other.0.session)
            || (ids[0].is_some() && ids[0] == ids[1])
    }
}

/// The processes of the commands that began in the stretch or have a `known` one, parents first.
fn choose(
    mut rest: Vec<Member<'_>>,
    is_in_stretch: impl Fn(Duration) -> bool,
    known: &HashSet<Instance>,
) -> Vec<Instance> {
    let mut chosen = Vec::new();
    // The oldest go first, so that an older command claims what hangs on it by an unmarked link.
    rest.sort_by_key(Member::began);
    let is_known = |it: &Member<'_>| known.contains(&it.0.instance);
    while let Some(first) = rest.iter().position(|it| it.1.is_some() || is_known(it)) {
        let (mut command, mut next) = (vec![rest.remove(first)], 0);
        while let Some(member) = command.get(next) {
            let brought: Vec<_> = rest.extract_if(.., |other| member.brings(other)).collect();
            command.extend(brought);
            next += 1;
        }
        let began = command.iter().map(Member::began).min();
        if command.iter().any(is_known) || began.is_some_and(&is_in_stretch) {
            chosen.extend(command.into_iter().map(|member| member.0));
        }
    }
    let parents: HashMap<_, _> = chosen.iter().map(|it| (it.instance.pid, it.parent)).collect();
    chosen.sort_by_cached_key(|it| {
        let ancestors = std::iter::successors(it.parent, |pid| *parents.get(pid)?);
        ancestors.take(parents.len()).count()
    });
    chosen.into_iter().map(|it| it.instance).collect()
}

pub(crate) fn end_commands(
    runtime: &Snapshot,
    stretch: &Range<SystemTime>,
    mut kinship: impl FnMut(&Variables) -> Option<Kinship>,
) -> io::Result<()> {
    let (origin, deadline, mut known) = (origin()?, Instant::now() + KILL_LIMIT, HashSet::new());
    let is_in_stretch = |began| origin.checked_add(began).is_some_and(|it| stretch.contains(&it));
    loop {
        let all = candidates(runtime);
        let members = all.iter().flatten().map(|it| Member(it, kinship(&it.variables)));
        let chosen = choose(members.collect(), is_in_stretch, &known);
        if let Err(error) = all {
            known.iter().for_each(|it| it.halt(Halt::Kill));
            return Err(error);
        }
        if chosen.is_empty() {
            return Ok(());
        }
        // A shell would take its child's end for the cue to go on. So none ends until all stand still.
        let new: Vec<_> = chosen.iter().filter(|it| known.insert(**it)).collect();
        new.iter().for_each(|it| it.halt(Halt::Suspend));
        let is_late = Instant::now() >= deadline;
        if new.is_empty() || is_late {
            chosen.iter().for_each(|it| it.halt(Halt::Kill));
            thread::sleep(POLL);
        }
        if is_late {
            let pids: Vec<_> = chosen.iter().map(|it| it.pid).collect();
            return Err(io::Error::other(format!("the processes {pids:?} would not end")));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A process's id, parent, session and start, and its command's id if it has a mark.
    type Row = (u32, u32, u32, u64, Option<&'static str>);

    /// What is ended of the commands that began from second 10 to 20.
    fn chosen(rows: &[Row]) -> Vec<u32> {
        let candidate = |&(pid, parent, session, started, _): &Row| Candidate {
            instance: Instance { pid, started: Duration::from_secs(started) },
            parent: Some(parent),
            session: Some(session),
            variables: Variables::default(),
        };
        let all: Vec<_> = rows.iter().map(candidate).collect();
        let kinship = |id: &str| Kinship { id: (!id.is_empty()).then(|| id.into()), uptime: None };
        let members = all.iter().zip(rows).map(|(it, row)| Member(it, row.4.map(kinship)));
        let is_in_stretch = |began: Duration| (10..20).contains(&began.as_secs());
        choose(members.collect(), is_in_stretch, &HashSet::new()).iter().map(|it| it.pid).collect()
    }

    #[test]
    fn a_command_goes_with_its_unmarked_and_late_offspring_and_parents_go_first() {
        let rows = [(4, 3, 4, 25, None), (3, 2, 2, 12, None), (2, 1, 2, 12, Some(""))];
        assert_eq!(chosen(&rows), [2, 3, 4]);
    }

    #[test]
    fn what_an_older_command_starts_is_spared() {
        let older = (2, 1, 2, 5, Some("old"));
        let (child, in_its_session) = ((3, 2, 3, 12, Some("")), (4, 1, 2, 12, Some("")));
        let (with_its_id, new) = ((5, 1, 5, 12, Some("old")), (6, 1, 6, 12, Some("new")));
        assert_eq!(chosen(&[older, child, in_its_session, with_its_id, new]), [6]);
    }

    #[test]
    fn a_later_command_and_whoever_took_an_orphan_are_spared() {
        let rows = [(2, 1, 2, 11, None), (3, 2, 3, 12, Some("")), (4, 1, 4, 21, Some(""))];
        assert_eq!(chosen(&rows), [3]);
    }
}
