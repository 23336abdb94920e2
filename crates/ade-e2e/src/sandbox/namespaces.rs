//! The two processes between the caller and the command.
//!
//! *Enter* makes the namespaces, which the caller cannot do without leaving its own network.
//! *Init*, its child, is their process 1: when it ends, the kernel ends everything inside.

use std::fs;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{getegid, geteuid, sethostname};

use super::{Plan, bridge, exit_code, leave_ctrl_c_to_child, root};

const ENTER: &str = "sandbox-enter";
const INIT: &str = "sandbox-init";

pub(super) fn resume() -> Option<Result<ExitCode>> {
    let mut args = std::env::args_os();
    let stage = match args.next()?.to_str()? {
        ENTER => enter,
        INIT => init,
        _ => return None,
    };
    let plan = serde_json::from_slice(args.next()?.as_encoded_bytes());
    Some(plan.map_err(Into::into).and_then(|plan| stage(&plan)))
}

/// Builds the whole sandbox once with nothing in it: some systems refuse only a later step.
pub(super) fn probe(plan: &Plan) -> Result<()> {
    let output = stage(ENTER, &Plan { command: Vec::new(), ..plan.clone() })?.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

pub(super) fn run(plan: &Plan, published: Option<TcpListener>) -> Result<ExitCode> {
    if let Some(listener) = published {
        bridge::outside(listener, &plan.scratch);
    }
    Ok(exit_code(stage(ENTER, plan)?.status()?))
}

fn stage(name: &str, plan: &Plan) -> Result<Command> {
    // Unlike `current_exe`, this still works after a build has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(name).arg(serde_json::to_string(plan)?).env_clear();
    Ok(command)
}

fn enter(plan: &Plan) -> Result<ExitCode> {
    become_user(0).context("could not make a user namespace")?;
    let namespaces = CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    unshare(namespaces).context("could not make network and PID namespaces")?;
    set_pdeathsig(Signal::SIGKILL)?;
    sethostname("localhost").context("could not set the host name")?;
    raise_loopback().context("could not bring loopback up")?;
    leave_ctrl_c_to_child()?;
    Ok(exit_code(stage(INIT, plan)?.status()?))
}

fn init(plan: &Plan) -> Result<ExitCode> {
    unshare(CloneFlags::CLONE_NEWNS).context("could not make a mount namespace")?;
    root::replace(plan)?;
    // Claude refuses to skip permission prompts as root. This also fixes the mounts in place.
    become_user(root::UID).context("could not make a nested user namespace")?;
    set_pdeathsig(Signal::SIGKILL)?;
    if plan.command.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(port) = plan.port {
        bridge::inside(&plan.scratch, port)?;
    }
    let command = plan.spawn(Path::new(root::HOME))?.id();
    // Every orphan becomes this process's child, and is reaped here.
    loop {
        let (pid, code) = match wait() {
            Ok(WaitStatus::Exited(pid, code)) => (pid, code as u8),
            Ok(WaitStatus::Signaled(pid, signal, _)) => (pid, 128 + signal as u8),
            Ok(_) | Err(Errno::EINTR) => continue,
            Err(error) => return Err(error.into()),
        };
        if pid.as_raw().cast_unsigned() == command {
            return Ok(code.into());
        }
    }
}

/// Enters a new user namespace in which the present user and group have this id.
fn become_user(id: u32) -> Result<()> {
    let (user, group) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{id} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{id} {group} 1"))?;
    Ok(())
}

/// `ip link set lo up` as one netlink message, which needs neither that tool nor `unsafe`.
fn raise_loopback() -> Result<()> {
    const LOOPBACK_INDEX: u32 = 1;
    let up = libc::IFF_UP.cast_unsigned();
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let message = [
        // nlmsghdr: length, type, flags, then sequence and port.
        &32u32.to_ne_bytes()[..],
        &libc::RTM_NEWLINK.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        // ifinfomsg: family and device type, index, flags, and which flags to change.
        &[0; 4],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &up.to_ne_bytes(),
        &up.to_ne_bytes(),
    ]
    .concat();
    let (family, route) = (AddressFamily::Netlink, SockProtocol::NetlinkRoute);
    let kernel = socket::socket(family, SockType::Raw, SockFlag::SOCK_CLOEXEC, route)?;
    socket::send(kernel.as_raw_fd(), &message, MsgFlags::empty())?;
    let mut reply = [0; 64];
    socket::recv(kernel.as_raw_fd(), &mut reply, MsgFlags::empty())?;
    match i32::from_ne_bytes(reply[16..20].try_into()?) {
        0 => Ok(()),
        negative => Err(Errno::from_raw(-negative).into()),
    }
}
