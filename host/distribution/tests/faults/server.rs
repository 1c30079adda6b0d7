//! An HTTP server on loopback that answers as a test tells it to.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

pub enum Reply {
    /// Sends these bytes and hangs up.
    Send(Vec<u8>),
    /// Sends these bytes and then stays silent.
    Stall(Vec<u8>),
}

/// `headers` are whole lines.
pub fn reply(status: u16, headers: &str, body: &[u8]) -> Reply {
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    Reply::Send([head.as_bytes(), body].concat())
}

pub struct Server {
    pub host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the request's head, and its number from 0.
    pub fn start(answer: impl Fn(&str, usize) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            let mut stalled = Vec::new();
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                requests.lock().unwrap().push(head.clone());
                let reply = answer(&head, number);
                let (Reply::Send(bytes) | Reply::Stall(bytes)) = &reply;
                // A client that has seen enough hangs up.
                stream.write_all(bytes).ok();
                stalled.extend(matches!(reply, Reply::Stall(_)).then_some(stream));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}/berth.wasm", self.host)
    }

    pub fn tag(&self) -> String {
        format!("oci://{}/berth:v1", self.host)
    }

    /// The heads of the requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}
