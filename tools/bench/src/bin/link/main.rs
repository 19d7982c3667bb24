//! The `link` figures: handshakes, records and goodput, beside the peers in the same run.

mod loopback;
mod ours;
mod peers;

use bench::{Figures, least_ns};
use hybrid_kem::Cipher;
use hybrid_kem::provider::{AesGcm, AnyCipher, Ring};

use crate::loopback::Traffic;
use crate::ours::Pair;

const ROUNDS: u32 = 200;
const PAPER_SIZES: [usize; 4] = [64, 512, 1500, 8192];
const CIPHERS: [Cipher; 2] = [Cipher::AesGcm, Cipher::ChaCha];

fn main() {
    let mut figures = Figures::default();
    handshakes(&mut figures);
    records(&mut figures);
    goodput(&mut figures);
    figures.print();
}

fn handshakes(figures: &mut Figures) {
    let mut pair = Pair::new(AesGcm, Cipher::AesGcm, 1472);
    let mut rekeying = Pair::new(AesGcm, Cipher::AesGcm, 1472);
    let mut wireguard = peers::WireGuard::new();
    let cases: &mut [&mut dyn FnMut()] = &mut [
        &mut || pair.cold_start(),
        &mut || wireguard.handshake(),
        &mut peers::tls_handshake(),
        &mut peers::noise_handshake(),
        &mut || rekeying.rekey(),
        &mut ours::kem_alone(),
    ];
    let times = least_ns(ROUNDS, 2, cases);
    figures.set("handshake_us", times[0] / 1e3);
    for (name, time) in ["boringtun", "rustls", "clatter"]
        .into_iter()
        .zip(&times[1..])
    {
        figures.set(format!("handshake_{name}_us"), time / 1e3);
        figures.set(format!("handshake_vs_{name}"), times[0] / time);
    }
    figures.set("rekey_us", times[4] / 1e3);
    figures.set("handshake_kem_alone_us", times[5] / 1e3);
}

fn records(figures: &mut Figures) {
    for len in [64, 1420] {
        // boringtun copies as it seals, so beside it we do too; the bare cipher works in place.
        let [mut copying, mut in_place] = [(); 2].map(|()| Pair::new(AesGcm, Cipher::AesGcm, 1472));
        let mut ring = Pair::new(Ring, Cipher::AesGcm, 1472);
        let (mut wireguard, packet) = (peers::WireGuard::new(), peers::ip_packet(len));
        let cases: &mut [&mut dyn FnMut()] = &mut [
            &mut || copying.copy_record(&packet),
            &mut || ring.copy_record(&packet),
            &mut || wireguard.record(&packet),
            &mut || in_place.record(len),
            &mut peers::bare_cipher(len),
        ];
        let times = least_ns(ROUNDS, 200, cases);
        for (name, time) in ["", "_ring", "_boringtun", "_in_place", "_cipher"]
            .into_iter()
            .zip(&times)
        {
            figures.set(format!("record_{len}{name}_ns"), *time);
        }
        figures.set(format!("record_{len}_vs_boringtun"), times[0] / times[2]);
        figures.set(
            format!("record_{len}_ring_vs_boringtun"),
            times[1] / times[2],
        );
        figures.set(format!("record_{len}_vs_cipher"), times[3] / times[4]);
    }
    for (cipher, len) in CIPHERS
        .into_iter()
        .flat_map(|cipher| PAPER_SIZES.map(|len| (cipher, len)))
    {
        let mut pair = Pair::new(AnyCipher, cipher, 9000);
        let time = least_ns(ROUNDS, 50, &mut [&mut || pair.record(len)])[0];
        figures.set(
            format!("memory_{cipher}_{len}_mbps"),
            8e3 * len as f64 / time,
        );
    }
}

fn goodput(figures: &mut Figures) {
    // The best of interleaved rounds, as for CPU time, since a disturbance only ever lowers it.
    let mut best = [0.0_f64; 3];
    for _ in 0..9 {
        let kinds = [
            Traffic::Plain,
            Traffic::Steady(Cipher::AesGcm),
            Traffic::Rekeying(Cipher::AesGcm),
        ];
        for (best, traffic) in best.iter_mut().zip(kinds) {
            *best = best.max(loopback::goodput_mbps(traffic, 1420));
        }
    }
    for (name, mbps) in ["plain", "steady", "rekeying"].into_iter().zip(best) {
        figures.set(format!("udp_{name}_mbps"), mbps);
    }
    figures.set("udp_vs_plain", best[1] / best[0]);
    figures.set("rekeying_vs_steady", best[2] / best[1]);
    for (cipher, len) in CIPHERS
        .into_iter()
        .flat_map(|cipher| PAPER_SIZES.map(|len| (cipher, len)))
    {
        figures.set(
            format!("udp_{cipher}_{len}_mbps"),
            loopback::goodput_mbps(Traffic::Steady(cipher), len),
        );
    }
}
