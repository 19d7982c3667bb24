//! Line and bar charts as inline SVG, drawn by `plotters`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::escape;

const WIDTH: u32 = 860;
/// Greater values are left out, as are infinite ones and NaN, since they overflow in `plotters`.
const LARGEST: f64 = 1e30;
const FONT: (&str, u32) = ("sans-serif", 15);
const GRID: RGBColor = RGBColor(0xe6, 0xe9, 0xee);

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
/// The names to show under a chart, with their colours.
type Legend<'a> = Vec<(&'a String, &'static RGBColor)>;

/// Series of `(x, y)` points, and events drawn as vertical markers.
#[derive(Default)]
pub(crate) struct LineChart {
    title: String,
    labels: [String; 2],
    lines: Vec<(String, Vec<(f64, f64)>)>,
    markers: Vec<(String, Vec<f64>)>,
}

impl LineChart {
    pub(crate) fn new(title: impl Display, x_label: &str, y_label: &str) -> Self {
        Self {
            title: title.to_string(),
            labels: [x_label, y_label].map(String::from),
            ..Self::default()
        }
    }

    /// Adds a series of any length; each pixel column keeps its ends and its extremes.
    pub(crate) fn line(
        &mut self,
        name: impl Display,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> &mut Self {
        let points = points.into_iter();
        let finite = points.filter(|(x, y)| x.abs() < LARGEST && y.abs() < LARGEST);
        self.lines.push((name.to_string(), finite.collect()));
        self
    }

    /// Adds one kind of event, at each of `positions` on the x axis.
    pub(crate) fn markers(
        &mut self,
        name: impl Display,
        positions: impl IntoIterator<Item = f64>,
    ) -> &mut Self {
        let finite = positions.into_iter().filter(|x| x.abs() < LARGEST);
        self.markers.push((name.to_string(), finite.collect()));
        self
    }

    fn draw(&self, area: &Area<'_>) -> anyhow::Result<Legend<'_>> {
        let points = || self.lines.iter().flat_map(|line| &line.1);
        let events = self.markers.iter().flat_map(|kind| &kind.1).copied();
        let x = span(points().map(|point| point.0).chain(events));
        let y = span(points().map(|point| point.1).chain([0.0]));
        let chart = axes(area, 70, x, y.clone(), Some(&self.labels))?;
        let pixel = |x, y| chart.backend_coord(&(x, y));

        // One kind of event keeps its colour from chart to chart, for up to three lines.
        let (colours, mut legend) = (COLOURS.iter().cycle(), Legend::new());
        let marker_colours = colours.clone().skip(self.lines.len().max(3));
        for ((name, positions), colour) in self.markers.iter().zip(marker_colours) {
            let ends = |&x| [pixel(x, y.start), pixel(x, y.end)];
            for ends in BTreeSet::from_iter(positions.iter().map(ends)) {
                area.draw(&PathElement::new(ends, colour))?;
            }
            legend.push((name, colour));
        }
        for (index, ((name, points), colour)) in self.lines.iter().zip(colours).enumerate() {
            let mut columns = BTreeMap::new();
            for (x, y) in points.iter().map(|&(x, y)| pixel(x, y)) {
                let column = columns.entry(x).or_insert([(x, y); 4]);
                let [first, high, low, _] = *column;
                *column = [first, high.min((x, y)), low.max((x, y)), (x, y)];
            }
            let mut path = Vec::from_iter(columns.into_values().flatten());
            path.dedup();
            area.draw(&PathElement::new(path, colour))?;
            legend.insert(index, (name, colour));
        }
        Ok(legend)
    }
}

impl Display for LineChart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        figure(f, &self.title, 300, |area| self.draw(area))
    }
}

/// Labelled horizontal bars from zero, and limits drawn across them.
pub(crate) struct BarChart {
    title: String,
    bars: Vec<(String, f64)>,
    limits: Vec<(String, f64)>,
}

impl BarChart {
    pub(crate) fn new(title: impl Display) -> Self {
        Self {
            title: title.to_string(),
            bars: Vec::new(),
            limits: Vec::new(),
        }
    }

    pub(crate) fn bar(&mut self, label: impl Display, value: f64) -> &mut Self {
        self.bars
            .extend((value.abs() < LARGEST).then(|| (label.to_string(), value)));
        self
    }

    pub(crate) fn limit(&mut self, name: impl Display, value: f64) -> &mut Self {
        self.limits
            .extend((value.abs() < LARGEST).then(|| (name.to_string(), value)));
        self
    }

    fn draw(&self, area: &Area<'_>) -> anyhow::Result<Legend<'_>> {
        let values = self.bars.iter().chain(&self.limits).map(|bar| bar.1);
        let bottom = -(self.bars.len().max(1) as f64);
        let chart = axes(area, 260, span(values.chain([0.0])), bottom..0.0, None)?;
        let font = TextStyle::from(FONT).pos(Pos::new(HPos::Right, VPos::Center));
        for ((label, value), row) in self.bars.iter().zip(0..) {
            let ends = [0.0, *value].map(|x| chart.backend_coord(&(x, -0.5 - f64::from(row))));
            area.draw(&PathElement::new(ends, COLOURS[0].stroke_width(14)))?;
            area.draw_text(label, &font, (260, ends[0].1))?;
        }
        let limits = self.limits.iter().zip(COLOURS[1..].iter().cycle());
        for ((_, x), colour) in limits.clone() {
            let ends = [bottom, 0.0].map(|y| chart.backend_coord(&(*x, y)));
            area.draw(&PathElement::new(ends, colour.stroke_width(2)))?;
        }
        Ok(limits.map(|(limit, colour)| (&limit.0, colour)).collect())
    }
}

impl Display for BarChart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let height = 20 * self.bars.len() as u32 + 50;
        figure(f, &self.title, height, |area| self.draw(area))
    }
}

/// The range of an axis. `plotters` cannot place ticks on one that is empty, or too narrow for
/// the precision of its ends.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let values = Vec::from_iter(values);
    let end = |pick| values.iter().copied().reduce(pick).unwrap_or(0.0);
    let [low, high] = [f64::min, f64::max].map(end);
    let scale = low.abs().max(1.0);
    let is_wide = high - low > 1e-9 * scale;
    low..if is_wide { high } else { low + scale }
}

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Draws a grid with `left` pixels beside it. Without `labels` it has no y axis.
fn axes<'a, 'b>(
    area: &'a Area<'b>,
    left: u32,
    x: Range<f64>,
    y: Range<f64>,
    labels: Option<&[String; 2]>,
) -> anyhow::Result<Chart<'a, 'b>> {
    let mut chart = ChartBuilder::on(area)
        .margin(8)
        .margin_right(24)
        .x_label_area_size(if labels.is_some() { 42 } else { 24 })
        .y_label_area_size(left)
        .build_cartesian_2d(x, y)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GRID)
        .label_style(FONT);
    mesh.x_label_formatter(&tick).y_label_formatter(&tick);
    match labels {
        Some([x, y]) => mesh.x_desc(x).y_desc(y).y_labels(7).draw()?,
        None => mesh.disable_y_mesh().disable_y_axis().draw()?,
    }
    Ok(chart)
}

fn tick(value: &f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let fitting = units.into_iter().find(|it| value.abs() >= it.0);
    let (unit, suffix) = fitting.unwrap_or((1.0, ""));
    format!("{}{suffix}", (value / unit) as f32)
}

fn figure<'a>(
    f: &mut Formatter<'_>,
    title: &str,
    height: u32,
    draw: impl FnOnce(&Area<'_>) -> anyhow::Result<Legend<'a>>,
) -> fmt::Result {
    let mut svg = String::new();
    // Drawing into a string has no way to fail.
    let legend = draw(&SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area());
    // In HTML the namespace is implied, and without it the page holds no URL at all.
    let svg = svg.replacen("xmlns=\"http://www.w3.org/2000/svg\"", "role=\"img\"", 1);
    let title = escape(title);
    writeln!(f, "<figure><figcaption>{title}</figcaption>")?;
    write!(f, "{svg}<div class='legend'>")?;
    for (name, RGBColor(r, g, b)) in legend.map_err(|_| fmt::Error)? {
        let (style, name) = (format!("color:rgb({r},{g},{b})"), escape(name));
        write!(f, "<span><b style='{style}'>■</b> {name}</span> ")?;
    }
    writeln!(f, "</div></figure>")
}
