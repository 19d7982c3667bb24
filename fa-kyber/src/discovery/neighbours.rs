//! The text of Linux's `/proc/net/arp`.

use super::{Mac, Station};

/// `ARPHRD_ETHER` and `ATF_COM` (a completed entry) of `<linux/if_arp.h>`.
const ETHERNET: u32 = 1;
const COMPLETE: u32 = 2;

/// The resolved neighbours on `interface`, from the text of Linux's `/proc/net/arp`.
///
/// The heading, unresolved entries and lines that make no sense are passed over.
pub fn neighbours<'a>(table: &'a str, interface: &'a str) -> impl Iterator<Item = Station> + 'a {
    table.lines().filter_map(move |line| {
        let mut fields = line.split_ascii_whitespace();
        let ip = fields.next()?.parse().ok()?;
        let mut hex = || u32::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
        let (hardware, flags) = (hex()?, hex()?);
        let station = Station::new(mac(fields.next()?)?, ip);
        let (_mask, device) = (fields.next()?, fields.next()?);
        let usable = hardware == ETHERNET && flags & COMPLETE != 0 && station.is_host();
        (usable && device == interface).then_some(station)
    })
}

fn mac(text: &str) -> Option<Mac> {
    let mut pairs = text.split(':');
    let mut octets = [0; 6];
    for octet in &mut octets {
        let pair = pairs
            .next()
            .filter(|pair| pair.len() == 2 && !pair.starts_with('+'))?;
        *octet = u8::from_str_radix(pair, 16).ok()?;
    }
    pairs.next().is_none().then_some(Mac(octets))
}
