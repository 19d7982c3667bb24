use clap::Parser;
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use super::*;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

fn parse(file: impl AsRef<[u8]>, flags: &str) -> Result<Capture> {
    let flags = Flags::parse_from(["test"].into_iter().chain(flags.split_whitespace()));
    Capture::parse(file.as_ref(), &flags.options, false)
}

#[track_caller]
fn samples(file: impl AsRef<[u8]>, flags: &str) -> Vec<u8> {
    let capture = parse(file, flags).unwrap();
    capture.samples().collect()
}

#[track_caller]
fn assert_asks(file: impl AsRef<[u8]>, flags: &str, about: &str) {
    let error = parse(file, flags).err().expect("read");
    assert!(format!("{error:#}").contains(about), "{error:#}");
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

/// One line for each `width` bytes, given their offset.
fn rows(bytes: &[u8], width: usize, row: impl Fn(usize, &[u8]) -> String) -> String {
    let rows = bytes.chunks(width).enumerate();
    rows.map(|(at, chunk)| row(at * width, chunk) + "\n")
        .collect()
}

fn join(bytes: &[u8], between: &str, each: impl Fn(u8) -> String) -> String {
    let all: Vec<_> = bytes.iter().copied().map(each).collect();
    all.join(between)
}

fn hex(bytes: &[u8], between: &str) -> String {
    join(bytes, between, |byte| format!("{byte:02x}"))
}

fn glyphs(bytes: &[u8]) -> String {
    let glyph = |byte| {
        if (32..127).contains(&byte) {
            byte
        } else {
            b'.'
        }
    };
    join(bytes, "", |byte| char::from(glyph(byte)).into())
}

const ILA: &str = "Sample in Buffer,Sample in Window,TRIGGER,top/data[7:0],top/valid\n";

fn formats(bytes: &[u8]) -> Vec<String> {
    let word = |bytes: &[u8]| u32::from_be_bytes(bytes.try_into().unwrap());
    let list = |row: &[u8]| join(row, ", ", |byte| format!("{byte:#x}"));
    vec![
        hex(bytes, ""),
        format!("{bytes:?}"),
        rows(bytes, 30, |_, row| hex(row, "").to_uppercase()),
        rows(bytes, 16, |_, row| hex(row, " ")),
        rows(bytes, 15, |_, row| hex(row, ":") + ":"),
        rows(bytes, 1, |_, row| format!("{:x}", row[0])),
        rows(bytes, 4, |_, row| format!("{:x}", word(row))),
        rows(bytes, 4, |at, row| {
            format!("rng[{at}] = {:#010X}", word(row))
        }),
        rows(bytes, 1, |_, row| row[0].to_string()),
        rows(bytes, 1, |_, row| format!("adc {}", row[0])),
        rows(bytes, 1, |_, row| (row[0] as i8).to_string()),
        "index,value\n".to_owned() + &rows(bytes, 1, |at, row| format!("{at},{}", row[0])),
        format!(
            "// ring 3\nuint8_t raw[] = {{\n{}}};\nint raw_len = 404;\n",
            rows(bytes, 12, |_, row| list(row) + ",")
        ),
        rows(bytes, 16, |at, row| {
            let groups: Vec<_> = row.chunks(2).map(|pair| hex(pair, "")).collect();
            format!("{at:08x}: {:39}  {}", groups.join(" "), glyphs(row))
        }),
        rows(bytes, 16, |at, row| {
            let halves: Vec<_> = row.chunks(8).map(|half| hex(half, " ")).collect();
            format!("{at:08x}  {:48}  |{}|", halves.join("  "), glyphs(row))
        }) + &format!("{:08x}\n", bytes.len()),
        rows(bytes, 16, |at, row| {
            let words = row
                .chunks(2)
                .map(|pair| format!(" {:02x}{:02x}", pair[1], pair[0]));
            format!("{at:07x}{}", words.collect::<String>())
        }),
        format!(
            "=~=~= PuTTY log 2025.01.31 12:00:00 =~=~=\nrst:0x1 (POWERON)\nI (9) heap: 1024\n{}done\n",
            rows(bytes, 16, |at, row| format!(
                "\x1b[0;32mI ({at}) trng: {}\x1b[0m",
                hex(row, " ")
            ))
        ),
        rows(bytes, 16, |at, row| {
            format!(
                "I (5) trng: {:#x}   {:47}  |{}|",
                0x3ffb_0000 + at,
                hex(row, " "),
                glyphs(row)
            )
        }),
        rows(bytes, 8, |at, row| {
            format!("12:00:{:02} {}", at % 60, hex(row, " "))
        }),
        format!(
            "{ILA}Radix - UNSIGNED,UNSIGNED,UNSIGNED,HEX,BINARY\n{}",
            rows(bytes, 1, |at, row| format!(
                "{at},0,0,{:02x},1\n{at},0,0,ff,0",
                row[0]
            ))
        ),
    ]
}

#[test]
fn every_format_and_encoding_gives_the_same_samples() {
    for seed in 0..4 {
        let bytes = noise(seed, 400 + 4 * seed as usize);
        assert_eq!(samples(&bytes, ""), bytes);
        for text in formats(&bytes) {
            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
            let old_mac = text.replace('\n', "\r");
            for file in [
                text.clone().into(),
                windows.into(),
                old_mac.into(),
                little,
                big,
            ] {
                let read = parse(file, "");
                let read = read.unwrap_or_else(|error| panic!("{error:#}\n{text}"));
                assert!(read.samples().eq(bytes.iter().copied()), "{text}");
            }
        }
    }
}

#[test]
fn text_of_zeros_and_ones_is_bits() {
    assert_eq!(samples("0110 1\n0\n1", ""), [0, 1, 1, 0, 1, 0, 1]);
    assert_eq!(samples("0110\n1001\n", "--bits 4"), [6, 9]);
    assert_eq!(samples("01 10", "--format hex"), [1, 16]);
    assert_asks("00 01 01 00", "", "--format hex");
    assert_eq!(samples("0b101\n0b11110000\n", ""), [5, 0xf0]);
    assert_asks("101\n11110000\n1\n", "", "--radix 2");
    assert_eq!(samples("101\n11110000\n1\n", "--radix 2"), [5, 0xf0, 1]);
}

#[test]
fn packing_follows_the_stated_order() {
    let file = [0xc1, 0x02];
    assert_eq!(samples(file, "--packed msb")[..8], [1, 1, 0, 0, 0, 0, 0, 1]);
    assert_eq!(samples(file, "--packed lsb")[..8], [1, 0, 0, 0, 0, 0, 1, 1]);
    assert_eq!(samples(file, "--packed lsb --bits 4"), [1, 12, 2, 0]);
    assert_eq!(samples(file, "--bits 2 --low-bits"), [1, 2]);
    assert_eq!(samples(file, "--word-bits 16 --swap-bytes"), [2, 0xc1]);
    assert_eq!(samples("4095\n258\n7\n", "--bits 4 --low-bits"), [15, 2, 7]);
    assert_eq!(
        samples("4095\n258\n7\n", "--word-bits 16"),
        [15, 255, 1, 2, 0, 7]
    );
}

#[test]
fn noise_that_begins_like_utf16_is_binary() {
    let bytes = [&[0xff, 0xfe], &noise(0, 500)[..]].concat();
    assert_eq!(samples(&bytes, ""), bytes);
}

#[test]
fn a_dump_is_checked_against_its_offsets() {
    let starred = "00000000  01 02 03 04  |....|\n*\n0000000c  05\n0000000d\n";
    assert_eq!(
        samples(starred, ""),
        [[1, 2, 3, 4].repeat(3), vec![5]].concat()
    );
    assert_eq!(
        samples("0000000 0201 0403\n0000004 0005\n0000005\n", ""),
        [1, 2, 3, 4, 5]
    );
    let lookalike = "0000: 61 62 20 01  ab .\n0004: 61 62 20 02  ab .\n";
    assert_eq!(samples(lookalike, ""), b"ab \x01ab \x02");
    assert_asks(format!("{lookalike}000c: 00"), "", "line 3");
    assert_asks("0000: 01 02 03 04\n*\nffffffff: 00\n", "", "stuck");
}

#[test]
fn words_whose_byte_order_is_in_doubt_need_an_option() {
    let bytes = noise(0, 400);
    let words = |row: &[u8], size, is_little: bool| {
        let word = |it: &[u8]| match is_little {
            true => hex(&Vec::from_iter(it.iter().copied().rev()), ""),
            false => hex(it, ""),
        };
        Vec::from_iter(row.chunks(size).map(word)).join(" ")
    };
    for size in [2, 4, 8] {
        let xxd = |is_little| {
            rows(&bytes, 16, |at, row| {
                format!("{at:08x}: {}  {}", words(row, size, is_little), glyphs(row))
            })
        };
        assert_eq!(samples(xxd(false), ""), bytes);
        let od = |offset: fn(usize) -> String| {
            rows(&bytes, 16, |at, row| {
                offset(at) + " " + &words(row, size, true)
            })
        };
        let option = format!("--word-bits {} --swap-bytes", 8 * size);
        for dump in [
            xxd(true),
            od(|_| String::new()),
            od(|at| format!("{at:06x}")),
        ] {
            assert_asks(&dump, "", &option);
            assert_eq!(samples(&dump, &option), bytes);
        }
    }
    assert_asks(" a1 b2 c3 d4\n*\n 01 02 03 04\n", "", "od -v");
}

#[test]
fn a_short_prompt_is_not_noise() {
    let bytes = noise(0, 20_000);
    for prompt in [&b"esp> "[..], b">>> ", b"uart:~$ ", b"OK\r\n"] {
        assert_asks([prompt, &bytes].concat(), "", "prompt");
        assert_asks([&bytes, prompt].concat(), "", "prompt");
        let bits = Vec::from_iter(bytes.iter().map(|it| it & 1));
        assert_asks([&bits, prompt, &bits].concat(), "", "prompt");
    }
    for seed in 0..200 {
        binary::refuse_damage(&noise(seed, 2000)).unwrap();
    }
}

#[test]
fn what_is_ambiguous_or_damaged_is_refused_with_the_remedy() {
    let bytes = noise(0, 400);
    let spaced = rows(&bytes, 16, |_, row| hex(row, " "));
    let solid = rows(&bytes, 16, |_, row| hex(row, ""));
    let two_rings = rows(&bytes, 8, |at, row| {
        format!("ring{}: {}", at / 8 % 2, hex(row, ""))
    });
    assert_asks("", "", "empty");
    assert_asks("Dear reader, hello.\n", "", "no line ends in numbers");
    assert_asks(b"\x1f\x8b\x08\x00\x00", "", "gzip");
    assert_asks("12\n47\n90\n", "", "--format decimal");
    assert_asks("7\n300\n", "", "line 2 has a 9-bit number");
    assert_asks("0x0fff, 0x0123", "", "--low-bits");
    assert_asks("0\n1\n".repeat(50) + "2\n1\n", "", "line 101");
    assert_eq!(
        samples("adc\n".to_owned() + &"7\n200\n".repeat(40), "").len(),
        80
    );
    assert_asks(
        format!("{spaced}a1 b2 c3 d4 zz e5 f6 07 18 29\n{spaced}"),
        "",
        "line 26",
    );
    assert_asks(
        format!("{solid}a1b2c3d4e5f60718293\n{solid}"),
        "",
        "line 26",
    );
    assert_asks("x,y\n1,200\n30,4\n", "", "--column");
    assert_eq!(samples("x,y\n1,200\n30,4\n", "--column y"), [200, 4]);
    assert_asks(&two_rings, "", "--prefix");
    assert_eq!(samples(&two_rings, "--prefix ring1")[..8], bytes[8..16]);
    assert_asks(&bytes, "--bits 4", "--low-bits");
}

#[test]
fn an_index_is_never_a_sample() {
    let table = rows(&[200; 20], 1, |at, _| format!("{at},200")) + "20,\n";
    assert_eq!(samples(table, ""), [200; 20]);
    let wide = "0000000    0201    0403\n0000004    0605    0807\n0000008\n";
    assert_eq!(samples(wide, ""), [1, 2, 3, 4, 5, 6, 7, 8]);
    let remarks = "title\nnote;raw;at\n\"a;b\";7;1.5\nc;200;2.5\n";
    assert_eq!(samples(remarks, "--column raw"), [7, 200]);
    let interrupted = parse("7\nreboot\n200\n", "").unwrap();
    assert!(interrupted.warnings[1].contains("line 3"));
}

#[test]
fn ila_probes_are_chosen_by_name() {
    let header = "Sample in Buffer,Sample in Window,TRIGGER,u/a[3:0],u/b[15:0],u/ready\n";
    let file = format!(
        "{header}Radix - UNSIGNED,UNSIGNED,UNSIGNED,SIGNED,HEX,HEX\n0,0,1,-1,a1b2,1\n1,1,0,3,c3d4,0\n"
    );
    assert_asks(&file, "", "--column");
    assert_eq!(samples(&file, "--column a"), [15, 3]);
    assert_eq!(samples(&file, "--column u/b --valid ready"), [0xa1, 0xb2]);
    assert_eq!(samples(file.repeat(2), "--column a").len(), 4);
    assert_asks(format!("{ILA}0,0,0,173,1\n"), "", "--radix");
    assert_eq!(samples(format!("{ILA}0,0,0,173,1\n"), "--radix 10"), [173]);
    assert_asks(format!("{ILA}0,0,0,a1,1\n1,1,0,xx,1\n"), "", "line 3");
}

#[test]
fn whether_it_is_text_does_not_hang_on_its_language() {
    let bytes = noise(0, 400);
    for label in [
        "随机数：",
        "Шумовой диод номер один, сырое значение: ",
        "Größe = ",
    ] {
        let text = rows(&bytes, 1, |_, row| format!("{label}{}", row[0]));
        assert_eq!(samples(&text, ""), bytes);
        let unmarked = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert_asks(unmarked, "", "not UTF-8");
        assert_asks(encoding_rs::GB18030.encode(&text).0, "", "not UTF-8");
    }
}

#[test]
fn containers_and_encodings_are_never_noise() {
    let bytes = noise(0, 2000);
    for (start, name) in [
        (&b"BZh9"[..], "bzip2"),
        (b"\x04\x22\x4d\x18", "LZ4"),
        (b"\x78\x9c", "zlib"),
        (b"RIFF\0\0\0\0WAVE", "Waveform"),
        (b"\x93NUMPY", "NumPy"),
        (&[&[0; 257][..], b"ustar\x0000"].concat(), "Tape Archive"),
    ] {
        let file = [start, &bytes].concat();
        assert_asks(&file, "", name);
        assert_asks(hex(&file, " "), "", name);
        assert_eq!(samples(&file, "--format binary"), file);
    }
    assert_asks(
        ":10000000000102030405060708090A0B0C0D0E0F78\n",
        "",
        "Intel HEX",
    );
    assert_asks("rng: E/aHU7ilxnAjHkmX7U2p1+qUADJgUeWE\n", "", "base64");
}

#[test]
fn damage_to_raw_bytes_is_named() {
    let bytes = noise(0, 20_000);
    let rewrite = |from: u8, to: &[u8]| bytes.split(|&it| it == from).collect::<Vec<_>>().join(to);
    let latin1 = String::from_iter(bytes.iter().map(|&it| char::from(it)));
    let wide = Vec::from_iter(
        format!("\u{feff}{latin1}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    assert_asks(rewrite(b'\n', b"\r\n"), "", "text mode");
    assert_asks(rewrite(b'\r', b"\n"), "", "0D never occurs");
    assert_asks(rewrite(0x11, b""), "", "11 never occurs");
    assert_asks(&*String::from_utf8_lossy(&bytes), "", "saved as UTF-8");
    assert_asks(latin1, "", "saved as UTF-8");
    assert_asks(wide, "", "UTF-16");
    let banner = b"=~=~= terminal log 2025.03.17 09:00:00 =~=~=\r\n";
    assert_asks([&banner[..], &bytes].concat(), "", "ends at byte 46");
    let bits = Vec::from_iter(bytes.iter().map(|it| it & 1));
    assert_asks([&bits[..], b"done\r\n"].concat(), "", "banner");
}

#[test]
fn raw_noise_of_any_spread_is_read_as_it_is() {
    for (seed, low, span) in [
        (1, 0, 2),
        (2, 0, 16),
        (3, 0, 64),
        (4, 96, 64),
        (5, 120, 16),
        (6, 200, 50),
        (7, 0, 128),
    ] {
        let bytes = Vec::from_iter(noise(seed, 30_000).iter().map(|it| low + it % span));
        assert_eq!(samples(&bytes, ""), bytes, "{low} + {span}");
    }
}

#[test]
fn a_weak_source_is_not_taken_for_several() {
    for seed in 0..20 {
        let weak = |it: &[u8]| if it[0] < 1 + seed as u8 { it[1] } else { 0x80 };
        let bytes = Vec::from_iter(noise(seed, 6000).chunks(2).map(weak));
        assert_eq!(samples(&bytes, ""), bytes);
        assert_eq!(
            samples(rows(&bytes, 8, |_, row| hex(row, " ")), "--format hex"),
            bytes
        );
    }
}

#[test]
fn unlike_columns_are_never_one_source() {
    let bytes = noise(0, 4000);
    let weak = |row: &[u8]| 200 + row[0] % 2;
    let pairs = rows(&bytes, 2, |_, row| format!("{} {}", row[1], weak(row)));
    assert_asks(&pairs, "", "--column");
    assert_eq!(samples(&pairs, "--column 2").len(), 2000);
    assert_eq!(samples(&pairs, "--one-series").len(), 4000);
    let named = rows(&bytes, 2, |_, row| format!("x={} y={}", row[1], weak(row)));
    assert_asks(&named, "", "--column NAME");
    assert_eq!(samples(&named, "--column x")[..2], [bytes[1], bytes[3]]);
    let words = Vec::from_iter(bytes.iter().flat_map(|&it| [it, 8]));
    assert_asks(&words, "", "--word-bits");
    assert_eq!(
        samples(&words, "--word-bits 16 --swap-bytes --bits 8 --low-bits"),
        bytes
    );
    assert_eq!(samples("0fa3\n0fb1\n", "--bits 4 --low-bits"), [3, 1]);
    assert_asks("n,adc\n0,\"2,019\"\n", "--column adc", "line 2");
    assert_eq!(samples("1.9e+01\n246.0\n", ""), [19, 246]);
    assert_asks("1.0\n1.65\n", "", "line 2");
}

#[test]
fn rows_that_may_hold_no_sample_of_this_source_need_an_option() {
    let bytes = noise(0, 400);
    let channels = rows(&bytes, 1, |at, row| format!("{at},{},{}", at % 2, row[0]));
    let channels = format!("n,ch,adc\n{channels}");
    assert_asks(&channels, "--column adc", "--prefix ',1,'");
    assert_eq!(
        samples(&channels, "--column adc --prefix ,1,")[..2],
        [bytes[1], bytes[3]]
    );
    let header = "Sample in Buffer,d[7:0],valid_n\n0,a1,0\n1,b2,1\n";
    assert_asks(header, "", "--valid");
    assert_eq!(samples(header, "--valid valid_n=0"), [0xa1]);
    assert_asks(
        "Sample in Buffer,d[7:0],tvalid,tready\n0,a1,1,0\n",
        "--column d",
        "--valid",
    );
    let frames = Vec::from_iter(
        noise(0, 4000)
            .chunks(16)
            .flat_map(|it| [b"\xaa", it].concat()),
    );
    assert_asks(frames, "", "every 17 bytes");
}
