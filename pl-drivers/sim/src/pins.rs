//! The wires between the bench and a core. The structs mirror those of `verilate/cpp/shim.cpp`.

/// What the bench can clock.
pub trait Core {
    /// The width of both streams in bytes, or zero if there are none.
    fn stream_bytes(&self) -> usize;
    /// Applies `inputs`, and returns the outputs as they stand just before the rising edge.
    fn cycle(&mut self, inputs: &Inputs) -> Outputs;
}

/// The forward signals of an AXI-Stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Beat {
    pub data: [u8; 16],
    pub keep: u16,
    pub last: bool,
    pub valid: bool,
}

/// Signals to the core, named as in AXI. `address` drives both address channels.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Inputs {
    pub address: u32,
    pub wdata: u32,
    pub wstrb: u8,
    pub awvalid: bool,
    pub wvalid: bool,
    pub bready: bool,
    pub arvalid: bool,
    pub rready: bool,
    pub reset: bool,
    pub tready: bool,
    pub beat: Beat,
}

/// Signals from the core, named as in AXI.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Outputs {
    pub rdata: u32,
    pub bresp: u8,
    pub awready: bool,
    pub wready: bool,
    pub bvalid: bool,
    pub arready: bool,
    pub rvalid: bool,
    pub irq: bool,
    pub tready: bool,
    pub beat: Beat,
}

/// A core without registers, whose 32-bit output stream is its input.
#[derive(Default)]
pub struct Loopback(Beat);

impl Core for Loopback {
    fn stream_bytes(&self) -> usize {
        4
    }

    fn cycle(&mut self, inputs: &Inputs) -> Outputs {
        let (beat, tready) = (self.0, !self.0.valid || inputs.tready);
        if tready {
            self.0 = inputs.beat;
        }
        self.0.valid &= !inputs.reset;
        Outputs {
            beat,
            tready,
            ..Outputs::default()
        }
    }
}
