//! Whatever parses writes back the same, and no frame disturbs a link in the peer table.
#![no_main]

use fa_kyber::Instant;
use fa_kyber::discovery::{Arp, Mac, PeerState, PeerTable, Station};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [us, friend] =
        [1, 2].map(|last| Station::new(Mac::new([2, 0, 0, 0, 0, last]), [10, 0, 0, last].into()));
    let mut table = PeerTable::<3>::new(us);
    table.linked(Instant::from_millis(0), friend);
    for (frame, index) in data.chunks(46).zip(0..) {
        let Ok(arp) = Arp::parse(frame) else { continue };
        assert_eq!(Arp::parse(&arp.to_frame()), Ok(arp));
        assert!(arp.reply(us).is_none_or(|reply| reply.sender() == us));

        let now = Instant::from_millis(index * 20_000);
        table.hint(now, arp.sender());
        while let Some(peer) = table.poll_dial(now) {
            assert!(us.mac() < peer.mac() && peer.mac() != friend.mac());
            assert!(peer.ip() != us.ip() && peer.ip() != friend.ip());
        }
        assert!(table.next_deadline().is_none_or(|deadline| deadline > now));
        let linked = table.peers().filter(|peer| peer.1 == PeerState::Linked);
        assert!(linked.map(|peer| peer.0).eq([friend]));
    }
});
