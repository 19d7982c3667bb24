//! The `link` figures: handshakes, records and goodput, beside the peers in the same rounds. Each is a
//! median, and ours run on the provider that the command ships.

mod loopback;
mod ours;
mod peers;
mod tls;

use bench::{Figures, Rounds};
use hybrid_kem::Cipher;

use crate::ours::Pair;

const ROUNDS: u32 = 201;
const PAPER_SIZES: [usize; 4] = [64, 512, 1500, 8192];

fn main() {
    let mut figures = Figures::default();
    figures.set("sha_extensions", u8::from(has_sha_extensions()).into());
    handshakes(&mut figures);
    records(&mut figures);
    goodput(&mut figures);
    figures.print();
}

fn has_sha_extensions() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("sha");
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("sha2");
}

fn handshakes(figures: &mut Figures) {
    let [mut pair, mut rekeying] = [(); 2].map(|()| Pair::new(Cipher::ChaCha, 1472));
    let mut wireguard = peers::WireGuard::new();
    let cases: &mut [&mut dyn FnMut()] = &mut [
        &mut || pair.cold_start(),
        &mut || wireguard.handshake(),
        &mut tls::handshake(),
        &mut peers::noise_handshake(),
        &mut || rekeying.rekey(),
        &mut ours::kem_alone(),
    ];
    let rounds = Rounds::cpu_ns(ROUNDS, 2, cases);
    figures.set("handshake_us", rounds.median(0) / 1e3);
    for (case, name) in (1..).zip(["boringtun", "rustls", "clatter"]) {
        figures.set(format!("handshake_{name}_us"), rounds.median(case) / 1e3);
        figures.set(format!("handshake_vs_{name}"), rounds.ratio(0, case));
    }
    figures.set("rekey_us", rounds.median(4) / 1e3);
    figures.set("handshake_kem_alone_us", rounds.median(5) / 1e3);
}

fn records(figures: &mut Figures) {
    for len in [64, 1420] {
        // boringtun copies as it seals, so beside it we do too; the bare cipher works in place.
        let [mut chacha, mut aes_gcm] =
            [Cipher::ChaCha, Cipher::AesGcm].map(|it| Pair::new(it, 1472));
        let (mut wireguard, packet) = (peers::WireGuard::new(), peers::ip_packet(len));
        let cases: &mut [&mut dyn FnMut()] = &mut [
            &mut || chacha.copy_record(&packet),
            &mut || wireguard.record(&packet),
            &mut || aes_gcm.record(len),
            &mut peers::bare_cipher(len),
        ];
        let rounds = Rounds::cpu_ns(ROUNDS, 200, cases);
        for (case, name) in ["chacha", "boringtun", "aesgcm", "cipher"]
            .into_iter()
            .enumerate()
        {
            figures.set(format!("record_{len}_{name}_ns"), rounds.median(case));
        }
        figures.set(
            format!("record_{len}_chacha_vs_boringtun"),
            rounds.ratio(0, 1),
        );
        figures.set(format!("record_{len}_vs_cipher"), rounds.ratio(2, 3));
    }
}

fn goodput(figures: &mut Figures) {
    let round = |_| {
        let [steady, rekeying] =
            [false, true].map(|it| loopback::link_mbps(Cipher::ChaCha, 1420, it));
        vec![loopback::plain_mbps(1420), steady, rekeying]
    };
    let rounds = Rounds((0..9).map(round).collect());
    for (case, name) in ["plain", "steady", "rekeying"].into_iter().enumerate() {
        figures.set(format!("udp_{name}_mbps"), rounds.median(case));
    }
    figures.set("udp_vs_plain", rounds.ratio(1, 0));
    figures.set("rekeying_vs_steady", rounds.ratio(2, 1));
    for cipher in [Cipher::AesGcm, Cipher::ChaCha] {
        let round = |_| {
            PAPER_SIZES
                .map(|len| loopback::link_mbps(cipher, len, false))
                .to_vec()
        };
        let rounds = Rounds((0..3).map(round).collect());
        for (case, len) in PAPER_SIZES.into_iter().enumerate() {
            figures.set(format!("udp_{cipher}_{len}_mbps"), rounds.median(case));
        }
    }
}
