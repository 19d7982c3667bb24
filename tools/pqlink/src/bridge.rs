//! `pqlink bridge`: a serial line's frames as UDP datagrams, and back.

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result};
use pqlink_gateway::host;
use serial2::SerialPort;

/// More than any datagram takes, even as a frame.
const LONGEST_FRAME: usize = 1 << 17;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The gateway's HOST:PORT
    #[arg(value_name = "ADDR")]
    gateway: String,
    /// The serial port, on which the device speaks COBS frames
    #[arg(long, value_name = "PATH")]
    serial: PathBuf,
    /// The port's speed
    #[arg(long, value_name = "N", default_value_t = 115_200, value_parser = clap::value_parser!(u32).range(1..))]
    baud: u32,
}

/// Holds no key and reads no header, so it need be trusted no more than a cable. It ends when the
/// line does.
pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let (name, gateway) = (args.serial.display(), crate::link::resolve(&args.gateway)?);
    let line =
        SerialPort::open(&args.serial, args.baud).with_context(|| format!("cannot open {name}"))?;
    let socket = UdpSocket::bind(host::local_address_for(&[gateway]))?;
    socket
        .connect(gateway)
        .with_context(|| format!("cannot reach {gateway}"))?;
    eprintln!("joining {name} to {gateway}");

    let (ends, (failed, failure)) = (Arc::new((line, socket)), mpsc::channel());
    for carry in [to_gateway, to_device] {
        let (ends, failed) = (ends.clone(), failed.clone());
        thread::spawn(move || failed.send(carry(&ends.0, &ends.1)));
    }
    let Err(why) = failure.recv()?;
    eprintln!("error: {name}: {why}");
    Ok(ExitCode::FAILURE)
}

fn to_gateway(line: &SerialPort, socket: &UdpSocket) -> io::Result<Infallible> {
    let (mut reader, mut frame) = (BufReader::new(line), Vec::new());
    loop {
        let room = LONGEST_FRAME - frame.len();
        match reader.by_ref().take(room as u64).read_until(0, &mut frame) {
            Err(why) if why.kind() == ErrorKind::TimedOut => continue,
            Ok(0) if room > 0 => return Err(ErrorKind::UnexpectedEof.into()),
            outcome => outcome?,
        };
        // Noise and a gateway that is away both look like loss, which the link repairs.
        if frame.pop() == Some(0)
            && let Ok(len @ 1..) = cobs::decode_in_place(&mut frame)
        {
            _ = socket.send(&frame[..len]);
        }
        frame.clear();
    }
}

fn to_device(line: &SerialPort, socket: &UdpSocket) -> io::Result<Infallible> {
    let (mut datagram, mut frame) = (vec![0; LONGEST_FRAME / 2], vec![0; LONGEST_FRAME]);
    loop {
        // A connected socket reports here that an earlier datagram found nobody listening.
        let Ok(len) = socket.recv(&mut datagram) else {
            continue;
        };
        // The zero in front ends whatever a sleeping device had half received.
        let end = 1 + cobs::encode(&datagram[..len], &mut frame[1..]);
        frame[end] = 0;
        match line.write_all(&frame[..=end]) {
            Err(why) if why.kind() == ErrorKind::TimedOut => {}
            outcome => outcome?,
        }
    }
}
