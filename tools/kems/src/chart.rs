//! The figures as one SVG: time, bytes on the wire and memory, side by side.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::measure::{OPERATIONS, Row};

/// From Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 3] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
];
const FONT: (&str, u32) = ("sans-serif", 15);
/// In pixels: the headings, each scheme's row, and the time axis.
const TOP: i32 = 54;
const ROW: i32 = 30;
const AXIS: i32 = 28;

/// A heading that every such chart has.
pub const TITLE: &str = "Bytes on the wire";

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub fn svg(rows: &[Row]) -> Result<String> {
    let mut svg = String::new();
    let size = (1000, (TOP + ROW * rows.len() as i32 + AXIS) as u32);
    let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    page.fill(&WHITE)?;
    for (row, y) in rows.iter().zip(middles()) {
        page.draw(&PathElement::new(
            [(0, y + ROW / 2), (1000, y + ROW / 2)],
            BLACK.mix(0.1),
        ))?;
        text(&page, row.label, (8, y))?;
    }
    let panels = page.split_by_breakpoints([150, 580, 800], [0; 0]);
    times(&panels[1], rows)?;
    let wire = rows
        .iter()
        .map(|row| [row.sizes.public_key, row.sizes.ciphertext]);
    bars(
        &panels[2],
        TITLE,
        ["public key", "ciphertext"],
        wire.collect(),
    )?;
    let memory = rows.iter().map(|row| [row.peak.stack, row.peak.heap]);
    bars(
        &panels[3],
        "Peak memory, bytes",
        ["stack", "heap"],
        memory.collect(),
    )?;
    drop(panels);
    drop(page);
    Ok(svg)
}

fn middles() -> impl Iterator<Item = i32> {
    (0..).map(|row| TOP + ROW * row + ROW / 2)
}

/// Dots on a logarithmic axis, on which the length of a bar would mean nothing.
fn times(area: &Area<'_>, rows: &[Row]) -> Result<()> {
    heading(area, "CPU time in µs, mean and deviation", &OPERATIONS)?;
    let times = rows.iter().flat_map(|row| row.times);
    let least = times
        .clone()
        .fold(f64::MAX, |least, time| least.min(time.mean / 2.0));
    let most = times.fold(1.0, |most, time| (time.mean + time.deviation).max(most));
    let mut chart = ChartBuilder::on(area)
        .margin_top(TOP)
        .margin_right(40)
        .x_label_area_size(AXIS)
        .build_cartesian_2d((least.max(0.1)..most * 1.5).log_scale(), 0.0..1.0)?;
    let mut mesh = chart.configure_mesh();
    mesh.disable_y_mesh().max_light_lines(0).label_style(FONT);
    mesh.x_label_formatter(&|us| format!("{us}")).draw()?;
    let x = |us: f64| chart.backend_coord(&(us.max(least), 0.0)).0 - area.get_base_pixel().0;
    for (row, middle) in rows.iter().zip(middles()) {
        for ((time, colour), offset) in row.times.iter().zip(COLOURS).zip([-8, 0, 8]) {
            let at = |sign: f64| (x(time.mean + sign * time.deviation), middle + offset);
            area.draw(&PathElement::new([at(-1.0), at(1.0)], colour))?;
            area.draw(&Circle::new(at(0.0), 3, colour.filled()))?;
        }
    }
    Ok(())
}

/// Two amounts end to end, and their sum.
fn bars(area: &Area<'_>, title: &str, names: [&str; 2], rows: Vec<[usize; 2]>) -> Result<()> {
    heading(area, title, &names)?;
    let most = rows.iter().map(|[a, b]| a + b).fold(1, usize::max);
    for ([first, second], y) in rows.into_iter().zip(middles()) {
        let x = [0, first, first + second].map(|amount| (amount * 140 / most) as i32);
        for (ends, colour) in x.windows(2).zip(COLOURS) {
            area.draw(&Rectangle::new(
                [(ends[0], y - 7), (ends[1], y + 7)],
                colour.filled(),
            ))?;
        }
        text(area, &(first + second).to_string(), (x[2] + 5, y))?;
    }
    Ok(())
}

fn heading(area: &Area<'_>, title: &str, legend: &[&str]) -> Result<()> {
    text(area, title, (0, 16))?;
    for ((name, colour), x) in legend.iter().zip(COLOURS).zip((0..).step_by(100)) {
        area.draw(&Rectangle::new([(x, 33), (x + 10, 43)], colour.filled()))?;
        text(area, name, (x + 14, 38))?;
    }
    Ok(())
}

fn text(area: &Area<'_>, words: &str, at: (i32, i32)) -> Result<()> {
    let style = TextStyle::from(FONT).pos(Pos::new(HPos::Left, VPos::Center));
    Ok(area.draw_text(words, &style, at)?)
}
