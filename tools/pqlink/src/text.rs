//! Text as editors, shells and spreadsheets save it.

use std::io::{BufRead, BufReader, Read};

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
