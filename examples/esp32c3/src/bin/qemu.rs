//! The application on QEMU, with a UART in place of Wi-Fi and a reset in place of deep sleep.

#![no_std]
#![no_main]

use core::pin::pin;
use core::time::Duration;

use emulator::{HostNoise, Partition, Slots, Uart, Uptime, report};
use esp32c3_sensor::{Board, Memory, Next, Note};
use hybrid_kem::adapter::{Clock, Transport, stream::Framed};
use hybrid_kem::{Address, NodeId, OVERHEAD, Retained};
use hybrid_kem_device::{Error, Event, Incoming, Mapped, Sleep};
use static_cell::{ConstStaticCell, StaticCell};
use trng_pool::{Claim, LeanPool, Pool, Source, remote};

type Device = esp32c3_sensor::Device<Mapped<Partition>, Slots>;
type HostPool = LeanPool<Source<HostNoise>>;

/// In place of a MAC address.
const ID: NodeId = NodeId::new([0, 0, 0, 0, 0, 0, 0, 1]);
const READING: &[u8; 32] = b"sensor=emulated celsius=+021.50\n";
const SLEEP: Duration = Duration::from_millis(500);

static POOL: ConstStaticCell<HostPool> =
    ConstStaticCell::new(Pool::new_lean(Source::new(HostNoise, Claim::FULL_ENTROPY)));
static DEVICE: StaticCell<Device> = StaticCell::new();

struct Emulated;

impl Board for Emulated {
    /// More than any one wake carries, so that a short run rotates only if the policy outlives sleep.
    const POLICY: fa_kyber::Config = fa_kyber::Config::BATTERY_SENSOR.with_fixed_volume(1000);

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::Incoming(Incoming::Outcome(outcome)) => report(outcome.name(), b""),
            Note::Incoming(Incoming::Message(data) | Incoming::Data(data)) => {
                report("received", data)
            }
            Note::Incoming(Incoming::Link(event)) => emulator::report_event(event),
            Note::Incoming(Incoming::Upkeep(Event::CredentialRenewed(_))) => report("renewed", b""),
            Note::Incoming(Incoming::Upkeep(Event::UpdateInstalled(_))) => report("installed", b""),
            Note::Incoming(_) => report("upkeep", b""),
            Note::Refill(remote::Event::Refilled) => report("refilled", b""),
            Note::Refill(_) => report("not-refilled", b""),
            Note::Failed(why) => fail(why),
        }
    }
}

fn fail(why: Error) -> ! {
    emulator::fail(why.name())
}

emulator::entry!(main);

fn main() -> ! {
    emulator::report_image();
    let retained_len = Retained::LEN + Retained::POLICY_LEN + esp32c3_sensor::RETAINED_LEN;
    emulator::report_number("retained-ram", retained_len as u32);
    let pool = POOL.take();
    pool.reseed().unwrap_or_else(|_| fail(Error::Random));
    let (retained, more, slept) = emulator::take_all_retained();
    let memory = esp32c3_sensor::MEMORY.take();
    if slept.is_none() {
        boot(memory, pool);
    }
    report("seeded", b"");
    let more = &mut more[..esp32c3_sensor::RETAINED_LEN];
    let device = set_up(memory, Sleep { retained, more }).unwrap_or_else(|why| fail(why));
    let resumed = device.wake(Uptime.now(), slept);
    match resumed.unwrap_or_else(|why| fail(why)).session {
        Ok(()) => report("resumed", b""),
        Err(why) => report("cold", why.name().as_bytes()),
    }
    match device.send(READING) {
        Ok(()) => report("sent", READING),
        Err(_) => report("not-queued", b""),
    }
    if deliver(device, pool) == Next::Reset {
        report("resetting", b"");
        emulator::deep_sleep(Duration::ZERO)
    } else if slept.is_none() {
        send_plain_record(device);
    }
    device.sleep(Uptime.now()).unwrap_or_else(|why| fail(why));
    report("suspended", b"");
    emulator::deep_sleep(SLEEP)
}

// None of these four is inlined, so that each takes its stack only while it runs.

#[inline(never)]
fn boot(memory: &mut Memory, pool: &mut HostPool) {
    let (mut store, line) = (
        emulator::store().unwrap_or_else(|why| fail(why)),
        Framed::new(Uart::default()),
    );
    let booted = emulator::block_on(pin!(esp32c3_sensor::boot(
        memory, &mut store, ID, line, pool
    )));
    booted.unwrap_or_else(|why| fail(why));
}

#[inline(never)]
fn set_up(memory: &'static mut Memory, sleep: Sleep) -> Result<&'static mut Device, Error> {
    let slots = Slots::boot();
    // No image is really started: this program goes on as the version in the image's first byte.
    let version = slots.image().map_or(1, |image| image[0].into());
    let parts = (emulator::store()?, slots, sleep);
    let device = esp32c3_sensor::device::<Emulated, _, _>(memory, parts, &[], version)?;
    Ok(DEVICE.init(device))
}

#[inline(never)]
fn deliver(device: &mut Device, pool: &mut HostPool) -> Next {
    let (board, line) = (&mut Emulated, Watched(Framed::new(Uart::default()), false));
    emulator::block_on(pin!(esp32c3_sensor::deliver(
        board, device, line, Uptime, pool
    )))
}

/// For the figure of the cipher alone, which is that of one plain record.
#[inline(never)]
fn send_plain_record(device: &mut Device) {
    let (mut line, mut record) = (Framed::new(Uart::default()), [0; READING.len() + OVERHEAD]);
    report("sampled", b"");
    if device
        .link_mut()
        .seal(Uptime.now(), READING, &mut record)
        .is_ok()
    {
        _ = emulator::block_on(pin!(line.send(Address::None, &record)));
        report("sent", READING);
    }
}

/// Reports a wake's first datagram, for the figure of waking.
struct Watched<T>(T, bool);

impl<T: Transport> Transport for Watched<T> {
    type Error = T::Error;

    fn send(&mut self, to: Address, datagram: &[u8]) -> impl Future<Output = Result<(), T::Error>> {
        if !core::mem::replace(&mut self.1, true) {
            report("sealed", b"");
        }
        self.0.send(to, datagram)
    }

    fn receive(
        &mut self,
        buffer: &mut [u8],
    ) -> impl Future<Output = Result<(Address, usize), T::Error>> {
        self.0.receive(buffer)
    }

    fn drain(&mut self) -> impl Future<Output = ()> {
        self.0.drain()
    }
}
