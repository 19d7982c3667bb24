use clap::Parser;

use super::*;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

fn rows(text: &str, flags: &str) -> Result<Vec<Row>> {
    let flags = Flags::parse_from(shlex::split(&format!("test {flags}")).unwrap());
    Trace::read(text.as_bytes(), &flags.options)?
        .rows()
        .collect()
}

/// Three rows a minute apart, with these cells after the time.
fn minutes(names: &str, cells: &str) -> String {
    let rows = (0..3).map(|it| format!("{},{cells}\n", 1_710_374_340 + 60 * it));
    format!("time,{names}\n{}", String::from_iter(rows))
}

#[track_caller]
fn assert_refused(text: &str, flags: &str, cause: &str) {
    let error = format!("{:#}", rows(text, flags).expect_err(text));
    assert!(error.contains(cause), "{text:.80}: {error}");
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
        assert_eq!(rows(text, "").unwrap(), wanted(), "{text}");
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
    let options = "--time 3 --bytes 1 --crc-errors 2 --cumulative";
    let text = "500,7,1710374280\n1700,7,1710374340\n4700,9,1710374400\n600,0,1710374460\n";
    assert_eq!(rows(text, options).unwrap()[1..], wanted());
}

#[test]
fn the_rest_of_the_file_settles_an_ambiguous_date() {
    let start = |text, flags| rows(text, flags).unwrap()[0].time / 1000;
    let (february_1, january_2) = (1_706_831_940, 1_704_239_940);
    assert_eq!(
        start("01/02/2024 23:59,1\n02/02/2024 00:00,1", ""),
        february_1
    );
    assert_eq!(
        start("01/02/2024 23:59,1\n01/03/2024 00:00,1", ""),
        january_2
    );
    assert_eq!(
        start(
            "01/02/2024 23:59,1\n01/02/2024 23:59:30,1",
            "--dates day-first"
        ),
        february_1
    );
}

#[test]
fn a_long_file_is_read_in_either_order() {
    let lines: Vec<_> = (0..1500)
        .map(|index| format!("{index},{}\n", index % 7))
        .collect();
    let forwards = rows(&lines.concat(), "").unwrap();
    assert!(
        (0..)
            .zip(&forwards)
            .all(|(index, row)| (row.time, row.bytes) == (index * 1000, index % 7))
    );
    assert_eq!(forwards.len(), 1500);
    assert_eq!(
        rows(&String::from_iter(lines.into_iter().rev()), "").unwrap(),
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
            "line 3: \"-5\" in \"bytes\" (column 2): it is negative",
        ),
        ("time,bytes\r\n1,5\r\n\r\n2,x\r\n", "line 4: \"x\""),
        ("time,bytes\n1,5\n2,1e30\n", "above the limit"),
        (
            "time,bytes\n1,5\nnoon,5\n3,5\n",
            "line 3: \"noon\": it is not a time",
        ),
        ("time,bytes\n2024-03-01 10:00 CET,5\n", "is not a time"),
        ("time,bytes\n1,5\n2,1,234\n", "line 3 has 3 cells"),
        ("time,bytes\n1,5\n#REF!,5\n3,5\n", "line 3: \"#REF!\""),
        ("time,a,b\n1,5,5\n2,5,5\n", "--bytes"),
        ("time;bytes\n1;1.234\n2;5\n", "--decimal"),
        ("time;bytes\n1;1.5\n2;1,5\n", "another way"),
        (
            "time,bytes\n01/02/2024 10:00,5\n01/02/2024 10:05,5\n",
            "--dates",
        ),
        ("time,bytes\n45352.25,5\n45352.26,5\n", "day numbers"),
        (
            "time,bytes\n1,5\n7201,5\n2,5\n3,5\n4,5\n5,5\n",
            "line 4: the rows are out of order",
        ),
        (&unclosed, "line 3: a quote is left open"),
    ] {
        assert_refused(text, "", message);
    }
}

#[test]
fn names_and_cells_give_the_unit() {
    for (names, cells, bytes) in [
        ("rxpck/s,rxkB/s,txkB/s,%ifutil", "9,1,2,0.1", 180_000),
        ("bytes/min", "7", 7),
        ("kbits_per_sec_in,kbits_per_sec_out", "8,8", 120_000),
        ("Bytes Received/sec,Bytes Sent/sec", "1,2", 180),
        ("In (MiB)", "2", 2 << 20),
        ("rx_mb,tx_mb", "1,2", 3_000_000),
        ("rx_mbps", "8", 60_000_000),
        ("In,Out", "8 kb,1 kB", 2000),
        ("In,Out", "8 Mb/s,8 b/s", 60_000_060),
        ("sent,recv,cpu", "1,2,50", 3),
        ("bytes_sent,bytes_recv,memory_mb", "1,2,512", 3),
        ("NetworkIn,NetworkOut,NetworkPacketsIn", "1,2,512", 3),
        ("payload_bytes,rssi", "9,-70", 9),
        ("in,out,total", "1,2,3", 3),
        ("bytes,temperature", "\"12,34,567\",20", 1_234_567),
        ("bytes", "1\u{a0}234", 1234),
        ("bytes", "1.5E+3", 1500),
    ] {
        let read = rows(&minutes(names, cells), "").expect(names);
        assert_eq!(read[0].bytes, bytes, "{names}");
    }
}

#[test]
fn columns_in_doubt_are_settled_by_options() {
    for (names, cells, advice, flags, bytes) in [
        (
            "size,protocol",
            "100,6",
            "--bytes COLUMNS",
            "--bytes size",
            100,
        ),
        (
            "in,out,swing",
            "1,2,4",
            "--bytes COLUMNS",
            "--bytes in,out",
            3,
        ),
        ("eth0_bytes,eth1_bytes", "1,2", "--bytes", "--bytes 3", 2),
        ("bytes,rx_bytes", "3,1", "--bytes", "--bytes bytes", 3),
        ("rx_bps,rx_bytes", "8,60", "--bytes 3", "--bytes 3", 60),
        ("rate(rx_bytes[5m])", "2", "--unit", "--unit B/s", 120),
        ("a,b", "1,8", "--bytes", "--bytes a,b --unit kB,bit/s", 1060),
        (
            "bytes,errors,crc_errors",
            "1,5,2",
            "--crc-errors 4",
            "--crc-errors 4",
            1,
        ),
    ] {
        let text = minutes(names, cells);
        assert_refused(&text, "", advice);
        assert_eq!(rows(&text, flags).unwrap()[0].bytes, bytes, "{names}");
    }
    let titled = format!("Label,bits per second\n{}", minutes("in", "8"));
    assert_refused(&titled, "", "--unit");
    assert_refused(&minutes("in,out", "8,-8"), "", "negative");
    assert_refused(&minutes("rx_util,tx_util", "8,8"), "", "--bytes");
    assert_refused(&minutes("value,field", "8,packets_in"), "", "packets_in");
}

#[test]
fn series_are_merged_only_when_told() {
    let series = |name: &str, values: [&str; 2]| {
        let rows = (1..9).map(|it| format!("{it},{},5\n{it},{},7\n", values[0], values[1]));
        format!("time,{name},bytes\n{}", String::from_iter(rows))
    };
    let total = |text: &str, flags| {
        rows(text, flags)
            .unwrap()
            .iter()
            .map(|it| it.bytes)
            .sum::<u64>()
    };
    for text in [series("link", ["a", "b"]), series("port", ["1", "2"])] {
        assert_refused(&text, "", "--series 2=");
        assert_eq!(total(&text, "--merge"), 96);
    }
    let with_total = series("link", ["a", "total"]);
    assert_refused(&with_total, "--merge", "--series 2=total");
    assert_eq!(total(&with_total, "--series link=a"), 40);
    assert_refused(
        "time,link,bytes\n1,a,5\n2,a,5\n1,b,5\n2,b,5\n",
        "",
        "--series",
    );
    assert_eq!(
        total("time,note,bytes\n1,,5\n2,reboot,5\n3,,5\n4,,5\n", ""),
        20
    );
}

#[test]
fn each_running_total_wraps_or_resets_by_itself() {
    let text = "time,ifInOctets,ifOutOctets\n1,4294967096,3000000000\n2,4294967196,3000000010\n\
        3,4,3000000020\n4,104,\n5,204,3000000040\n6,304,7\n7,404,17\n8,504,27\n";
    assert_refused(text, "", "--cumulative");
    let bytes = Vec::from_iter(
        rows(text, "--cumulative")
            .unwrap()
            .iter()
            .map(|it| it.bytes),
    );
    assert_eq!(bytes, [0, 110, 114, 100, 120, 107, 110, 110]);
    let mixed = "time,bytes,errors\n1,10,3\n2,30,3\n";
    let row = rows(mixed, "--cumulative --per-row errors").unwrap()[1];
    assert_eq!((row.bytes, row.errors[0]), (20, 3));
}

#[test]
fn a_total_near_its_limit_keeps_every_digit() {
    let total = |row: u64| (u64::MAX - 250).wrapping_add(101 * row);
    let lines = (0..5).map(|row| format!("{row},{}\n", total(row)));
    let read = rows(&String::from_iter(lines), "--cumulative").unwrap();
    assert!(read.iter().map(|it| it.bytes).eq([0, 101, 101, 101, 101]));
    assert_refused("1,1.8e19\n2,1.81e19\n", "--cumulative", "plain digits");
}

#[test]
fn every_spelling_of_a_time_gives_the_same_instant() {
    for (cell, flags) in [
        ("13936953#0", ""),
        ("13936953#0.0", ""),
        ("13936953#0000", ""),
        ("13936953#0000000000", ""),
        ("20140301173#00", ""),
        ("20140301173#", ""),
        ("2014-03-01T17:3#:00.000Z", ""),
        ("2014-03-01T19:0#:00+01:30", ""),
        ("2014-03-01 09:3#:00 -0800", ""),
        ("2014-03-01 18:3#:00+01", ""),
        ("2014-03-01 17:3#:00 +0000 UTC", ""),
        ("2014-03-01T12:3#-05:00", ""),
        ("2014/03/01 17:3# UTC", ""),
        ("01.03.2014 17:3#", ""),
        ("Mar 1, 2014 @ 17:3#:00.000", ""),
        ("1-Mar-14 5:3#:00\u{202f}PM", ""),
        ("Sat, 01 Mar 2014 17:3#:00 GMT", ""),
        ("3/1/2014 5:3# PM", "--dates month-first"),
        ("2014-03-01 17:3#-17:40", "--time-format '%F %R'"),
        ("Sat Mar  1 17:3#:00 2014", "--time-format '%a %b %e %T %Y'"),
    ] {
        let [first, second] = ["6", "7"].map(|digit| cell.replace('#', digit));
        let text = format!("time;bytes\n{first};1\n{second};1\n");
        assert_eq!(
            rows(&text, flags).expect(cell)[0].time,
            1_393_695_360_000,
            "{cell}"
        );
        assert_eq!(rows(&text, "").is_ok(), flags.is_empty(), "{cell}");
    }
    let step = |text, flags| {
        rows(text, flags)
            .map(|it| it[1].time - it[0].time)
            .expect(text)
    };
    assert_eq!(step("elapsed_ms,bytes\n0,1\n250,1\n", ""), 250);
    assert_eq!(step("date,bytes\n20250131,1\n20250201,1\n", ""), 86_400_000);
    assert_eq!(
        step("id,clock,bytes\n7,1700000000,1\n7,1700000060,1\n", ""),
        60_000
    );
    assert_eq!(
        step(
            "t,bytes\n17-03 09:00,1\n17-03 09:01,1\n",
            "--time-format '%d-%m %R'"
        ),
        60_000
    );
    assert_eq!(
        step(
            "day,hour,bytes\n2025-03-17,9,1\n2025-03-17,10,1\n",
            "--time 1,2 --time-format '%F %H'"
        ),
        3_600_000
    );
    let serial = rows(
        "time,bytes\n45733.375,1\n45733.5,1\n",
        "--time-format spreadsheet",
    );
    assert_eq!(serial.unwrap()[0].time, 1_742_202_000_000);
    assert_refused("ticks,bytes\n100,1\n200,1\n", "", "--time-format");
}
