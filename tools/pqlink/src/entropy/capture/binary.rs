//! What tells raw noise from text, and from noise that was spoiled on its way to the file.

use std::io::Read;

use anyhow::{Result, bail};
use memchr::memmem::find_iter;

use crate::ask::ask;

/// The start of a file, after any byte-order mark has been obeyed.
fn head(file: &[u8]) -> String {
    let bytes = crate::text::decode(file).bytes().take(1 << 16);
    String::from_utf8_lossy(&Vec::from_iter(bytes.flatten())).into_owned()
}

/// Whether a file is text, in any language and any encoding.
pub(super) fn is_text(file: &[u8]) -> bool {
    let head = head(file).replace('\0', "");
    let count = |wanted: fn(char) -> bool| head.matches(wanted).count();
    let controls = count(|c| c.is_control() && !c.is_whitespace() && c != '\x1b');
    let (all, ends) = (count(|_| true), count(|c| matches!(c, '\n' | '\r')));
    // In noise, a line end is as rare as any other control byte, and seldom follows a digit.
    let lines = head.split(['\n', '\r']);
    let numeric = lines.filter(|it| it.ends_with(char::is_numeric)).count();
    let has_lines = ends * 500 >= all && ends >= 8 && (ends > 4 * controls || ends < 3 * numeric);
    let is_clean = all > 0 && (controls + count(|c| c == '\u{fffd}')) * 1000 <= all;
    is_clean || has_lines || count(|c| matches!(c, '0'..='9' | ' ')) * 10 > all * 3
}

/// Names what a console, an editor or a copy in text mode did to raw bytes.
pub(super) fn refuse_damage(file: &[u8]) -> Result<()> {
    const REMEDY: &str = "capture it again in raw mode, and copy it as binary";
    let (counts, head) = (histogram(file), head(file));
    // Many raw bytes are never valid Unicode by chance, nor are many of them U+FFFD.
    let (wide, faults) = (head.matches(|c| c > '\x7f'), head.matches('\u{fffd}'));
    let is_recoded = wide.count() > 16 + 50 * faults.count();
    let mut visible = counts[0x20..0x7f].iter().chain(&counts[0x80..]);
    let is_full_range = visible.all(|&count| count >= 20);
    if counts[0x0a] >= 8 && find_iter(file, "\r\n").count() == counts[0x0a] {
        bail!("every 0A follows a 0D, as when text mode rewrites line ends; {REMEDY}");
    } else if is_recoded || find_iter(file, "\u{fffd}").count() > 3 + file.len() / 100_000 {
        bail!("its bytes were saved as UTF-8 or UTF-16 text; {REMEDY}");
    } else if let Some(lost) = counts.iter().position(|&it| it == 0 && is_full_range) {
        bail!("the byte {lost:02X} never occurs, as when a console drops or rewrites it; {REMEDY}");
    } else if let Some(end) = message(file, &counts) {
        bail!("text, such as a banner or a prompt, ends at byte {end} among raw bytes; cut it out");
    }
    Ok(())
}

/// The end of a line or a prompt that this file's bytes would hardly form by chance.
fn message(file: &[u8], counts: &[usize; 256]) -> Option<usize> {
    let share = |count: usize| count as f64 / file.len() as f64;
    let printable = share(1 + counts[0x20..0x7f].iter().sum::<usize>());
    for mark in ["\n", "\r\n", "> ", "~$ ", "~# "] {
        let shares = mark.bytes().map(|byte| share(counts[usize::from(byte)]));
        let (chance, mut start) = (shares.product::<f64>(), 0);
        for at in find_iter(file, mark) {
            let last = file[start..at].trim_ascii_end().utf8_chunks().last();
            let text = last.filter(|it| it.invalid().is_empty());
            let text = text.and_then(|it| it.valid().rsplit(char::is_control).next());
            let text = text.unwrap_or("");
            start = at + mark.len();
            // Chance has one try at each end of the file, but one at every byte between them.
            let is_at_end = text.len() == at || start == file.len();
            let limit = if is_at_end { 1e-5 } else { 1e-9 * share(1) };
            if chance * printable.powf(text.chars().count() as f64) < limit {
                return Some(start);
            }
        }
    }
    None
}

/// Refuses bytes that take turns at being much less varied, as in words, frames or channels.
pub(super) fn refuse_lanes(bytes: &[u8]) -> Result<()> {
    const ADVICE: &str = "as in words, frames or interleaved channels. Little-endian words also \
        need --swap-bytes; if all the bytes are samples of one source, give --one-series";
    let values = |lane: &Vec<u8>| histogram(lane).iter().filter(|&&count| count > 0).count();
    for stride in (2..=72).take_while(|stride| bytes.len() >= 100 * stride) {
        let lane = |at| Vec::from_iter(bytes[at..].iter().copied().step_by(stride).take(256));
        let mut lanes = Vec::from_iter((0..stride).map(lane));
        lanes.sort_by_cached_key(values);
        let (calm, busy) = (&lanes[0], &lanes[stride - 1]);
        let (fewest, most) = (values(calm), values(busy));
        // In a short lane of a weak source, rare values come and go by chance. Common ones do not.
        let mut counts = histogram(calm).into_iter().zip(histogram(busy));
        let is_unlike = 4 * fewest <= most && counts.any(|(one, other)| one >= 40 + 4 * other);
        if is_unlike || (fewest == 1 && busy.chunk_by(u8::eq).count() > 50) {
            let lanes = format!("one takes {fewest} value(s) and another {most}");
            let cause = format!("of every {stride} bytes, {lanes}, {ADVICE}");
            bail!(ask(cause, ["--word-bits WIDTH --bits N --low-bits"]));
        }
    }
    Ok(())
}

fn histogram(bytes: &[u8]) -> [usize; 256] {
    let mut counts = [0; 256];
    bytes.iter().for_each(|&it| counts[usize::from(it)] += 1);
    counts
}
