//! COBS frames on a byte stream, against the `cobs` crate's whole-buffer codec: any bytes, read in
//! any pieces, give exactly the well-formed frames that fit, and the next frame after them.
#![no_main]

use std::collections::VecDeque;
use std::convert::Infallible;

use hybrid_kem::Address;
use hybrid_kem::adapter::Port;
use hybrid_kem::adapter::stream::Framed;

/// A loop of wire that moves at most `piece` bytes a call.
struct Line {
    bytes: VecDeque<u8>,
    piece: usize,
}

impl embedded_io::ErrorType for Line {
    type Error = Infallible;
}

impl embedded_io::ReadReady for Line {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(!self.bytes.is_empty())
    }
}

impl embedded_io::Read for Line {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        let len = buffer.len().min(self.piece);
        Ok(std::io::Read::read(&mut self.bytes, &mut buffer[..len]).unwrap())
    }
}

impl embedded_io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        let len = bytes.len().min(self.piece);
        self.bytes.extend(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[piece, room, ref noise @ ..] = input else {
        return;
    };
    let (piece, room) = (usize::from(piece) + 1, 3 * usize::from(room));
    let datagram = &noise[..noise.len().min(room)];
    let bytes = noise.iter().copied().collect();
    let mut framed = Framed::new(Line { bytes, piece });
    assert_eq!(framed.try_send(Address::None, datagram), Ok(true));
    let line = framed.into_inner();

    let wire = Vec::from(line.bytes.clone());
    let frames = wire.split(|&byte| byte == 0).filter(|it| !it.is_empty());
    let decoded = frames.filter_map(|frame| cobs::decode_vec(frame).ok());
    let expected: Vec<_> = decoded.filter(|frame| frame.len() <= room).collect();
    assert_eq!(expected.last().unwrap(), datagram);

    let (mut framed, mut buffer) = (Framed::new(line), vec![0; room]);
    // A call gives up after a bounded number of reads, so it may take many to drain the line.
    let calls = 0..expected.len() + wire.len() / 64 + 1;
    let received = calls.filter_map(|_| {
        let (_, len) = framed.try_receive(&mut buffer).unwrap()?;
        Some(buffer[..len].to_vec())
    });
    assert_eq!(Vec::from_iter(received), expected);
});
