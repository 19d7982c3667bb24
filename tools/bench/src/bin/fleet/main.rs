//! The `fleet` figures. `docs/guides/fleet.md` gives the method.
//!
//! With the argument `reconnect`, it stops after the gateway's restart.

mod costs;
mod crowd;
mod fleet;
mod gateway;
mod loopback;

use bench::Figures;

fn main() {
    let mut figures = Figures::default();
    eprintln!("enrolling 10,000 devices");
    let fleet = fleet::Fleet::enrol(10_000);
    let system_calls = loopback::system_call_cost();
    figures.set("socket_ns_per_datagram", system_calls.as_nanos() as f64);

    eprintln!("reconnecting them on the virtual network");
    let mut large = crowd::reconnect(&fleet, system_calls, &mut figures);
    if std::env::args().any(|argument| argument == "reconnect") {
        return figures.print();
    }
    eprintln!("timing records and forgeries");
    costs::records(&fleet, &mut large, &mut figures);
    drop(large);
    costs::forgeries(&fleet, &mut figures);
    eprintln!("flooding live links");
    crowd::flood(&fleet, system_calls, &mut figures);
    eprintln!("connecting 1,000 devices over loopback");
    loopback::reconnect(&fleet, 1000, &mut figures);
    figures.print();
}
