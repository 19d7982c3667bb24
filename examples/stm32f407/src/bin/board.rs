//! The application on the STM32F407 itself.

#![no_std]
#![no_main]

mod hardware;

use core::time::Duration;

use defmt::{error, info, warn};
use embassy_executor::Spawner;
use embassy_futures::join::join;
use embassy_net::udp::{PacketMetadata, UdpSocket};
use hardware::Thermometer;
use hybrid_kem::adapter::embassy::Uptime;
use hybrid_kem::messages::Outcome;
use stm32f407_sensor::{Board, MTU, Note};

impl Board for Thermometer {
    const PERIOD: Duration = Duration::from_secs(1);
    const POLICY: fa_kyber::Config = fa_kyber::Config::DEFAULT;

    fn sample(&mut self) -> i16 {
        self.read()
    }

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::Sent(_) | Note::Outcome(Outcome::Delivered) => {}
            Note::NotQueued(why) => warn!("a reading was left out: {}", why),
            Note::Outcome(outcome) => warn!("a reading was not delivered: {}", outcome),
            Note::Received(data) => info!("{} bytes from the gateway", data.len()),
            Note::Link(event) => info!("{}", event),
            Note::TransportFailed => warn!("a datagram was not sent"),
            Note::NoRandomness(why) => error!("no randomness: {}", why),
        }
    }
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    let mut board = hardware::start();

    // Room for a whole handshake message, which arrives as a burst of nine datagrams.
    let (mut rx_meta, mut rx) = ([PacketMetadata::EMPTY; 16], [0; 16 * MTU]);
    let (mut tx_meta, mut tx) = ([PacketMetadata::EMPTY; 4], [0; 4 * MTU]);
    let mut socket = UdpSocket::new(board.stack, &mut rx_meta, &mut rx, &mut tx_meta, &mut tx);
    defmt::unwrap!(socket.bind(0).ok());

    let link = defmt::unwrap!(stm32f407_sensor::link::<Thermometer>(
        hardware::gateway().into()
    ));
    let application = async {
        board.stack.wait_config_up().await;
        stm32f407_sensor::run(
            &mut board.thermometer,
            link,
            socket,
            Uptime,
            &mut board.pool,
        )
        .await;
    };
    join(board.background.run(), application).await;
}
