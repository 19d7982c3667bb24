//! A table of devices to enrol, as a production line or a spreadsheet saves it.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use hybrid_kem::NodeId;

/// How far down the header may be, below titles and notes.
const HEADER_WITHIN: usize = 100;

/// The names that each column goes by, in lower case and without spaces or punctuation.
const COLUMNS: [&[&str]; 5] = [
    &["id", "deviceid", "nodeid"],
    &["publickey", "pubkey", "publickeyfile"],
    &["name", "devicename", "label"],
    &["role"],
    &["recoveryid"],
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Device,
    Gateway,
    Both,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Row {
    pub(crate) line: usize,
    pub(crate) id: NodeId,
    /// Hex digits, the line of a public key file, or such a file's name.
    pub(crate) public_key: String,
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) recovery_id: Option<NodeId>,
}

/// Where each of [`COLUMNS`] is.
type Places = [Option<usize>; COLUMNS.len()];

pub(crate) fn parse(text: &str) -> Result<Vec<Row>> {
    // With one kind of line end, the reader's line numbers are the editor's.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let header = [b',', b';', b'\t', b'|'].into_iter().find_map(|delimiter| {
        let mut records = records(&text, delimiter);
        let mut head = records.by_ref().take(HEADER_WITHIN);
        let header = head.find_map(|(_, record)| Some((places(&record)?, record)));
        header.map(|header| (header, records, delimiter))
    });
    let ((places_found, header), records, delimiter) =
        header.context("no row names the columns `id` and `public_key`")?;
    ensure!(
        !header.iter().any(|cell| holds_a_row(cell, delimiter)),
        "a quote in the header is not closed, so that a cell takes in a row"
    );
    for names in COLUMNS {
        let count = header
            .iter()
            .filter(|it| names.contains(&&*squeeze(it)))
            .count();
        ensure!(
            count < 2,
            "{count} columns could be `{}`; rename all but one",
            names[0]
        );
    }

    let (mut rows, mut lines) = (Vec::new(), HashMap::new());
    for (line, record) in records {
        ensure!(
            !record.iter().any(|cell| holds_a_row(cell, delimiter)),
            "line {line}: a quote is not closed, so that a cell takes in another row"
        );
        let blank = record.iter().all(|cell| clean(cell).is_empty());
        if blank
            || places(&record) == Some(places_found)
            || is_comment(&record, places_found).with_context(|| format!("line {line}"))?
        {
            continue;
        }
        let row = read_row(line, &record, places_found, header.len());
        let row = row.with_context(|| format!("line {line}"))?;
        for id in [row.id].into_iter().chain(row.recovery_id) {
            if let Some(first) = lines.insert(id, line) {
                bail!("line {line}: the id {id} is already used on line {first}");
            }
        }
        rows.push(row);
    }
    ensure!(!rows.is_empty(), "there are no rows under the header");
    Ok(rows)
}

/// Each record, with the line on which it begins.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut reader = csv::ReaderBuilder::new();
    reader
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    // A flexible reader of a string has no way to fail.
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    records.map(|record| {
        let (line, byte) = record
            .position()
            .map_or((0, 0), |at| (at.line(), at.byte()));
        // The position is that of any empty lines before the record.
        let empty = text.as_bytes()[byte as usize..]
            .iter()
            .take_while(|&&c| c == b'\n');
        (line as usize + empty.count(), record)
    })
}

/// A quoted cell may span lines (RFC 4180, 2), so a stray quote hides rows and raises no error.
fn holds_a_row(cell: &str, delimiter: u8) -> bool {
    let delimiter = char::from(delimiter);
    let rows = cell.lines().filter(|line| line.contains(delimiter));
    let mut cells = rows.flat_map(|row| row.split(delimiter));
    cell.contains('\n') && cells.any(|cell| parse_id(clean(cell)).is_ok())
}

/// A row that begins with `#` is a comment, unless it has an id. Then `#1` is a number in a name,
/// and anything else could as well be a device that was commented out.
fn is_comment(record: &StringRecord, places: Places) -> Result<bool> {
    let Some(rest) = record[0].trim_start().strip_prefix('#') else {
        return Ok(false);
    };
    let id = places[0].and_then(|at| record.get(at));
    if id.is_none_or(|id| parse_id(clean(id)).is_err()) {
        return Ok(true);
    }
    ensure!(
        rest.starts_with(|c: char| c.is_ascii_digit()),
        "it begins with `#` but has an id; delete the row to leave the device out, or the `#` to \
         enrol it"
    );
    Ok(false)
}

fn squeeze(name: &str) -> String {
    let name = name.split('(').next().unwrap_or_default();
    name.to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "")
}

fn places(record: &StringRecord) -> Option<Places> {
    let find = |names: &[&str]| record.iter().position(|it| names.contains(&&*squeeze(it)));
    Some(COLUMNS.map(find)).filter(|places| places[0].is_some() && places[1].is_some())
}

/// A cell without padding, or the marks that make a spreadsheet keep it as text.
fn clean(cell: &str) -> &str {
    let cell = cell.trim();
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
    let inner = quoted.and_then(|cell| cell.strip_suffix('"'));
    inner.or(cell.strip_prefix('\'')).unwrap_or(cell).trim()
}

fn read_row(line: usize, record: &StringRecord, places: Places, width: usize) -> Result<Row> {
    ensure!(
        record.iter().skip(width).all(|cell| clean(cell).is_empty()),
        "it has more cells than the header; put quotes around a cell that holds the separator"
    );
    let [id, public_key, name, role, recovery_id] =
        places.map(|place| place.and_then(|at| record.get(at)).map_or("", clean));
    let filled = |cell: &&str| !cell.is_empty();
    let id = parse_id(id)?;
    ensure!(!public_key.is_empty(), "the public key is missing");
    Ok(Row {
        line,
        id,
        public_key: public_key.to_owned(),
        name: parse_name(name)?,
        role: Some(role)
            .filter(filled)
            .map_or(Ok(Role::Device), str::parse)?,
        recovery_id: Some(recovery_id).filter(filled).map(parse_id).transpose()?,
    })
}

pub(crate) fn parse_id(text: &str) -> Result<NodeId> {
    crate::spelled::parse_id(text).with_context(|| {
        format!(
            "the id {text:.40?} is not 16 hex digits or a MAC address \
             (in a spreadsheet, format the column as text)"
        )
    })
}

/// A name is shown in terminals, so it has no control characters.
pub(crate) fn parse_name(text: &str) -> Result<String> {
    let name = text.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(
        !name.contains(char::is_control),
        "the name holds a control character"
    );
    ensure!(
        name.chars().count() <= 200,
        "the name is over 200 characters"
    );
    Ok(name)
}

impl FromStr for Role {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut roles = [Self::Device, Self::Gateway, Self::Both].into_iter();
        let role = roles.find(|role| role.to_string().eq_ignore_ascii_case(text));
        role.context("a role is device, gateway or both")
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Device => "device",
            Self::Gateway => "gateway",
            Self::Both => "both",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spreadsheet_gives_the_rows_of_the_clean_file() {
        let fields = |text| {
            let rows = parse(text).unwrap().into_iter();
            Vec::from_iter(rows.map(|row| (u64::from(row.id), row.public_key, row.name)))
        };
        let expected = [(0x0a1b_2c3d_4e5f, "a.pub".into(), "Pump, east".into())];
        for text in [
            "id,public_key,name\n00000a1b2c3d4e5f,a.pub,\"Pump, east\"",
            "id,public_key,name\n00000a1b2c3d4e5f,a.pub,\"Pump,\neast\"",
            "sep=;\r\nLine 3\r\n;;\r\nName;Site;Device ID;Public key (hex);\r\n\
             Pump, east;x;0A:1B:2C:3D:4E:5F; a.pub ;\r\n;;;\r\n# end",
            "id\tpubkey\tlabel\r=\"00000a1b2c3d4e5f\"\ta.pub\tPump,\u{a0}east\rid\tpubkey\tlabel\r",
        ] {
            assert_eq!(fields(text), expected, "{text}");
        }
    }

    #[test]
    fn a_mac_address_is_one_id_in_every_spelling() {
        for text in [
            "02:0a:c4:a1:b2:03",
            "02-0A-C4-A1-B2-03",
            "020a.c4a1.b203",
            "020a-c4a1-b203",
            "020ac4-a1b203",
            "020AC4A1B203",
            "0x020ac4a1b203",
            "2:a:c4:a1:b2:3",
            "02 0a c4 a1 b2 03",
            "02.0a.c4.a1.b2.03",
            "00:00:02:0a:c4:a1:b2:03",
            "0000020ac4a1b203",
        ] {
            assert_eq!(
                u64::from(parse_id(text).unwrap()),
                0x020a_c4a1_b203,
                "{text}"
            );
        }
        for text in [
            "20ac4a1b203",
            "02:0a:c4:a1:b2",
            "02:0a-c4:a1:b2:03",
            "123456.123456",
            "192.168.100.200",
            "+20ac4a1b203",
        ] {
            assert!(parse_id(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_row_that_begins_with_a_hash_is_never_guessed_at() {
        let table = |row| parse(&format!("name,id,public_key\nx,0000000000000001,a\n{row}"));
        assert_eq!(table("# Line 2, east").unwrap().len(), 1);
        assert_eq!(
            table("#2 pump,0000000000000002,b").unwrap()[1].name,
            "#2 pump"
        );
        let error = table("#Valve,0000000000000002,b").unwrap_err();
        assert!(format!("{error:#}").starts_with("line 3: it begins with `#`"));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let first = "id,public_key,name,role\r\n0000000000000001,a\r\n\r\n";
        for (row, message) in [
            ("1.23457E+15,b", "format the column as text"),
            ("2,b", "not 16 hex digits"),
            ("0000000000000001,b", "already used on line 2"),
            ("0000000000000002,", "public key is missing"),
            ("0000000000000002,b,x,root", "a role is"),
            ("0000000000000002,b,\x1b[2J", "control character"),
            ("0000000000000002,b,x,device,y", "more cells"),
            ("0000000000000002,b,\"x\n0000000000000003,c", "not closed"),
            ("#,\"x\n0000000000000003,c,\"y\n", "not closed"),
        ] {
            let error = format!("{:#}", parse(&format!("{first}{row}")).unwrap_err());
            assert!(
                error.starts_with("line 4") && error.contains(message),
                "{error}"
            );
        }
        let swallowed = "id,public_key,\"x\n0000000000000001,a,\"y\"\n0000000000000002,b";
        for text in [
            swallowed,
            "",
            "id,public_key\n",
            "id,node id,public_key\n1,2,3",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
