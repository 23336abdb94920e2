//! A release server on loopback, which also plays an HTTP proxy in front of itself.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::resolution::target;
use crate::support::listen;

pub(crate) const SUMS: &str = "SHA256SUMS";

pub(crate) fn binary_asset() -> String {
    format!("ade-{}", target())
}

pub(crate) fn archive_asset() -> String {
    format!("ade-{}.native.tar.gz", target())
}

/// An entry's kind, its name, and its content or link target.
pub(crate) type Entry<'a> = (EntryType, &'a str, &'a str);

pub(crate) const MODULE: Entry = (EntryType::Regular, "./node_modules/tool/run", "module");

/// Writes names as they are, since the tar crate refuses to make the bad ones.
pub(crate) fn archive(entries: &[Entry]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for &(kind, name, text) in entries {
        let mut header = Header::new_gnu();
        let (content, link) = if kind.is_file() { (text, "") } else { ("", text) };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(link).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o4777);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[derive(Clone)]
pub(crate) enum Reply {
    Whole(Vec<u8>),
    NotFound,
    /// Promises this many bytes, sends four and closes.
    Cut(u64),
    /// Sends four bytes and then nothing, until the client hangs up.
    Stall,
}

#[derive(Default)]
struct State {
    replies: HashMap<String, Reply>,
    /// The request lines and proxy credentials that arrived.
    requests: Vec<String>,
}

pub(crate) struct Server {
    pub(crate) address: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    /// Serves a stand-in runtime with `archive` as its native tree, and the right checksums.
    pub(crate) fn with(archive: Vec<u8>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let binary = format!("#!/bin/sh\n{}\n#{}", listen(), "padding".repeat(50_000));
        let mut sums = String::new();
        for (asset, content) in [(binary_asset(), binary.into_bytes()), (archive_asset(), archive)]
        {
            sums += &format!("{}  {asset}\n", hex::encode(Sha256::digest(&content)));
            server.set(&asset, Reply::Whole(content));
        }
        server.set(SUMS, Reply::Whole(sums.into_bytes()));
        let state = server.state.clone();
        thread::spawn(move || {
            for connection in listener.incoming() {
                let state = state.clone();
                thread::spawn(move || serve(&connection?, &state));
            }
        });
        server
    }

    pub(crate) fn good() -> Self {
        Self::with(archive(&[MODULE]))
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/releases", self.address)
    }

    pub(crate) fn set(&self, asset: &str, reply: Reply) {
        self.state.lock().unwrap().replies.insert(asset.to_owned(), reply);
    }

    pub(crate) fn requests(&self, prefix: &str) -> Vec<String> {
        let state = self.state.lock().unwrap();
        state.requests.iter().filter(|line| line.starts_with(prefix)).cloned().collect()
    }
}

fn serve(mut connection: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut lines = BufReader::new(connection).lines().map_while(Result::ok);
    let path = loop {
        let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let Some(request) = head.first().and_then(|line| line.rsplit_once(' ')) else {
            return Ok(());
        };
        let credentials = head.iter().filter(|line| line.starts_with("Proxy-Authorization"));
        let mut state = state.lock().unwrap();
        state.requests.extend(credentials.cloned().chain([request.0.to_owned()]));
        match request.0.strip_prefix("GET ") {
            Some(path) => break path.to_owned(),
            None => write!(connection, "HTTP/1.1 200 OK\r\n\r\n")?,
        }
    };
    let mut head = |status: &str, length: u64| {
        write!(
            connection,
            "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
        )
    };
    // As on the real host, a release's files are a redirect away.
    let Some(asset) = path.strip_prefix("/files/") else {
        return head(
            &format!("302 Found\r\nLocation: /files/{}", path.rsplit('/').next().unwrap()),
            0,
        );
    };
    let reply = state.lock().unwrap().replies[asset].clone();
    match reply {
        Reply::Whole(body) => head("200 OK", body.len() as u64).and(connection.write_all(&body)),
        Reply::NotFound => head("404 Not Found", 0),
        Reply::Cut(promised) => head("200 OK", promised).and(connection.write_all(b"part")),
        Reply::Stall => {
            head("200 OK", 1000).and(connection.write_all(b"part"))?;
            lines.for_each(drop);
            Ok(())
        }
    }
}
