//! The output of `xxd`, `hexdump` and `od`: an offset, groups of digits, and perhaps a text column.

use anyhow::{Result, ensure};

/// The most bytes that `*` lines may stand for. Noise does not repeat, and a short file must not
/// be able to fill the memory.
const MAX_REPEATED: usize = 1 << 24;

#[derive(Default)]
pub(crate) struct Dump {
    /// The bytes from each offset 0 to the next, with the line on which they start.
    pub(crate) blocks: Vec<(usize, Vec<u8>)>,
    /// The lines that are not rows.
    pub(crate) skipped: Vec<usize>,
    /// The first row that goes on after a short row, or after one that is indented differently.
    pub(crate) uneven: Option<usize>,
    /// The bits in each word, if the words' bytes may not be in the order in which they are shown.
    pub(crate) unordered: Option<usize>,
}

/// Checks the offsets and expands `*`, if `text` is a dump at all.
pub(crate) fn read(text: &str) -> Result<Option<Dump>> {
    let Some(style) = recognise(text) else {
        return Ok(None);
    };
    let (mut dump, mut starred, mut repeated) = (Dump::default(), false, 0usize);
    // The previous row's offset, length and indentation.
    let (mut start, mut length, mut margin) = (0, 0, 0);
    for (line, number) in text.lines().zip(1..) {
        let Some((offset, row)) = style.row(line) else {
            match line.trim() {
                "" => {}
                "*" => starred = true,
                _ => dump.skipped.push(number),
            }
            continue;
        };
        let indent = line.len() - line.trim_start().len();
        let step = offset.checked_sub(start);
        match (dump.blocks.last_mut(), step) {
            (Some((_, bytes)), Some(step)) if starred && length > 0 && step > length => {
                repeated = repeated.saturating_add(step);
                ensure!(
                    repeated <= MAX_REPEATED,
                    "line {number}: `*` stands for over {MAX_REPEATED} bytes; the source is stuck"
                );
                let last = bytes[bytes.len() - length..].to_vec();
                bytes.extend(last.iter().cycle().take(step - length));
            }
            // The closing offset shows that the last word was padded.
            (Some((_, bytes)), Some(step))
                if style.swapped() && row.is_empty() && (1..length).contains(&step) =>
            {
                bytes.truncate(bytes.len() - (length - step));
            }
            (Some(_), _) if offset > 0 || starred => {
                ensure!(
                    step == Some(length),
                    "line {number}: the offset does not follow from the {length} bytes of the \
                     row before; a row is missing or damaged"
                );
                // Pasting often drops the indentation of the first row alone.
                let is_even = length == style.stride && (indent == margin || start == 0);
                dump.uneven = dump
                    .uneven
                    .or((!is_even && !row.is_empty()).then_some(number));
            }
            _ => dump.blocks.push((number, Vec::new())),
        }
        (start, length, margin, starred) = (offset, row.len(), indent, false);
        if let Some((_, bytes)) = dump.blocks.last_mut() {
            bytes.extend(row);
        }
    }
    ensure!(!starred, "it ends in `*`, so its length is unknown");
    dump.unordered = style.unordered(text);
    Ok(Some(dump))
}

/// The bits in each word, if `text` starts like the output of `od -An -tx2` or a wider one.
pub(crate) fn bare_words(text: &str) -> Option<usize> {
    let line = text.lines().next()?.strip_prefix(' ')?;
    let words = Vec::from_iter(line.split(' ').take(9));
    let fits = |it: &&str| it.len() * words.len() == 32 && u64::from_str_radix(it, 16).is_ok();
    // Groups of binary digits are not hex, unless each pair of digits is 00 or 01.
    let is_hex = line.contains(|c| c > '1') || words.iter().all(|it| it.starts_with('0'));
    (is_hex && words.len() > 1 && words.iter().all(fits)).then(|| 128 / words.len())
}

#[derive(Clone, Copy)]
struct Style {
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

    /// The bits in each word, unless the style or the text column shows that no bytes were moved.
    fn unordered(self, text: &str) -> Option<usize> {
        let word = Some(self.group / self.byte).filter(|it| [2, 4, 8].contains(it))?;
        let glyph = |byte: &u8| match byte {
            b' '..=b'~' => char::from(*byte),
            _ => '.',
        };
        let shown = text.lines().take(10_000).find_map(|line| {
            let (_, row) = self.row(line).filter(|it| it.1.len() == self.stride)?;
            let reversed = row.chunks(word).flat_map(|it| it.iter().rev());
            let reversed = line.contains(&String::from_iter(reversed.map(glyph)));
            let straight = line.contains(&String::from_iter(row.iter().map(glyph)));
            (reversed != straight).then_some(straight)
        });
        // Plain `xxd` and `tcpdump` print pairs of bytes in order.
        let is_ordered = self.swapped() || shown.unwrap_or(self.colon && word == 2);
        (!is_ordered).then_some(8 * word)
    }

    /// The offset and bytes of a line in this style.
    fn row(self, line: &str) -> Option<(usize, Vec<u8>)> {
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
fn recognise(text: &str) -> Option<Style> {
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
