//! Writing messages that are never stored.
//!
//! A message is a function of the handshake's state. It is run once to be measured, once to be
//! hashed, and again for each fragment that is sent, so a certificate chain goes from flash straight
//! into records, and a retransmission needs no buffer.

use super::copy;
use crate::provider::RunningHash;

/// Something that can be written, the same each time.
pub(crate) type Body<'f> = &'f dyn Fn(&mut Writer<'_>);

pub(crate) struct Writer<'a> {
    written: usize,
    sink: Sink<'a>,
}

enum Sink<'a> {
    Nothing,
    /// Takes the bytes before an offset.
    Hash(&'a mut RunningHash, usize),
    /// Takes the bytes from an offset on, as far as it has room.
    Window(&'a mut [u8], usize),
}

impl Writer<'_> {
    pub(crate) fn measure(body: Body<'_>) -> usize {
        Writer::run(Sink::Nothing, body)
    }

    /// Hashes the first `len` bytes of `body`.
    pub(crate) fn hash(hash: &mut RunningHash, len: usize, body: Body<'_>) {
        Writer::run(Sink::Hash(hash, len), body);
    }

    /// Fills `out` from `offset` in `body`, and returns the whole of `body`'s length.
    pub(crate) fn window(out: &mut [u8], offset: usize, body: Body<'_>) -> usize {
        Writer::run(Sink::Window(out, offset), body)
    }

    fn run(sink: Sink<'_>, body: Body<'_>) -> usize {
        let mut writer = Writer { written: 0, sink };
        body(&mut writer);
        writer.written
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        let at = self.written;
        self.written += bytes.len();
        match &mut self.sink {
            Sink::Nothing => {}
            Sink::Hash(hash, end) => {
                hash.update(bytes.get(..end.saturating_sub(at)).unwrap_or(bytes))
            }
            Sink::Window(out, start) => {
                if let Some(to) = out.get_mut(at.saturating_sub(*start)..)
                    && let Some(from) = bytes.get(start.saturating_sub(at)..)
                {
                    copy(to, from);
                }
            }
        }
    }

    /// A big-endian number of `width` bytes, four at most.
    pub(crate) fn number(&mut self, width: usize, number: usize) {
        let bytes = (number as u32).to_be_bytes();
        self.bytes(bytes.get(4 - width..).unwrap_or_default());
    }

    pub(crate) fn u8(&mut self, number: u8) {
        self.number(1, number.into());
    }

    pub(crate) fn u16(&mut self, number: u16) {
        self.number(2, number.into());
    }

    pub(crate) fn u64(&mut self, number: u64) {
        self.bytes(&number.to_be_bytes());
    }

    /// `bytes`, after their length in `width` bytes.
    pub(crate) fn opaque(&mut self, width: usize, bytes: &[u8]) {
        self.number(width, bytes.len());
        self.bytes(bytes);
    }

    /// `body`, after its length in `width` bytes.
    pub(crate) fn vector(&mut self, width: usize, body: Body<'_>) {
        match self.sink {
            Sink::Nothing => self.written += width,
            _ => self.number(width, Writer::measure(body)),
        }
        body(self);
    }

    /// The `len` bytes of `body` from `offset` on. They are counted or stored, but never hashed.
    pub(crate) fn part(&mut self, offset: usize, len: usize, body: Body<'_>) {
        if let Sink::Window(out, 0) = &mut self.sink
            && let Some(out) = out.get_mut(self.written..self.written + len)
        {
            Writer::window(out, offset, body);
        }
        self.written += len;
    }

    pub(crate) fn extension(&mut self, kind: u16, body: Body<'_>) {
        self.u16(kind);
        self.vector(2, body);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_window_and_prefix_agrees_with_the_whole() {
        let body: Body<'_> = &|out| {
            out.u8(7);
            out.extension(0x0102, &|out| out.vector(3, &|out| out.opaque(1, b"abc")));
        };
        let whole = [7, 1, 2, 0, 7, 0, 0, 4, 3, b'a', b'b', b'c'];
        assert_eq!(Writer::measure(body), whole.len());
        for end in 0..=whole.len() {
            for start in 0..=end {
                let mut out = [0; 12];
                Writer::window(&mut out[start..end], start, body);
                assert_eq!(out[start..end], whole[start..end]);
            }
            let (mut ours, mut plain) = (RunningHash::new(), RunningHash::new());
            Writer::hash(&mut ours, end, body);
            plain.update(&whole[..end]);
            assert_eq!(ours.digest(), plain.digest());
        }
    }
}
