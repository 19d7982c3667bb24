//! Runs the cases that the crate's own test suite exported to `cases.bin`.

#![no_std]
#![no_main]

#[path = "../../../tests/suite/case.rs"]
mod case;

use small_firmware::host::{self, File};

small_firmware::program!(main);

fn main() {
    // The program's own stack is too small for a case and its verification together.
    small_firmware::probe::trace(&mut || {
        let mut file = File::open(c"cases.bin");
        let mut buffer = [0; 16 * 1024];
        let count = read_number(&mut file);
        for number in 0..count {
            let bytes = &mut buffer[..read_number(&mut file)];
            file.read_exact(bytes);
            assert!(case::passes(bytes), "case {number}: {:?}", &bytes[..2]);
        }
        host::print(format_args!("cases {count}\n"));
    });
}

fn read_number(file: &mut File) -> usize {
    let mut bytes = [0; 4];
    file.read_exact(&mut bytes);
    usize::from_le_bytes(bytes)
}
