-- Version 1 of the gateway's store, for SQLite and PostgreSQL alike. Times are Unix milliseconds on
-- the database's clock. Ids and flows are 64 bits wide, and are stored as signed numbers.

-- One row. Every transaction that writes locks it first, so `seq` numbers are in order of commit.
CREATE TABLE store (
    version BIGINT NOT NULL,
    id TEXT NOT NULL,
    next_seq BIGINT NOT NULL DEFAULT 1,
    -- The number of rows in `downlinks`.
    waiting BIGINT NOT NULL DEFAULT 0,
    -- Raised by new mail, a purge or a new list, which tells the other gateways to look.
    changes BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE gateways (
    name TEXT PRIMARY KEY,
    -- The MQTT prefix, or `udp`. Gateways take over only from those of the same service.
    service TEXT NOT NULL,
    -- Grows with each start under this name.
    run BIGINT NOT NULL,
    -- The last transaction of this run, by which it learns whether an unanswered COMMIT took effect.
    batch BIGINT NOT NULL,
    -- Zero once another gateway has adopted what this one left.
    seen_at BIGINT NOT NULL,
    holds_lease BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE devices (
    id BIGINT PRIMARY KEY,
    -- Drawn for each session. A change that was made under another number is not committed.
    owner BIGINT NOT NULL DEFAULT 0,
    gateway TEXT NOT NULL DEFAULT '',
    up BIGINT NOT NULL DEFAULT 0,
    seen_at BIGINT NOT NULL DEFAULT 0,
    -- The serial of its credential, or -1.
    serial BIGINT NOT NULL DEFAULT -1,
    -- What has been taken of its messages. A flow of zero is none.
    mark_flow BIGINT NOT NULL DEFAULT 0,
    mark_since BIGINT NOT NULL DEFAULT 0,
    mark_next BIGINT NOT NULL DEFAULT 0,
    -- The last name that was given to one of its downlinks.
    last_flow BIGINT NOT NULL DEFAULT 0,
    last_number BIGINT NOT NULL DEFAULT 0,
    -- `store.changes` when its mailbox was last purged.
    purged BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX devices_by_purge ON devices (purged);

CREATE TABLE downlinks (
    seq BIGINT PRIMARY KEY,
    device BIGINT NOT NULL,
    service TEXT NOT NULL,
    -- Zero once it has been purged.
    expires_at BIGINT NOT NULL,
    -- Its name, which is committed before any of it is sent.
    flow BIGINT NOT NULL DEFAULT 0,
    number BIGINT NOT NULL DEFAULT 0,
    correlation BLOB NOT NULL,
    data BLOB NOT NULL
);
-- With the expiry in it, a mailbox is counted without reading its rows.
CREATE INDEX downlinks_by_device ON downlinks (device, seq, expires_at);
CREATE INDEX downlinks_by_expiry ON downlinks (expires_at);

-- The downlinks that their sender may repeat, because it may not have had our acknowledgement.
CREATE TABLE receipts (
    service TEXT NOT NULL,
    packet BIGINT NOT NULL,
    hash BIGINT NOT NULL,
    stored_at BIGINT NOT NULL,
    PRIMARY KEY (service, packet)
);

-- What the service has yet to take, and the gateway that is to hand it over.
CREATE TABLE outgoing (
    seq BIGINT PRIMARY KEY,
    gateway TEXT NOT NULL,
    device BIGINT NOT NULL,
    topic BIGINT NOT NULL,
    name TEXT NOT NULL,
    correlation BLOB NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX outgoing_by_device ON outgoing (device, seq);

CREATE TABLE revocations (
    issuer TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    -- `store.changes` when it was stored.
    changed BIGINT NOT NULL,
    list BLOB NOT NULL
);
