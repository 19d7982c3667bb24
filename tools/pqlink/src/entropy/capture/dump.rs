//! The output of `xxd`, `hexdump` and `od`: an offset, groups of digits, and perhaps a text column.

use anyhow::{Result, ensure};

use super::{Parsed, Tally};

/// The most bytes that `*` lines may stand for. Noise does not repeat, and a short file must not
/// be able to fill the memory.
const MAX_REPEATED: usize = 1 << 24;

#[derive(Clone, Copy)]
pub(crate) struct Style {
    offset_digits: usize,
    offset_radix: u32,
    colon: bool,
    /// The digits in a full group, and in one byte.
    group: usize,
    byte: usize,
    /// The bytes in a full row.
    stride: usize,
}

impl Style {
    /// Plain `hexdump` and `od` print the words of a little-endian machine.
    fn swapped(self) -> bool {
        !self.colon && self.group >= 4 && self.byte == 2 && self.offset_digits == 7
    }

    /// The offset and bytes of a line in this style.
    pub(crate) fn row(self, line: &str) -> Option<(usize, Vec<u8>)> {
        let (offset, colon, rest) = split_offset(line)?;
        let offset_fits = offset.len() >= self.offset_digits && colon == self.colon;
        let offset = usize::from_str_radix(offset, self.offset_radix).ok();
        // The text column may look like digits. It comes after a full row or a wide gap.
        let groups = rest
            .split("   ")
            .take(if self.swapped() { usize::MAX } else { 1 });
        let groups = groups.flat_map(str::split_whitespace);
        let radix = if self.byte == 8 { 2 } else { 16 };
        let mut bytes = Vec::new();
        for group in groups {
            let whole = group.len() <= self.group && group.len().is_multiple_of(self.byte);
            if bytes.len() >= self.stride || !whole || !group.chars().all(|c| c.is_digit(radix)) {
                break;
            }
            let start = bytes.len();
            for at in (0..group.len()).step_by(self.byte) {
                bytes.push(u8::from_str_radix(&group[at..at + self.byte], radix).ok()?);
            }
            if self.swapped() {
                bytes[start..].reverse();
            }
        }
        offset.filter(|_| offset_fits).zip(Some(bytes))
    }
}

fn split_offset(line: &str) -> Option<(&str, bool, &str)> {
    let line = line.trim();
    let (first, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let offset = first.trim_end_matches(':');
    let digits = offset.trim_start_matches("0x");
    let valid = digits.len() >= 4 && digits.bytes().all(|c| c.is_ascii_hexdigit());
    valid.then_some((digits, offset != first, rest.trim_start()))
}

/// Finds a row near the top whose length is the step to the next row's offset.
pub(crate) fn recognise(text: &str) -> Option<Style> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let head: Vec<_> = lines.take(500).collect();
    head.windows(2).find_map(|pair| {
        let (offset, colon, rest) = split_offset(pair[0])?;
        let group = rest.split_whitespace().next()?.len();
        if !colon && group == offset.len() {
            return None;
        }
        let readings = [(16, 2), (8, 2), (10, 2), (16, 8)];
        let styles = readings.into_iter().filter_map(|(offset_radix, byte)| {
            let mut style = Style {
                offset_digits: offset.len(),
                offset_radix,
                colon,
                group,
                byte,
                stride: usize::MAX,
            };
            let (start, bytes) = style.row(pair[0])?;
            style.stride = match pair[1] {
                "*" => bytes.len(),
                next => style.row(next)?.0.checked_sub(start)?,
            };
            // A text column can pass for a few more bytes, but never for twice as many.
            let fits = style.stride <= bytes.len() && bytes.len() / 3 * 2 < style.stride;
            (fits && style.stride >= 4).then_some(style)
        });
        styles.min_by_key(|style| std::cmp::Reverse(style.stride))
    })
}

pub(super) fn parse(text: &str, style: Style) -> Result<Parsed> {
    let form = match style.swapped() {
        true => "a dump of little-endian words",
        false => "a dump",
    };
    let mut parsed = Parsed::new(form, Vec::new());
    let (mut skipped, mut restarts) = (Tally::default(), Tally::default());
    // The previous row's offset and length.
    let mut previous: Option<(usize, usize)> = None;
    let (mut starred, mut repeated) = (false, 0usize);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let Some((offset, bytes)) = style.row(line) else {
            match line {
                "" => {}
                "*" => starred = true,
                _ => skipped.add(number),
            }
            continue;
        };
        match previous {
            Some(_) if offset == 0 && !starred => restarts.add(number),
            Some((start, length)) => {
                let step = offset.saturating_sub(start);
                if starred && length > 0 && step > length {
                    repeated = repeated.saturating_add(step);
                    ensure!(
                        repeated <= MAX_REPEATED,
                        "line {number}: `*` stands for over {MAX_REPEATED} repeated bytes; \
                         the source is stuck"
                    );
                    let row = parsed.bytes[parsed.bytes.len() - length..].to_vec();
                    parsed.bytes.extend(row.iter().cycle().take(step - length));
                } else if style.swapped() && bytes.is_empty() && (1..length).contains(&step) {
                    // The closing offset shows that the last word was padded.
                    parsed.bytes.truncate(parsed.bytes.len() - (length - step));
                } else {
                    ensure!(
                        offset >= start && step == length,
                        "line {number}: the offset does not follow from the {length} bytes of the \
                         row before; a row is missing or damaged"
                    );
                }
            }
            None => {}
        }
        (previous, starred) = (Some((offset, bytes.len())), false);
        parsed.bytes.extend(bytes);
    }
    ensure!(!starred, "it ends in `*`, so its length is unknown");
    parsed.skipped(skipped);
    if restarts.count > 0 {
        parsed.warnings.push(format!(
            "the offsets start again at line {}; the parts were joined as if consecutive",
            restarts.first
        ));
    }
    Ok(parsed)
}
