//! Text as editors, shells and spreadsheets save it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Streams `bytes` without a byte-order mark, and as UTF-8 if the mark is UTF-16's.
///
/// Other bytes pass unchanged, for [`check`] or the reader of the text to refuse.
pub fn decode(bytes: impl Read) -> impl BufRead {
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    BufReader::new(decoder)
}

/// Refuses by name what is not UTF-8 text. The last character may be cut short.
pub fn check(start: &[u8]) -> Result<()> {
    // UTF-16 without its mark can be valid UTF-8, with a zero byte in each line end.
    let is_wide = |bytes: &[u8]| matches!(bytes, [0, b'\n', 0] | [b'0'..=b'9', 0, b'0'..=b'9']);
    let fault = match str::from_utf8(start) {
        Err(error) if error.error_len().is_some() => Some(error.valid_up_to()),
        _ => start.windows(3).take(4096).position(is_wide),
    };
    if let Some(at) = fault {
        let line = 1 + start[..at].iter().filter(|&&byte| byte == b'\n').count();
        bail!(
            "line {line} is not UTF-8; save the file as UTF-8, or mend that line if it is damaged"
        );
    }
    Ok(())
}

/// All of `bytes` as text.
pub fn string(bytes: impl Read) -> Result<String> {
    let mut text = Vec::new();
    decode(bytes).read_to_end(&mut text)?;
    check(&text)?;
    Ok(String::from_utf8(text)?)
}

/// A whole file as text, unless it is over the limit.
pub fn read(path: &Path, limit_mib: u64) -> Result<String> {
    let (limit, mut bytes) = (limit_mib << 20, Vec::new());
    decode(File::open(path)?)
        .take(limit + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= limit,
        "longer than the limit of {limit_mib} MiB"
    );
    string(&bytes[..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_marked_encoding_gives_the_same_text() {
        for bytes in [
            &b"1\xc2\xb5s"[..],
            b"\xef\xbb\xbf1\xc2\xb5s",
            b"\xff\xfe1\0\xb5\0s\0",
            b"\xfe\xff\x001\0\xb5\0s",
        ] {
            assert_eq!(string(bytes).unwrap(), "1µs");
        }
    }

    #[test]
    fn anything_else_is_refused_by_name() {
        for (bytes, name) in [
            (&b"a\n1\xb5s\n"[..], "line 2 is not UTF-8"),
            (b"\xef\xbb\xbf1\xb5s\n", "line 1 is not UTF-8"),
            (b"a\0\n\0b\0", "not UTF-8"),
        ] {
            let error = string(bytes).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
    }
}
