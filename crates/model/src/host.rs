//! Host names and addresses, as they stand in a URL.

use std::net::IpAddr;

/// The address that a host is, if it is not a name. An IPv6 address may be in brackets.
pub fn host_ip(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// Whether a host name or address, as in a URL, means this machine alone.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host_ip(host).is_some_and(|ip| ip.is_loopback())
}
