//! Which columns hold bytes and errors, and in what units.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::cells::{self, BYTE, Unit, among, decimal, is_number, mentions, split_unit, unit_in};
use super::{Options, series, time::Clock};
use crate::ask::ask;
use crate::input::excerpt;
use crate::table::{Record, Table};

/// What a column may count: bytes, and then `Row::errors`. Each is also an option.
const ROLES: [&str; 5] = [
    "bytes",
    "crc-errors",
    "length-errors",
    "replays",
    "bad-tags",
];
/// The words for each direction of traffic, and for their sum.
const WAYS: [&str; 3] = [
    "in hcin rx inbound incoming ingress recv receive received download downlink down",
    "out hcout tx outbound outgoing egress sent send trans transmit transmitted upload uplink up",
    "total sum",
];
/// Words that make no difference to what a column counts.
const PLAIN: &str = "if net network traffic data value per s sec second";
/// Words of columns that are not traffic, whatever their unit.
const OTHER: &str = "packet pkt pck pps frame message drop dropped discard index id row unnamed \
    cpu percent mem memory ram heap rss swap paging disk free temperature peak max maximum";
/// Words that call for a period or a multiple.
const UNCLEAR: &str = "per rate irate speed bandwidth throughput avg average mean \
    k m kilo mega thousand million 1000 x1000";
const NO_VALUE: &str = " - -- – — nan -nan null none na n/a #n/a undefined u unkn";

/// Values are in fixed point, which keeps both fractions and every digit of a 64-bit counter.
pub(super) const ONE: u128 = 1 << 32;
pub(super) const MISSING: u128 = u128::MAX;

pub(super) struct Column {
    index: usize,
    label: String,
    /// An index into [`ROLES`].
    pub(super) role: usize,
    unit: Unit,
    /// The decimal marks that the sample allows.
    marks: Vec<char>,
    /// The milliseconds for which a rate holds.
    step: u64,
    /// For a running total, the most that it rises in one step.
    largest_rise: Option<u128>,
}

impl Column {
    /// Checks against the table's sample that the column is a running total, or that it is not.
    fn survey(&mut self, table: &Table, clock: &Clock, options: &Options) -> Result<()> {
        let (label, place, is_rate) = (&self.label, self.index + 1, self.unit.seconds.is_some());
        if clock.is_shared && (options.cumulative || is_rate) && !options.merge {
            bail!("{label} has many values at the same time, so it holds several series");
        }
        let values = table.sample.iter().flat_map(|row| self.read(row));
        let values = Vec::from_iter(values.filter(|&it| it != MISSING));
        let rises = values.windows(2).filter(|it| it[1] > it[0]).count();
        let falls = values.windows(2).filter(|it| it[1] < it[0]).count();
        let trend = format!("{label} has {rises} rises and {falls} falls");
        let per_row = format!("if each row has its own count, give --per-row {place}");
        let is_this = |name: &String| table.column(name).ok() == Some(self.index);
        // SNMP and Prometheus name their running totals so.
        let is_named = label.contains("Octets") || label.contains("_total");
        if options.per_row.iter().any(is_this) {
            return Ok(());
        } else if options.cumulative {
            ensure!(!is_rate, "{label} is a rate, not a running total");
            let is_total = falls < 4 || 5 * falls < 2 * rises;
            ensure!(is_total, "{trend}, unlike one running total; {per_row}");
            let rises = values.windows(2).map(|it| it[1].saturating_sub(it[0]));
            self.largest_rise = Some(rises.max().unwrap_or(0));
        } else if !is_rate && (rises >= 8 + 20 * falls || (is_named && rises >= 2 + 3 * falls)) {
            let cause = format!("{trend}, like a running total; {per_row}");
            bail!(ask(cause, ["--cumulative"]));
        }
        Ok(())
    }

    /// The cell in bytes or errors; for a rate, in one step.
    pub(super) fn read(&self, row: &Record) -> Result<u128> {
        let text = row.cell(self.index);
        let place = || format!("line {}: {:?} in {}", row.line, excerpt(text), self.label);
        match !text.ends_with(char::is_numeric) && among(text, NO_VALUE) {
            true => Ok(MISSING),
            false => self.value(text).with_context(place),
        }
    }

    fn value(&self, text: &str) -> Result<u128> {
        let (text, own) = split_unit(text);
        let Unit { bytes, seconds } = own.unwrap_or(self.unit);
        let is_like = seconds.is_none() || self.unit.seconds.is_some();
        ensure!(is_like, "it is a rate, unlike the cells above");
        let seconds = seconds.or(self.unit.seconds);
        if let (Ok(exact), 1.0, None) = (text.parse::<u64>(), bytes, seconds) {
            return Ok(u128::from(exact) * ONE);
        }
        let readings = self.marks.iter().filter_map(|&mark| decimal(text, mark));
        let number = cells::agreed(readings.collect(), ["--decimal point", "--decimal comma"])?;
        let value = bytes * number.context("it is no count, or written in another way")?;
        let value = seconds.map_or(value, |it| value / it * self.step as f64 / 1000.0);
        ensure!(value >= 0.0, "it is negative, as in a mirrored graph");
        ensure!(value <= 2f64.powi(64), "it is above the limit of 2^64");
        let is_exact = self.largest_rise.is_none() || value <= 2f64.powi(53);
        ensure!(is_exact, "a total above 2^53 must be in plain digits");
        Ok((value * ONE as f64).round() as u128)
    }

    /// What `value` adds to its step. `total` keeps a running total's previous value.
    pub(super) fn count(&self, value: u128, total: &mut Option<u128>) -> u128 {
        let Some(largest) = self.largest_rise else {
            return value;
        };
        let before = total.replace(value).unwrap_or(value);
        // A total that fell has wrapped if that makes an ordinary step, and else was reset.
        let wraps = [32, 64].map(|bits| (value + (ONE << bits)).saturating_sub(before));
        let wrapped = wraps.iter().find(|it| (value..=4 * largest).contains(*it));
        let rise = value.checked_sub(before);
        rise.or(wrapped.copied()).unwrap_or(value)
    }
}

/// The columns of each role: those that the options name, or else those that the header does.
fn assign(table: &Table, clock: &Clock, options: &Options) -> Result<Vec<Vec<usize>>> {
    let given = [
        &options.bytes,
        &options.crc_errors,
        &options.length_errors,
        &options.replays,
        &options.bad_tags,
    ];
    let find = |names: &Vec<String>| names.iter().map(|name| table.column(name)).collect();
    let mut roles: Vec<Vec<usize>> = given.into_iter().map(find).collect::<Result<_>>()?;
    let (mut free, named) = (table.columns(), roles.concat());
    free.retain(|index| !named.contains(index) && !clock.columns.contains(index));
    let is_numeric = |index| table.sample.iter().any(|row| is_number(row.cell(index)));
    free.retain(|&index| is_numeric(index) || unit_in(&table.names[index]).is_some());
    for (role, indices) in roles.iter_mut().enumerate().filter(|it| it.1.is_empty()) {
        let candidates = free.iter().filter(|&&it| role_of(&table.names[it]) == role);
        *indices = choose(table, candidates.copied().collect(), role)?;
    }
    Ok(roles)
}

/// The columns that are read beside the time, and a sentence that accounts for every column.
pub(super) fn find(
    table: &Table,
    clock: &Clock,
    options: &Options,
) -> Result<(Vec<Column>, String)> {
    let (roles, mut unused) = (assign(table, clock, options)?, table.columns());
    unused.retain(|index| !clock.columns.contains(index));
    let fits = [0, 1, roles[0].len()].contains(&options.unit.len());
    ensure!(fits, "give one --unit, or one for each column of bytes");

    let (marks, step) = (marks(table, &roles.concat(), options), clock.step);
    let mut reading = format!("reading {} as the time", table.list(&clock.columns));
    let (mut columns, mut units) = (Vec::new(), options.unit.iter().copied().cycle());
    for (role, indices) in roles.iter().enumerate() {
        for &index in indices {
            let (label, seconds) = (table.list(&[index]), cells::period_in(&table.names[index]));
            ensure!(unused.contains(&index), "{label} cannot have two roles");
            unused.retain(|&other| other != index);
            let unit = match role {
                0 => units.next().map_or_else(|| unit_of(table, index), Ok)?,
                _ => Unit { seconds, ..BYTE },
            };
            reading += &format!(", {label} as {}", ROLES[role]);
            reading.extend((unit.bytes != 1.0).then(|| format!(" times {}", unit.bytes)));
            reading.extend(unit.seconds.map(|it| format!(" every {it} s")));
            columns.push(Column {
                index,
                label,
                role,
                unit,
                marks: marks.clone(),
                step,
                largest_rise: None,
            });
        }
    }
    for &index in &unused {
        series::check(table, index, clock, options)?;
    }
    for column in &mut columns {
        column.survey(table, clock, options)?;
    }
    reading.extend((!unused.is_empty()).then(|| format!("; ignoring {}", table.list(&unused))));
    Ok((columns, reading))
}

/// The decimal marks that the cells of these columns allow.
fn marks(table: &Table, indices: &[usize], options: &Options) -> Vec<char> {
    let mut marks = match options.decimal.as_deref() {
        Some(chosen) => vec![if chosen == "comma" { ',' } else { '.' }],
        None => vec!['.', ','],
    };
    for row in &table.sample {
        for &index in indices {
            cells::narrow(&mut marks, |&it| decimal(split_unit(row.cell(index)).0, it));
        }
    }
    // Where the comma is the delimiter, it is seldom also the decimal mark.
    marks.truncate(if table.delimiter == b',' { 1 } else { 2 });
    marks
}

fn role_of(name: &str) -> usize {
    let has = |list| mentions(name, list);
    let is_bad = has("err error fail failed failure bad");
    let specific = [
        has("crc fcs"),
        is_bad && has("len length"),
        has("replay replayed duplicate"),
        is_bad && has("tag auth authentication decrypt decryption mac"),
    ];
    let found = specific.iter().position(|&is| is);
    found.map_or(usize::from(has("err error ierr oerr")), |kind| kind + 1)
}

/// The unit that a column's name or cells state.
fn stated_unit(table: &Table, index: usize) -> Option<Unit> {
    let mut cells = table.sample.iter().take(200).map(|row| row.cell(index));
    let own = cells.find_map(|cell| split_unit(cell).1);
    let named = unit_in(&table.names[index]).or(own.map(|_| BYTE))?;
    let seconds = named.seconds.or(own.and_then(|it| it.seconds));
    Some(Unit { seconds, ..named })
}

/// Plain numbers are bytes, unless the name or other text says that they may not be.
fn unit_of(table: &Table, index: usize) -> Result<Unit> {
    let (name, unit) = (&table.names[index], stated_unit(table, index));
    // CloudWatch and others have a column of text that gives the unit of the values.
    let beside = table.sample[0].cells.iter().filter(|it| !is_number(it));
    let mut titles = table.titles.iter().flat_map(|row| &row.cells).chain(beside);
    let is_other = |it: &str| mentions(it, "packet") || unit_in(it).is_some_and(|it| it != BYTE);
    let title = titles.find(|it| unit.is_none() && is_other(it));
    let is_unclear = mentions(name, UNCLEAR) && unit.is_none_or(|it| it.seconds.is_none());
    if let Some(doubt) = title.or(is_unclear.then_some(name)).map(|it| excerpt(it)) {
        let cause = format!("{doubt:?} leaves the unit of column {} in doubt", index + 1);
        bail!(ask(cause + "; state it like kB or bit/s", ["--unit UNIT"]));
    }
    Ok(unit.unwrap_or(BYTE))
}

/// The columns of the one quantity that the `candidates` offer for a role.
fn choose(table: &Table, candidates: Vec<usize>, role: usize) -> Result<Vec<usize>> {
    // Columns are of one quantity if their names differ only in direction.
    let (mut groups, mut has_unknown) = (BTreeMap::<_, Vec<_>>::new(), false);
    let plain = format!("{PLAIN} {}", WAYS.join(" "));
    for &index in &candidates {
        let (name, mut subject) = (&table.names[index], cells::words(&table.names[index]));
        subject.retain(|it| !among(it, &plain) && unit_in(it).is_none());
        let is_rate = stated_unit(table, index).map(|it| it.seconds.is_some());
        let way = WAYS.iter().position(|way| mentions(name, way));
        let is_row_number = name.is_empty() && !table.header.is_empty();
        if role == 0 && (mentions(name, OTHER) || is_row_number) {
            continue;
        }
        // Without a unit, a direction is traffic only alone or beside a name such as `eth0`.
        let is_link = |it: &String| it.ends_with(char::is_numeric) || among(it, "wan lan link");
        let has_way = way.is_some() && (is_rate.is_some() || subject.iter().all(is_link));
        let is_plain = role > 0 || subject.is_empty() || has_way || candidates.len() == 1;
        if is_plain || is_rate.is_some() {
            let is_traffic = is_plain || is_rate == Some(true) || mentions(name, "bytes octets");
            let group = groups.entry((is_rate, subject, is_traffic)).or_default();
            group.push((way, index));
        } else {
            has_unknown = true;
        }
    }
    let mut options = Vec::new();
    for (&(is_rate, _, is_traffic), group) in &groups {
        // Without a unit, a name is too loose to be preferred to another column.
        let is_clear = is_traffic && (is_rate.is_some() || (groups.len() == 1 && !has_unknown));
        // One of two like quantities may be half of the traffic, so it is not advised.
        let is_only = groups.keys().filter(|other| other.0 == is_rate).count() == 1;
        match whole(group.clone()).filter(|_| role > 0 || (is_clear && is_only)) {
            Some(columns) if groups.len() == 1 => return Ok(columns),
            Some(columns) => {
                let places = Vec::from_iter(columns.iter().map(|it| (it + 1).to_string()));
                options.push(format!("--{} {}", ROLES[role], places.join(",")));
            }
            None => {}
        }
    }
    let unit = if role == 0 { " --unit UNIT" } else { "" };
    options.push(format!("--{} COLUMNS{unit}", ROLES[role]));
    let (all, name) = (table.list(&table.columns()), ROLES[role]);
    let question = ask(format!("which of {all} are the {name}?"), options);
    ensure!(role > 0 && groups.is_empty(), question);
    Ok(Vec::new())
}

/// The columns, each given with its place in [`WAYS`], that count everything once.
fn whole(mut group: Vec<(Option<usize>, usize)>) -> Option<Vec<usize>> {
    group.sort();
    match group[..] {
        [(_, only)]
        | [(Some(0 | 1), _), (Some(2), only)]
        | [(Some(0), _), (Some(1), _), (Some(2), only)] => Some(vec![only]),
        [(Some(0), one), (Some(1), other)] => Some(vec![one.min(other), one.max(other)]),
        _ => None,
    }
}
