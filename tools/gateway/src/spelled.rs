//! Values that JSON and TOML files spell as the command line does: ids, suites and the like.
//!
//! Use `#[serde(with = "spelled")]` on a plain field, and [`Spelled`] inside another type.

use std::fmt::Display;
use std::str::FromStr;

use hybrid_kem::NodeId;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A value that is written as its `Display` text, and read with `FromStr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spelled<T>(pub T);

/// Writes a value as a string.
pub fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

/// Parses a value from a string.
pub fn deserialize<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    let text = String::deserialize(from)?;
    text.trim().parse().map_err(de::Error::custom)
}

impl<T: Display> Serialize for Spelled<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        serialize(&self.0, to)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Spelled<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        deserialize(from).map(Self)
    }
}

/// 16 hex digits, or a MAC address or EUI-64 in equal groups. Other lengths are refused, not padded:
/// a spreadsheet that has dropped the zeros has taken the id for a number, and may have rounded it.
pub fn parse_id(text: &str) -> Option<NodeId> {
    let bare = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let separator = text.chars().find(|c| ":-. ".contains(*c)).unwrap_or(':');
    let groups = Vec::from_iter(bare.unwrap_or(text).split(separator));
    let all = |widths: &[usize]| groups.iter().all(|group| widths.contains(&group.len()));
    let digits = match groups.len() {
        // BSD and macOS leave out each byte's leading zero.
        6 | 8 if separator == ':' && all(&[1, 2]) => {
            groups.iter().map(|it| format!("{it:0>2}")).collect()
        }
        // Two groups around a point are a decimal number.
        2 if separator == '.' => String::new(),
        1 => groups.concat(),
        _ if all(&[2]) || all(&[4]) || all(&[6]) => groups.concat(),
        _ => String::new(),
    };
    let digits = if digits.len() == 12 {
        format!("0000{digits}")
    } else {
        digits
    };
    digits.parse().ok()
}

/// An id in any spelling that [`parse_id`] takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Id(pub(crate) NodeId);

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let id = parse_id(String::deserialize(from)?.trim()).map(Self);
        id.ok_or_else(|| de::Error::custom("an id is 16 hex digits or a MAC address"))
    }
}
