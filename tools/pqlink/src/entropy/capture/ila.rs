//! The CSV export of Vivado's integrated logic analyser: a row for each clock cycle, a column for
//! each probe.

use anyhow::{Context, Result, bail, ensure};

use super::{Options, Parsed, Tally};

const FIRST_COLUMN: &str = "Sample in Buffer";
const NOT_PROBES: [&str; 4] = [FIRST_COLUMN, "Sample in Window", "TRIGGER", "GAP"];

/// The header's index among the lines, and the delimiter after its first column.
#[derive(Clone, Copy)]
pub(super) struct Header(usize, u8);

pub(super) fn find_header(text: &str) -> Option<Header> {
    text.lines().take(100).zip(0..).find_map(|(line, index)| {
        let line = line.to_ascii_lowercase();
        let (_, rest) = line.split_once(&FIRST_COLUMN.to_ascii_lowercase())?;
        let delimiter = rest
            .bytes()
            .chain(line.bytes())
            .find(|c| b",;\t|".contains(c))?;
        Some(Header(index, delimiter))
    })
}

struct Probe {
    column: usize,
    /// Such as `top/trng/data[7:0]`.
    name: String,
}

impl Probe {
    fn width(&self) -> u32 {
        let range = || {
            let (high, low) = self.name.rsplit_once('[')?.1.split_once(':')?;
            let (high, low): (u16, u16) =
                (high.parse().ok()?, low.strip_suffix(']')?.parse().ok()?);
            Some(u32::from(high.abs_diff(low)) + 1)
        };
        range().unwrap_or(1)
    }

    fn is_strobe(&self) -> bool {
        let name = self.name.rsplit('/').next().unwrap_or("").to_lowercase();
        self.width() == 1 && (name.contains("valid") || name.contains("vld"))
    }

    /// A probe answers to its name with or without the hierarchy and the range.
    fn answers_to(&self, wanted: &str) -> bool {
        let leaf = self.name.rsplit('/').next().unwrap_or("");
        let bare = |name: &str| name.rsplit_once('[').is_some_and(|name| name.0 == wanted);
        [&self.name, leaf].iter().any(|n| *n == wanted || bare(n))
    }
}

/// The probe that holds the samples, and those that must be set for a row to count.
fn choose<'a>(probes: &'a [Probe], options: &Options) -> Result<(&'a Probe, Vec<&'a Probe>)> {
    let names: Vec<_> = probes.iter().map(|probe| &probe.name).collect();
    let only = |wanted: &dyn Fn(&Probe) -> bool| {
        let mut found = probes.iter().filter(|probe| wanted(probe));
        found.next().filter(|_| found.next().is_none())
    };
    let named = |name: &String| {
        only(&|probe| probe.answers_to(name))
            .with_context(|| format!("`{name}` must name exactly one of the probes {names:?}"))
    };
    let gates = options.valid.iter().filter(|name| *name != "none");
    let mut gates = gates.map(named).collect::<Result<Vec<_>>>()?;
    let is_gate = |probe: &Probe| gates.iter().any(|gate| gate.column == probe.column);
    let data = match &options.column {
        Some(name) => named(name)?,
        None => only(&|probe| !probe.is_strobe() && !is_gate(probe)).with_context(|| {
            format!("which of the probes {names:?} holds the samples? Pass --column NAME")
        })?,
    };
    if options.valid.is_empty() {
        let strobe = |probe: &&Probe| probe.is_strobe() && probe.column != data.column;
        gates.extend(probes.iter().filter(strobe));
        ensure!(
            gates.len() <= 1,
            "which of the probes {names:?} marks a new sample? Pass --valid NAME or --valid none"
        );
    }
    Ok((data, gates))
}

pub(super) fn parse(text: &str, header: Header, options: &Options) -> Result<Parsed> {
    let Header(above, delimiter) = header;
    let start: usize = text.split_inclusive('\n').take(above).map(str::len).sum();
    let mut records = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .delimiter(delimiter)
        .from_reader(&text.as_bytes()[start..])
        .into_records();
    let names = records.next().context("the ILA header is missing")??;
    let is = |cell: &str, name: &str| cell.eq_ignore_ascii_case(name);
    let first = names.iter().position(|name| is(name, FIRST_COLUMN));
    let first = first.context("the ILA header is damaged")?;
    let probes = names.iter().enumerate().filter_map(|(column, name)| {
        let is_probe = !name.is_empty() && !NOT_PROBES.iter().any(|other| is(name, other));
        let name = name.to_owned();
        is_probe.then_some(Probe { column, name })
    });
    let probes: Vec<_> = probes.collect();
    let (data, gates) = choose(&probes, options)?;
    let width = data.width();
    ensure!(width <= 128, "{:?} is wider than 128 bits", data.name);

    let mut form = format!("an ILA export, probe {:?}", data.name);
    for gate in &gates {
        form += &format!(" where {:?} is set", gate.name);
    }
    let mut parsed = Parsed::new(form, Vec::new());
    (parsed.word, parsed.width) = (width.div_ceil(8) as usize, Some(width));
    let (mut skipped, mut restarts) = (Tally::default(), Tally::default());
    let mut radix = options.radix;
    for record in records {
        let record = record?;
        let line = above + record.position().map_or(0, |at| at.line() as usize);
        let index = record.get(first).unwrap_or("");
        let cell = |probe: &Probe| {
            let cell = record.get(probe.column).filter(|cell| !cell.is_empty());
            cell.with_context(|| format!("line {line} has no value for {:?}", probe.name))
        };
        if is(index, FIRST_COLUMN) {
            ensure!(
                record == names,
                "line {line} starts an export of other probes"
            );
            restarts.add(line);
        } else if index.to_ascii_lowercase().starts_with("radix") {
            radix = Some(match cell(data)?.to_ascii_uppercase().as_str() {
                "BINARY" => 2,
                "OCTAL" => 8,
                "SIGNED" | "UNSIGNED" => 10,
                "HEX" => 16,
                other => bail!("line {line}: export the probe as HEX, not as {other:?}"),
            });
        } else if !index.starts_with(|c: char| c.is_ascii_digit()) {
            if record.iter().any(|cell| !cell.is_empty()) {
                skipped.add(line);
            }
        } else {
            let mut valid = true;
            for gate in &gates {
                let cell = cell(gate)?;
                let digits = cell.bytes().all(|c| c.is_ascii_hexdigit());
                ensure!(digits, "line {line}: {cell:?} is not a number");
                valid &= cell.bytes().any(|c| c != b'0');
            }
            if valid {
                let value = value(cell(data)?, width, radix);
                parsed.push_word(value.with_context(|| format!("line {line}"))?);
            }
        }
    }
    ensure!(!parsed.bytes.is_empty(), "no row holds a valid sample");
    parsed.skipped(skipped);
    if restarts.count > 0 {
        let parts = restarts.count + 1;
        let warning = format!("{parts} exports were joined as if they were consecutive");
        parsed.warnings.push(warning);
    }
    Ok(parsed)
}

fn value(cell: &str, width: u32, radix: Option<u32>) -> Result<u128> {
    // Vivado pads binary and hex to the probe's width, and does not pad decimal.
    let radix = match radix {
        Some(radix) => radix,
        None if cell.len() == width as usize => 2,
        None if cell.len() == width.div_ceil(4) as usize => 16,
        None => bail!("the export states no radix for {cell:?}; pass --radix 16 or --radix 10"),
    };
    let mask = u128::MAX >> (128 - width);
    let digits = cell.strip_prefix('-');
    let magnitude = u128::from_str_radix(digits.unwrap_or(cell), radix).ok();
    let value = match digits {
        Some(_) => magnitude
            .filter(|&magnitude| magnitude <= mask / 2 + 1)
            .map(|magnitude| magnitude.wrapping_neg() & mask),
        None => magnitude.filter(|&magnitude| magnitude <= mask),
    };
    value.with_context(|| format!("{cell:?} is not a number of {width} bits in radix {radix}"))
}
