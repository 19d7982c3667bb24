#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Mutex;

use crate::{Core, Inputs, Outputs};

/// A new instance of the core that this package's build script gave to `pl_verilate::core`.
#[macro_export]
macro_rules! verilated {
    ($top:ident) => {{
        #[allow(unsafe_code)]
        unsafe extern "C" {
            #[link_name = concat!(stringify!($top), "_model")]
            safe static MODEL: $crate::Model;
        }
        $crate::Verilated::new(&MODEL)
    }};
}

/// The entry points of one compiled core. Only the C++ shim can make one.
#[repr(C)]
pub struct Model {
    create: unsafe extern "C" fn() -> *mut c_void,
    destroy: unsafe extern "C" fn(*mut c_void),
    cycle: unsafe extern "C" fn(*mut c_void, &Inputs, &mut Outputs),
    stream_bytes: usize,
}

/// A running instance of Verilated RTL; see [`verilated!`].
pub struct Verilated {
    model: &'static Model,
    instance: *mut c_void,
}

/// Verilator's set-up and tear-down touch globals, and tests run in threads.
static LIFECYCLE: Mutex<()> = Mutex::new(());

impl Verilated {
    #[doc(hidden)]
    pub fn new(model: &'static Model) -> Self {
        let _guard = LIFECYCLE.lock();
        // SAFETY: the shim's constructor has no preconditions.
        let instance = unsafe { (model.create)() };
        Self { model, instance }
    }
}

impl Core for Verilated {
    fn stream_bytes(&self) -> usize {
        self.model.stream_bytes
    }

    fn cycle(&mut self, inputs: &Inputs) -> Outputs {
        let mut outputs = Outputs::default();
        // SAFETY: the instance is alive and of this model, and the structs match the shim's.
        unsafe { (self.model.cycle)(self.instance, inputs, &mut outputs) };
        outputs
    }
}

impl Drop for Verilated {
    fn drop(&mut self) {
        let _guard = LIFECYCLE.lock();
        // SAFETY: the instance is alive, and is not used again.
        unsafe { (self.model.destroy)(self.instance) };
    }
}
