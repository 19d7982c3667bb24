//! What only the whole file can tell: which reading of its cells is meant, and how its time runs.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::cells::Readings;

pub(super) const HOUR: u64 = 3_600_000;

/// The evidence for each of two readings.
#[derive(Default)]
pub(super) struct Choice {
    /// A cell that each reading cannot read.
    refuted: [Option<String>; 2],
    /// A cell that the two read differently.
    disputed: Option<String>,
}

impl Choice {
    pub(super) fn note<T: PartialEq>(
        &mut self,
        readings: &Readings<T>,
        place: impl Fn() -> String,
    ) {
        for (refuted, reading) in self.refuted.iter_mut().zip(readings) {
            if reading.is_none() {
                refuted.get_or_insert_with(&place);
            }
        }
        if readings[0] != readings[1] {
            self.disputed.get_or_insert_with(place);
        }
    }

    /// The reading that the user `chose`, or the only one possible, or else the `likely` one.
    pub(super) fn settle(
        &self,
        chose: Option<usize>,
        likely: Option<usize>,
        advice: &str,
    ) -> Result<usize> {
        Ok(match (chose, &self.refuted, &self.disputed) {
            (Some(reading), refuted, _) => match &refuted[reading] {
                Some(cell) => bail!("{cell} cannot be read as the option says"),
                None => reading,
            },
            (None, [Some(one), Some(other)], _) => {
                bail!("{one} and {other} are written in different ways")
            }
            (None, [Some(_), None], _) => 1,
            (None, [None, Some(_)], _) | (None, _, None) => 0,
            (None, _, Some(cell)) => match likely {
                Some(reading) => reading,
                None => bail!("{cell} can be read in two ways; {advice}"),
            },
        })
    }
}

/// The steps between rows, under one reading of their times.
#[derive(Default)]
pub(super) struct Steps {
    last: Option<u64>,
    /// How often each length of step occurs, to three digits so that the map stays small.
    lengths: BTreeMap<u64, u64>,
    /// Steps forward, and steps back.
    pub(super) directions: [Direction; 2],
}

#[derive(Default)]
pub(super) struct Direction {
    pub(super) steps: u64,
    pub(super) longest: u64,
    /// Where the longest step ends.
    pub(super) line: u64,
}

impl Steps {
    pub(super) fn note(&mut self, time: u64, line: u64) {
        let Some(last) = self.last.replace(time).filter(|&last| last != time) else {
            return;
        };
        let length = time.abs_diff(last);
        let grain = 10u64.pow(length.ilog10().saturating_sub(2));
        *self.lengths.entry(length / grain * grain).or_default() += 1;
        let direction = &mut self.directions[usize::from(time < last)];
        direction.steps += 1;
        if length > direction.longest {
            (direction.longest, direction.line) = (length, line);
        }
    }

    pub(super) fn longest(&self) -> u64 {
        self.directions[0].longest.max(self.directions[1].longest)
    }

    pub(super) fn median(&self) -> Option<u64> {
        let half = self.lengths.values().sum::<u64>().div_ceil(2);
        let mut seen = 0;
        self.lengths.iter().find_map(|(&length, count)| {
            seen += count;
            (seen >= half).then_some(length)
        })
    }
}
