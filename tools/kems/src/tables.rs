//! The figures as text for people, and as CSV.

use crate::measure::{OPERATIONS, Row, Time};

/// The columns that hold bytes: the CSV's name, and the heading.
const BYTES: [(&str, &str); 6] = [
    ("public_key", "Public key"),
    ("ciphertext", "Ciphertext"),
    ("private_key", "Private key"),
    ("key_in_memory", "In memory"),
    ("stack", "Peak stack"),
    ("heap", "Peak heap"),
];

fn bytes(row: &Row) -> [usize; 6] {
    [
        row.sizes.public_key,
        row.sizes.ciphertext,
        row.sizes.private_key,
        row.key_in_memory,
        row.peak.stack,
        row.peak.heap,
    ]
}

/// Two Markdown tables, aligned so that they also read well in a terminal.
pub fn text(rows: &[Row]) -> String {
    let time = |time: Time| {
        let decimals = usize::from(time.mean < 1000.0);
        format!("{:.decimals$} ± {:.decimals$}", time.mean, time.deviation)
    };
    let times = table(rows, "µs, mean ± SD", OPERATIONS, |row| {
        row.times.map(time)
    });
    let sizes = table(rows, "Bytes", BYTES.map(|it| it.1), |row| {
        bytes(row).map(|bytes| bytes.to_string())
    });
    times + "\n" + &sizes
}

fn table<const N: usize>(
    rows: &[Row],
    corner: &str,
    headings: [&str; N],
    cells: impl Fn(&Row) -> [String; N],
) -> String {
    let mut lines = vec![(corner, headings.map(String::from))];
    lines.extend(rows.iter().map(|row| (row.label, cells(row))));
    let width = |text: &str| text.chars().count();
    let first = lines.iter().fold(0, |most, it| most.max(width(it.0)));
    let widths: [usize; N] =
        std::array::from_fn(|i| lines.iter().fold(0, |most, it| most.max(width(&it.1[i]))));
    let rule = "-".repeat(first);
    lines.insert(1, (&rule, widths.map(|width| "-".repeat(width - 1) + ":")));

    let mut text = String::new();
    for (label, cells) in lines {
        text += &format!("| {label:first$} |");
        for (cell, width) in cells.iter().zip(widths) {
            text += &format!(" {cell:>width$} |");
        }
        text += "\n";
    }
    text
}

/// One line a scheme. No field needs quoting.
pub fn csv(rows: &[Row]) -> String {
    let mut text = String::from("scheme");
    for name in OPERATIONS {
        text += &format!(",{name}_runs,{name}_mean_us,{name}_deviation_us");
    }
    for (name, _) in BYTES {
        text += &format!(",{name}_bytes");
    }
    for row in rows {
        text += &format!("\n{}", row.key);
        for time in row.times {
            text += &format!(",{},{:.2},{:.2}", time.runs, time.mean, time.deviation);
        }
        for bytes in bytes(row) {
            text += &format!(",{bytes}");
        }
    }
    text + "\n"
}
