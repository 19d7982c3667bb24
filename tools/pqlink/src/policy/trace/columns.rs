//! Which columns hold bytes and errors, and in what units.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};

use super::Options;
use super::cells::{self, BYTE, Unit, among, is_number, mentions, quantity, unit_in, words};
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
const MISSING: &str = " - -- – — nan -nan null none na n/a #n/a undefined u unkn";

pub(super) struct Column {
    index: usize,
    label: String,
    /// An index into [`ROLES`].
    pub(super) role: usize,
    unit: Unit,
    decimal_mark: Option<usize>,
    /// For a running total, the most that it rises in one step.
    largest_rise: Option<f64>,
}

impl Column {
    /// Checks against the table's sample that the column is a running total, or that it is not.
    ///
    /// If `is_shared`, many rows have the time of the row before.
    pub(super) fn survey(
        &mut self,
        table: &Table,
        is_shared: bool,
        options: &Options,
    ) -> Result<()> {
        let (label, is_rate) = (&self.label, self.unit.seconds.is_some());
        if is_shared && (options.cumulative || is_rate) && !options.merge {
            bail!("{label} has many values at the same time, so it holds several series");
        }
        let values = Vec::from_iter(table.sample.iter().filter_map(|it| self.read(it).ok()?));
        let changes = values.windows(2).map(|pair| pair[1] - pair[0]);
        let rises = changes.clone().filter(|&it| it > 0.0).count();
        let falls = changes.clone().filter(|&it| it < 0.0).count();
        let trend = format!("{label} has {rises} rises and {falls} falls");
        let per_row = format!(
            "if each row has its own count, give --per-row {}",
            self.index + 1
        );
        let is_this = |name: &String| table.column(name).ok() == Some(self.index);
        if options.per_row.iter().any(is_this) {
            return Ok(());
        } else if options.cumulative {
            ensure!(!is_rate, "{label} is a rate, not a running total");
            if falls >= 4 && 5 * falls >= 2 * rises {
                bail!("{trend}, unlike one running total; {per_row}");
            }
            self.largest_rise = Some(changes.fold(0.0, f64::max));
        } else if !is_rate {
            // SNMP and Prometheus name their running totals so.
            let is_named = label.contains("Octets") || label.contains("_total");
            let is_steady = rises >= 8 + 20 * falls || (is_named && rises >= 2 + 3 * falls);
            let cause = format!("{trend}, like a running total; {per_row}");
            ensure!(!is_steady, ask(cause, ["--cumulative"]));
        }
        Ok(())
    }

    /// The cell in bytes or errors; for a rate, in each second.
    pub(super) fn read(&self, row: &Record) -> Result<Option<f64>> {
        let text = row.cell(self.index);
        let read = || {
            let (readings, own) = quantity(text);
            ensure!(readings != [None; 2], "it is not a count");
            let options = ["--decimal point", "--decimal comma"];
            let number = cells::pick(readings, self.decimal_mark, options)?;
            let Unit { bytes, seconds } = own.unwrap_or(self.unit);
            let is_like = seconds.is_none() || self.unit.seconds.is_some();
            ensure!(is_like, "it is a rate, unlike the cells above");
            let value = number * bytes / seconds.or(self.unit.seconds).unwrap_or(1.0);
            ensure!(value >= 0.0, "it is negative, as in a mirrored graph");
            ensure!(value <= 2f64.powi(64), "it is above the limit of 2^64");
            Ok(value)
        };
        let place = || format!("line {}: {:?} in {}", row.line, excerpt(text), self.label);
        let is_missing = !text.ends_with(char::is_numeric) && among(text, MISSING);
        (!is_missing).then(read).transpose().with_context(place)
    }

    /// What `value` adds to a step of `millis`. `total` keeps a running total's previous value.
    pub(super) fn count(&self, value: f64, total: &mut Option<f64>, millis: u64) -> f64 {
        match (self.largest_rise, self.unit.seconds) {
            _ if value.is_nan() => 0.0,
            (None, None) => value,
            (None, Some(_)) => value * millis as f64 / 1000.0,
            (Some(largest), _) => {
                // A total that fell has wrapped if that makes an ordinary step, and else was reset.
                let rise = value - total.replace(value).unwrap_or(value);
                let mut wraps = [32, 64].iter().map(|&bits| rise + 2f64.powi(bits));
                let wrapped = wraps.find(|it| (value..=4.0 * largest).contains(it));
                if rise >= 0.0 {
                    rise
                } else {
                    wrapped.unwrap_or(value)
                }
            }
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} as {}", self.label, ROLES[self.role])?;
        if self.unit.bytes != 1.0 {
            write!(f, " times {}", self.unit.bytes)?;
        }
        self.unit
            .seconds
            .map_or(Ok(()), |it| write!(f, " every {it} s"))
    }
}

/// The columns that are read beside the `time`, and those that are not.
pub(super) fn find(
    table: &Table,
    time: &[usize],
    options: &Options,
) -> Result<(Vec<Column>, Vec<usize>)> {
    let chosen = [
        &options.bytes,
        &options.crc_errors,
        &options.length_errors,
        &options.replays,
        &options.bad_tags,
    ];
    let (mut columns, mut unused) = (Vec::new(), table.columns());
    unused.retain(|index| !time.contains(index));
    let mut free = unused.clone();
    for name in chosen.into_iter().flatten() {
        let index = table.column(name)?;
        free.retain(|&other| other != index);
    }
    free.retain(|&index| {
        let is_numeric = table.sample.iter().any(|row| is_number(row.cell(index)));
        is_numeric || unit_in(&table.names[index]).is_some()
    });
    for (role, names) in chosen.iter().enumerate() {
        let mut indices = Vec::from_iter(names.iter().flat_map(|name| table.column(name)));
        if indices.is_empty() {
            indices.extend(free.iter().filter(|&&it| role_of(&table.names[it]) == role));
            indices = choose(table, &indices, role)?;
        }
        let fits = role > 0 || [0, 1, indices.len()].contains(&options.unit.len());
        ensure!(fits, "give one --unit, or one for each column of bytes");
        let mut units = options.unit.iter().copied().cycle();
        for index in indices {
            let (label, seconds) = (table.list(&[index]), cells::period_in(&table.names[index]));
            ensure!(unused.contains(&index), "{label} cannot have two roles");
            unused.retain(|&other| other != index);
            let unit = match role {
                0 => units.next().map_or_else(|| unit_of(table, index), Ok)?,
                _ => Unit { seconds, ..BYTE },
            };
            columns.push(Column {
                index,
                label,
                role,
                unit,
                decimal_mark: None,
                largest_rise: None,
            });
        }
    }
    let cells = |row| {
        columns
            .iter()
            .map(move |it| quantity(Record::cell(row, it.index)).0)
    };
    let chose = options.decimal.as_ref().map(|it| it == "comma");
    // Where the comma is the delimiter, it is seldom also the decimal mark.
    let likely = (table.delimiter == b',').then_some(0);
    let mark = cells::settle(chose, table.sample.iter().flat_map(cells)).or(likely);
    columns.iter_mut().for_each(|it| it.decimal_mark = mark);
    Ok((columns, unused))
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
    let own = table
        .sample
        .iter()
        .take(200)
        .find_map(|it| quantity(it.cell(index)).1);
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
    let title = titles.find(|it| unit.is_none() && unit_in(it).is_some_and(|it| it != BYTE));
    let is_unclear = mentions(name, UNCLEAR) && unit.is_none_or(|it| it.seconds.is_none());
    if let Some(doubt) = title.or(is_unclear.then_some(name)).map(|it| excerpt(it)) {
        let cause = format!("{doubt:?} leaves the unit of column {} in doubt", index + 1);
        bail!(ask(cause + "; state it like kB or bit/s", ["--unit UNIT"]));
    }
    Ok(unit.unwrap_or(BYTE))
}

/// The columns of the one quantity that the `candidates` offer for a role.
fn choose(table: &Table, candidates: &[usize], role: usize) -> Result<Vec<usize>> {
    // Columns are of one quantity if their names differ only in direction.
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &index in candidates {
        let (name, mut subject) = (&table.names[index], words(&table.names[index]));
        subject
            .retain(|it| !among(it, &WAYS.join(" ")) && !among(it, PLAIN) && unit_in(it).is_none());
        let is_rate = stated_unit(table, index).map(|it| it.seconds.is_some());
        let way = WAYS.iter().position(|way| mentions(name, way));
        let is_row_number = name.is_empty() && !table.header.is_empty();
        if role > 0 || !(mentions(name, OTHER) || is_row_number) {
            groups
                .entry((subject, is_rate))
                .or_default()
                .push((way, index));
        }
    }
    let (mut sound, mut rivals) = (Vec::new(), Vec::new());
    for ((subject, is_rate), group) in &groups {
        // Without a unit, a direction is traffic only alone or beside a name such as `eth0`.
        let is_link = |it: &String| it.ends_with(char::is_numeric) || among(it, "wan lan link");
        let is_link = subject.iter().all(is_link);
        let has_way = group[0].0.is_some() && (is_link || is_rate.is_some());
        let is_named = *is_rate == Some(true) || mentions(&table.names[group[0].1], "bytes octets");
        let is_traffic = role > 0 || subject.is_empty() || has_way || is_named;
        if is_traffic || is_rate.is_some() {
            rivals.push(is_rate);
        }
        let is_evident = is_traffic && (role > 0 || is_rate.is_some() || groups.len() == 1);
        if is_evident || candidates.len() == 1 {
            sound.extend(whole(group).map(|columns| (is_rate, columns)));
        }
    }
    if (sound.len() == 1 && rivals.len() <= 1) || (role > 0 && candidates.is_empty()) {
        return Ok(sound.pop().map_or(Vec::new(), |it| it.1));
    }
    // One of two like quantities may be half of the traffic, so it is not advised.
    sound.retain(|it| role > 0 || rivals.iter().filter(|&&kind| kind == it.0).count() == 1);
    let mut options = Vec::from_iter(sound.iter().map(|(_, columns)| {
        let numbers = Vec::from_iter(columns.iter().map(|it| (it + 1).to_string()));
        format!("--{} {}", ROLES[role], numbers.join(","))
    }));
    let unit = if role == 0 { " --unit UNIT" } else { "" };
    options.push(format!("--{} COLUMNS{unit}", ROLES[role]));
    let (role, all) = (ROLES[role], table.list(&table.columns()));
    bail!(ask(format!("which of {all} are the {role}?"), options))
}

/// The columns, each given with its place in [`WAYS`], that count everything once.
fn whole(group: &[(Option<usize>, usize)]) -> Option<Vec<usize>> {
    let mut sorted = group.to_vec();
    sorted.sort();
    match sorted[..] {
        [(_, only)]
        | [(Some(0 | 1), _), (Some(2), only)]
        | [(Some(0), _), (Some(1), _), (Some(2), only)] => Some(vec![only]),
        [(Some(0), _), (Some(1), _)] => Some(group.iter().map(|it| it.1).collect()),
        _ => None,
    }
}
