//! Noise captures as people save them.
//!
//! Each format is first turned into bytes, in the order written; the options then say how samples
//! lie in those bytes. A misread capture gives a plausible but wrong estimate, so whatever could be
//! read in two ways is refused, with the option that settles it.

pub(crate) mod dump;
mod ila;
mod lines;
mod numbers;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};

/// How to read a capture.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Reading the capture")]
pub(crate) struct Options {
    /// The file's format [default: recognised from its content]
    #[arg(long, value_enum)]
    pub(crate) format: Option<Format>,
    /// Bits in a sample, 1 to 8
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    pub(crate) bits: Option<u8>,
    /// Each byte holds several samples (of 1 bit, or --bits), the first at this end
    #[arg(long, value_enum, value_name = "ORDER", visible_alias = "bit-order")]
    pub(crate) packed: Option<BitOrder>,
    /// Each number or word is one sample: keep its low --bits bits
    #[arg(long, requires = "bits", conflicts_with = "packed")]
    pub(crate) low_bits: bool,
    /// The numbers are words of this width, most significant byte first
    #[arg(long, value_enum, value_name = "N")]
    pub(crate) word_bits: Option<Word>,
    /// Reverse the bytes of each word
    #[arg(long, requires = "word_bits")]
    pub(crate) swap_bytes: bool,
    /// In a log, read the lines whose label contains this
    #[arg(long, value_name = "TEXT")]
    pub(crate) prefix: Option<String>,
    /// The ILA probe or table column that holds the samples, or which number of each line, from 1
    #[arg(long, value_name = "NAME")]
    pub(crate) column: Option<String>,
    /// Read the ILA rows where this probe is not zero; may be repeated; `none` reads all
    #[arg(long, value_name = "NAME")]
    pub(crate) valid: Vec<String>,
    /// The radix of an ILA export that does not state it
    #[arg(long, value_parser = clap::value_parser!(u32).range(2..=16))]
    pub(crate) radix: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    /// Raw bytes
    Binary,
    /// The characters 0 and 1
    Bits,
    /// Hex digits or 0x numbers
    Hex,
    /// Decimal numbers
    Decimal,
    /// The output of xxd, hexdump or od
    Dump,
    /// A Vivado ILA export
    Ila,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum BitOrder {
    /// Most significant first
    Msb,
    /// Least significant first
    Lsb,
}

/// The discriminant is the size in bytes.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Word {
    #[value(name = "8")]
    Byte = 1,
    #[value(name = "16")]
    Half = 2,
    #[value(name = "32")]
    Single = 4,
    #[value(name = "64")]
    Double = 8,
}

/// What a byte is when neither the file nor the options say.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Bytes {
    OneSample,
    EightBits,
}

pub(crate) struct Capture {
    /// One sample each or, if `packed`, several with the first at the top.
    bytes: Vec<u8>,
    packed: bool,
    pub(crate) bits: u8,
    /// How the file was read, to follow "read as".
    pub(crate) reading: String,
    pub(crate) warnings: Vec<String>,
}

/// A file's numbers, before they are cut into samples.
struct Parsed {
    bytes: Vec<u8>,
    /// The bytes in each number.
    word: usize,
    /// The bits in each number, if the format fixes them.
    width: Option<u32>,
    form: String,
    warnings: Vec<String>,
}

impl Parsed {
    fn new(form: impl Into<String>, bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            word: 1,
            width: None,
            form: form.into(),
            warnings: Vec::new(),
        }
    }

    fn push_word(&mut self, value: u128) {
        self.bytes.extend(&value.to_be_bytes()[16 - self.word..]);
    }

    fn skipped(&mut self, lines: Tally) {
        if lines.count > 0 {
            let Tally { count, first } = lines;
            let warning = format!("skipped {count} line(s) without samples; first: line {first}");
            self.warnings.push(warning);
        }
    }
}

/// How often something occurs, and the line on which it first does.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: usize,
    first: usize,
}

impl Tally {
    fn add(&mut self, line: usize) {
        if self.count == 0 {
            self.first = line;
        }
        self.count += 1;
    }
}

impl Capture {
    pub(crate) fn parse(file: Vec<u8>, options: &Options, default: Bytes) -> Result<Self> {
        ensure!(!file.is_empty(), "it is empty");
        let parsed = match text_of(&file, options.format) {
            Some(text) => parse_text(&lines::tidy(text), options)?,
            None => {
                refuse_archives(&file, options)?;
                Parsed::new("binary", file)
            }
        };
        let capture = Self::lay_out(parsed, options, default)?;
        ensure!(!capture.bytes.is_empty(), "it holds no samples");
        Ok(capture)
    }

    fn lay_out(mut parsed: Parsed, options: &Options, default: Bytes) -> Result<Self> {
        parsed.take_words(options)?;
        let Parsed {
            mut bytes,
            width,
            form,
            mut warnings,
            ..
        } = parsed;
        let used = 8 - bytes.iter().fold(1, |all, byte| all | byte).leading_zeros() as u8;
        let narrow = width.filter(|&width| width < 8).map(|width| width as u8);
        let stated = options.bits.or(narrow);
        let order = match (options.packed, narrow) {
            (Some(BitOrder::Lsb), Some(_)) => bail!("--packed does not apply to {form}"),
            (None, None) if stated.is_none() && default == Bytes::EightBits => {
                if used < 8 {
                    warnings.push(format!(
                        "no byte uses more than {used} bit(s); if each is one sample, pass --bits {used}"
                    ));
                }
                Some(BitOrder::Msb)
            }
            (order, narrow) => order.filter(|_| narrow.is_none()),
        };
        let (bits, layout) = if let Some(order) = order {
            let bits = stated.unwrap_or(1);
            ensure!(8 % bits == 0, "--packed needs --bits 1, 2, 4 or 8");
            let mut end = "most";
            if order == BitOrder::Lsb {
                end = "least";
                for byte in &mut bytes {
                    let fields = (0..8).step_by(bits.into());
                    let fields = fields.map(|shift| *byte >> shift & mask(bits));
                    *byte = fields.fold(0, |all: u8, field| all.rotate_left(bits.into()) | field);
                }
            }
            (bits, format!(", packed {end} significant first"))
        } else {
            let bits = stated.unwrap_or(used);
            ensure!(
                used <= bits,
                "its values need {used} bits, not {bits}; add --low-bits to drop the upper bits, \
                 or --packed msb or --packed lsb if each byte holds several samples"
            );
            let layout = width.map_or(", one sample a byte", |_| "");
            (bits, layout.to_owned())
        };
        Ok(Self {
            bytes,
            packed: order.is_some(),
            bits,
            reading: form + &layout,
            warnings,
        })
    }

    fn bits_in_byte(&self) -> u8 {
        if self.packed { 8 } else { self.bits }
    }

    pub(crate) fn bit_count(&self) -> usize {
        self.bytes.len() * usize::from(self.bits_in_byte())
    }

    pub(crate) fn sample_count(&self) -> usize {
        self.bit_count() / usize::from(self.bits)
    }

    pub(crate) fn samples(&self) -> impl Iterator<Item = u8> {
        self.bytes.iter().flat_map(move |byte| {
            let shifts = (0..self.bits_in_byte()).step_by(self.bits.into()).rev();
            shifts.map(move |shift| byte >> shift & mask(self.bits))
        })
    }

    /// The period in bits, if the capture is one stretch of whole bytes over and over.
    pub(crate) fn period(&self) -> Option<usize> {
        // If there is a period, it is where the first half next occurs.
        let half = &self.bytes[..self.bytes.len() / 2];
        let period = 1 + memchr::memmem::find(self.bytes.get(1..)?, half)?;
        let repeats = half.len() >= 64 && self.bytes.starts_with(&self.bytes[period..]);
        repeats.then_some(period * usize::from(self.bits_in_byte()))
    }

    /// Up to `length` of the samples' bits, most significant first, from bit `start`.
    pub(crate) fn sequence(&self, start: usize, length: usize) -> Vec<bool> {
        let width = usize::from(self.bits_in_byte());
        let lead = start % width;
        let mut bits = Vec::with_capacity(length + 16);
        let bytes = self.bytes.iter().skip(start / width);
        for byte in bytes.take((lead + length).div_ceil(width)) {
            bits.extend((0..width).rev().map(|shift| byte >> shift & 1 == 1));
        }
        bits.drain(..lead.min(bits.len()));
        bits.truncate(length);
        bits
    }
}

impl Parsed {
    /// Applies the options on words, after which each byte stands alone.
    fn take_words(&mut self, options: &Options) -> Result<()> {
        let word = options.word_bits.map_or(self.word, |word| word as usize);
        let size = 8 * word;
        ensure!(
            self.width.is_none() || word == self.word,
            "--word-bits {size} does not suit {}",
            self.form
        );
        ensure!(
            self.bytes.len().is_multiple_of(word),
            "its {} bytes are not a whole number of {size}-bit words",
            self.bytes.len()
        );
        if word > 1 {
            self.form += &format!(", {size}-bit words");
            self.form += if options.swap_bytes {
                self.bytes.chunks_mut(word).for_each(<[u8]>::reverse);
                " with their bytes reversed"
            } else {
                " from the top byte down"
            };
        }
        if let Some(bits) = options.bits.filter(|_| options.low_bits) {
            let low_bytes = self.bytes.iter().skip(word - 1).step_by(word);
            self.bytes = low_bytes.map(|byte| byte & mask(bits)).collect();
            self.form += &format!(", the low {bits} bit(s) of each");
            self.width = Some(bits.into());
        } else if word > 1 {
            if let Some(width) = self.width.take().filter(|width| width % 8 != 0) {
                bail!("its values are {width} bits wide; choose a sample with --bits N --low-bits");
            }
        } else if self.bytes.len() >= 64 && self.bytes.iter().any(|&byte| byte > 1) {
            let idle = |lane: usize| self.bytes[lane..].iter().step_by(4).all(|&byte| byte == 0);
            if (0..4).any(idle) {
                let warning = "every fourth byte is zero; if each sample fills a word, pass \
                    --word-bits, --bits and --low-bits (and --swap-bytes if little-endian)";
                self.warnings.push(warning.to_owned());
            }
        }
        Ok(())
    }
}

fn mask(bits: u8) -> u8 {
    u8::MAX >> (8 - bits)
}

/// The file's text, unless it is binary.
fn text_of(file: &[u8], format: Option<Format>) -> Option<Cow<'_, str>> {
    use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
    if format == Some(Format::Binary) {
        return None;
    }
    // A byte-order mark cannot settle this alone, because noise can begin with one.
    let head = &file[..file.len().min(1 << 16)];
    let mut encodings = [UTF_8, UTF_16LE, UTF_16BE].into_iter();
    let encoding = encodings.find(|encoding| is_text(&encoding.decode(head).0));
    Some(encoding.or(format.map(|_| UTF_8))?.decode(file).0)
}

/// Clean text, or mostly digits with some line noise.
fn is_text(head: &str) -> bool {
    let count = |wanted: fn(char) -> bool| head.chars().filter(|&c| wanted(c)).count();
    let all = count(|_| true);
    let printable = count(|c| c.is_ascii_graphic() || c.is_whitespace());
    let noise = count(|c| c == '\u{fffd}' || (c.is_control() && !c.is_whitespace()));
    let digits = count(|c| c.is_ascii_digit() || c == ' ');
    let visible = head.contains(|c: char| c.is_ascii_graphic());
    (visible || noise == 0)
        && printable * 10 >= all * 8
        && (noise * 1000 <= all || digits * 10 >= all * 3)
}

/// Compressed data looks like excellent noise.
fn refuse_archives(file: &[u8], options: &Options) -> Result<()> {
    const SIGNATURES: [(&[u8], &str); 5] = [
        (
            b"PK\x03\x04",
            "a zip archive, such as an .ila or .xlsx file",
        ),
        (b"\x1f\x8b\x08", "gzip data"),
        (b"\xfd7zXZ\0", "xz data"),
        (b"\x28\xb5\x2f\xfd", "zstd data"),
        (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    ];
    let found = SIGNATURES.iter().find(|kind| file.starts_with(kind.0));
    match (found, options.format) {
        (Some((_, kind)), None) => {
            bail!("it looks like {kind}; unpack or export it, or pass --format binary")
        }
        _ => Ok(()),
    }
}

fn parse_text(text: &str, options: &Options) -> Result<Parsed> {
    let allows = |format| options.format.is_none_or(|chosen| chosen == format);
    if allows(Format::Ila)
        && let Some(header) = ila::find_header(text)
    {
        return ila::parse(text, header, options);
    }
    // The bytes of a dump are hex too, and its offsets must never be taken for samples.
    if (allows(Format::Dump) || allows(Format::Hex))
        && options.column.is_none()
        && let Some(style) = dump::recognise(text)
    {
        return dump::parse(text, style);
    }
    match options.format {
        Some(Format::Ila) => bail!("no line begins with `Sample in Buffer`, as an ILA export does"),
        Some(Format::Dump) => bail!("no two lines begin with offsets that fit the bytes between"),
        _ => lines::parse(text, options),
    }
}
