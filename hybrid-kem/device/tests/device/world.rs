//! A device, its flash and its gateway, joined by a lossy path in virtual time.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use embassy_boot::{BootLoader, BootLoaderConfig};
use hybrid_kem::adapter::{Clock, Transport};
use hybrid_kem::{Address, Instant, Kem, Retained};
use hybrid_kem_device::{
    Device, EmbassyBoot, Error, Event, Firmware, FleetSensor, Incoming, Mapped, Memory, Settings,
    Sleep, Store,
};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::chip::{ACTIVE, Chip, DFU, Partition, STATE, STORE};
use crate::fleet::{GATEWAY, PRODUCT, bundle, image};
use crate::gateway::Gateway;

pub(crate) const KEY_SEED: [u8; 64] = [5; 64];
type Sensor = Device<FleetSensor, Mapped<Partition>, EmbassyBoot<Partition, Partition>>;

/// A chip with version 1 in its active partition and nothing in its store.
pub(crate) fn blank() -> Vec<u8> {
    [vec![0xff; ACTIVE.start], image(1, true, 1000)].concat()
}

pub(crate) static PROVISIONED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (chip, provider) = (Chip::new(&blank(), 0), &mut FleetSensor::default());
    let mut store = open(&chip).unwrap();
    store.set_key(provider, Kem::MlKem512, &KEY_SEED).unwrap();
    store
        .provision(provider, &bundle(store.public_key().unwrap().1))
        .unwrap();
    chip.read(0..ACTIVE.end)
});

pub(crate) fn open(chip: &Rc<Chip>) -> Result<Store<Mapped<Partition>>, Error> {
    // SAFETY: the partition keeps the memory alive, and a test has one store on it at a time.
    Store::open(unsafe { Mapped::new(Partition(chip.clone(), STORE), chip.address()) }?)
}

/// The gateway and the path to it. Time passes while the device waits for a datagram.
pub(crate) struct Path {
    now: Cell<Instant>,
    gateway: RefCell<Gateway>,
    downlink: RefCell<VecDeque<Vec<u8>>>,
    rng: RefCell<ChaCha8Rng>,
    pub(crate) loss_percent: Cell<u32>,
    /// All that either side has sent.
    pub(crate) bytes: Cell<usize>,
    /// Whether the firmware that is running can use its network.
    works: Cell<bool>,
    quiet: Cell<u32>,
}

impl Path {
    fn passes(&self, datagram: &[u8]) -> bool {
        self.bytes.update(|bytes| bytes + datagram.len());
        self.quiet.set(0);
        self.rng.borrow_mut().next_u32() % 100 >= self.loss_percent.get() && self.works.get()
    }

    fn tick(&self) {
        self.quiet.update(|ticks| ticks + 1);
        self.now.update(|now| {
            now + Duration::from_millis(if self.quiet.get() > 100 { 500 } else { 10 })
        });
        while let Some(datagram) = self.gateway.borrow_mut().transmit(self.now.get()) {
            self.downlink
                .borrow_mut()
                .extend(self.passes(&datagram).then_some(datagram));
        }
    }
}

impl Transport for &Path {
    type Error = Infallible;

    async fn send(&mut self, _: Address, datagram: &[u8]) -> Result<(), Infallible> {
        if self.passes(datagram) {
            self.gateway
                .borrow_mut()
                .receive(self.now.get(), datagram.into());
        }
        Ok(())
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> Result<(Address, usize), Infallible> {
        poll_fn(|_| {
            let Some(datagram) = self.downlink.borrow_mut().pop_front() else {
                self.tick();
                return Poll::Pending;
            };
            buffer[..datagram.len()].copy_from_slice(&datagram);
            Poll::Ready(Ok((Address::Other(0), datagram.len())))
        })
        .await
    }
}

impl Clock for &Path {
    fn now(&self) -> Instant {
        self.now.get()
    }

    async fn wait_until(&self, deadline: Instant) {
        poll_fn(|_| {
            if self.now.get() >= deadline {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

pub(crate) struct World {
    pub(crate) chip: Rc<Chip>,
    pub(crate) path: Rc<Path>,
    device: Option<Sensor>,
    rng: ChaCha8Rng,
    pub(crate) has_outbox: bool,
    pub(crate) events: Vec<Event>,
    pub(crate) commands: Vec<Vec<u8>>,
    pub(crate) is_idle: bool,
    listens: bool,
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        Self::on(Chip::new(&PROVISIONED, seed), seed)
    }

    pub(crate) fn on(chip: Rc<Chip>, seed: u64) -> Self {
        let path = Path {
            now: Instant::ZERO.into(),
            gateway: Gateway::new(&[1], seed).into(),
            downlink: RefCell::default(),
            rng: ChaCha8Rng::seed_from_u64(seed).into(),
            loss_percent: 0.into(),
            bytes: 0.into(),
            works: true.into(),
            quiet: 0.into(),
        };
        Self {
            chip,
            path: path.into(),
            device: None,
            rng: ChaCha8Rng::seed_from_u64(seed + (1 << 32)),
            has_outbox: false,
            events: Vec::new(),
            commands: Vec::new(),
            is_idle: false,
            listens: false,
        }
    }

    pub(crate) fn gateway(&self) -> RefMut<'_, Gateway> {
        self.path.gateway.borrow_mut()
    }

    pub(crate) fn now(&self) -> Instant {
        self.path.now.get()
    }

    /// The version in the active partition.
    pub(crate) fn version(&self) -> u8 {
        self.chip.read(ACTIVE.start..ACTIVE.start + 1)[0]
    }

    pub(crate) fn public_key(&self) -> Vec<u8> {
        open(&self.chip).unwrap().public_key().unwrap().1.into()
    }

    /// Cuts the power, or resets the device. It boots again when it is next run.
    pub(crate) fn reset(&mut self) {
        (self.device, self.is_idle) = (None, false);
    }

    pub(crate) fn boot(&mut self) -> Result<Sensor, Error> {
        let part = |range| Partition(self.chip.clone(), range);
        let partitions = BootLoaderConfig {
            active: part(ACTIVE),
            dfu: part(DFU),
            state: part(STATE),
        };
        BootLoader::new(partitions)
            .prepare_boot(&mut [0; 2048])
            .map_err(|_| Error::Flash)?;
        self.path.works.set(self.chip.read(ACTIVE)[1] == 1);
        let firmware = Firmware::new(PRODUCT, self.version().into());
        let mut settings = Settings::new(GATEWAY, &[Address::Other(0)], firmware);
        if self.has_outbox {
            settings = settings.with_outbox_in_flash();
        }
        let sleep = Sleep {
            retained: Retained::new(Box::leak(Box::new([0; _]))),
            more: vec![0; Memory::<FleetSensor>::RETAINED_LEN].leak(),
        };
        let memory = Box::leak(Box::new(Memory::<FleetSensor>::sensor()));
        let bootloader = EmbassyBoot::new(part(DFU), part(STATE), ACTIVE.len() as u32);
        let mut device = Device::new(memory, open(&self.chip)?, bootloader, sleep, settings)?;
        device.wake(self.now(), None)?;
        Ok(device)
    }

    /// The device, after as many boots as power cuts take. No boot fails for another reason.
    pub(crate) fn device(&mut self) -> &mut Sensor {
        while self.chip.is_dead() || self.device.is_none() {
            if self.chip.is_dead() {
                self.chip.cut_at.set(u32::MAX);
            }
            self.reset();
            let booted = self.boot();
            self.device = (!self.chip.is_dead()).then(|| booted.unwrap());
        }
        self.device.as_mut().unwrap()
    }

    pub(crate) fn sleep(&mut self, span: Duration) {
        let now = self.now();
        self.device().sleep(now).unwrap();
        self.path.now.set(now + span);
        self.path.tick();
        self.path.downlink.borrow_mut().clear();
        let now = self.now();
        assert!(self.device().wake(now, Some(span)).unwrap().messages);
        self.is_idle = false;
    }

    /// Runs the device until it has something to report, or for a second.
    pub(crate) fn step(&mut self) {
        self.device();
        let (path, device) = (&*self.path, self.device.as_mut().unwrap());
        let (mut online, end) = (device.on(path, path), path.now() + Duration::from_secs(1));
        let (listens, rng) = (std::mem::take(&mut self.listens), &mut self.rng);
        let online = &mut online;
        let mut next = Box::pin(async move {
            match listens {
                true => online.next(rng).await.map(Some),
                false => online.next_until_idle(rng).await,
            }
        });
        let incoming = loop {
            match next.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(incoming) => break incoming,
                Poll::Pending if path.now() >= end => break Ok(Some(Incoming::Busy)),
                Poll::Pending => {}
            }
        };
        self.is_idle = matches!(incoming, Ok(None));
        let mut resets = false;
        match incoming {
            // What a device does after its power has failed does not count.
            _ if self.chip.is_dead() => {}
            Ok(Some(Incoming::Message(command))) => {
                self.commands.push(command.into());
                resets = command == b"reboot";
            }
            Ok(Some(Incoming::UpdateReady)) => resets = true,
            Ok(Some(Incoming::Upkeep(event))) => self.events.push(event),
            Ok(Some(_)) => {}
            Ok(None) => {
                // An idle device that stays awake still listens.
                path.tick();
                self.listens = !path.downlink.borrow().is_empty();
                self.is_idle = !self.listens;
            }
            Err(error) => panic!("{error}"),
        }
        drop(next);
        if resets {
            self.reset();
        }
    }

    /// Returns whether `done` came to hold within `limit`.
    pub(crate) fn run_for(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now() + limit;
        while !done(self) && self.now() < end {
            self.step();
        }
        done(self)
    }

    #[track_caller]
    pub(crate) fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let limit = Duration::from_secs(3600);
        assert!(
            self.run_for(limit, done),
            "cut at {}: {:?}",
            self.chip.operations.get(),
            self.events
        );
    }

    /// Runs until the link is up, and neither side has anything more to say.
    #[track_caller]
    pub(crate) fn settle(&mut self) {
        self.is_idle = false;
        self.run_until(|it| {
            let gateway = it.gateway();
            it.is_idle && gateway.serial().is_some() && gateway.unsettled() == 0
        });
    }
}
