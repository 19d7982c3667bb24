//! Line and bar charts as inline SVG. Values that are not finite are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use super::escape;

const WIDTH: f64 = 860.0;

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [&str; 6] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
];

/// Series of `(x, y)` points, and events drawn as vertical markers.
pub(crate) struct LineChart {
    title: String,
    x_label: String,
    y_label: String,
    lines: Vec<(String, Vec<(f64, f64)>)>,
    markers: Vec<(String, Vec<f64>)>,
}

impl LineChart {
    pub(crate) fn new(title: impl Display, x_label: &str, y_label: &str) -> Self {
        Self {
            title: escape(title),
            x_label: escape(x_label),
            y_label: escape(y_label),
            lines: Vec::new(),
            markers: Vec::new(),
        }
    }

    /// Adds a series of any length; each pixel column keeps its ends and its extremes.
    pub(crate) fn line(
        &mut self,
        name: impl Display,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> &mut Self {
        let points = points.into_iter();
        let finite = points.filter(|(x, y)| x.is_finite() && y.is_finite());
        self.lines.push((escape(name), finite.collect()));
        self
    }

    /// Adds one kind of event, at each of `positions` on the x axis.
    pub(crate) fn markers(
        &mut self,
        name: impl Display,
        positions: impl IntoIterator<Item = f64>,
    ) -> &mut Self {
        let finite = positions.into_iter().filter(|x| x.is_finite());
        self.markers.push((escape(name), finite.collect()));
        self
    }
}

impl Display for LineChart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (left, right, top, bottom) = (70.0, WIDTH - 24.0, 12.0, 252.0);
        let points = || self.lines.iter().flat_map(|line| &line.1);
        let events = self.markers.iter().flat_map(|kind| &kind.1).copied();
        let x = Axis::new(points().map(|p| p.0).chain(events), left, right);
        let y = Axis::new(points().map(|p| p.1).chain([0.0]), bottom, top);

        open(f, &self.title, bottom + 42.0)?;
        for (at, label) in y.ticks() {
            writeln!(f, "<path class='grid' d='M{left} {at:.1}H{right}'/>")?;
            text(f, left - 6.0, at + 4.0, "end", &label)?;
        }
        for (at, label) in x.ticks() {
            writeln!(f, "<path class='grid' d='M{at:.1} {top}V{bottom}'/>")?;
            text(f, at, bottom + 16.0, "middle", &label)?;
        }
        text(f, WIDTH / 2.0, bottom + 36.0, "middle", &self.x_label)?;
        write!(f, "<g transform='rotate(-90)'>")?;
        text(f, -(top + bottom) / 2.0, 14.0, "middle", &self.y_label)?;
        writeln!(f, "</g>")?;

        let colours = || COLOURS.iter().cycle();
        // One kind of event keeps its colour from chart to chart, for up to three lines.
        let marker_colours = || colours().skip(self.lines.len().max(3));
        for ((_, positions), colour) in self.markers.iter().zip(marker_colours()) {
            let columns: BTreeSet<_> = positions.iter().map(|&at| x.place(at) as u32).collect();
            write!(f, "<path stroke='{colour}' stroke-dasharray='4 3' d='")?;
            for column in columns {
                write!(f, "M{column} {top}V{bottom}")?;
            }
            writeln!(f, "'/>")?;
        }
        for ((_, points), colour) in self.lines.iter().zip(colours()) {
            let mut columns = BTreeMap::new();
            for &(at, value) in points {
                let value = y.place(value);
                let column = columns.entry(x.place(at) as u32).or_insert([value; 4]);
                let [first, high, low, _] = *column;
                *column = [first, value.min(high), value.max(low), value];
            }
            write!(f, "<polyline fill='none' stroke='{colour}' points='")?;
            for (column, heights) in columns {
                for same in heights.chunk_by(|a, b| a == b) {
                    write!(f, "{column},{:.1} ", same[0])?;
                }
            }
            writeln!(f, "'/>")?;
        }
        let lines = self.lines.iter().map(|line| &line.0).zip(colours());
        let markers = self.markers.iter().map(|kind| &kind.0);
        close(f, lines.chain(markers.zip(marker_colours())))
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
            title: escape(title),
            bars: Vec::new(),
            limits: Vec::new(),
        }
    }

    pub(crate) fn bar(&mut self, label: impl Display, value: f64) -> &mut Self {
        self.bars
            .extend(value.is_finite().then(|| (escape(label), value)));
        self
    }

    pub(crate) fn limit(&mut self, name: impl Display, value: f64) -> &mut Self {
        self.limits
            .extend(value.is_finite().then(|| (escape(name), value)));
        self
    }
}

impl Display for BarChart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const ROW: f64 = 20.0;
        let (left, bottom) = (260.0, ROW * self.bars.len() as f64 + 4.0);
        let values = self.bars.iter().chain(&self.limits).map(|bar| bar.1);
        let x = Axis::new(values.chain([0.0]), left, WIDTH - 24.0);

        open(f, &self.title, bottom + 22.0)?;
        for (at, label) in x.ticks() {
            writeln!(f, "<path class='grid' d='M{at:.1} 0V{bottom}'/>")?;
            text(f, at, bottom + 16.0, "middle", &label)?;
        }
        for (row, (label, value)) in self.bars.iter().enumerate() {
            let middle = ROW * row as f64 + 12.0;
            let (start, end, colour) = (x.place(0.0), x.place(*value), COLOURS[0]);
            text(f, left - 8.0, middle + 4.0, "end", label)?;
            writeln!(
                f,
                "<path stroke='{colour}' stroke-width='14' d='M{start:.1} {middle}H{end:.1}'/>"
            )?;
        }
        let limits = || self.limits.iter().zip(COLOURS[1..].iter().cycle());
        for ((_, value), colour) in limits() {
            let at = x.place(*value);
            writeln!(
                f,
                "<path stroke='{colour}' stroke-width='2' d='M{at:.1} 0V{bottom}'/>"
            )?;
        }
        close(f, limits().map(|(limit, colour)| (&limit.0, colour)))
    }
}

/// A linear map from values to pixels.
struct Axis {
    low: f64,
    span: f64,
    from: f64,
    to: f64,
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>, from: f64, to: f64) -> Self {
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| {
            (low.min(value), high.max(value))
        });
        let (low, span) = match high - low {
            span if span.is_normal() && span > 0.0 => (low, span),
            0.0 => (low, 1.0),
            _ => (0.0, 1.0),
        };
        Self {
            low,
            span,
            from,
            to,
        }
    }

    fn place(&self, value: f64) -> f64 {
        let fraction = ((value - self.low) / self.span).clamp(0.0, 1.0);
        self.from + fraction * (self.to - self.from)
    }

    /// The position and label of each multiple of 1, 2 or 5 times a power of ten.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decade = 10f64.powf((self.span / 8.0).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * decade);
        let step = steps.into_iter().find(|step| self.span / step <= 8.0);
        let step = step.unwrap_or(10.0 * decade);
        let first = (self.low / step).ceil();
        let (unit, suffix) = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
            .into_iter()
            .find(|(unit, _)| step * 10.0 >= *unit && self.span >= *unit * 2.0)
            .unwrap_or((1.0, ""));
        let decimals = (-(step / unit).log10().floor()).clamp(0.0, 9.0) as usize;
        (0..=8)
            .map(move |index| (first + f64::from(index)) * step)
            .filter(|value| value.is_finite() && value - self.low <= self.span * 1.000_001)
            .map(move |value| match value {
                0.0 => (self.place(value), "0".to_owned()),
                _ => (
                    self.place(value),
                    format!("{:.decimals$}{suffix}", value / unit),
                ),
            })
    }
}

fn open(f: &mut Formatter<'_>, title: &str, height: f64) -> fmt::Result {
    writeln!(
        f,
        "<figure><figcaption>{title}</figcaption>\n<svg role='img' viewBox='0 0 {WIDTH} {height}'>"
    )
}

fn text(f: &mut Formatter<'_>, x: f64, y: f64, anchor: &str, escaped: &str) -> fmt::Result {
    writeln!(
        f,
        "<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{escaped}</text>"
    )
}

fn close(
    f: &mut Formatter<'_>,
    legend: impl Iterator<Item = (impl Display, impl Display)>,
) -> fmt::Result {
    write!(f, "</svg>\n<div class='legend'>")?;
    for (name, colour) in legend {
        write!(f, "<span><b style='color:{colour}'>■</b> {name}</span> ")?;
    }
    writeln!(f, "</div></figure>")
}
