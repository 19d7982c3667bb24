//! Publishes one reading to an MQTT broker over post-quantum TLS, as firmware would: the TLS client
//! and the MQTT client use no heap, and only the socket is the host's.
//!
//!     cargo run -p host-examples --example mqtt -- localhost:8883 ca.pem

use std::error::Error;
use std::time::SystemTime;

use embedded_io_adapters::tokio_1::FromTokio;
use hybrid_kem_tls::provider::{Algorithms, AnyCipher, MlDsa44, MlKem768, X25519};
use hybrid_kem_tls::tls::{self, asynch::Stream};
use hybrid_kem_tls::{Calendar, Config, ServerName};
use rust_mqtt::buffer::BumpBuffer;
use rust_mqtt::client::event::Event;
use rust_mqtt::client::options::{
    ConnectOptions, DisconnectOptions, PublicationOptions, TopicReference,
};
use rust_mqtt::types::{MqttString, TopicName};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let Ok([_, address, ca]) = <[String; 3]>::try_from(Vec::from_iter(std::env::args())) else {
        return Err("usage: mqtt HOST:PORT CA.pem".into());
    };
    let (host, _) = address.rsplit_once(':').ok_or("the address has no port")?;
    let root = pem::parse(std::fs::read(ca)?)?;
    let (anchors, today) = (
        [root.contents()],
        SystemTime::UNIX_EPOCH.elapsed()?.as_secs(),
    );
    let config = Config::chain(ServerName::new(host)?, &anchors, Calendar::UnixTime(today))?;

    // Mosquitto keeps to the record size that the client asks for, so these are all the buffers.
    let (mut handshake, mut record, mut out) = ([0; 4352], [0; 2100], [0; 512]);
    let algorithms = Algorithms::new(MlKem768, X25519, AnyCipher, MlDsa44);
    let client = tls::Client::new(
        algorithms,
        config,
        &mut handshake,
        &mut record,
        &mut getrandom::SysRng,
    )?;
    let socket = FromTokio::new(tokio::net::TcpStream::connect(&address).await?);
    let mut stream = Stream::new(client, socket, &mut out);
    stream.handshake().await.map_err(|why| why.to_string())?;
    if let Some(session) = stream.client().session() {
        println!("up under {} and {}", session.group, session.cipher);
    }

    publish(&mut stream, "sensors/1/celsius", "21.5").await?;
    println!("published");
    // The broker may already have hung up, as MQTT allows after DISCONNECT.
    _ = stream.close().await;
    Ok(())
}

/// Returns once the broker has acknowledged the message.
async fn publish(
    stream: impl rust_mqtt::io::Transport,
    topic: &str,
    payload: &str,
) -> Result<(), String> {
    fn words(error: impl std::fmt::Debug) -> String {
        format!("MQTT: {error:?}")
    }
    let mut memory = [0; 256];
    let mut buffer = BumpBuffer::new(&mut memory);
    let mut mqtt = rust_mqtt::client::Client::<_, _, 1, 1, 1, 1, 0, 0, 0>::new(&mut buffer);
    let options = ConnectOptions::new().clean_start();
    mqtt.connect(stream, &options, None).await.map_err(words)?;
    let topic = TopicName::new(MqttString::from_str(topic).map_err(words)?).ok_or("a bad topic")?;
    let options = PublicationOptions::new(TopicReference::Name(topic))
        .at_least_once()
        .retain();
    mqtt.publish(&options, payload.into())
        .await
        .map_err(words)?;
    while !matches!(
        mqtt.poll().await.map_err(words)?,
        Event::PublishAcknowledged(_)
    ) {}
    mqtt.disconnect(&DisconnectOptions::new())
        .await
        .map(drop)
        .map_err(words)
}
