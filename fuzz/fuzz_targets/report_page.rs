//! No text adds markup to a report, and no number breaks a chart's geometry.
#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../tools/pqlink/src/report/mod.rs"]
mod report;

use report::{BarChart, LineChart, Page};

fn page(text: &str, numbers: &[f64]) -> String {
    let mut bars = BarChart::new(text);
    for &number in numbers {
        bars.bar(text, number).limit(text, number / 2.0);
    }
    let mut lines = LineChart::new(text, text, text);
    lines.line(text, numbers.windows(2).map(|pair| (pair[0], pair[1])));
    lines.markers(text, numbers.iter().copied());
    let mut page = Page::new(text);
    page.heading(text).paragraph(text).code(text);
    page.table(&[text], [[text]]);
    page.bar_chart(&bars).line_chart(&lines).to_string()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let words = data.as_chunks().0.iter().take(16);
    let numbers: Vec<_> = words.map(|&word| f64::from_le_bytes(word)).collect();
    let plain = page("", &numbers);
    assert!(!plain.contains("NaN") && !plain.contains("inf"));
    let markup = |html: &str| html.matches(['<', '>', '"', '\'']).count();
    let filled = page(&String::from_utf8_lossy(data), &numbers);
    assert_eq!(markup(&filled), markup(&plain));
});
