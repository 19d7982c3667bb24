//! Prints the core's speed through the real driver, as JSON.

use std::collections::VecDeque;

use pl_drivers::Error;
use pl_drivers::gcm::dma_config;
use pl_sim::Mode;

const PACKETS: usize = 200;
const QUEUED: usize = 4;
/// As long as a record's header.
const AAD: [u8; 12] = [0; 12];

/// Cycles for each 16 bytes of text, from the first submission to the last result: sealing, then
/// opening what was sealed.
fn cycles_per_block(mode: Mode, len: usize) -> Result<[f64; 2], Error> {
    let bench = pl_sim_gcm::bench(mode);
    let mut gcm = pl_sim_gcm::open(&bench, dma_config(QUEUED + 1, AAD.len(), len))?;
    let key = gcm.load_key(&[1; 32])?;
    let plaintext = vec![2; len];
    let nonce = |packet: usize| [packet as u8; 12];

    let start = bench.cycles();
    let (mut jobs, mut sealed) = (VecDeque::new(), Vec::new());
    for packet in 0..PACKETS + QUEUED {
        if let Some(job) = (packet >= QUEUED).then(|| jobs.pop_front()).flatten() {
            let mut text = vec![0; len];
            sealed.push((gcm.finish_seal(job, &mut text)?, text));
        }
        if packet < PACKETS {
            jobs.push_back(gcm.submit_seal(&key, &nonce(packet), &AAD, &plaintext)?);
        }
    }

    let middle = bench.cycles();
    let mut jobs = VecDeque::new();
    for packet in 0..PACKETS + QUEUED {
        if let Some(job) = (packet >= QUEUED).then(|| jobs.pop_front()).flatten() {
            let mut text = vec![0; len];
            gcm.finish_open(job, &mut text)?;
            assert_eq!(text, plaintext);
        }
        if let Some((tag, text)) = sealed.get(packet) {
            jobs.push_back(gcm.submit_open(&key, &nonce(packet), &AAD, text, tag)?);
        }
    }
    let blocks = (PACKETS * len) as f64 / 16.0;
    Ok([middle - start, bench.cycles() - middle].map(|cycles| cycles as f64 / blocks))
}

fn main() -> Result<(), Error> {
    let slower = |mode, len| cycles_per_block(mode, len).map(|[seal, open]| seal.max(open));
    let figures = serde_json::json!({
        "gcm_cycles_per_block": slower(Mode::ScatterGather, 1_500)?,
        "gcm_cycles_per_block_simple_dma": slower(Mode::Simple, 1_500)?,
        "gcm_cycles_per_block_64_bytes": slower(Mode::ScatterGather, 64)?,
    });
    println!("{figures}");
    Ok(())
}
