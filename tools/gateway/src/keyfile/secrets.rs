//! Keeping a key that was pasted in the wrong place out of messages.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// What a key looks like in a message: base64, hex bytes with separators, or plain hex digits.
/// Ids, fingerprints and MAC addresses are shorter than each of these.
static KEY_LIKE: LazyLock<Regex> = LazyLock::new(|| {
    let hex = "[0-9a-fA-F]";
    let grouped = [(2, 11), (4, 5), (8, 2)].map(|(width, more)| {
        format!(r"(?:(?:0x)?{hex}{{{width}}}[\s:,-]+){{{more},}}(?:0x)?{hex}+")
    });
    let pattern = format!("{}|{hex}{{20,}}", grouped.join("|"));
    Regex::new(&pattern).expect("the pattern is valid")
});

static BASE64: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[A-Za-z0-9+/]{32,}=*").expect("the pattern is valid"));

const HIDDEN: &str = "[hidden: it may be a key]";

/// `message` without anything that may be a key, or a useful part of one.
///
/// Errors quote file names, settings and lines of files, and any of those may be a secret that was
/// given by mistake. Every error passes through here, so no parser has to know.
pub fn redact(message: &str) -> String {
    let hide_if = |hide: fn(&str) -> bool| {
        move |found: &Captures<'_>| if hide(&found[0]) { HIDDEN } else { &found[0] }.to_owned()
    };
    // A row of decimal numbers is no key.
    let is_hex = |run: &str| {
        run.contains(|c: char| c.is_ascii_alphabetic()) || run.len() >= 64 && !run.contains(' ')
    };
    let message = BASE64.replace_all(message, hide_if(is_base64));
    KEY_LIKE.replace_all(&message, hide_if(is_hex)).into_owned()
}

/// Paths use the same alphabet, but in base64 two letters in five are capitals.
fn is_base64(run: &str) -> bool {
    let count = |test: fn(&u8) -> bool| run.bytes().filter(test).count();
    let (upper, lower) = (count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    let share = if run.starts_with('/') { 4 } else { 8 };
    upper.min(lower) * share >= run.len()
}

/// Whether an argument or a name holds a whole key, as a key file spells it.
pub fn holds_a_key(text: &str) -> bool {
    let is_key = |word: &str| {
        let digits = word.strip_prefix("0x").unwrap_or(word);
        digits.len() >= 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    text.contains("PRIVATE KEY-----") || text.split([' ', '\t', '\r', '\n', '=']).any(is_key)
}

#[cfg(test)]
mod tests {
    use base64ct::{Base64, Encoding};
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn no_spelling_of_a_key_survives() {
        for seed in 0..200u8 {
            let key = Sha256::digest([seed]);
            let spell = |width, prefix: &str, separator: &str| {
                let groups = key
                    .chunks(width)
                    .map(|it| prefix.to_owned() + &hex::encode(it));
                Vec::from_iter(groups).join(separator)
            };
            for spelling in [
                spell(32, "", ""),
                spell(32, "0x", "").to_uppercase(),
                spell(32, "", "")[..32].to_owned(),
                spell(1, "", ":"),
                spell(1, "0x", ", "),
                spell(2, "", " "),
                spell(4, "", "\n"),
                Base64::encode_string(&key),
            ] {
                let shown = redact(&format!("cannot read \"{spelling}\": no such file"));
                let rest = shown.replace(HIDDEN, "").replace("0X", "");
                assert_eq!(rest, "cannot read \"\": no such file", "{spelling}");
            }
        }
    }

    #[test]
    fn ordinary_messages_are_whole() {
        for message in [
            "00000000000000a1 has the key 1f90-5b97-50b6-e466-207a",
            "the id 02:0a:c4:a1:b2:c3:d4:e5 is in use",
            "cannot read /Users/Alice/Documents/Fleet2031/Devices/keys/pump.key",
            "line 2: 1700000000000000000,12,34,56,78,90,12,34,56,78,90,12,34",
        ] {
            assert_eq!(redact(message), message);
            assert!(!holds_a_key(message));
        }
    }
}
