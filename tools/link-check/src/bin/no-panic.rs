//! A device that links only if the optimiser has removed every path to a panic.
//!
//! The panic handler calls a function that does not exist. Keys, settings, time, noise, stored
//! bytes and the line are all hidden from the compiler, so what it proves holds for any of them.

#![no_std]
#![no_main]

use core::convert::Infallible;
use core::hint::black_box as any;
use core::time::Duration;

use fa_kyber::Policy;
use hybrid_kem::adapter::stream::Framed;
use hybrid_kem::adapter::{Polled, Pump};
use hybrid_kem::messages::{Buffers, ChannelId, Hub, Lent, Messages, Options};
use hybrid_kem::provider::small::{ChaCha, MlDsa44, MlKem512, MlKem768, MlKem1024};
use hybrid_kem::provider::{Algorithms, Fleet, KemBackend, Provider};
use hybrid_kem::rand_core::TryCryptoRng;
use hybrid_kem::{
    Address, Config, Instant, KeySet, Layer, Link, Peer, Retained, Root, StaticKey, Suite,
};
use trng_pool::{Claim, Pool, Source, remote};

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    loop {
        any([device(MlKem512), device(MlKem768), device(MlKem1024)]);
    }
}

fn device(kem: impl KemBackend) -> Option<Infallible> {
    let noise = |samples: &mut [u8]| any(Ok(any(samples).len()));
    let mut pool = Pool::start_lean(Source::from_fn(noise, any(Claim::FULL_ENTROPY))).ok()?;

    let mut provider = Algorithms::new(kem, ChaCha, Fleet(MlDsa44));
    let suite = || Suite::from_byte(any(0));
    let stored = || any::<&[u8]>(&[]);
    let own = StaticKey::from_seed(&mut provider, suite()?.kem(), any(&[0; 64])).ok()?;
    let root = Root::private(any(&[0; 32])).ok()?;
    let keys = [
        KeySet::psk(suite()?, &root).ok()?,
        KeySet::pinned(suite()?, &root, &own, stored()).ok()?,
        KeySet::fleet(suite()?, &root, &own, stored(), any(None)).ok()?,
    ];
    let policy = Policy::new(any(fa_kyber::Config::DEFAULT));
    let peer = any(Peer::dial_and_accept(2.into(), Address::None).with_policy(policy));
    let mut link = Link::<_, _, 3>::new(provider);
    link.configure(any(Config::new(1.into())), peer, keys)
        .ok()?;
    link.trust_issuer(stored()).ok()?;

    let (mut rx, mut tx, mut memory) = ([0; 64], [0; 64], [0; Retained::LEN]);
    let mut pump = Pump::new(any(&mut rx[..]), any(&mut tx[..]));
    let mut buffers = [[0; 64]; 6];
    let [a, b, c, d, e, f] = buffers.each_mut().map(|buffer| any(&mut buffer[..]));
    let mut messages = Messages::with_channels([
        Buffers::new(any(ChannelId::APPLICATION), a, b),
        Buffers::new(any(ChannelId::UPDATES), c, d).with_limit(any(0)),
    ]);
    let mut hub = Hub::fixed([Messages::new(e, f)]);
    let (mut line, mut retained) = (Framed::new(Line), Retained::uncached(any(&mut memory)));
    let mut refill = remote::Client::new(any(remote::Config::DEFAULT), &mut pool).ok()?;
    loop {
        let (now, peer) = (any(Instant::ZERO), link.peer());
        if let Ok(Polled::Data(_, data)) = pump.poll(link.endpoint_mut(), &mut line, now, &mut pool)
        {
            #[cfg(feature = "control")]
            any(data[0]);
            pool.add_entropy(data);
            refill.handle_datagram(any(remote::Instant::ZERO), data, &mut pool);
        }
        if let Some(request) = refill.poll_transmit(any(remote::Instant::ZERO)) {
            any(request.as_bytes());
        }
        _ = any(pump.send(link.endpoint_mut(), &mut line, now, peer, stored()));
        _ = any(link.load_revocations(stored()));
        _ = any(link.rekey(now));
        drive(&mut link, any(&mut messages), &mut pool);
        drive(&mut link, any(&mut hub), &mut pool);
        use_messages(any(&mut messages));
        any(hub.peer(peer));
        link.endpoint_mut().set_unix_time(now, any(0));
        any((
            link.session(),
            link.is_idle(),
            pump.next_deadline(link.endpoint_mut()),
        ));
        match any(0) {
            0 => _ = any(link.suspend(now, &mut retained)),
            1 => _ = any(link.resume(now, &mut retained, any(Duration::ZERO))),
            2 => link.close(),
            3 => _ = any(messages.suspend_into(&mut link, now, &mut retained, any(&mut []))),
            4 => {
                let (more, slept) = any((&mut [][..], Some(Duration::ZERO)));
                _ = any(messages.resume_from(&mut link, now, &mut retained, more, slept));
            }
            5 => hub.remove(peer),
            _ => {}
        }
    }
}

fn drive<P: Provider>(
    link: &mut Link<'_, P, Policy, 3>,
    layer: impl Layer,
    rng: &mut impl TryCryptoRng,
) {
    let (endpoint, mut line) = (link.endpoint_mut(), Framed::new(Line));
    let mut pump = Pump::new(any(&mut []), any(&mut [])).with_layer(layer);
    _ = any(pump.poll(endpoint, &mut line, any(Instant::ZERO), rng));
    any((pump.next_deadline(endpoint), pump.layer_mut().is_idle()));
}

fn use_messages(messages: &mut Messages<Lent<'_, 2>>) -> Option<()> {
    let (channel, data) = any((ChannelId::APPLICATION, &[][..]));
    let options = any(Options::on(channel));
    _ = any((
        messages.send_with(options, data),
        messages.begin(options, any(0)),
    ));
    _ = any((
        messages.write(channel, any(0), data),
        messages.room(channel),
    ));
    any(messages.take_from(channel));
    any(messages.read_piece(channel, any(0)).map(|it| it.is_last()));
    let (name, mark) = any(messages.read(channel).map(|it| (it.name, it.mark)))?;
    _ = any([
        messages.acknowledge(name),
        messages.refuse(name),
        messages.restore_mark(channel, mark),
        messages.hold_numbers(channel),
        messages.release(name),
    ]);
    any((messages.status(), messages.mark(channel)));
    any(&mut *messages).cancel(channel);
    any(&mut *messages).reload();
    Some(())
}

struct Line;

impl embedded_io::ErrorType for Line {
    type Error = embedded_io::ErrorKind;
}

impl embedded_io::ReadReady for Line {
    fn read_ready(&mut self) -> Result<bool, Self::Error> {
        any(Ok(true))
    }
}

impl embedded_io::Read for Line {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Self::Error> {
        any(Ok(any(buffer).len()))
    }
}

impl embedded_io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Self::Error> {
        any(Ok(any(bytes).len()))
    }

    fn flush(&mut self) -> Result<(), Self::Error> {
        any(Ok(()))
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn a_panic_is_reachable() -> !;
    }
    a_panic_is_reachable()
}
