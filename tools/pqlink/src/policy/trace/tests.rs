use super::*;

fn rows(text: &str, options: &Options) -> Result<Vec<Row>> {
    Trace::read(text.as_bytes(), options)?.rows().collect()
}

fn wanted() -> [Row; 3] {
    [(0, 1200, 0), (1, 3000, 2), (2, 600, 0)].map(|(index, bytes, crc)| Row {
        time: 1_710_374_340_000 + index * 60_000,
        bytes,
        errors: [crc, 0, 0, 0],
    })
}

#[test]
fn the_same_series_is_read_however_it_was_saved() {
    for text in [
        "time,bytes,crc_errors\n1710374340,1200,0\n1710374400,3000,2\n1710374460,600,0\n",
        "time,bytes,errors\r1710374460,600,0\r1710374400,3000,2\r1710374340,1200,0",
        "sep=;\r\nUplink;;\r\n\r\nZeit;Bytes;FCS\r\n13.03.2024 23:59;1.200,0;0\r\n;;\r\n\
         14.03.2024 00:00;3.000,0;2\r\n14.03.2024 00:01;600,0;\r\nSumme;4.800,0;2\r\n",
        "# exported\nDate\tTime\tHost\tifHCInOctets\tifHCOutOctets\tifInErrors\tPackets\n\
         3/13/2024\t11:59 PM\ta\t1000\t200\t0\t9\n3/14/2024\t12:00 AM\ta\t1000\t2000\t2\t9\n\
         3/14/2024\t12:01 AM\ta\t600\tNaN\t0\t9\n",
        ",rx_bytes,tx_bytes,total_bytes,rx_crc_errors,ts\n0,\"1,000\",200,\"1,200\",0,1710374340000\n\
         1,0,\"3,000\",\"3,000\",2,1710374400000\n2,0,600,600,0,1710374460000\n",
        "Time,In (bit/s),CRC\n2024-03-14T00:59:00+01:00,160,0\n2024-03-14T00:00:00Z,400,2\n\
         Time,In (bit/s),CRC\n2024-03-14T00:01:00Z,80,0\n",
        "Time,eth0,crc\n1710374340,1.2 kB,0\n1710374400,3 kB,2\n1710374460,600 B,0\n",
    ] {
        assert_eq!(rows(text, &Options::default()).unwrap(), wanted(), "{text}");
    }
}

#[test]
fn blank_lines_do_not_move_the_start_of_the_table() {
    for blank in ["", "\n", "\r\n", ",\n", &"\r\n".repeat(300)] {
        let text = ["time,bytes\n", "1,\n", "2,5\n", "3,5\n"].join(blank);
        let trace = Trace::read(text.as_bytes(), &Options::default()).unwrap();
        assert_eq!(trace.row_count, 3, "{blank:.8?}");
    }
}

#[test]
fn options_choose_columns_and_running_totals_survive_a_reset() {
    let options = Options {
        time: Some("3".into()),
        bytes: vec!["1".into()],
        crc_errors: vec!["2".into()],
        cumulative: true,
        ..Options::default()
    };
    let text = "500,7,1710374280\n1700,7,1710374340\n4700,9,1710374400\n600,0,1710374460\n";
    assert_eq!(rows(text, &options).unwrap()[1..], wanted());
}

#[test]
fn the_rest_of_the_file_settles_an_ambiguous_date() {
    let start = |text, dates| {
        rows(
            text,
            &Options {
                dates,
                ..Options::default()
            },
        )
        .unwrap()[0]
            .time
            / 1000
    };
    let (february_1, january_2) = (1_706_831_940, 1_704_239_940);
    assert_eq!(
        start("01/02/2024 23:59,1\n02/02/2024 00:00,1", None),
        february_1
    );
    assert_eq!(
        start("01/02/2024 23:59,1\n01/03/2024 00:00,1", None),
        january_2
    );
    assert_eq!(
        start(
            "01/02/2024 23:59,1\n01/02/2024 23:59:30,1",
            Some(DateOrder::DayFirst)
        ),
        february_1
    );
}

#[test]
fn a_long_file_is_read_in_either_order() {
    let lines: Vec<_> = (0..1500)
        .map(|index| format!("{index},{}\n", index % 7))
        .collect();
    let forwards = rows(&lines.concat(), &Options::default()).unwrap();
    assert!(
        (0..)
            .zip(&forwards)
            .all(|(index, row)| (row.time, row.bytes) == (index * 1000, index % 7))
    );
    assert_eq!(forwards.len(), 1500);
    assert_eq!(
        rows(
            &String::from_iter(lines.into_iter().rev()),
            &Options::default()
        )
        .unwrap(),
        forwards
    );
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let unclosed = format!("t,bytes\n1,1\n2,\"{}", "1\n".repeat(200_000));
    for (text, message) in [
        ("", "empty"),
        ("time,bytes\n", "no row"),
        ("time,bytes\n1,5\n", "two rows"),
        (
            "time,bytes\n1,5\n2,-5\n",
            "line 3: \"-5\" in \"bytes\" is not a count",
        ),
        ("time,bytes\r\n1,5\r\n\r\n2,x\r\n", "line 4: \"x\""),
        ("time,bytes\n1,5\n2,1e30\n", "above the limit"),
        (
            "time,bytes\n1,5\nnoon,5\n3,5\n",
            "line 3: \"noon\" in \"time\" is not a time",
        ),
        ("time,bytes\n2024-03-01 10:00 CET,5\n", "is not a time"),
        ("time,bytes\n1,5\n2,1,234\n", "line 3 has 3 cells"),
        ("time,bytes\n1,5\n#REF!,5\n3,5\n", "line 3: \"#REF!\""),
        ("time,a,b\n1,5,5\n2,5,5\n", "--bytes"),
        ("time;bytes\n1;1.234\n2;5\n", "--decimal"),
        ("time;bytes\n1;1.5\n2;1,5\n", "different ways"),
        (
            "time,bytes\n01/02/2024 10:00,5\n01/02/2024 10:05,5\n",
            "--dates",
        ),
        ("time,bytes\n45352.25,5\n45352.26,5\n", "day numbers"),
        (
            "time,bytes\n1,5\n9000,5\n2,5\n3,5\n",
            "line 4: the rows are out of order",
        ),
        (&unclosed, "line 3: a row is longer"),
    ] {
        let error = format!("{:#}", rows(text, &Options::default()).unwrap_err());
        assert!(error.contains(message), "{text:.80}: {error}");
    }
}
