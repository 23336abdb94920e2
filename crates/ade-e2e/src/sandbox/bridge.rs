//! Carries one loopback port into the sandbox, over a Unix socket that both sides can see.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread;

const SOCKET: &str = "port.sock";

pub(super) fn outside(listener: TcpListener, scratch: &Path) {
    let socket = scratch.join(SOCKET);
    thread::spawn(move || {
        for tcp in listener.incoming() {
            relay(tcp, UnixStream::connect(&socket));
        }
    });
}

pub(super) fn inside(scratch: &Path, port: u16) -> io::Result<()> {
    let listener = UnixListener::bind(scratch.join(SOCKET))?;
    thread::spawn(move || {
        for unix in listener.incoming() {
            relay(TcpStream::connect((Ipv4Addr::LOCALHOST, port)), unix);
        }
    });
    Ok(())
}

/// Whatever fails here reaches the peer as a closed connection, as it would with no bridge.
fn relay(tcp: io::Result<TcpStream>, unix: io::Result<UnixStream>) {
    let (Ok(tcp), Ok(unix)) = (tcp, unix) else { return };
    tcp.set_nodelay(true).ok();
    thread::spawn(move || {
        thread::scope(|scope| {
            scope.spawn(|| {
                io::copy(&mut &tcp, &mut &unix).ok();
                unix.shutdown(Shutdown::Write).ok();
            });
            io::copy(&mut &unix, &mut &tcp).ok();
            tcp.shutdown(Shutdown::Write).ok();
        });
    });
}
