//! Tables in CSV as tools and spreadsheets save them: with any common delimiter, under titles.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};

const MAX_ROW: u64 = 1 << 18;
/// [`Table::sample`] is at most this many rows, from this many bytes.
const SAMPLE: (usize, u64) = (50_000, 4 << 20);

/// A row, without the empty cells at its end.
pub(crate) struct Record {
    pub(crate) line: u64,
    pub(crate) cells: Vec<String>,
}

impl Record {
    pub(crate) fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", String::as_str)
    }

    /// A spreadsheet's `#N/A` or `#DIV/0!` beside other values is a fault, not a comment.
    pub(crate) fn is_comment(&self) -> bool {
        let first = self.cell(0);
        let is_error = first.ends_with(['!', '?', '#']) || first == "#N/A";
        first.starts_with('#') && !(is_error && self.cells.len() > 1)
    }
}

/// What the top of a file shows.
pub(crate) struct Table {
    pub(crate) delimiter: u8,
    /// The row of names as it is written; empty if there is none.
    pub(crate) header: Vec<String>,
    /// A name for each column; empty where the file gives none.
    pub(crate) names: Vec<String>,
    /// The other rows above the data.
    pub(crate) titles: Vec<Record>,
    /// The first row of data, and many that follow it.
    pub(crate) sample: Vec<Record>,
}

impl Table {
    /// The top of UTF-8 `text`, and every row after the titles and the header.
    ///
    /// `is_name` knows a cell that only the header would have.
    pub(crate) fn open(
        mut text: impl Read,
        is_data: impl Fn(&Record) -> bool,
        is_name: impl Fn(&str) -> bool,
    ) -> Result<(Self, impl Iterator<Item = Result<Record>>)> {
        let mut top = Vec::new();
        text.by_ref().take(SAMPLE.1).read_to_end(&mut top)?;
        crate::input::expect_text(&top)?;
        crate::text::check(&top)?;
        ensure!(!top.trim_ascii().is_empty(), "the file is empty");
        // Ending a record at its line feed, not at a return before it, keeps the line numbers right.
        let end = if top.contains(&b'\n') { b'\n' } else { b'\r' };
        let rows = |delimiter| records(&top[..], delimiter, end).map_while(Result::ok);
        // Commas also stand inside numbers, so any other delimiter wins a tie.
        let score = |&delimiter: &u8| rows(delimiter).take(200).filter(&is_data).count();
        let delimiter = b",|;\t".iter().copied().max_by_key(score).unwrap_or(b',');
        let mut first_rows = Vec::from_iter(records(&top[..], delimiter, end).take(SAMPLE.0));
        if top.len() as u64 == SAMPLE.1 {
            first_rows.pop(); // It may be cut short.
        }
        let mut titles: Vec<_> = first_rows.into_iter().collect::<Result<_>>()?;

        let data = Vec::from_iter(titles.iter().take(200).filter(|row| is_data(row)));
        let middle = data.get(data.len() / 2).context(
            "no row near the top holds values, with commas, semicolons, tabs or bars between them",
        )?;
        let (width, last_line) = (middle.cells.len(), middle.line);
        let is_header = |row: &Record| {
            let is_named = row.cells.iter().any(|cell| is_name(cell));
            is_named && row.cells.len() >= width && row.line < last_line && !is_data(row)
        };
        // A title such as `Rows,288,300` can pass for data, and a row of units for the header.
        let start = titles.iter().take(20).position(is_header).unwrap_or(0);
        let first = start + titles[start..].iter().take_while(|it| !is_data(it)).count();
        let sample = Vec::from_iter(titles.drain(first..));
        // A row that starts with a digit is data, even if its values are missing.
        while titles
            .pop_if(|it| it.cell(0).starts_with(char::is_numeric) && !is_header(it))
            .is_some()
        {}
        let above = titles.len();
        let header = titles.iter().rposition(is_header);
        let header = header.or(titles.iter().rposition(|it| it.cells.len() >= width.min(2)));
        let header = header.map_or(Vec::new(), |index| titles.remove(index).cells);
        let mut names = Vec::from_iter(
            header
                .iter()
                .map(|it| it.trim_matches(['#', ' ']).to_owned()),
        );
        if names.is_empty() {
            let widest = sample
                .iter()
                .take(200)
                .filter(|it| is_data(it))
                .map(|row| row.cells.len())
                .max();
            names.resize(widest.unwrap_or(width), String::new());
        }
        let table = Self {
            delimiter,
            header,
            names,
            titles,
            sample,
        };
        let rows = records(Cursor::new(top).chain(text), delimiter, end);
        Ok((table, rows.skip(above)))
    }

    /// Refuses a row with more cells than there are columns, as when a number has a bare comma.
    pub(crate) fn check_width(&self, row: &Record) -> Result<()> {
        let (line, cells, width) = (row.line, row.cells.len(), self.names.len());
        ensure!(
            cells <= width,
            "line {line} has {cells} cells, but the table has {width} columns"
        );
        Ok(())
    }

    pub(crate) fn columns(&self) -> Vec<usize> {
        (0..self.names.len()).collect()
    }

    /// The column that an option names, or numbers from 1.
    pub(crate) fn column(&self, wanted: &str) -> Result<usize> {
        let all = self.columns();
        let mut found = all.clone();
        found.retain(|&index| self.names[index].eq_ignore_ascii_case(wanted.trim()));
        ensure!(
            found.len() < 2,
            "choose by number among {}",
            self.list(&found)
        );
        let numbered = all.iter().find(|&index| wanted.parse() == Ok(index + 1));
        let found = found.first().or(numbered).copied();
        found.with_context(|| format!("no column {wanted:?}; the file has {}", self.list(&all)))
    }

    /// Columns as messages show them.
    pub(crate) fn list(&self, indices: &[usize]) -> String {
        let label = |&index: &usize| match self.names[index].as_str() {
            "" => format!("column {}", index + 1),
            name => format!("{:?} (column {})", crate::input::excerpt(name), index + 1),
        };
        Vec::from_iter(indices.iter().take(40).map(label)).join(", ")
    }
}

fn records(text: impl Read, delimiter: u8, end: u8) -> impl Iterator<Item = Result<Record>> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .terminator(csv::Terminator::Any(end))
        .has_headers(false)
        .flexible(true)
        .from_reader(text.take(0));
    let holds_a_row = move |cell: &str| {
        let mut lines = cell.split(char::from(end)).skip(1);
        lines.any(|it| it.starts_with(char::is_numeric) && it.contains(char::from(delimiter)))
    };
    let mut record = csv::StringRecord::new();
    let mut next = move |number: u64| {
        reader.get_mut().set_limit(MAX_ROW);
        let line = reader.position().line();
        let more = reader.read_record(&mut record)?;
        ensure!(
            reader.get_ref().limit() > 0 && !record.iter().any(holds_a_row),
            "line {line}: a quote is left open, or the row is longer than the limit of 256 KiB"
        );
        // A leading apostrophe or equals sign makes a spreadsheet keep a cell as text.
        let cells = record
            .iter()
            .map(|it| it.trim().trim_start_matches(['\'', '=']));
        let mut cells = Vec::from_iter(cells.map(|it| it.trim_matches('"').to_owned()));
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        // The reader passes over empty lines, and counts none that ends in a return alone.
        let line = line.max(reader.position().line() - 1).max(number);
        Ok(more.then_some(Record { line, cells }))
    };
    let records = (1..).map_while(move |number| next(number).transpose());
    records.filter(|record| !record.as_ref().is_ok_and(|it| it.cells.is_empty()))
}
