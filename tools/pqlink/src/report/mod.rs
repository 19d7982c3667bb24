//! One self-contained HTML page: no script, and nothing fetched.
//!
//! Every string that goes in is escaped, so a file name or a column header stays text.

mod chart;
mod destination;

use std::fmt::{self, Display};

pub(crate) use chart::{BarChart, LineChart};
pub(crate) use destination::Destination;

/// A page under construction; `to_string` gives the finished document.
pub(crate) struct Page {
    title: String,
    body: String,
}

impl Page {
    pub(crate) fn new(title: impl Display) -> Self {
        Self {
            title: escape(title),
            body: String::new(),
        }
    }

    pub(crate) fn heading(&mut self, text: impl Display) -> &mut Self {
        self.element("h2", text)
    }

    pub(crate) fn paragraph(&mut self, text: impl Display) -> &mut Self {
        self.element("p", text)
    }

    /// Preformatted text, such as code to paste.
    pub(crate) fn code(&mut self, text: impl Display) -> &mut Self {
        self.element("pre", text)
    }

    pub(crate) fn table<Row: IntoIterator<Item: Display>>(
        &mut self,
        header: &[&str],
        rows: impl IntoIterator<Item = Row>,
    ) -> &mut Self {
        self.body += "<table>";
        self.row("th", header);
        rows.into_iter().for_each(|row| self.row("td", row));
        self.body += "</table>\n";
        self
    }

    pub(crate) fn line_chart(&mut self, chart: &LineChart) -> &mut Self {
        self.body += &chart.to_string();
        self
    }

    pub(crate) fn bar_chart(&mut self, chart: &BarChart) -> &mut Self {
        self.body += &chart.to_string();
        self
    }

    fn row(&mut self, tag: &str, cells: impl IntoIterator<Item: Display>) {
        self.body += "<tr>";
        for cell in cells {
            self.element(tag, cell);
        }
        self.body += "</tr>";
    }

    fn element(&mut self, tag: &str, text: impl Display) -> &mut Self {
        self.body += &format!("<{tag}>{}</{tag}>\n", escape(text));
        self
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, body } = self;
        let style = include_str!("style.css");
        write!(
            f,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{style}</style>\n</head>\n\
             <body>\n<h1>{title}</h1>\n{body}</body>\n</html>\n"
        )
    }
}

fn escape(text: impl Display) -> String {
    html_escape::encode_quoted_attribute(&text.to_string()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_everywhere() {
        let text = "<script>\"&";
        let mut page = Page::new(text);
        page.heading(text).paragraph(text).code(text);
        page.table(&[text], [[text]]);
        page.bar_chart(BarChart::new(text).bar(text, 1.0).limit(text, 0.5));
        page.line_chart(
            LineChart::new(text, text, text)
                .line(text, [(0.0, 1.0)])
                .markers(text, [0.0]),
        );
        let html = page.to_string();
        assert!(!html.contains("<script"));
        assert_eq!(html.matches("&lt;script&gt;&quot;&amp;").count(), 15);
    }

    #[test]
    fn any_two_numbers_can_be_drawn() {
        let numbers = [
            0.0,
            5e-324,
            1e-8,
            -1.0,
            1e17,
            1e17 + 16.0,
            f64::MAX,
            f64::MIN,
            f64::NAN,
        ];
        for (a, b) in numbers.iter().flat_map(|&a| numbers.map(|b| (a, b))) {
            let mut page = Page::new("");
            page.line_chart(LineChart::new("", "", "").line("", [(a, b), (b, a)]));
            page.bar_chart(BarChart::new("").bar("", a).limit("", b));
            let html = page.to_string();
            assert!(!html.contains("NaN") && !html.contains("inf"), "{a} {b}");
        }
    }

    #[test]
    fn a_long_series_is_thinned_and_keeps_its_spike() {
        let points = (0..200_000).map(|x| (f64::from(x), f64::from(u8::from(x == 77_777))));
        let svg = LineChart::new("", "", "").line("", points).to_string();
        assert!(svg.len() < 40_000, "{} bytes", svg.len());
        assert!(svg.contains(",8 "), "no point reaches the top");
    }
}
