//! The chip's SHA engine as a hash back end. `main` must have started the HAL's `ShaBackend`.

use esp_hal::sha::Sha256Context;
use hybrid_kem::provider::{BackendError, HashBackend, Secret};

/// The engine's registers keep the last block and the last state until the next hash, or a sleep.
#[derive(Clone, Copy, Default)]
pub struct Engine;

/// The HAL saves the engine's state here between calls, so several hashes can be under way.
#[derive(Clone)]
pub struct State(Sha256Context);

impl Drop for State {
    fn drop(&mut self) {
        // The HAL wipes nothing, and the context of an HMAC is as good as its key.
        self.0 = Sha256Context::new();
        zeroize::optimization_barrier(&self.0);
    }
}

impl HashBackend for Engine {
    type State = State;
    type MacKey = Secret;

    fn begin(&mut self) -> Result<State, BackendError> {
        Ok(State(Sha256Context::new()))
    }

    fn update(&mut self, state: &mut State, data: &[u8]) -> Result<(), BackendError> {
        // Work ends otherwise than completed only if it is cancelled, which nothing here does.
        state.0.update(data).wait_blocking();
        Ok(())
    }

    fn digest(&mut self, state: &State, out: &mut [u8; 32]) -> Result<(), BackendError> {
        state.clone().0.finalize(out).wait_blocking();
        Ok(())
    }

    fn mac(
        &mut self,
        key: &Secret,
        parts: &[&[u8]],
        out: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        self.hmac(&**key, parts, out)
    }
}
