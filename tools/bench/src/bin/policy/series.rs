//! The real series under `$PQLINK_DATA/traces`, and what NAB's authors labelled in them.

use std::ops::RangeInclusive;

pub struct Series {
    pub name: &'static str,
    /// Seconds between rows.
    pub step: u64,
    /// Unix seconds, and bytes.
    pub rows: Vec<(u64, u64)>,
    pub windows: Vec<RangeInclusive<u64>>,
}

impl Series {
    pub fn all() -> [Self; 3] {
        let ec2 = [
            ("2014-03-10 09:06", "2014-03-11 04:46"),
            ("2014-03-12 11:11", "2014-03-13 06:51"),
        ];
        let iio = [
            ("2013-10-10 10:35", "2013-10-10 15:45"),
            ("2013-10-10 18:05", "2013-10-10 23:15"),
        ];
        [
            Self::read("ec2", "nab_ec2_network_in_5abac7.csv", 300, &ec2),
            Self::read(
                "iio",
                "nab_iio_us-east-1_i-a2eb1cd9_NetworkIn.csv",
                300,
                &iio,
            ),
            Self::read("esnet", "esnet_backbone_30s.csv", 30, &[]),
        ]
    }

    fn read(name: &'static str, file: &str, step: u64, windows: &[(&str, &str)]) -> Self {
        let path = test_data::path("traces").join(file);
        let text = std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let row = |line: &str| {
            let (time, values) = line.split_once(',').expect("two columns");
            let bytes: f64 = values
                .split(',')
                .map(|value| value.parse::<f64>().expect("a number"))
                .sum();
            (seconds(time), bytes.round() as u64)
        };
        let rows = text.lines().skip(1).map(row).collect();
        let windows = windows
            .iter()
            .map(|(from, to)| seconds(from)..=seconds(to))
            .collect();
        Self {
            name,
            step,
            rows,
            windows,
        }
    }

    pub fn percentile_99(&self) -> f64 {
        let mut bytes: Vec<_> = self.rows.iter().map(|row| row.1).collect();
        bytes.sort_unstable();
        bytes[bytes.len() * 99 / 100] as f64
    }
}

fn seconds(time: &str) -> u64 {
    time.parse().unwrap_or_else(|_| {
        let instant: jiff::Timestamp = format!("{time}Z").parse().expect("a date");
        instant.as_second() as u64
    })
}
