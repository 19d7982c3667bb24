//! Tells one series from several in the same file.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::cells::{is_number, mentions, seconds};
use super::{Options, time::Clock};
use crate::ask::{ask, quote};
use crate::table::{Record, Table};

/// Names of the columns that monitoring tools tell series apart by.
const KEYS: &str = "iface interface if itemid host hostname device instance series metric";

/// Refuses the table if the column at `index`, which is not read, names several series.
pub(super) fn check(table: &Table, index: usize, clock: &Clock, options: &Options) -> Result<()> {
    let rows = &table.sample;
    let values = BTreeSet::from_iter(rows.iter().map(|row| row.cell(index)));
    if !(2..=rows.len() / 2).contains(&values.len()) {
        return Ok(());
    }
    let differs = |pair: &&[Record]| pair[0].cell(index) != pair[1].cell(index);
    let stalls = |pair: &&[Record]| clock.read(&pair[1]).ok() <= clock.read(&pair[0]).ok();
    let changes = rows.windows(2).filter(differs).count();
    let stalls = rows.windows(2).filter(differs).filter(stalls).count();
    // The name of a series changes where time does not go on, or else on every row.
    let takes_turns = changes == rows.len() - 1 && !is_number(rows[0].cell(index));
    let is_key = mentions(&table.names[index], KEYS) || 2 * stalls >= changes || takes_turns;
    let has_total = values.iter().any(|it| mentions(it, "total all sum"));
    if is_key && seconds(&table.names[index]).is_some() {
        let cause = format!("{} seems to be a part of the time", table.list(&[index]));
        bail!(ask(cause, ["--time COLUMNS --time-format FORMAT"]));
    } else if is_key && (has_total || !options.merge) {
        let mut cause = format!("{} names several series", table.list(&[index]));
        if !has_total && !options.cumulative {
            cause += "; choose one or, if each row counts bytes of its own, give --merge";
        }
        let option = |value| format!("--series {}={}", index + 1, quote(value));
        bail!(ask(cause, values.into_iter().take(8).map(option)));
    }
    Ok(())
}
