//! Host names.

use std::net::IpAddr;

/// Whether a URL's host is this machine, which no proxy can reach.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
