//! Text as editors, shells and spreadsheets save it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Streams `bytes` as UTF-8 without a byte-order mark.
///
/// A mark selects UTF-8 or either UTF-16; without one the text is UTF-8. Bytes that are invalid
/// become U+FFFD, so a Latin-1 comment does not spoil a file.
pub(crate) fn decode(bytes: impl Read) -> impl BufRead {
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(bytes);
    BufReader::new(decoder)
}

/// A whole file, [`decode`]d, unless it is over the limit.
pub(crate) fn read(path: &Path, limit_mib: u64) -> Result<String> {
    let limit = limit_mib << 20;
    let text = std::io::read_to_string(decode(File::open(path)?).take(limit + 1))?;
    ensure!(
        text.len() as u64 <= limit,
        "longer than the limit of {limit_mib} MiB"
    );
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for bytes in [
            &b"1\xc2\xb5s"[..],
            b"\xef\xbb\xbf1\xc2\xb5s",
            b"\xff\xfe1\0\xb5\0s\0",
            b"\xfe\xff\x001\0\xb5\0s",
        ] {
            assert_eq!(std::io::read_to_string(decode(bytes)).unwrap(), "1µs");
        }
        let latin1 = std::io::read_to_string(decode(&b"1\xb5s"[..])).unwrap();
        assert_eq!(latin1, "1\u{fffd}s");
    }
}
