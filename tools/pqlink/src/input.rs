//! What the readers of captures, traces and dumps share: each names a file that is not for it.

use anyhow::{Result, bail};
use file_format::{FileFormat, Kind};

use crate::text;

/// Refuses a container that was given in place of text, which can itself start like one.
pub(crate) fn expect_text(start: &[u8]) -> Result<()> {
    match start.contains(&0) || text::check(start).is_err() {
        true => refuse_containers(start),
        false => Ok(()),
    }
}

/// A console's log with plain line ends, and without colour codes.
pub(crate) fn log(bytes: &[u8]) -> Result<String> {
    expect_text(bytes)?;
    let text = text::string(bytes)?
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    Ok(match text.contains('\x1b') {
        true => anstream::adapter::strip_str(&text).to_string(),
        false => text,
    })
}

/// Refuses a file whose first bytes show that it is compressed, or wraps its data in a format.
///
/// Formats with short or common signatures are left out, since raw samples often start like them.
pub(crate) fn refuse_containers(start: &[u8]) -> Result<()> {
    use FileFormat::*;
    // Instruments and their software save these, and `file-format` does not know them.
    const SCIENTIFIC: [(&[u8], &str); 5] = [
        (b"\x93NUMPY", "NumPy"),
        (b"MATLAB ", "MATLAB"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"<SALEAE>", "Saleae"),
        (b"TDSm", "TDMS"),
    ];
    let format = FileFormat::from_bytes(start);
    let name = match (format.kind(), format) {
        (Kind::Compressed | Kind::Archive | Kind::Package, _) => {
            bail!("it is a compressed file or an archive ({format}); unpack it, or export its data")
        }
        (Kind::Database | Kind::Document | Kind::Spreadsheet, _)
        | (
            _,
            PcapDump | PcapNextGenerationDump | CompoundFileBinary | ExecutableAndLinkableFormat,
        )
        | (
            _,
            WaveformAudio
            | FreeLosslessAudioCodec
            | PortableNetworkGraphics
            | JointPhotographicExpertsGroup,
        )
        | (_, ApacheParquet | ApacheArrowColumnar | ApacheAvro | AgeEncryption) => {
            Some(format.name())
        }
        // RFC 1950 2.2: the header of a 32 KiB window, at each level.
        _ if matches!(start, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]) && !start.is_ascii() => {
            bail!("it is a compressed file (zlib); unpack it")
        }
        _ => SCIENTIFIC
            .iter()
            .find(|it| start.starts_with(it.0))
            .map(|it| it.1),
    };
    match name {
        Some(name) => bail!("it is a container ({name}); export its data"),
        None => Ok(()),
    }
}

/// The start of a user's text, for a message.
pub(crate) fn excerpt(text: &str) -> &str {
    text.char_indices()
        .nth(60)
        .map_or(text, |(end, _)| &text[..end])
}
