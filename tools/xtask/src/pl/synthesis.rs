//! Area and logic depth of a core, from Yosys.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use crate::figures::Figures;
use crate::shell;

/// Counts differ much between releases, so every figure comes from this one: Debian 12's.
const YOSYS: &str = "Yosys 0.23 ";

/// Maps `top`, whose modules are in these directories of `pl-drivers/rtl`, to UltraScale+ cells.
/// Returns `NAME_luts`, `_flip_flops`, `_bram36`, `_dsps` and `_lut_levels`.
///
/// Modules are mapped one by one, so nothing is optimised across their boundaries. The log, with
/// each module's counts, is `target/yosys/TOP.log`.
pub(crate) fn synthesise(name: &str, top: &str, dirs: &[&str]) -> Result<Figures> {
    let yosys = || shell::tool("yosys", "apt-get install yosys");
    let version = shell::output(yosys()?.arg("-V"))?;
    ensure!(
        version.starts_with(YOSYS),
        "the figures are defined by {YOSYS}but PATH has {version}"
    );
    std::fs::create_dir_all(shell::root().join("target/yosys"))?;
    let out = format!("target/yosys/{top}");
    let script = format!(
        "read_verilog -sv -defer {sources}; \
         synth_xilinx -family xcup -noiopad -noclkbuf -top {top}; \
         setattr -mod -unset keep_hierarchy; flatten; opt_clean -purge; write_json {out}.json",
        sources = sources(dirs)?.join(" "),
    );
    shell::run(yosys()?.args(["-q", "-l", &format!("{out}.log"), "-p", &script]))?;

    let json = std::fs::read(shell::root().join(format!("{out}.json")))?;
    let netlist: Value = serde_json::from_slice(&json)?;
    let cells = netlist["modules"][top]["cells"].as_object();
    let figures = measure(cells.context("Yosys wrote no cells")?)?;
    Ok(figures
        .into_iter()
        .map(|(key, value)| (format!("{name}_{key}"), value))
        .collect())
}

/// The SystemVerilog files of these directories, packages first, relative to the root.
pub(crate) fn sources(dirs: &[&str]) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for dir in dirs {
        let dir = format!("pl-drivers/rtl/{dir}");
        for entry in std::fs::read_dir(shell::root().join(&dir)).context(dir.clone())? {
            files.push(format!("{dir}/{}", entry?.file_name().display()));
        }
    }
    files.retain(|file| file.ends_with(".sv"));
    files.sort_by_key(|file| (!file.ends_with("_pkg.sv"), file.clone()));
    Ok(files)
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Lut,
    /// A RAM or shift register that takes this many LUTs, and is read asynchronously.
    LutMemory(u32),
    /// A carry chain or wide multiplexer: in a path, but not a LUT.
    Slice,
    Dsp,
    FlipFlop,
    /// Block RAM, in 18-kilobit halves.
    Bram(u32),
}

/// Sizes are those of UG574, the UltraScale CLB guide. An unknown cell must not count as free.
fn classify(kind: &str) -> Result<Cell> {
    Ok(match kind {
        "INV" | "LUT1" | "LUT2" | "LUT3" | "LUT4" | "LUT5" | "LUT6" => Cell::Lut,
        "SRL16E" | "SRLC32E" | "RAM32X1S" | "RAM64X1S" => Cell::LutMemory(1),
        "RAM32X1D" | "RAM64X1D" | "RAM128X1S" => Cell::LutMemory(2),
        "RAM32M" | "RAM64M" | "RAM128X1D" | "RAM256X1S" => Cell::LutMemory(4),
        "RAM32M16" | "RAM64M8" | "RAM256X1D" | "RAM512X1S" | "RAM32X16DR8" | "RAM64X8SW" => {
            Cell::LutMemory(8)
        }
        "CARRY4" | "CARRY8" | "MUXF7" | "MUXF8" | "MUXF9" => Cell::Slice,
        "DSP48E2" => Cell::Dsp,
        "FDRE" | "FDSE" | "FDCE" | "FDPE" => Cell::FlipFlop,
        "RAMB18E2" => Cell::Bram(1),
        "RAMB36E2" => Cell::Bram(2),
        _ => bail!("the netlist has a `{kind}` cell, whose cost is not known"),
    })
}

/// A combinational cell's LUT levels and input nets.
type Gate = (u32, Vec<u64>);

fn measure(cells: &Map<String, Value>) -> Result<[(&'static str, f64); 5]> {
    let (mut luts, mut flip_flops, mut bram18, mut dsps) = (0, 0, 0, 0);
    let mut drivers = HashMap::<u64, Gate>::new();
    for cell in cells.values() {
        let kind = classify(cell["type"].as_str().unwrap_or_default())?;
        match kind {
            Cell::Lut => luts += 1,
            Cell::LutMemory(size) => luts += size,
            Cell::Slice => {}
            Cell::Dsp => dsps += 1,
            Cell::FlipFlop => flip_flops += 1,
            Cell::Bram(halves) => bram18 += halves,
        }
        let registered = cell["parameters"]["PREG"]
            .as_str()
            .is_some_and(|p| p.contains('1'));
        let levels = match kind {
            Cell::Lut | Cell::LutMemory(_) => 1,
            Cell::Slice | Cell::Dsp if !registered => 0,
            _ => continue,
        };
        // Of a memory's inputs, only the addresses reach its outputs within a cycle.
        let passes = |port: &str| {
            !matches!(kind, Cell::LutMemory(_)) || port.starts_with('A') || port.starts_with("DPRA")
        };
        let inputs = nets(cell, "input", passes);
        for net in nets(cell, "output", |_| true) {
            drivers.insert(net, (levels, inputs.clone()));
        }
    }
    let mut known = HashMap::new();
    let mut ends: Vec<_> = drivers.keys().copied().collect();
    ends.sort_unstable();
    let levels = ends
        .iter()
        .map(|&net| depth(net, &drivers, &mut known))
        .max();
    Ok([
        ("luts", luts.into()),
        ("flip_flops", flip_flops.into()),
        ("bram36", f64::from(bram18) / 2.0),
        ("dsps", dsps.into()),
        ("lut_levels", levels.unwrap_or(0).into()),
    ])
}

fn nets(cell: &Value, direction: &str, wanted: impl Fn(&str) -> bool) -> Vec<u64> {
    let ports = cell["connections"].as_object().into_iter().flatten();
    ports
        .filter(|(port, _)| cell["port_directions"][port] == direction && wanted(port))
        .flat_map(|(_, bits)| bits.as_array().into_iter().flatten())
        .filter_map(Value::as_u64)
        .collect()
}

fn depth(net: u64, drivers: &HashMap<u64, Gate>, known: &mut HashMap<u64, u32>) -> u32 {
    let Some((levels, inputs)) = drivers.get(&net) else {
        return 0;
    };
    if let Some(&depth) = known.get(&net) {
        return depth;
    }
    // Meeting this entry again means a loop, which is a ring oscillator: cut it there.
    known.insert(net, 0);
    let before = inputs
        .iter()
        .map(|&input| depth(input, drivers, known))
        .max();
    let total = levels + before.unwrap_or(0);
    known.insert(net, total);
    total
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cell(kind: &str, port: &str, input: u64, output: u64) -> Value {
        json!({
            "type": kind,
            "port_directions": { port: "input", "O": "output" },
            "connections": { port: [input], "O": [output] },
        })
    }

    #[test]
    fn paths_run_through_addresses_and_stop_at_registers() {
        let cells = json!({
            "a": cell("LUT6", "I0", 1, 2),
            "b": cell("MUXF7", "I0", 2, 3),
            "c": cell("RAM64M", "ADDRA", 3, 4),
            "d": cell("INV", "I", 4, 5),
            "e": cell("FDRE", "D", 5, 6),
            "f": cell("LUT2", "I0", 6, 7),
            "g": cell("SRL16E", "D", 5, 8),
            "h": cell("RAMB18E2", "ADDRARDADDR", 5, 9),
        });
        let values = measure(cells.as_object().unwrap())
            .unwrap()
            .map(|figure| figure.1);
        assert_eq!(values, [8.0, 1.0, 0.5, 0.0, 3.0]);
    }

    #[test]
    fn an_unknown_cell_is_an_error() {
        let cells = json!({ "a": cell("URAM288", "A", 1, 2) });
        assert!(measure(cells.as_object().unwrap()).is_err());
    }
}
