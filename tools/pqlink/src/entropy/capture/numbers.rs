//! Decides whether a list of numbers is bits, hex or decimal, and turns it into bytes.

use anyhow::{Context, Result, bail, ensure};

use super::{Format, Options, Parsed, Tally};

#[derive(Clone, Copy)]
pub(super) struct Number<'a> {
    /// Hex digits, at least one.
    digits: &'a str,
    prefixed: bool,
    negative: bool,
}

impl<'a> Number<'a> {
    pub(super) fn parse(token: &'a str) -> Option<Self> {
        let (digits, prefixed, negative) = match token.as_bytes() {
            [b'0', b'x' | b'X', ..] => {
                let digits = token[2..].trim_end_matches(['u', 'U', 'l', 'L']);
                (digits, true, false)
            }
            [sign @ (b'-' | b'+'), b'0'..=b'9', ..] => (&token[1..], false, *sign == b'-'),
            _ => (token, false, false),
        };
        let valid = !digits.is_empty() && digits.bytes().all(|c| c.is_ascii_hexdigit());
        valid.then_some(Self {
            digits,
            prefixed,
            negative,
        })
    }
}

/// Numbers with their lines, which can be walked more than once.
pub(super) trait Numbers<'a>: Iterator<Item = (Number<'a>, usize)> + Clone {}
impl<'a, T: Iterator<Item = (Number<'a>, usize)> + Clone> Numbers<'a> for T {}

/// The numbers of each sort.
#[derive(Default)]
struct Survey {
    count: usize,
    prefixed: Tally,
    /// Without `0x`, other than the bare zero that `%#x` prints.
    bare: Tally,
    negative: Tally,
    with_letters: Tally,
    not_bits: Tally,
    /// Those that are not bytes below 0x10 in hex.
    not_small_bytes: Tally,
    /// Of all but the last, which may have been cut short: those of an odd length, the longest,
    /// and the shortest length.
    odd: Tally,
    longest: Tally,
    most_digits: usize,
    fewest_digits: usize,
}

impl Survey {
    fn new<'a>(numbers: impl Numbers<'a>) -> Self {
        let mut survey = Self::default();
        let mut numbers = numbers.peekable();
        while let Some((number, line)) = numbers.next() {
            let (digits, length) = (number.digits.as_bytes(), number.digits.len());
            let highest = digits.iter().copied().fold(0, u8::max);
            let small = length % 2 == 0 && digits.iter().step_by(2).all(|&c| c == b'0');
            if length > survey.most_digits {
                (survey.most_digits, survey.longest) = (length, Tally::default());
            }
            let more = numbers.peek().is_some();
            if survey.count == 0 || (more && length < survey.fewest_digits) {
                survey.fewest_digits = length;
            }
            survey.count += 1;
            for (tally, applies) in [
                (&mut survey.prefixed, number.prefixed),
                (&mut survey.bare, !number.prefixed && digits != b"0"),
                (&mut survey.negative, number.negative),
                (&mut survey.with_letters, highest > b'9'),
                (&mut survey.not_bits, highest > b'1' || number.negative),
                (&mut survey.not_small_bytes, !small),
                (&mut survey.odd, more && length % 2 == 1),
                (&mut survey.longest, length == survey.most_digits),
            ] {
                if applies {
                    tally.add(line);
                }
            }
        }
        survey
    }

    fn is_uniform(&self) -> bool {
        self.fewest_digits == self.most_digits
    }

    /// Whether so few numbers are of a sort that they are more likely strays than samples.
    fn is_rare(&self, sort: Tally) -> bool {
        sort.count > 0 && sort.count <= 3 && sort.count * 20 <= self.count
    }

    fn format(&self) -> Result<Format> {
        let stray = |sort: Tally, what: &str| {
            ensure!(
                !self.is_rare(sort),
                "nearly all of it is {what}, but line {} is not; mend or delete that line, \
                 or pass --format",
                sort.first
            );
            Ok(())
        };
        if self.prefixed.count > 0 {
            stray(self.prefixed, "without 0x")?;
            let line = self.bare.first;
            ensure!(
                self.bare.count == 0,
                "line {line} has a number without 0x; mend or delete it, or pass --format hex"
            );
            return Ok(Format::Hex);
        }
        if self.not_bits.count == 0 {
            return Ok(Format::Bits);
        }
        stray(self.not_bits, "0 and 1")?;
        stray(self.with_letters, "decimal")?;
        if self.with_letters.count > 0 || self.not_small_bytes.count == 0 {
            return Ok(Format::Hex);
        }
        let padded = self.longest.count == self.count && self.most_digits.is_multiple_of(2);
        ensure!(
            self.negative.count > 0 || (!padded && self.most_digits <= 20),
            "its digits could be hex or decimal; pass --format hex or --format decimal"
        );
        Ok(Format::Decimal)
    }
}

pub(super) fn parse<'a>(numbers: impl Numbers<'a>, options: &Options) -> Result<Parsed> {
    let survey = Survey::new(numbers.clone());
    let refuse = |sorts: &[Tally], what: &str| match sorts.iter().find(|sort| sort.count > 0) {
        Some(sort) => bail!("line {} is not {what}", sort.first),
        None => Ok(()),
    };
    match options.format.map_or_else(|| survey.format(), Ok)? {
        Format::Bits => {
            refuse(&[survey.not_bits, survey.prefixed], "only 0 and 1")?;
            bits(numbers, &survey, options)
        }
        Format::Decimal => {
            refuse(&[survey.with_letters, survey.prefixed], "decimal")?;
            words(numbers, 10, options)
        }
        _ => {
            refuse(&[survey.negative], "hex")?;
            hex(numbers, &survey, options)
        }
    }
}

fn digits<'a>(numbers: impl Numbers<'a>) -> Vec<u8> {
    let mut digits = Vec::new();
    // In ASCII a hex letter has bit 6 set, and its low bits are nine short of its value.
    let value = |c: u8| (c & 15) + 9 * (c >> 6);
    numbers.for_each(|(number, _)| digits.extend(number.digits.bytes().map(value)));
    digits
}

fn bits<'a>(numbers: impl Numbers<'a>, survey: &Survey, options: &Options) -> Result<Parsed> {
    let mut parsed = Parsed::new("text of 0 and 1", digits(numbers));
    let width = options.bits.unwrap_or(1);
    if width > 1 {
        ensure!(
            parsed.bytes.len().is_multiple_of(width.into()),
            "its {} bits are not a whole number of {width}-bit samples",
            parsed.bytes.len()
        );
        let sample = |bits: &[u8]| bits.iter().fold(0, |sample, bit| sample << 1 | bit);
        parsed.bytes = parsed.bytes.chunks(width.into()).map(sample).collect();
        parsed.form += &format!(", {width} to a sample, most significant first");
    }
    parsed.width = Some(width.into());
    if options.format.is_none() && survey.not_small_bytes.count == 0 && parsed.bytes.contains(&1) {
        let warning = "every other digit is 0; if these are the bytes 00 and 01, pass --format hex";
        parsed.warnings.push(warning.to_owned());
    }
    Ok(parsed)
}

fn hex<'a>(numbers: impl Numbers<'a>, survey: &Survey, options: &Options) -> Result<Parsed> {
    if survey.most_digits <= 16 {
        let (odd, prefixed) = (survey.odd.count > 0, survey.prefixed.count > 0);
        ensure!(
            prefixed || survey.most_digits <= 2 || !survey.is_rare(survey.longest),
            "line {} has a longer number than the rest; mend or delete it",
            survey.longest.first
        );
        // An odd length means that `%x` dropped leading zeros, so each number stands alone.
        if prefixed || odd {
            return words(numbers, 16, options);
        }
    }
    ensure!(
        survey.odd.count == 0 || survey.is_uniform(),
        "line {} has an odd number of hex digits: one was lost, or `%x` dropped leading zeros",
        survey.odd.first
    );
    let digits = digits(numbers);
    let (pairs, rest) = digits.as_chunks();
    let bytes = pairs.iter().map(|[high, low]| high << 4 | low);
    let mut parsed = Parsed::new("hex", bytes.collect());
    if !rest.is_empty() {
        let warning = "the last byte has only one hex digit, and was left out";
        parsed.warnings.push(warning.to_owned());
    }
    Ok(parsed)
}

/// Reads each number as one word. Negative numbers are taken in two's complement.
fn words<'a>(numbers: impl Numbers<'a>, radix: u32, options: &Options) -> Result<Parsed> {
    let values = numbers.map(|(number, line)| {
        let magnitude = u64::from_str_radix(number.digits, radix).ok();
        let magnitude = magnitude.with_context(|| format!("line {line}: a number exceeds 64 bits"));
        let sign = if number.negative { -1 } else { 1 };
        magnitude.map(|magnitude| (sign * i128::from(magnitude), line))
    });
    let (mut width, mut widest_line, mut signed) = (0, 0, false);
    for value in values.clone() {
        let (value, line) = value?;
        let needed = 128 - value.max(!value).leading_zeros();
        (width, widest_line) = if needed > width {
            (needed, line)
        } else {
            (width, widest_line)
        };
        signed |= value < 0;
    }
    width += u32::from(signed);
    let fitting = width.div_ceil(8).next_power_of_two() as usize;
    let word = options.word_bits.map_or(fitting, |word| word as usize);
    let evident = word == 1 || (radix == 16 && width as usize == 8 * word);
    ensure!(
        word >= fitting && (evident || options.word_bits.is_some() || options.low_bits),
        "line {widest_line} has a {width}-bit number, and a sample has at most 8 bits; pass \
         --bits N --low-bits to keep the low bits of each, or --word-bits {} to read whole words",
        8 * fitting
    );
    let form = if radix == 16 { "hex" } else { "decimal" };
    let mut parsed = Parsed::new(format!("{form} numbers"), Vec::new());
    parsed.word = word;
    for value in values {
        parsed.push_word(value?.0 as u128);
    }
    Ok(parsed)
}
