//! Serves the JSON List on standard input as a read-only API server, for scripts/bench-controller.
//!
//! It prints its URL, and then a line for each resource once that has been listed twice: the first watch of each
//! expires at once, as all do when a real API server restarts, so that the cost of a second list is measured too.

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};

use berth_cluster::Cluster;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Item<'a> {
    kind: &'a str,
}

#[derive(Default)]
struct Resource {
    objects: Vec<String>,
    was_watched: AtomicBool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let resources = load(&io::read_to_string(io::stdin())?)?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("http://{}", listener.local_addr()?);
    std::thread::scope(|scope| {
        for stream in listener.incoming().flatten() {
            scope.spawn(|| answer(stream, &resources).ok());
        }
    });
    Ok(())
}

/// By plural name.
fn load(dump: &str) -> serde_json::Result<HashMap<String, Resource>> {
    let mut by_kind: HashMap<&str, Resource> = HashMap::new();
    for item in serde_json::from_str::<List>(dump)?.items {
        let Item { kind } = serde_json::from_str(item.get())?;
        by_kind.entry(kind).or_default().objects.push(item.get().lines().map(str::trim).collect());
    }
    let kinds = Cluster::new(&[]).kinds().to_vec();
    Ok(kinds.iter().map(|kind| (kind.plural().into(), by_kind.remove(&*kind.name).unwrap_or_default())).collect())
}

fn answer(mut stream: TcpStream, resources: &HashMap<String, Resource>) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query: HashMap<&str, &str> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
    let Some((name, resource)) = path.rsplit('/').next().and_then(|name| resources.get_key_value(name)) else {
        return stream.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n");
    };
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n")?;

    if !query.contains_key("watch") {
        let number = |key| query.get(key).and_then(|text| text.parse::<usize>().ok());
        let rest = resource.objects.get(number("continue").unwrap_or(0)..).unwrap_or_default();
        let (page, rest) = rest.split_at(number("limit").unwrap_or(usize::MAX).min(rest.len()));
        let next = if rest.is_empty() { String::new() } else { (resource.objects.len() - rest.len()).to_string() };
        let metadata = json!({"resourceVersion": "1", "continue": next});
        stream.write_all(format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, page.join(",")).as_bytes())
    } else if resource.was_watched.swap(true, Ordering::Relaxed) {
        println!("listed {name}");
        io::copy(&mut stream, &mut io::sink()).map(drop)
    } else {
        writeln!(stream, "{}", json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}))
    }
}
