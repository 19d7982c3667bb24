use super::Config;

/// The first `len` bytes of a slot's buffer.
#[derive(Clone, Copy, Default)]
pub(super) struct Buffer {
    pub(super) slot: usize,
    pub(super) len: usize,
}

/// The buffers that one channel has been given, oldest first, each with its place in the
/// channel's ring of descriptors.
pub(super) struct Queue {
    /// The slot of the ring's first descriptor.
    first: usize,
    capacity: usize,
    head: usize,
    len: usize,
    buffers: [Buffer; Config::MAX_SLOTS],
}

impl Queue {
    pub(super) fn new(first: usize, capacity: usize) -> Self {
        Self {
            first,
            capacity,
            head: 0,
            len: 0,
            buffers: Default::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn next_descriptor(&self) -> usize {
        self.first + (self.head + self.len) % self.capacity
    }

    /// Returns the descriptor that goes with `buffer`.
    pub(super) fn push(&mut self, buffer: Buffer) -> usize {
        assert!(self.len < self.capacity);
        let descriptor = self.next_descriptor();
        self.buffers[descriptor - self.first] = buffer;
        self.len += 1;
        descriptor
    }

    pub(super) fn oldest(&self) -> Option<(usize, Buffer)> {
        (self.len > 0).then(|| (self.first + self.head, self.buffers[self.head]))
    }

    pub(super) fn pop(&mut self) {
        self.head = (self.head + 1) % self.capacity;
        self.len -= 1;
    }
}
