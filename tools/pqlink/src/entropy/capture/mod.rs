//! Noise captures as people save them.
//!
//! Each format is first turned into numbers, in the order written; the options then say how samples
//! lie in those. A misread capture gives a plausible but wrong estimate, so whatever could be read
//! in two ways is refused, with the option that settles it.

mod binary;
mod lines;
mod log;
mod numbers;
mod table;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use regex_lite::Regex;

use crate::ask::ask;
use crate::{hexdump, input};

const CHOOSE: &str = "choose one, or give --one-series if all are of one source";

/// How to read a capture.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Reading the capture", args_override_self = true)]
pub(crate) struct Options {
    /// The file's format [default: recognised from its content]
    #[arg(long)]
    pub(crate) format: Option<Format>,
    /// Bits in a sample, 1 to 8
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    pub(crate) bits: Option<u8>,
    /// Each byte holds several samples (of 1 bit, or --bits), the first at this end
    #[arg(long, value_name = "ORDER", visible_alias = "bit-order")]
    pub(crate) packed: Option<BitOrder>,
    /// Each number or word is one sample: keep its low --bits bits
    #[arg(long, requires = "bits", conflicts_with = "packed")]
    pub(crate) low_bits: bool,
    /// The numbers are words of this width, most significant byte first
    #[arg(long = "word-bits", value_name = "N", value_parser = word_bytes)]
    pub(crate) word: Option<usize>,
    /// Reverse the bytes of each word
    #[arg(long, requires = "word")]
    pub(crate) swap_bytes: bool,
    /// Read only the lines that contain this
    #[arg(long, value_name = "TEXT")]
    pub(crate) prefix: Option<String>,
    /// The probe, column or label of the samples; or which number of each line, from 1
    #[arg(long, value_name = "NAME")]
    pub(crate) column: Option<String>,
    /// Read the ILA rows where this probe is set, or clear for NAME=0; may be repeated; `none` reads all
    #[arg(long, value_name = "NAME")]
    pub(crate) valid: Vec<String>,
    /// Each number is one word in this base, unless an ILA export states another
    #[arg(long, value_parser = clap::value_parser!(u32).range(2..=16))]
    pub(crate) radix: Option<u32>,
    /// Take every number as a sample of one source, even if they look like several
    #[arg(long)]
    pub(crate) one_series: bool,
}

impl Options {
    pub(crate) fn is_text(&self, file: &[u8]) -> bool {
        self.format != Some(Format::Binary) && (self.format.is_some() || binary::is_text(file))
    }
}

fn word_bytes(bits: &str) -> Result<usize, &'static str> {
    let power = ["8", "16", "32", "64"].iter().position(|it| *it == bits);
    Ok(1 << power.ok_or("expected 8, 16, 32 or 64")?)
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Binary,
    Bits,
    Hex,
    Decimal,
    Dump,
    Ila,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum BitOrder {
    Msb,
    Lsb,
}

#[derive(Default)]
pub(crate) struct Capture {
    /// Words of `word` bytes while the file is read. Then one sample each or, if `packed`,
    /// several with the first at the top.
    pub(crate) bytes: Vec<u8>,
    word: usize,
    pub(crate) packed: bool,
    /// The bits in a sample; zero until the format or the options fix them.
    pub(crate) bits: u8,
    /// How the file was read, to follow "read as".
    pub(crate) reading: String,
    pub(crate) warnings: Vec<String>,
}

impl Capture {
    /// If `packed_by_default`, a byte is eight bits unless the file or the options say otherwise.
    pub(crate) fn parse(file: &[u8], options: &Options, packed_by_default: bool) -> Result<Self> {
        ensure!(!file.is_empty(), "it is empty");
        let (mut capture, is_text) = (Self::default(), options.is_text(file));
        capture.word = options.word.unwrap_or(1);
        if is_text {
            capture.read_text(&lines::space_out(input::log(file)?), options)?;
        } else {
            (capture.bytes, capture.reading) = (file.to_vec(), "binary".into());
        }
        ensure!(!capture.bytes.is_empty(), "it holds no samples");
        let is_checked = options.format != Some(Format::Binary);
        if is_checked {
            input::refuse_containers(&capture.bytes)?;
        }
        if is_checked && !is_text {
            binary::refuse_damage(file)?;
        }
        capture.split_words(options)?;
        let is_stated = options.one_series || (options.word.is_some() && !options.low_bits);
        if is_checked && !is_stated && !packed_by_default {
            binary::refuse_lanes(&capture.bytes)?;
        }
        capture.split_bytes(options, packed_by_default)?;
        Ok(capture)
    }

    fn read_text(&mut self, text: &str, options: &Options) -> Result<()> {
        let allows = |format| options.format.is_none_or(|chosen| chosen == format);
        // The bytes of a dump are hex too, and its offsets must never be taken for samples.
        let may_be_dump = (allows(Format::Dump) || allows(Format::Hex)) && options.column.is_none();
        let mut options = options.clone();
        if table::is_table(text, &options) {
            return table::read(text, &options, self);
        } else if may_be_dump && let Some(dump) = hexdump::read(text)? {
            refuse_unknown_order(dump.unordered, &options)?;
            let (starts, blocks): (Vec<_>, Vec<_>) = dump.blocks.into_iter().unzip();
            (self.bytes, self.reading) = (blocks.concat(), "a dump".into());
            self.account(&dump.skipped, &starts[1..]);
            return Ok(());
        } else if options.format == Some(Format::Dump) {
            bail!("no offset fits the row before it");
        } else if may_be_dump
            && !options.low_bits
            && let Some(bits) = hexdump::bare_words(text)
        {
            refuse_unknown_order(Some(bits), &options)?;
            options.one_series = true;
        }
        refuse_encodings(text)?;
        log::read(text, &options, self)
    }

    /// Accounts for the lines without samples, and for the lines at which the samples go on.
    fn account(&mut self, skipped: &[usize], joints: &[usize]) {
        let lost = (skipped, "line(s) without samples were skipped");
        for (lines, what) in [lost, (joints, "part(s) were joined on as if consecutive")] {
            let warning = |first| format!("{} {what}; first: line {first}", lines.len());
            self.warnings.extend(lines.first().map(warning));
        }
    }

    /// Applies the options on words, after which each byte stands alone.
    fn split_words(&mut self, options: &Options) -> Result<()> {
        let (word, size) = (self.word, 8 * self.word);
        let is_whole = self.bytes.len().is_multiple_of(word);
        ensure!(is_whole, "it ends inside a {size}-bit word");
        if options.swap_bytes {
            self.bytes.chunks_mut(word).for_each(<[u8]>::reverse);
            self.reading += &format!(", {size}-bit words with their bytes reversed");
        } else if word > 1 {
            self.reading += &format!(", {size}-bit words from the top byte down");
        }
        if let Some(bits) = options.bits.filter(|_| options.low_bits) {
            let low_bytes = self.bytes.iter().skip(word - 1).step_by(word);
            self.bytes = low_bytes.map(|byte| byte & mask(bits)).collect();
            self.reading += &format!(", the low {bits} bit(s) of each");
        }
        Ok(())
    }

    fn split_bytes(&mut self, options: &Options, packed_by_default: bool) -> Result<()> {
        let set = self.bytes.iter().fold(1, |all, it| all | it);
        let used = 8 - set.leading_zeros() as u8;
        let narrow = Some(self.bits).filter(|bits| (1..8).contains(bits));
        let stated = options.bits.or(narrow);
        let is_reversed = options.packed == Some(BitOrder::Lsb);
        ensure!(narrow.is_none() || !is_reversed, "it is not packed");
        self.packed = narrow.is_none()
            && (options.packed.is_some() || (packed_by_default && stated.is_none()));
        self.bits = stated.unwrap_or(if self.packed { 1 } else { used });
        let bits = self.bits;
        if !self.packed {
            let cause = format!("its values need {used} bits, not {bits}");
            ensure!(used <= bits, ask(cause, ["--low-bits", "--packed ORDER"]));
            return Ok(());
        }
        ensure!(8 % bits == 0, "--packed needs --bits 1, 2, 4 or 8");
        if used < 8 && options.packed.is_none() && self.bytes.windows(2).any(|it| it[0] != it[1]) {
            let cause = format!("no byte uses more than {used} bit(s), so each may be one sample");
            bail!(ask(cause, [&format!("--bits {used}"), "--packed ORDER"]));
        }
        let end = if is_reversed { "least" } else { "most" };
        self.reading += &format!(", packed {end} significant first");
        for byte in self.bytes.iter_mut().filter(|_| is_reversed) {
            let shifts = (0..8).step_by(bits.into());
            let fields = shifts.map(|shift| *byte >> shift & mask(bits));
            *byte = fields.fold(0, |all: u8, field| all.rotate_left(bits.into()) | field);
        }
        Ok(())
    }

    pub(crate) fn bits_in_byte(&self) -> u8 {
        if self.packed { 8 } else { self.bits }
    }

    pub(crate) fn sample_count(&self) -> usize {
        self.bytes.len() * usize::from(self.bits_in_byte() / self.bits)
    }

    pub(crate) fn samples(&self) -> impl Iterator<Item = u8> {
        self.bytes.iter().flat_map(move |byte| {
            let shifts = (0..self.bits_in_byte()).step_by(self.bits.into()).rev();
            shifts.map(move |shift| byte >> shift & mask(self.bits))
        })
    }
}

/// Refuses text that holds bytes too, and of which parts pass for samples.
fn refuse_encodings(text: &str) -> Result<()> {
    let ends = text.lines().filter_map(|line| line.rsplit(' ').next());
    let ends = Vec::from_iter(ends.take(100).map(input::excerpt));
    let most = |pattern| {
        let pattern = Regex::new(pattern).expect("it is a constant");
        let is_like = |it: &&&str| pattern.is_match(it) && numbers::digits(it).is_none();
        2 * ends.iter().filter(is_like).count() > ends.len()
    };
    if most("^[:S][[:xdigit:]]{10,}$") {
        bail!("it is Intel HEX or S-records; convert it with objcopy -O binary");
    } else if most("^[[:alnum:]+/]{20,}=*$") {
        bail!("it is base64; decode it with base64 -d");
    } else if text.starts_with(' ') && text.contains("\n*\n") {
        bail!("`*` stands for an unknown number of repeated rows; dump it again with od -v");
    }
    Ok(())
}

/// Asks for the byte order of a dump's words of so many `bits`, unless it has been given.
fn refuse_unknown_order(bits: Option<usize>, options: &Options) -> Result<()> {
    if let (Some(bits), None) = (bits, options.word) {
        let cause = "its words may be little-endian, as `od` and `xxd -e` print them";
        let words = format!("--word-bits {bits}");
        bail!(ask(cause, [words.clone() + " --swap-bytes", words]));
    }
    Ok(())
}

fn mask(bits: u8) -> u8 {
    u8::MAX >> (8 - bits)
}
