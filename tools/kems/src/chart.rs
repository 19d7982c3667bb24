//! The figures as one SVG: time, bytes on the wire and memory, side by side.

use std::fmt::{self, Display, Formatter};

use crate::measure::{OPERATIONS, Row};

/// From Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [&str; 3] = ["#0072b2", "#e69f00", "#009e73"];
const WIDTH: f64 = 1000.0;
const TOP: f64 = 54.0;
const ROW: f64 = 30.0;

pub struct Chart<'a>(pub &'a [Row]);

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let height = self.bottom() + 28.0;
        writeln!(
            f,
            "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
             viewBox='0 0 {WIDTH} {height}' font-family='sans-serif' font-size='12'>"
        )?;
        rect(f, [0.0, 0.0, WIDTH, height], "#fff")?;
        for (middle, _) in self.rows().step_by(2) {
            rect(f, [0.0, middle - ROW / 2.0, WIDTH, ROW], "#f3f3f3")?;
        }
        for (middle, row) in self.rows() {
            text(f, 8.0, middle, "start", row.label)?;
        }
        self.times(f, 150.0, 380.0)?;
        let wire = ["public key", "ciphertext"];
        self.bars(f, 580.0, "Bytes on the wire", wire, |row| {
            [row.sizes.public_key, row.sizes.ciphertext]
        })?;
        self.bars(f, 800.0, "Peak memory, bytes", ["stack", "heap"], |row| {
            [row.peak.stack, row.peak.heap]
        })?;
        writeln!(f, "</svg>")
    }
}

impl Chart<'_> {
    /// Each row, after the height of its middle.
    fn rows(&self) -> impl Iterator<Item = (f64, &Row)> {
        (0..).map(|i| TOP + ROW * (f64::from(i) + 0.5)).zip(self.0)
    }

    fn bottom(&self) -> f64 {
        TOP + ROW * self.0.len() as f64
    }

    /// Dots on a logarithmic axis, on which the length of a bar would mean nothing.
    fn times(&self, f: &mut Formatter<'_>, left: f64, width: f64) -> fmt::Result {
        heading(f, left, "CPU time, mean and deviation", &OPERATIONS)?;
        let times = || self.0.iter().flat_map(|row| row.times);
        let least = times().fold(f64::MAX, |least, time| least.min(time.mean));
        let most = times().fold(1.0, |most, time| (time.mean + time.deviation).max(most));
        let first = least.max(1.0).log10().floor();
        let last = most.log10().floor() + 1.0;
        let x = |us: f64| left + width * (us.max(1.0).log10().max(first) - first) / (last - first);

        for decade in first as u32..=last as u32 {
            let unit = (decade / 3).min(2);
            let number = 10u64.pow(decade - 3 * unit);
            let label = format!("{number} {}", ["µs", "ms", "s"][unit as usize]);
            let at = x(10f64.powi(decade as i32));
            rect(f, [at, TOP, 1.0, self.bottom() - TOP], "#ccc")?;
            text(f, at, self.bottom() + 12.0, "middle", &label)?;
        }
        for (middle, row) in self.rows() {
            for ((time, colour), offset) in row.times.iter().zip(COLOURS).zip([-8.0, 0.0, 8.0]) {
                let (at, y) = (x(time.mean), middle + offset);
                let (from, to) = (x(time.mean - time.deviation), x(time.mean + time.deviation));
                rect(f, [from, y - 0.75, to - from, 1.5], colour)?;
                writeln!(f, "<circle cx='{at:.1}' cy='{y}' r='3.5' fill='{colour}'/>")?;
            }
        }
        Ok(())
    }

    /// Two amounts end to end, and their sum.
    fn bars(
        &self,
        f: &mut Formatter<'_>,
        left: f64,
        title: &str,
        names: [&str; 2],
        amounts: impl Fn(&Row) -> [usize; 2],
    ) -> fmt::Result {
        heading(f, left, title, &names)?;
        let total = |row| amounts(row).iter().sum::<usize>();
        let scale = 140.0 / self.0.iter().map(total).fold(1, usize::max) as f64;
        for (middle, row) in self.rows() {
            let mut at = left;
            for (amount, colour) in amounts(row).into_iter().zip(COLOURS) {
                rect(f, [at, middle - 7.0, amount as f64 * scale, 14.0], colour)?;
                at += amount as f64 * scale;
            }
            text(f, at + 5.0, middle, "start", &total(row).to_string())?;
        }
        Ok(())
    }
}

fn heading(f: &mut Formatter<'_>, left: f64, title: &str, legend: &[&str]) -> fmt::Result {
    writeln!(
        f,
        "<text x='{left}' y='20' font-weight='bold'>{title}</text>"
    )?;
    let mut at = left;
    for (name, colour) in legend.iter().zip(COLOURS) {
        rect(f, [at, 33.0, 10.0, 10.0], colour)?;
        text(f, at + 14.0, 38.0, "start", name)?;
        at += 28.0 + 7.0 * name.len() as f64;
    }
    Ok(())
}

fn rect(f: &mut Formatter<'_>, [x, y, width, height]: [f64; 4], fill: &str) -> fmt::Result {
    writeln!(
        f,
        "<rect x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' fill='{fill}'/>"
    )
}

/// `words` are our own labels, which hold no markup.
fn text(f: &mut Formatter<'_>, x: f64, middle: f64, anchor: &str, words: &str) -> fmt::Result {
    let y = middle + 4.0;
    writeln!(
        f,
        "<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{words}</text>"
    )
}
