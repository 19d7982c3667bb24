//! The discrete Fourier transform test (2.6).

use std::sync::{Arc, Mutex, PoisonError};

use realfft::{RealFftPlanner, RealToComplex, num_complex::Complex64};

use crate::special::normal_two_sided;

pub(super) struct Plan {
    fft: Arc<dyn RealToComplex<f64>>,
    /// Faulting in fresh memory for each sequence would cost as much as the transform.
    spare: Mutex<Vec<Buffers>>,
}

struct Buffers {
    signal: Vec<f64>,
    spectrum: Vec<Complex64>,
    scratch: Vec<Complex64>,
}

impl Plan {
    pub(super) fn new(length: usize) -> Self {
        Self {
            fft: RealFftPlanner::new().plan_fft_forward(length),
            spare: Mutex::default(),
        }
    }

    pub(super) fn test(&self, bits: &[bool]) -> f64 {
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = spare().pop();
        let mut work = reused.unwrap_or_else(|| Buffers {
            signal: self.fft.make_input_vec(),
            spectrum: self.fft.make_output_vec(),
            scratch: self.fft.make_scratch_vec(),
        });
        for (value, &bit) in work.signal.iter_mut().zip(bits) {
            *value = f64::from(2 * i32::from(bit) - 1);
        }
        self.fft
            .process_with_scratch(&mut work.signal, &mut work.spectrum, &mut work.scratch)
            .expect("the plan made these buffers");
        let n = bits.len() as f64;
        // 95% of a random sequence's peaks are below this: the constant is ln 20.
        let threshold = 2.995_732_274 * n;
        let peaks = work.spectrum[..bits.len() / 2].iter();
        let low = peaks.filter(|peak| peak.norm_sqr() < threshold).count();
        spare().push(work);
        normal_two_sided((low as f64 - 0.95 * n / 2.0) / (n * 0.95 * 0.05 / 4.0).sqrt())
    }
}
