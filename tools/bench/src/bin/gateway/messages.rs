//! Messages through SQLite, to and from mosquitto.

use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use bench::{Figures, median};
use hybrid_kem::adapter::Polled;
use hybrid_kem::messages::Event;
use tokio::task::JoinSet;

use crate::devices::{Device, Enrolment, id, runtime};
use crate::site::{Gateway, broker};

const DEVICES: usize = 100;
const ROUNDS: usize = 5;
const MESSAGES: usize = 1000 * DEVICES;
const READING: [u8; 64] = [0x5a; 64];
/// The Receive Maximum that mosquitto states by default, which binds every MQTT 5 client.
const WINDOW: usize = 20;
const BURST: usize = MESSAGES / 10;

/// The least that an MQTT 5 client can do to publish at QoS 1: full windows, each in one write.
fn publish(broker: SocketAddr, leaf: &str, count: usize) {
    let mut stream = TcpStream::connect(broker).unwrap();
    stream.set_nodelay(true).unwrap();
    let mut reader = BufReader::new(stream.try_clone().unwrap());
    let read = |reader: &mut BufReader<_>, kind: u8| {
        let mut packet = [0; 128];
        reader.read_exact(&mut packet[..2]).unwrap();
        let (head, rest) = packet.split_at_mut(2);
        reader.read_exact(&mut rest[..head[1].into()]).unwrap();
        assert_eq!(head[0], kind);
    };
    stream
        .write_all(b"\x10\x0d\0\x04MQTT\x05\x02\0\0\0\0\0")
        .unwrap();
    read(&mut reader, 0x20);
    let topics = Vec::from_iter((0..DEVICES).map(|n| format!("pqlink/{}/{leaf}", id(n))));
    let (mut sent, mut acknowledged) = (0, 0);
    while acknowledged < count {
        let mut packets = Vec::new();
        while sent < count.min(acknowledged + WINDOW) {
            let (topic, id) = (
                topics[sent % DEVICES].as_bytes(),
                (sent % 60_000 + 1) as u16,
            );
            let head = [
                0x32,
                (topic.len() + READING.len() + 5) as u8,
                0,
                topic.len() as u8,
            ];
            packets.extend([&head, topic, &id.to_be_bytes(), &[0], &READING].concat());
            sent += 1;
        }
        stream.write_all(&packets).unwrap();
        loop {
            read(&mut reader, 0x40);
            acknowledged += 1;
            if reader.buffer().is_empty() {
                break;
            }
        }
    }
}

async fn send_readings(mut device: Device) -> Device {
    for _ in 0..MESSAGES / DEVICES {
        device.driver.layer_mut().send(&READING).unwrap();
    }
    while device.driver.layer().status().unsettled > 0 {
        device.poll().await;
    }
    device
}

pub fn against_the_broker(figures: &mut Figures) {
    let (enrolment, (_broker, address), runtime) = (Enrolment::new(), broker(), runtime());
    let gateway = Gateway::start(&enrolment, &format!("mqtt.broker = '{address}'"));
    let mut devices = runtime.block_on(enrolment.connect(DEVICES, gateway.address));
    let (mut ratios, mut rates) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        let start = Instant::now();
        devices = runtime.block_on(async {
            JoinSet::from_iter(devices.into_iter().map(send_readings))
                .join_all()
                .await
        });
        gateway.wait_until("handed_over_total", (round * MESSAGES) as u64);
        let (ours, start) = (start.elapsed().as_secs_f64(), Instant::now());
        publish(address, "uplink", MESSAGES);
        ratios.push(start.elapsed().as_secs_f64() / ours);
        rates.push(MESSAGES as f64 / ours);
    }
    figures.set("messages_vs_broker", median(ratios));
    figures.set("messages_per_s", median(rates).round());
}

async fn take_mail(mut device: Device, mut count: usize) -> Device {
    while count > 0 {
        if let Polled::Layer(_, Event::Readable(_)) = device.poll().await {
            count -= std::iter::from_fn(|| device.driver.layer_mut().take().map(drop)).count();
        }
    }
    // The gateway asks again if the last acknowledgement is lost, which loopback does not do.
    device.driver.flush().await;
    device
}

/// Mail is published for absent devices, which then come and take it.
pub fn tenfold_mail(figures: &mut Figures) {
    let enrolment = Enrolment::new();
    let keys = enrolment.keys(DEVICES);
    let [little, much] = [MESSAGES / 10, MESSAGES].map(|count| {
        let (_broker, address) = broker();
        let gateway = Gateway::start(&enrolment, &format!("mqtt.broker = '{address}'"));
        let start = Instant::now();
        // mosquitto does not slow a publisher, and drops what its queue for the gateway cannot hold.
        for posted in (BURST..=count).step_by(BURST) {
            publish(address, "downlink", BURST);
            gateway.wait_until("mail_waiting", posted as u64);
        }
        runtime().block_on(async {
            let devices = keys.iter().enumerate();
            let devices =
                devices.map(|(n, keys)| enrolment.device(n, keys.clone(), gateway.address));
            JoinSet::from_iter(devices.map(|it| take_mail(it, count / DEVICES)))
                .join_all()
                .await;
        });
        gateway.wait_until("results_total{outcome=\"delivered\"}", count as u64);
        start.elapsed().as_secs_f64()
    });
    figures.set("mail_100k_s", much);
    figures.set("tenfold_mail_ratio", much / little);
}
