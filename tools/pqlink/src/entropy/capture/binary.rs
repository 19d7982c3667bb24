//! What tells raw noise from text, and from noise that was spoiled on its way to the file.

use std::io::Read;

use anyhow::{Result, bail, ensure};
use memchr::{memchr_iter, memmem::find_iter};

use crate::ask::ask;

/// The start of a file, after any byte-order mark has been obeyed.
fn head(file: &[u8]) -> Vec<u8> {
    let bytes = crate::text::decode(file).bytes().take(1 << 16);
    bytes.flatten().collect()
}

/// Whether a file is text, in any language and any encoding.
pub(super) fn is_text(file: &[u8]) -> bool {
    let head = head(file);
    let head = String::from_utf8_lossy(&head).replace('\0', "");
    let count = |wanted: fn(char) -> bool| head.matches(wanted).count();
    let controls = count(|c| c.is_control() && !c.is_whitespace() && c != '\x1b');
    let (all, ends) = (count(|_| true), count(|c| matches!(c, '\n' | '\r')));
    let after_digit = head
        .split(['\n', '\r'])
        .filter(|it| it.ends_with(char::is_numeric))
        .count();
    // In noise, a line end is as rare as any other control byte, and seldom follows a digit.
    let has_lines =
        ends * 500 >= all && ends >= 8 && (ends > 4 * controls || ends < 3 * after_digit);
    let is_clean = all > 0 && (controls + count(|c| c == '\u{fffd}')) * 1000 <= all;
    is_clean || has_lines || count(|c| matches!(c, '0'..='9' | ' ')) * 10 > all * 3
}

/// Names what a console, an editor or a copy in text mode did to raw bytes.
pub(super) fn refuse_damage(file: &[u8]) -> Result<()> {
    const REMEDY: &str = "capture it again in raw mode, and copy it as binary";
    let counts = histogram(file);
    let is_expanded = counts[0x0a] >= 8 && find_iter(file, "\r\n").count() == counts[0x0a];
    ensure!(
        !is_expanded,
        "every 0A follows a 0D, as when text mode rewrites line ends; {REMEDY}"
    );

    // Many raw bytes are never valid Unicode by chance, nor are many of them U+FFFD.
    let head = head(file);
    let text = String::from_utf8_lossy(&head);
    let is_recoded =
        text.matches(|c| c > '\x7f').count() > 16 + 50 * text.matches('\u{fffd}').count();
    let is_replaced = find_iter(file, "\u{fffd}").count() > 3 + file.len() / 100_000;
    ensure!(
        !is_recoded && !is_replaced,
        "its bytes were saved as UTF-8 or UTF-16 text; {REMEDY}"
    );

    let is_full_range = counts[0x20..0x7f]
        .iter()
        .chain(&counts[0x80..])
        .all(|&it| it >= 20);
    if let Some(lost) = counts.iter().position(|&it| it == 0 && is_full_range) {
        bail!("the byte {lost:02X} never occurs, as when a console drops or rewrites it; {REMEDY}");
    }

    // A line of text is a run of printable bytes that is too long for chance.
    let printable = (1 + counts[0x20..0x7f].iter().sum::<usize>()) as f64 / file.len() as f64;
    let mut start = 0;
    for end in memchr_iter(b'\n', file) {
        let last = file[start..end].trim_ascii_end().utf8_chunks().last();
        let last = last
            .filter(|it| it.invalid().is_empty())
            .map_or("", |it| it.valid());
        let run = last.chars().rev().take_while(|it| !it.is_control()).count();
        let is_chance = printable.powi(run as i32) * counts[0x0a] as f64 > 1e-9;
        ensure!(
            is_chance,
            "text, such as a banner, ends at byte {} among raw bytes; cut it out",
            end + 1
        );
        start = end + 1;
    }
    Ok(())
}

/// Refuses bytes that take turns at being much less varied, as in words, frames or channels.
pub(super) fn refuse_lanes(bytes: &[u8]) -> Result<()> {
    for stride in (2..=72).take_while(|stride| bytes.len() >= 100 * stride) {
        let mut lanes = Vec::from_iter((0..stride).map(|at| Lane::of(&bytes[at..], stride)));
        lanes.sort_by_key(|lane| lane.values);
        let (calm, busy) = (&lanes[0], &lanes[stride - 1]);
        let (fewest, most) = (calm.values, busy.values);
        // In a short lane of a weak source, rare values come and go by chance. Common ones do not.
        let mut counts = calm.counts.iter().zip(busy.counts);
        let is_unlike = counts.any(|(&common, other)| common >= 40 + 4 * other);
        let is_fixed = fewest == 1 && busy.changes >= 50;
        if (4 * fewest <= most && is_unlike) || is_fixed {
            let cause = format!(
                "of every {stride} bytes, one takes {fewest} value(s) and another {most}, as in \
                 words, frames or interleaved channels. Little-endian words also need \
                 --swap-bytes; if all the bytes are samples of one source, give --one-series"
            );
            bail!(ask(cause, ["--word-bits WIDTH --bits N --low-bits"]));
        }
    }
    Ok(())
}

/// The first few hundred of every so many bytes.
struct Lane {
    counts: [usize; 256],
    values: usize,
    changes: usize,
}

impl Lane {
    fn of(bytes: &[u8], stride: usize) -> Self {
        let lane = Vec::from_iter(bytes.iter().copied().step_by(stride).take(256));
        let counts = histogram(&lane);
        let values = counts.iter().filter(|&&count| count > 0).count();
        let changes = lane.windows(2).filter(|it| it[0] != it[1]).count();
        Self {
            counts,
            values,
            changes,
        }
    }
}

fn histogram(bytes: &[u8]) -> [usize; 256] {
    let mut counts = [0; 256];
    for &byte in bytes {
        counts[usize::from(byte)] += 1;
    }
    counts
}
