//! One column of a table. The export of Vivado's integrated logic analyser (ILA) is a table with a
//! row for each clock cycle, a column for each probe, and a row that gives their radixes.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::numbers::{self, digits, float};
use super::{CHOOSE, Capture, Format, Options};
use crate::ask::{ask, quote};
use crate::table::{Record, Table};

/// The columns of an export that are not probes.
const ILA: [&str; 4] = ["sample in buffer", "sample in window", "trigger", "gap"];

/// Whether `text` is an ILA export, or has a cell that `--column` can mean.
pub(super) fn is_table(text: &str, options: &Options) -> bool {
    const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
    let top = || text.lines().take(100);
    let has = |name: &str| {
        let mut cells = top().flat_map(|line| line.split(DELIMITERS).take(1000));
        cells.any(|it| it.trim_matches([' ', '"', '#']).eq_ignore_ascii_case(name))
    };
    let is_delimited = 2 * top().filter(|it| it.contains(DELIMITERS)).count() > top().count();
    let has_column = |name: &String| match name.parse::<usize>() {
        Ok(_) => is_delimited && !top().all(|it| it.contains([':', '=']) && it.contains(' ')),
        Err(_) => has(name),
    };
    options.format == Some(Format::Ila) || has(ILA[0]) || options.column.iter().any(has_column)
}

pub(super) fn read(text: &str, options: &Options, capture: &mut Capture) -> Result<()> {
    let name = options.column.as_deref().unwrap_or(ILA[0]);
    let is_name = |it: &str| it.eq_ignore_ascii_case(name) || it.eq_ignore_ascii_case(ILA[0]);
    let is_number = |it: &str| digits(it).is_some() || float(it).is_some();
    let is_value = |it: &String| it.contains(char::is_numeric) && is_number(it);
    let is_data = |row: &Record| !row.is_comment() && row.cells.iter().any(is_value);
    let (mut table, rows) = Table::open(text.as_bytes(), is_data, is_name)?;
    let is_ila = options.column.is_none() || table.column(ILA[0]).is_ok();
    let prefix = options.prefix.as_deref();
    let is_wanted = |row: &Record| prefix.is_none_or(|it| row.cells.join(",").contains(it));
    table.sample.retain(is_wanted);
    let (data, gates) = match is_ila {
        true => probes(&table, options)?,
        false => (only_channel(&table, name, options)?, Vec::new()),
    };
    let radixes = table.titles.pop_if(|it| it.cell(0).starts_with("Radix"));
    let mut skipped = Vec::from_iter(table.titles.iter().map(|it| it.line as usize));
    let (mut list, mut joints, mut last_line) = (String::new(), Vec::new(), 1);
    for row in rows {
        let row = row?;
        let (cell, line) = (row.cell(data), row.line as usize);
        let is_open = |&(gate, level): &Gate| row.cell(gate).contains(|c| c != '0') == level;
        if row.cells == table.header {
            joints.push(line);
        } else if radixes.as_ref().is_some_and(|it| it.cells == row.cells) {
            continue;
        } else if row.is_comment() || !is_wanted(&row) || cell.is_empty() {
            skipped.push(line);
        } else if gates.iter().all(is_open) {
            table.check_width(&row)?;
            let is_sound = is_number(cell) && gates.iter().all(|it| is_number(row.cell(it.0)));
            ensure!(is_sound, "line {line} holds no plain number to read");
            list.extend((last_line..line).map(|_| "\n").chain([cell]));
            last_line = line;
        }
    }
    capture.reading = format!(" in {}", table.list(&[data]));
    for (gate, level) in gates {
        capture.reading += &format!(" where {} is {}", table.list(&[gate]), u8::from(level));
    }
    capture.account(&skipped, &joints);
    if !is_ila {
        return numbers::read(&list, options, capture);
    }
    let width = width(&table.names[data]).unwrap_or(1);
    ensure!(width <= 128, "the probe is wider than 128 bits");
    // Vivado pads binary and hex to the probe's width, and does not pad decimal.
    let has_length = |digits| list.split_whitespace().all(|it| it.len() as u32 == digits);
    let radix = match (radixes.as_ref().map(|row| row.cell(data)), options.radix) {
        (Some("BINARY"), _) => 2,
        (Some("OCTAL"), _) => 8,
        (Some("SIGNED" | "UNSIGNED"), _) => 10,
        (Some("HEX"), _) => 16,
        (_, Some(radix)) => radix,
        _ if has_length(width) => 2,
        _ if has_length(width.div_ceil(4)) => 16,
        _ => bail!(ask("the export states no radix", ["--radix BASE"])),
    };
    numbers::read_words(&list, radix, Some(width), options, capture)
}

/// The column of this name, unless another shows that several channels take turns in it.
fn only_channel(table: &Table, name: &str, options: &Options) -> Result<usize> {
    let (data, rows) = (table.column(name)?, &table.sample);
    for other in table.columns().into_iter().filter(|&it| it != data) {
        let values = BTreeSet::from_iter(rows.iter().map(|row| row.cell(other)));
        let changes = |pair: &[Record]| pair[0].cell(other) != pair[1].cell(other);
        let is_few = values.len() <= 16 && 16 * values.len() <= rows.len().max(1);
        if is_few && rows.windows(2).take(1000).all(changes) {
            let cause = format!("{} names channels; {CHOOSE}", table.list(&[other]));
            let start = if other == 0 { "" } else { "," };
            let option = |it| format!("--prefix {}", quote(&format!("{start}{it},")));
            ensure!(options.one_series, ask(cause, values.iter().map(option)));
        }
    }
    Ok(data)
}

/// A probe, and whether it must be set or clear for a row to count.
type Gate = (usize, bool);

/// The width of a probe that is named like `top/trng/data[7:0]`.
fn width(probe: &str) -> Option<u32> {
    let (_, range) = probe.strip_suffix(']')?.rsplit_once('[')?;
    let (high, low) = range.split_once(':')?;
    Some(u32::from(high.parse::<u16>().ok()?.abs_diff(low.parse().ok()?)) + 1)
}

/// The probe of the samples, and those that say which rows hold one.
fn probes(table: &Table, options: &Options) -> Result<(usize, Vec<Gate>)> {
    let leaf = |it: usize| table.names[it].rsplit('/').next().unwrap_or("");
    let mut free = table.columns();
    free.retain(|&it| !ILA.contains(&leaf(it).to_lowercase().as_str()));
    // A probe answers to its name with or without the hierarchy and the range.
    let named = |name: &str| {
        let is = |full: &str| full == name || full.split('[').next() == Some(name);
        let answers = |it: &&usize| is(&table.names[**it]) || is(leaf(**it));
        match Vec::from_iter(free.iter().filter(answers))[..] {
            [&only] => Ok(only),
            _ => table.column(name),
        }
    };
    let is_flag = |it, words: &str| {
        let has = |word| leaf(it).to_lowercase().contains(word);
        width(leaf(it)).unwrap_or(1) == 1 && words.split(' ').any(has)
    };
    let mut gates = Vec::new();
    for name in options.valid.iter().filter(|name| *name != "none") {
        gates.push((named(name.trim_end_matches("=0"))?, !name.ends_with("=0")));
    }
    let (mut flags, mut others) = (free.clone(), free.clone());
    others.retain(|&it| !is_flag(it, "valid vld") && gates.iter().all(|gate| gate.0 != it));
    let cause = format!("which of {} holds the samples?", table.list(&others));
    let data = match (&options.column, &others[..]) {
        (Some(name), _) => named(name)?,
        (None, &[only]) => only,
        _ => bail!(ask(cause, ["--column NAME"])),
    };
    flags.retain(|&it| it != data && is_flag(it, "valid vld ready"));
    if options.valid.is_empty() && flags.iter().any(|&it| is_flag(it, "valid vld")) {
        // A handshake needs both its flags, and some flags are active when low.
        let is_plain = flags.len() == 1 && !is_flag(flags[0], "invalid valid_n vld_n nvalid");
        let cause = format!("which of {} mark a sample?", table.list(&flags));
        ensure!(is_plain, ask(cause, ["--valid NAME", "--valid NAME=0"]));
        gates.push((flags[0], true));
    }
    Ok((data, gates))
}
