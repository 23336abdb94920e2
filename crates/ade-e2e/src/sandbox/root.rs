//! The sandbox's file system: empty, with only what is listed here brought in from the host.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::pivot_root;

use super::Plan;
use crate::disk;

pub(super) const UID: u32 = 1000;
pub(super) const HOME: &str = "/home/user";

/// Where the host's root is while the new one is being furnished.
const HOST: &str = "/host";

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/chromium",
    "/etc/chromium.d",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/os-release",
    "/etc/pki",
    "/etc/ssl/certs",
    "/var/cache/fontconfig",
];
const DEVICES: &[&str] = &["full", "null", "random", "tty", "urandom", "zero"];

/// The parts of `/usr` in which people install things of their own.
const HIDDEN: &[&str] = &["/usr/local", "/usr/lib/node_modules"];
/// The commands that the runtime looks for in `/usr/bin` whatever `PATH` says.
const CODING_TOOLS: &[&str] = &[
    "ade",
    "agent",
    "claude",
    "codex",
    "copilot",
    "cursor-agent",
    "daex",
    "droid",
    "gh",
    "grok",
    "kimi",
    "opencode",
    "pi",
    "qwen",
];

pub(super) fn replace(plan: &Plan) -> Result<()> {
    remount("/", MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    // Any folder can hold the new root: the pivot uncovers it again.
    mount_new("tmpfs", &plan.scratch, "mode=755")?;
    let host = rebase(&plan.scratch, Path::new(HOST));
    fs::create_dir(&host)?;
    pivot_root(&plan.scratch, &host).context("could not change the root")?;
    std::env::set_current_dir("/")?;

    furnish()?;
    for path in SYSTEM.iter().map(Path::new) {
        match fs::read_link(on_host(path)) {
            Ok(destination) => symlink(destination, path)?,
            Err(_) if on_host(path).exists() => share_read_only(path)?,
            Err(_) => {}
        }
    }
    for folder in HIDDEN.iter().map(Path::new).filter(|folder| folder.is_dir()) {
        mount_new("tmpfs", folder, "mode=755")?;
    }
    for tool in CODING_TOOLS.iter().map(|name| Path::new("/usr/bin").join(name)) {
        if tool.is_file() {
            bind(Path::new("/dev/null"), &tool)?;
        }
    }
    plan.readable.iter().try_for_each(|path| share_read_only(path))?;
    plan.writable.iter().try_for_each(|path| share(path))?;

    umount2(HOST, MntFlags::MNT_DETACH).context("could not let go of the host's root")?;
    Ok(fs::remove_dir(HOST)?)
}

/// Makes what the host does not supply.
fn furnish() -> Result<()> {
    for folder in [HOME, "/tmp", "/var/tmp", "/etc", "/proc", "/dev/pts", "/dev/shm", disk::MOUNT] {
        fs::create_dir_all(folder)?;
    }
    fs::write("/etc/passwd", format!("user:x:{UID}:{UID}::{HOME}:/bin/bash\n"))?;
    fs::write("/etc/group", format!("user:x:{UID}:\n"))?;
    fs::write("/etc/hosts", "127.0.0.1 localhost\n")?;
    fs::write("/etc/nsswitch.conf", "hosts: files\n")?;
    mount_new("proc", Path::new("/proc"), "")?;
    mount_new("devpts", Path::new("/dev/pts"), "newinstance,ptmxmode=666")?;
    mount_new("tmpfs", Path::new(disk::MOUNT), &format!("size={}", disk::BYTES))?;
    DEVICES.iter().try_for_each(|name| share(&Path::new("/dev").join(name)))?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["stdin", "stdout", "stderr"].into_iter().enumerate() {
        symlink(format!("fd/{number}"), Path::new("/dev").join(name))?;
    }
    Ok(())
}

/// Shows a file or folder of the host under its own path.
fn share(path: &Path) -> Result<()> {
    let source = on_host(path);
    if source.is_dir() {
        fs::create_dir_all(path)?;
    } else if !path.exists() {
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, "")?;
    }
    bind(&source, path)
}

fn share_read_only(path: &Path) -> Result<()> {
    share(path)?;
    // A user namespace may add restrictions to a mount, but must repeat those it came with.
    let present = statvfs(path)?.flags();
    let restrictions = [
        (FsFlags::ST_NOSUID, MsFlags::MS_NOSUID),
        (FsFlags::ST_NODEV, MsFlags::MS_NODEV),
        (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC),
    ];
    let kept = restrictions.into_iter().filter(|&(has, _)| present.contains(has));
    let kept: MsFlags = kept.map(|(_, flag)| flag).collect();
    remount(path, kept | MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY)
}

fn bind(source: &Path, path: &Path) -> Result<()> {
    mount(Some(source), path, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)
        .with_context(|| format!("could not bind {}", path.display()))
}

fn remount(path: impl AsRef<Path>, flags: MsFlags) -> Result<()> {
    let path = path.as_ref();
    mount(None::<&str>, path, None::<&str>, flags, None::<&str>)
        .with_context(|| format!("could not change the mount at {}", path.display()))
}

fn mount_new(kind: &str, path: &Path, options: &str) -> Result<()> {
    mount(Some(kind), path, Some(kind), MsFlags::MS_NOSUID, Some(options))
        .with_context(|| format!("could not mount {kind} at {}", path.display()))
}

fn on_host(path: &Path) -> PathBuf {
    rebase(Path::new(HOST), path)
}

fn rebase(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
