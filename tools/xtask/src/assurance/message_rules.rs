//! The message layer's rules, for `rules` to break.

use super::rules::Break;

const NOT_TAKEN: &str = "a message is delivered but not taken";
const SPLICED: &str = "a message is spliced";
const STUCK: &str = "a message never gets its outcome";

pub(super) const BREAKS: &[Break] = &[
    Break {
        name: "a receiver acknowledges what has only been read",
        file: "messages/inbox.rs",
        from: "[self.mark, credit]",
        to: "[self.next, credit]",
        search: "messages::tests::search::short",
        counterexample: NOT_TAKEN,
    },
    Break {
        name: "a receiver takes late data of an earlier generation",
        file: "messages/inbox.rs",
        from: "record <= self.generation",
        to: "false",
        search: "messages::tests::search::long_short",
        counterexample: SPLICED,
    },
    Break {
        name: "a sender takes a late mark of an earlier flow",
        file: "messages/outbox.rs",
        from: "record < self.opened_by",
        to: "false",
        search: "messages::tests::search::long_short",
        counterexample: NOT_TAKEN,
    },
    Break {
        name: "a restored sender goes on numbering its old flow",
        file: "messages/outbox.rs",
        from: "self.set_flow(name.flow, name.number, false)",
        to: "self.set_flow(name.flow, name.number, true)",
        search: "messages::tests::search::long_three",
        counterexample: "two messages have one name",
    },
    Break {
        name: "a restored sender takes a later mark for a delivery",
        file: "messages/outbox.rs",
        from: "self.settle_below(place.since, State::EXPIRED_SENT)",
        to: "()",
        search: "messages::tests::search::declined",
        counterexample: NOT_TAKEN,
    },
    Break {
        name: "a receiver does not skip to the floor",
        file: "messages/inbox.rs",
        from: "floor > self.next",
        to: "false",
        search: "messages::tests::search::declined",
        counterexample: STUCK,
    },
    Break {
        name: "a sender does not ask again for a mark",
        file: "messages/outbox.rs",
        from: "self.awaits() && !busy",
        to: "false",
        search: "messages::tests::search::long_one",
        counterexample: STUCK,
    },
    Break {
        name: "a sleeper drops unread bytes without saying so",
        file: "messages/inbox.rs",
        from: "self.broken || self.unread() > 0",
        to: "self.broken",
        search: "messages::tests::search::short",
        counterexample: STUCK,
    },
];
