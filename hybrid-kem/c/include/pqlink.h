// pqlink: a post-quantum link with messages, an entropy pool and a rekey policy. See docs/guides/c.md.
//
// - Nothing allocates, blocks or keeps global state. Each object lives in bytes that you lend to
//   its init function. They need no alignment, and must stay put and untouched until you wipe it.
// - One thread at a time may use an object, and a callback may not call the library.
// - A pointer is valid for the length given, or is NULL, which draws PQLINK_ERR_ARGUMENT unless
//   the length is 0 or the text allows it. Arguments do not overlap unless the text allows it.
// - `now` is in milliseconds from any origin. A step back, as when a tick count wraps, counts as no time.
// - Later releases keep your source compiling, not your object files: build with the header that
//   came with the library. Structs gain fields at their ends, for which zero means "as before", so
//   start each from `{0}` or designated initializers. Sizes may grow, so use their names. New
//   suites, events, reasons and negative statuses may appear.
//
// Generated from hybrid-kem/c/src by `cargo xtask run c-header`. Do not edit.

#ifndef PQLINK_H
#define PQLINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Bytes enough for a device, in any build, beside its link and the application's two buffers.
#define PQLINK_DEVICE_SIZE 10240

// The retained RAM that a sleeping device needs, beside its session's and the size of its outbox.
#define PQLINK_DEVICE_RETAINED_SIZE 1024

// Every write to flash begins at a multiple of this and is a multiple of it long, and no byte is
// written twice between erasures.
#define PQLINK_WRITE_UNIT 32

// From a hardware callback: a tag is wrong, or a key is malformed. 0 is success, and any other number
// is a fault.
#define PQLINK_HARDWARE_REJECTED 1

// The most pieces that the `sha256` callback is given at once.
#define PQLINK_HASH_PARTS 8

// The bytes by which a KEM engine knows a private key: its seed, or the number of a slot.
#define PQLINK_KEM_HANDLE_SIZE 64

// ML-KEM-512: public keys of 800 bytes and ciphertexts of 768.
#define PQLINK_KEM_512 1

// ML-KEM-768: 1184 and 1088.
#define PQLINK_KEM_768 2

// ML-KEM-1024: 1568 and 1568.
#define PQLINK_KEM_1024 4

// Bytes enough for a key pair, in any build.
#define PQLINK_STATIC_KEY_SIZE 1680

// The bytes before a record's data.
#define PQLINK_HEADER_LEN 12

// What a record adds to its data.
#define PQLINK_OVERHEAD 28

// Ethernet, Wi-Fi or the internet: datagrams of 1,200 bytes, not paced.
#define PQLINK_MEDIUM_ETHERNET 0

// A path that is paid for by the byte, so that probes and rekeys are rarer.
#define PQLINK_MEDIUM_CELLULAR 1

// Bluetooth Low Energy, with 244-byte frames at 100 kbit/s.
#define PQLINK_MEDIUM_BLE 2

// LoRa at 125 kHz and a duty cycle of 1%, with LoRaWAN's frame sizes for Europe.
#define PQLINK_MEDIUM_LORA 3

// A serial line that carries COBS frames. `bit_rate` is its baud rate, and is required.
#define PQLINK_MEDIUM_SERIAL 4

// The most channels that one link can have.
#define PQLINK_MAX_CHANNELS 4

// Bytes enough for a link's message layer, on any target, beside its channels' buffers.
#define PQLINK_MESSAGES_SIZE 2048

// What a message takes in an outbox beside its own bytes.
#define PQLINK_OUTBOX_OVERHEAD 12

// The channel that `pqlink listen`, `connect` and `gateway` carry. Numbers 8 to 15 are yours too.
#define PQLINK_CHANNEL_APPLICATION 0

// Bytes enough for a policy, on any target.
#define PQLINK_POLICY_SIZE 512

// A gigabit node: 2 rotations an hour when calm, and 5 under attack. On a metered or slow medium, its
// keys last as much longer as the medium's do.
#define PQLINK_PRESET_DEFAULT 0

// A device on a battery: 12 rotations a day, and 24 under attack.
#define PQLINK_PRESET_BATTERY_SENSOR 1

// One of a gateway's many peers: a rotation an hour, and 4 under attack.
#define PQLINK_PRESET_GATEWAY 2

// No rotation is due.
#define PQLINK_REASON_NONE 0

// The key's age.
#define PQLINK_REASON_AGE 1

// The traffic under the key.
#define PQLINK_REASON_VOLUME 2

// Other traffic on the link.
#define PQLINK_REASON_CONGESTION 3

// Errors, replays, forgeries or a flood.
#define PQLINK_REASON_ANOMALY 4

// A call of pqlink_link_rekey.
#define PQLINK_REASON_APPLICATION 5

// The peer.
#define PQLINK_REASON_PEER 6

// The deadline when there is none.
#define PQLINK_NEVER UINT64_MAX

// Bytes enough for a pool, on any target.
#define PQLINK_POOL_SIZE 2048

// Raw one-bit samples, eight to a byte, the earliest highest. The claim is for each bit.
#define PQLINK_FORMAT_PACKED_MSB_FIRST 0

// One raw sample in the low `sample_bits` of each byte. The claim is for each sample.
#define PQLINK_FORMAT_SAMPLES 1

// The output of a chip's generator that whitens its noise. The claim is for each byte.
#define PQLINK_FORMAT_WHITENED 2

// From a noise callback: a fault that may clear, such as a clock error or an overflow.
#define PQLINK_NOISE_TRANSIENT -1

// From a noise callback: the source is dead. Any other negative number means the same.
#define PQLINK_NOISE_PERMANENT -2

// Bytes enough for a provisioner, on any target.
#define PQLINK_PROVISIONER_SIZE 1024

// Bytes enough for any reply of a provisioner.
#define PQLINK_PROVISIONER_REPLY_SIZE 1600

// A session came up, in place of any earlier one. Data can flow.
#define PQLINK_EVENT_UP 1

// Records now go out under new keys.
#define PQLINK_EVENT_REKEYED 2

// The peer has stopped answering. The session stays, and a node that dials does so beside it.
#define PQLINK_EVENT_UNANSWERED 3

// A handshake failed. A node that dials tries again.
#define PQLINK_EVENT_HANDSHAKE_FAILED 4

// A rekey failed. The current keys stay in use.
#define PQLINK_EVENT_REKEY_FAILED 5

// The session ended.
#define PQLINK_EVENT_DOWN 6

// The peer keeps replacing a session that is in use: two devices may share its id.
#define PQLINK_EVENT_DISPLACED 7

// The peer no longer has the session, so recent plain records may be lost. A dial follows.
#define PQLINK_EVENT_SESSION_LOST 8

// The largest datagram that is known to cross the path is now `value` bytes.
#define PQLINK_EVENT_PATH_MTU 9

// The message with this `channel` and `ticket` has ended with `outcome`. Its length is `value`.
#define PQLINK_EVENT_OUTCOME 10

// More has arrived on `channel`: take or read until PQLINK_NONE.
#define PQLINK_EVENT_READABLE 11

// The message that was begun on `channel` has room for its bytes from offset `value` on.
#define PQLINK_EVENT_WRITABLE 12

// The peer has given up on `value` messages on `channel`.
#define PQLINK_EVENT_GAP 13

// One node has started afresh, and the peer's messages on `channel` go on from number `value`. One
// that was read in part will not be finished.
#define PQLINK_EVENT_NEW_FLOW 14

// The peer no longer knows of messages on `channel` that it acknowledged.
#define PQLINK_EVENT_PEER_LOST_PLACE 15

// The peer takes only plain records, so the messages that were waiting are refused.
#define PQLINK_EVENT_PEER_LACKS_MESSAGES 16

// A device: reset now, so that the bootloader starts a new image, or the old one after a failed trial.
#define PQLINK_EVENT_UPDATE_READY 17

// A device: news of its lists, its credential, an update or its flash, for a log.
#define PQLINK_EVENT_UPKEEP 18

// The peer's application has taken the message.
#define PQLINK_OUTCOME_DELIVERED 1

// The peer will not take it. pqlink_link_explain says why.
#define PQLINK_OUTCOME_REFUSED 2

// It expired after some of it was sent, so the peer may have taken it.
#define PQLINK_OUTCOME_EXPIRED 3

// It expired before any of it was sent.
#define PQLINK_OUTCOME_UNSENT 4

// Bytes enough for a link in a build without features, on any target.
#define PQLINK_LINK_SIZE 6144

// Bytes enough for a link in any build.
#define PQLINK_LINK_SIZE_MAX 18432

// The bytes of retained RAM that hold a sleeping link's session.
#define PQLINK_RETAINED_SIZE 1024

// The bytes of retained RAM that hold a sleeping policy.
#define PQLINK_RETAINED_POLICY_SIZE 512

// As a sleep's length: no clock can tell, so the session is erased and the link starts cold.
#define PQLINK_SLEPT_UNKNOWN UINT64_MAX

// Rises whenever a struct or a size in this header changes.
#define PQLINK_ABI 2

// Bytes enough for a client, on any target and with any features. pqlink_tls_size is exact.
#define PQLINK_TLS_SIZE 12288

// The retained RAM that a DTLS session sleeps in.
#define PQLINK_TLS_RETAINED_SIZE 384

// From pqlink_tls_poll: a step was taken that the caller need not know of.
#define PQLINK_TLS_BUSY 0

// From pqlink_tls_poll: the server is authenticated, and data can be sealed.
#define PQLINK_TLS_CONNECTED 1

// From pqlink_tls_poll: authentic data has arrived.
#define PQLINK_TLS_DATA 2

// From pqlink_tls_poll: the server will send no more.
#define PQLINK_TLS_CLOSED 3

// The most anchors, and the most certificates of the client's.
#define PQLINK_TLS_MAX_CERTIFICATES 4

// A fleet device. It runs inside its link's functions, as that link's message layer.
typedef struct pqlink_device pqlink_device;

// This node's static key pair, for the pinned and fleet patterns.
typedef struct pqlink_static_key pqlink_static_key;

// A link to one peer. After pqlink_link_init and pqlink_link_configure, loop:
//
// 1. pqlink_link_work, pqlink_link_transmit and pqlink_link_event, each while it gives PQLINK_OK;
// 2. wait for a datagram to pqlink_link_receive, data to pqlink_messages_send or
//    pqlink_link_seal, or pqlink_link_deadline.
typedef struct pqlink_link pqlink_link;

// Decides when a key should be rotated. A link has its own; this one is for other channels.
typedef struct pqlink_policy pqlink_policy;

// Health-tested noise in, random bytes out (HMAC_DRBG on SHA-256).
typedef struct pqlink_pool pqlink_pool;

// The device's end of `pqlink provision --serial`. The line is trusted: whoever reaches an empty
// device first owns it.
typedef struct pqlink_provisioner pqlink_provisioner;

// A TLS or DTLS 1.3 client; only a library built with the `tls` feature has its functions. After
// pqlink_tls_init, loop:
//
// 1. pqlink_tls_poll, and then pqlink_tls_transmit, each while it gives PQLINK_OK. Transmit after
//    an error too, since that sends the alert;
// 2. wait for bytes to pqlink_tls_receive, data to pqlink_tls_seal, or pqlink_tls_deadline.
typedef struct pqlink_tls pqlink_tls;

// PQLINK_OK, PQLINK_NONE, or an error, which is negative.
typedef int32_t pqlink_status;

// When to rotate keys. All zeros is the default preset.
typedef struct pqlink_rotation {
  // A PQLINK_PRESET_ value.
  uint32_t preset;
  // The age at which a key is always rotated, or 0 for the preset's. On a link, half the hard key
  // age is the most.
  uint32_t max_age_ms;
  // Rotate after exactly this many bytes, or 0 for a threshold that follows the traffic.
  uint64_t fixed_volume;
} pqlink_rotation;

// What the path can carry. It sets the MTU, timers, pacing, probes and key ages, except those that
// pqlink_config sets itself. A number left at zero is the preset's. Declare the same at both ends.
typedef struct pqlink_medium {
  // The bits of datagrams that the node may send each second.
  uint32_t bit_rate;
  // The most bytes in one frame: at least 20. Under 64, use pqlink_link_split and pqlink_link_join.
  uint16_t frame_size;
  // The thousandths of the time for which the node may transmit.
  uint16_t duty_cycle;
  // A PQLINK_MEDIUM_ value.
  uint8_t preset;
  // For LoRa: 7 to 12 (9).
  uint8_t spreading_factor;
} pqlink_medium;

// A link's settings. A number left at zero takes its default, which is given here for Ethernet and
// otherwise follows from `medium`.
typedef struct pqlink_config {
  // This node's id: the 16 hex digits of `pqlink connect --id`.
  uint64_t id;
  // The peer's id.
  uint64_t peer_id;
  // Where to dial. An address is any number that you can send to, such as an IPv4 address above
  // a port. The link only compares it and hands it back.
  uint64_t peer_address;
  // When to rotate keys.
  struct pqlink_rotation rotation;
  // The shortest wait for a reply (500). Most other protocol times are multiples of it.
  uint32_t retry_ms;
  // Ask for a sign of life after this much silence (25,000 if this node dialled), or UINT32_MAX for
  // never. It is how a node that only listens learns that its peer has restarted.
  uint32_t idle_probe_ms;
  // A key in use is replaced at this age, even if `rotation` would keep it longer (unset).
  uint32_t soft_key_age_s;
  // A key ends the session at this age (4 hours). It is replaced by half of that.
  uint32_t hard_key_age_s;
  // A session ends at this age (24 hours): at least the hard key age.
  uint32_t session_age_s;
  // The largest datagram (1200): at least 64.
  uint16_t mtu;
  // This node dials the peer. Set this, `accept` or both.
  bool dial;
  // The peer may dial this node.
  bool accept;
  // No write-back cache stands before the retained RAM. See `flush`.
  bool retained_uncached;
  // What the path can carry.
  struct pqlink_medium medium;
  // Cleans the data cache for these bytes of retained RAM, and returns when they are written. Where
  // there may be a cache, the link sleeps only if this or `retained_uncached` is set.
  void (*flush)(const void *start, size_t len);
  // PQLINK_RETAINED_POLICY_SIZE bytes of retained RAM, with any contents, in which the policy sleeps
  // with the link. If NULL, a link that is made anew at each wake rotates by age alone.
  uint8_t *retained_policy;
} pqlink_config;

// The partition that holds a device's keys: two equal halves, each of whole pages and at least 20 KiB.
// Offsets count from its start, and a callback returns false if it has failed.
typedef struct pqlink_flash {
  // Where the partition can be read, which shows a change as soon as its callback has returned. For
  // flash that is not mapped, this is a copy in RAM that the callbacks keep up.
  const uint8_t *start;
  // Its size.
  size_t size;
  // Sets one of the halves to 0xFF.
  bool (*erase)(void *context, uint32_t at, size_t len);
  // Programs erased bytes.
  bool (*write)(void *context, uint32_t at, const uint8_t *bytes, size_t len);
  // Passed to both.
  void *context;
} pqlink_flash;

// The slot for the next image, and the bootloader that starts it. Leave it all zero if there is none.
// A callback returns false if it has failed, and must be safe to repeat after a power cut.
typedef struct pqlink_bootloader {
  // The longest image.
  uint32_t capacity;
  // The slot's unit of erasure: a power of two, and at least 128.
  uint32_t page_size;
  // Erases one page of the slot.
  bool (*erase)(void *context, uint32_t at, size_t len);
  // Programs erased bytes of the slot.
  bool (*write)(void *context, uint32_t at, const uint8_t *bytes, size_t len);
  // Reads the slot.
  bool (*read)(void *context, uint32_t at, uint8_t *bytes, size_t len);
  // The slot begins with a verified image of this length. Has the next reset start it, and the reset
  // after that go back to the present one unless it has been confirmed.
  bool (*activate)(void *context, uint32_t len);
  // Says whether an image has been activated, and since then neither confirmed nor rolled back.
  bool (*is_unconfirmed)(void *context, bool *answer);
  // Keeps the image that is running.
  bool (*confirm)(void *context);
  // The image that is running has failed, and a reset follows. NULL if that reset rolls it back.
  bool (*reject)(void *context);
  // Passed to all of them.
  void *context;
} pqlink_bootloader;

// What a device is, and its memory. The device keeps all that the pointers name.
typedef struct pqlink_device_config {
  // Its store, which has been provisioned.
  struct pqlink_flash flash;
  // Where updates go.
  struct pqlink_bootloader bootloader;
  // What `pqlink update sign` is given as `--product`.
  const char *product;
  // What it is given as `--version`, for this image.
  uint64_t version;
  // Keeps each message that you send until its outcome.
  uint8_t *outbox;
  // Its size.
  size_t outbox_size;
  // Holds the gateway's messages until you take them.
  uint8_t *inbox;
  // Its size.
  size_t inbox_size;
  // Retained RAM, or NULL if the device never sleeps. With it, every boot calls pqlink_link_resume.
  uint8_t *retained;
  // At least PQLINK_DEVICE_RETAINED_SIZE + `outbox_size`.
  size_t retained_size;
  // How long a new image has to bring the link up before it is rolled back (600).
  uint32_t trial_s;
  // pqlink_device_send keeps a message in flash until the gateway has it, and so through a power cut.
  bool outbox_in_flash;
  // The suite's cipher is AES-GCM, and not ChaCha20-Poly1305.
  bool aesgcm;
} pqlink_device_config;

// Some bytes.
typedef struct pqlink_bytes {
  // Where they start.
  const uint8_t *start;
  // Their number.
  size_t len;
} pqlink_bytes;

// A chip's engines. What is left NULL is done in software. A callback returns when its work is done,
// so it must bound its own wait. Its buffers have any alignment.
typedef struct pqlink_hardware {
  // Passed to each callback.
  void *context;
  // AES-256-GCM: encrypts `data` in place, and writes the tag. The key has 32 bytes, the nonce 12 and
  // the tag 16. With this and the next, every build has the aesgcm suites.
  int32_t (*aes_gcm_seal)(void *context,
                          const uint8_t *key,
                          const uint8_t *nonce,
                          struct pqlink_bytes aad,
                          uint8_t *data,
                          size_t len,
                          uint8_t *tag);
  // Decrypts `data` in place, and compares the tag in constant time. After any failure the library
  // erases `data`.
  int32_t (*aes_gcm_open)(void *context,
                          const uint8_t *key,
                          const uint8_t *nonce,
                          struct pqlink_bytes aad,
                          uint8_t *data,
                          size_t len,
                          const uint8_t *tag);
  // Writes the 32-byte SHA-256 hash of the parts, one after another. They may be empty, and may be
  // secret, since the link builds its HMAC on this.
  int32_t (*sha256)(void *context, const struct pqlink_bytes *parts, size_t count, uint8_t *digest);
  // The PQLINK_KEM_ values that the next three callbacks serve, ORed together. The build must have
  // those KEMs too, since they size its buffers.
  uint8_t kems;
  // FIPS 203, algorithm 16, from the 64 bytes `d | z`. It writes the public key and a handle.
  int32_t (*kem_generate)(void *context,
                          uint8_t kem,
                          const uint8_t *seed,
                          uint8_t *public_key,
                          uint8_t *handle);
  // Algorithm 17, with the 32 bytes `m`, after the key check of section 7.2. The secret has 32 bytes.
  int32_t (*kem_encapsulate)(void *context,
                             uint8_t kem,
                             const uint8_t *public_key,
                             const uint8_t *m,
                             uint8_t *ciphertext,
                             uint8_t *secret);
  // Algorithm 18, with its implicit rejection. The public key is the handle's own.
  int32_t (*kem_decapsulate)(void *context,
                             uint8_t kem,
                             const uint8_t *handle,
                             const uint8_t *public_key,
                             const uint8_t *ciphertext,
                             uint8_t *secret);
  // Erases the key behind a handle that `kem_generate` wrote. NULL if the handle is the key.
  void (*kem_forget)(void *context, const uint8_t *handle);
} pqlink_hardware;

// A datagram to send: the first `len` bytes of your buffer. After a failure, `len` is 0.
typedef struct pqlink_datagram {
  // The address that it goes to.
  uint64_t to;
  // Its length.
  size_t len;
} pqlink_datagram;

// What an interface counted since the previous report: differences, never running totals.
typedef struct pqlink_counts {
  // All its bytes, in both directions.
  uint64_t wire_bytes;
  // Frames with a bad checksum.
  uint32_t crc_errors;
  // Frames of an illegal length.
  uint32_t length_errors;
  // Records seen before. A link counts its own.
  uint32_t replays;
  // Records that failed authentication. A link counts its own.
  uint32_t bad_tags;
  // A counter was full, so that these mean "at least".
  bool saturated;
} pqlink_counts;

// One ordered channel each way. A message that is long, lost or unread holds up only its own.
typedef struct pqlink_channel {
  // Keeps each message that you send until its outcome. NULL if the channel only receives.
  uint8_t *outbox;
  // Its size.
  size_t outbox_size;
  // All that the peer can make this node hold. NULL if the channel only sends.
  uint8_t *inbox;
  // Its size. A whole message can be one byte shorter up to 128, and two up to 16 KiB.
  size_t inbox_size;
  // The longest message to accept, or 0 for what fits the inbox. A longer one is read in pieces.
  uint32_t limit;
  // The channel's number, below 16.
  uint8_t id;
} pqlink_channel;

// The memory of a link's messages. The link keeps all of it but the `channels` array itself.
typedef struct pqlink_messages_config {
  // From one to PQLINK_MAX_CHANNELS, with different numbers.
  const struct pqlink_channel *channels;
  // How many.
  size_t channel_count;
  // Retained RAM for the messages that wait through a sleep, or NULL if they fit beside the session:
  // about 240 bytes of outbox with one channel, and 45 fewer with each further one.
  uint8_t *retained;
  // Its size. The outboxes' sizes, 50 bytes, and 150 for each channel are always enough.
  size_t retained_size;
} pqlink_messages_config;

// A message or a piece of one, where it lies in the inbox until the next call on the link.
typedef struct pqlink_message {
  // Its bytes.
  const uint8_t *data;
  // How many. After a failure, 0.
  size_t len;
  // With `channel` and `number`, a name that no other message has.
  uint64_t flow;
  // Its place in the flow.
  uint32_t number;
  // Where in the message these bytes lie. Zero begins a message, even if the last is unfinished.
  uint32_t offset;
  // The length of the whole message.
  uint32_t total_len;
  // Its channel.
  uint8_t channel;
} pqlink_message;

// A noise source, and what is claimed for it.
typedef struct pqlink_noise {
  // Writes up to `len` bytes of samples, at most 128, and returns how many: 0 if none is ready.
  // It is asked 100,000 times before the pool gives up. NULL if you call pqlink_pool_feed.
  int32_t (*read)(void *context, uint8_t *samples, size_t len);
  // Passed to each callback.
  void *context;
  // The min-entropy, in thousandths of a bit. Take it from `pqlink entropy assess`.
  uint16_t millibits;
  // A PQLINK_FORMAT_ value.
  uint8_t format;
  // For PQLINK_FORMAT_SAMPLES: 1 to 8.
  uint8_t sample_bits;
  // Restarts the source after PQLINK_NOISE_TRANSIENT, or NULL.
  void (*restart)(void *context);
  // Halves the rate of sampling, when the samples hold less than the claim, and returns whether it
  // could. If it is NULL, such a source is shut out.
  bool (*slow_down)(void *context);
} pqlink_noise;

// A change in the link, or news of its messages. A field that the kind does not name is zero.
typedef struct pqlink_event {
  // A PQLINK_EVENT_ value. Ignore any other.
  uint32_t kind;
  // For PQLINK_EVENT_REKEYED, a PQLINK_REASON_ value.
  uint32_t reason;
  // What pqlink_messages_send or pqlink_messages_begin gave.
  uint32_t ticket;
  // A number, as the kind says.
  uint32_t value;
  // A channel's number.
  uint8_t channel;
  // A PQLINK_OUTCOME_ value.
  uint8_t outcome;
} pqlink_event;

// A link as it stands, with its counters since pqlink_link_init.
typedef struct pqlink_state {
  // Data records sealed.
  uint64_t records_sent;
  // Data records delivered.
  uint64_t records_received;
  // Datagrams dropped.
  uint32_t dropped;
  // Sessions that came up.
  uint32_t sessions;
  // Changes of key within sessions.
  uint32_t rekeys;
  // The most data in one record; 0 without a session.
  uint16_t max_data;
  // There is a session.
  bool up;
  // Nothing is under way, due or unacknowledged, so the node may sleep.
  bool idle;
  // The most data in a record that is known to cross the path; 0 without a session.
  uint16_t path_data;
  // The messages whose outcome has yet to be reported.
  uint32_t unsettled;
  // Each PQLINK_EVENT_DISPLACED.
  uint32_t displaced;
  // The round trip, or 0 if none has been measured.
  uint32_t round_trip_ms;
  // When the medium is free for pqlink_link_seal, or 0 if it is now.
  uint64_t ready_at;
} pqlink_state;

// A suite and its long-term keys. Set the fields that the suite does not use to zero.
//
// The link keeps `key`, `peer_key` and `credential` where they are, as in flash: they must stay
// valid and unchanged until it is wiped, or a later pqlink_link_configure gives PQLINK_OK. It copies
// the rest.
typedef struct pqlink_key_set {
  // Such as "psk-mlkem512-chacha".
  const char *suite;
  // 32 bytes from `pqlink keygen`: the pre-shared key, or the root that filters strangers.
  const uint8_t *root;
  // pinned, fleet: only these two nodes know the root. A pre-shared key is always private.
  bool private_root;
  // pinned, fleet: this node's key pair.
  const struct pqlink_static_key *key;
  // pinned: the peer's public key.
  const uint8_t *peer_key;
  // Its length.
  size_t peer_key_len;
  // fleet: this node's credential.
  const uint8_t *credential;
  // Its length.
  size_t credential_len;
  // fleet: the 8-byte id of the dialled peer's issuer, or NULL for this node's own issuer.
  const uint8_t *peer_issuer;
  // fleet: the retained RAM that is about to be resumed, or NULL. If its session came up under this
  // key set, the credential's signature is not checked again, which saves a sleeper that work.
  uint8_t *retained;
} pqlink_key_set;

// What an issuer says of a node.
typedef struct pqlink_claims {
  // The node's id.
  uint64_t id;
  // The last valid Unix second, or PQLINK_NEVER.
  uint64_t not_after;
  // The number by which a revocation list names the credential.
  uint32_t serial;
  // Its generation.
  uint32_t generation;
  // The PQLINK_KEM_ value of the node's key, or 0 for another KEM.
  uint8_t kem;
  // The node may dial.
  bool device;
  // The node may accept.
  bool gateway;
} pqlink_claims;

// A client's key, which may be in a secure element.
typedef struct pqlink_tls_signer {
  // Signs a message that has not been hashed, writes at most `max_len` bytes, and returns how
  // many; or a negative number. It may not call the library.
  int32_t (*sign)(void *context, const uint8_t *message, size_t len, uint8_t *signature);
  // Passed to `sign`.
  void *context;
  // The length of the longest signature.
  size_t max_len;
  // Its TLS SignatureScheme: 0x0403 for ECDSA on P-256 in DER, 0x0904 for ML-DSA-44.
  uint16_t scheme;
} pqlink_tls_signer;

// The settings of a TLS or DTLS client. Give exactly one of `anchors`, `pins` and `psk`.
typedef struct pqlink_tls_config {
  // DTLS, and not TLS.
  bool datagrams;
  // A host name or IP address. It may be NULL unless there are anchors.
  const char *server_name;
  // The DER certificates to which the server's chain may lead.
  const struct pqlink_bytes *anchors;
  // Their number.
  size_t anchor_count;
  // Seconds since 1970. Anchors need this or `danger_ignore_dates`.
  uint64_t unix_time;
  // There is no clock, so no certificate ever expires.
  bool danger_ignore_dates;
  // SHA-256 hashes of trusted keys' SubjectPublicKeyInfo, 32 bytes each.
  struct pqlink_bytes pins;
  // A random pre-shared key of 16 to 64 bytes.
  struct pqlink_bytes psk;
  // The name under which the server knows it.
  struct pqlink_bytes psk_identity;
  // One application protocol to offer, or none.
  struct pqlink_bytes alpn;
  // The client's own DER certificates, its leaf first, or none.
  const struct pqlink_bytes *chain;
  // Their number.
  size_t chain_count;
  // The leaf's key.
  struct pqlink_tls_signer signer;
  // The handshake buffer; docs/guides/tls.md says how long.
  uint8_t *buffer;
  // Its size.
  size_t buffer_size;
  // TLS: the buffer for one received record, of 1,280 bytes or more; 16,406 take any.
  uint8_t *record;
  // Its size.
  size_t record_size;
  // DTLS: the longest datagram to send, or 0 for 1,200.
  uint16_t mtu;
  // DTLS: acknowledge parts of a flight, at which OpenSSL 4.1.0 aborts.
  bool partial_acks;
} pqlink_tls_config;

// What a step came to.
typedef struct pqlink_tls_event {
  // A PQLINK_TLS_ value.
  uint32_t kind;
  // For PQLINK_TLS_DATA. The bytes stay until the next call on this client.
  const uint8_t *data;
  // Their number.
  size_t len;
} pqlink_tls_event;

// Done.
#define PQLINK_OK 0

// There is nothing to return, or nothing more to do.
#define PQLINK_NONE 1

// A pointer is NULL, or a value is out of range.
#define PQLINK_ERR_ARGUMENT -1

// The memory or buffer is too small.
#define PQLINK_ERR_SIZE -2

// A setting, key, credential or revocation list was refused.
#define PQLINK_ERR_CONFIG -3

// This build of the library lacks the suite.
#define PQLINK_ERR_UNSUPPORTED -4

// There is no session.
#define PQLINK_ERR_NOT_CONNECTED -5

// The data does not fit in one record at the session's MTU, or the message in its outbox.
#define PQLINK_ERR_TOO_LONG -6

// The datagram was dropped. That is routine on any network.
#define PQLINK_ERR_DROPPED -7

// The pool has no entropy yet. A later call may succeed.
#define PQLINK_ERR_NO_ENTROPY -8

// The noise source or the pool has failed for good.
#define PQLINK_ERR_ENTROPY_FAILED -9

// The cipher failed.
#define PQLINK_ERR_CIPHER -10

// The medium is busy. Go round the loop, and try again at `ready_at` in pqlink_link_state.
#define PQLINK_ERR_BUSY -11

// The outbox has no room until an earlier message has had its outcome.
#define PQLINK_ERR_FULL -12

// The peer takes only plain records.
#define PQLINK_ERR_PEER_LACKS_MESSAGES -13

// A cache may stand before the retained RAM, and pqlink_config sets neither `flush` nor
// `retained_uncached`.
#define PQLINK_ERR_CACHE -14

// The call belongs to the link's set-up, and the link is already in use.
#define PQLINK_ERR_TOO_LATE -15

// The flash has failed, or holds a store that is damaged or from later firmware.
#define PQLINK_ERR_FLASH -16

// The flash holds no credential yet.
#define PQLINK_ERR_NOT_PROVISIONED -17

// A device that has retained RAM waits for pqlink_link_resume.
#define PQLINK_ERR_ASLEEP -18

// A hardware callback failed, or gave a wrong answer.
#define PQLINK_ERR_HARDWARE -19

// A signature or credential is malformed, or is not that key's for these bytes.
#define PQLINK_ERR_SIGNATURE -20

// The TLS or DTLS connection has failed; pqlink_tls_explain says why.
#define PQLINK_ERR_TLS -30

// pqlink_tls_poll and pqlink_tls_transmit have something to do first.
#define PQLINK_ERR_TLS_PENDING -31

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes a device in `memory`, and with it configures a new link, in place of pqlink_link_configure and
// pqlink_messages_init. The id and the keys come from the flash, so `config->id` is not read. Then run the
// link's loop, and call pqlink_messages_take on PQLINK_CHANNEL_APPLICATION at every turn: what it gives is
// already remembered in flash, so a command runs once. PQLINK_ERR_NOT_PROVISIONED if the flash has no
// credential. After any error, pqlink_link_explain says why; then wipe the link, and the device if there is one.
pqlink_status pqlink_device_init(struct pqlink_device **device,
                                 void *memory,
                                 size_t size,
                                 struct pqlink_link *link,
                                 uint64_t now,
                                 const struct pqlink_config *config,
                                 const struct pqlink_device_config *device_config);

// Queues a message for the gateway, until a PQLINK_EVENT_OUTCOME says how it ended. Outcomes come in order.
pqlink_status pqlink_device_send(struct pqlink_link *link,
                                 const void *data,
                                 size_t len);

// Erases the device's RAM, after its link has been wiped. The flash stays as it is. NULL is allowed.
void pqlink_device_wipe(struct pqlink_device *device);

// Trusts what this issuer signs; a link takes two. The key must outlast the link, unchanged.
pqlink_status pqlink_link_trust_issuer(struct pqlink_link *link,
                                       const uint8_t *public_key,
                                       size_t len);

// Forgets the issuer with this 8-byte id, and its revocation list. A session that rests on it ends.
pqlink_status pqlink_link_distrust_issuer(struct pqlink_link *link, const uint8_t *id);

// Checks a trusted issuer's revocation list and puts it in force, unless a later one is. After
// PQLINK_OK the link reads the list where it lies, until the next PQLINK_OK for the same issuer, so
// write each new one to a second slot. A list that no longer parses there denies every peer.
pqlink_status pqlink_link_load_revocations(struct pqlink_link *link,
                                           const uint8_t *list,
                                           size_t len);

// Says whether pqlink_link_load_revocations would take this list, before you write it to flash. The
// link does not keep it.
pqlink_status pqlink_link_check_revocations(struct pqlink_link *link,
                                            const uint8_t *list,
                                            size_t len);

// Gives the link trusted calendar time. Until then, no credential expires.
pqlink_status pqlink_link_set_unix_time(struct pqlink_link *link,
                                        uint64_t now,
                                        uint64_t unix_seconds);

// Has the link use these engines, before it is configured. `hardware` must outlast it, unchanged.
// The cipher and the hash are tried on a known answer first, and fail with PQLINK_ERR_HARDWARE.
pqlink_status pqlink_link_use_hardware(struct pqlink_link *link,
                                       const struct pqlink_hardware *hardware);

// Derives a key pair in `memory` from its 64-byte `seed`, in one KEM operation. `kem` is
// "mlkem512", "mlkem768" or "mlkem1024".
pqlink_status pqlink_static_key_init(struct pqlink_static_key **key,
                                     void *memory,
                                     size_t size,
                                     const char *kem,
                                     const uint8_t *seed);

// Takes a key pair that a KEM engine or a secure element holds, by its PQLINK_KEM_HANDLE_SIZE bytes of
// `handle`, and tests it in two KEM operations. `hardware` must outlast the key, and is never asked
// to forget it.
pqlink_status pqlink_static_key_from_handle(struct pqlink_static_key **key,
                                            void *memory,
                                            size_t size,
                                            const char *kem,
                                            const struct pqlink_hardware *hardware,
                                            const uint8_t *handle,
                                            struct pqlink_bytes public_key);

// The public key, which lies inside `key`, and its length; NULL if either argument is.
const uint8_t *pqlink_static_key_public(const struct pqlink_static_key *key, size_t *len);

// Erases a key pair that no link uses any longer. NULL is allowed.
void pqlink_static_key_wipe(struct pqlink_static_key *key);

// Decodes a file of `pqlink keygen` into the 32 bytes at `root`, in constant time: 64 hex digits,
// with any white space around them. Anything else is PQLINK_ERR_CONFIG, and leaves zeros.
pqlink_status pqlink_root_from_hex(uint8_t *root, const char *text, size_t len);

// Runs the timers, then at most one KEM or signature operation: the only slow call in the loop.
// PQLINK_NONE once no more is waiting. While the pool fails, records flow and handshakes wait.
pqlink_status pqlink_link_work(struct pqlink_link *link, uint64_t now, struct pqlink_pool *pool);

// Writes the next datagram of the link or its messages to `buffer`, best as long as the MTU, or gives
// PQLINK_NONE.
pqlink_status pqlink_link_transmit(struct pqlink_link *link,
                                   uint64_t now,
                                   uint8_t *buffer,
                                   size_t size,
                                   struct pqlink_datagram *datagram);

// Takes a datagram and decrypts it in place. PQLINK_OK: a plain record's `*data_len` authentic bytes lie
// at `datagram + PQLINK_HEADER_LEN`. PQLINK_NONE: it was the link's own, or part of a message. Or
// PQLINK_ERR_DROPPED.
pqlink_status pqlink_link_receive(struct pqlink_link *link,
                                  uint64_t now,
                                  uint64_t from,
                                  uint8_t *datagram,
                                  size_t len,
                                  size_t *data_len);

// Seals `data` as one plain record in `buffer`, which needs `len + PQLINK_OVERHEAD` bytes. The two may
// overlap, and data at `buffer + PQLINK_HEADER_LEN` is not copied. If they overlap, a failure may
// erase the data: write it again before you retry. A plain record is not acknowledged or resent.
pqlink_status pqlink_link_seal(struct pqlink_link *link,
                               uint64_t now,
                               const void *data,
                               size_t len,
                               uint8_t *buffer,
                               size_t size,
                               struct pqlink_datagram *datagram);

// When to call pqlink_link_work if nothing else happens, or PQLINK_NEVER. Early is harmless.
uint64_t pqlink_link_deadline(const struct pqlink_link *link);

// Makes a rekey due. Data flows on meanwhile.
pqlink_status pqlink_link_rekey(struct pqlink_link *link, uint64_t now);

// As pqlink_policy_observe, for the link's own policy. It is optional.
pqlink_status pqlink_link_observe(struct pqlink_link *link,
                                  uint64_t now,
                                  const struct pqlink_counts *counts);

// Dials the peer at this address from now on, also after pqlink_link_close.
pqlink_status pqlink_link_dial(struct pqlink_link *link, uint64_t address);

// Stops dialling, and ends the session once pqlink_link_transmit has told the peer.
pqlink_status pqlink_link_close(struct pqlink_link *link);

// Writes the next frame of a datagram to `frame`, or gives PQLINK_NONE after the last. Start `*done`
// at 0 for each datagram. If the medium's frames hold 64 bytes or more, the datagram is the one frame.
pqlink_status pqlink_link_split(struct pqlink_link *link,
                                const uint8_t *datagram,
                                size_t len,
                                size_t *done,
                                uint8_t *frame,
                                size_t size,
                                size_t *frame_len);

// Takes a frame from the peer. PQLINK_OK: `buffer` now holds a datagram of `*datagram_len` bytes for
// pqlink_link_receive. PQLINK_NONE: it holds part of one, so pass it again, untouched, with the next.
pqlink_status pqlink_link_join(struct pqlink_link *link,
                               const uint8_t *frame,
                               size_t len,
                               uint8_t *buffer,
                               size_t size,
                               size_t *datagram_len);

// The bytes that a message layer needs in this build.
size_t pqlink_messages_size(void);

// Gives the link a message layer in `memory`, once, before it is resumed or has a session. The
// link's own functions then run the layer too, put it to sleep, and report its events.
pqlink_status pqlink_messages_init(struct pqlink_link *link,
                                   void *memory,
                                   size_t size,
                                   const struct pqlink_messages_config *config);

// Queues a copy of `data`, and sends it whenever there is a session, until a PQLINK_EVENT_OUTCOME
// with the same channel and `*ticket` says how it ended. `expiry` is the time at which to give up, or
// PQLINK_NEVER. `ticket` may be NULL. After PQLINK_ERR_FULL, an outcome makes room.
pqlink_status pqlink_messages_send(struct pqlink_link *link,
                                   uint8_t channel,
                                   const void *data,
                                   size_t len,
                                   uint64_t expiry,
                                   uint32_t *ticket);

// As pqlink_messages_send, for a message that may be longer than the outbox. Answer each
// PQLINK_EVENT_WRITABLE with pqlink_messages_write, and keep the source until the outcome.
pqlink_status pqlink_messages_begin(struct pqlink_link *link,
                                    uint8_t channel,
                                    uint32_t len,
                                    uint64_t expiry,
                                    uint32_t *ticket);

// Offers the begun message its bytes from `*offset` on. It takes as many as fit, and sets `*offset` to
// where it needs them next.
pqlink_status pqlink_messages_write(struct pqlink_link *link,
                                    uint8_t channel,
                                    uint32_t *offset,
                                    const void *data,
                                    size_t len);

// Ends all the channel's messages as expired.
pqlink_status pqlink_messages_cancel(struct pqlink_link *link, uint8_t channel);

// Takes the channel's next whole message, or gives PQLINK_NONE. The next pqlink_link_transmit tells
// the sender that it was delivered, so deal with it first.
pqlink_status pqlink_messages_take(struct pqlink_link *link,
                                   uint8_t channel,
                                   struct pqlink_message *message);

// Reads up to `most` of the bytes that have arrived of a message, as for an image on its way to flash,
// or gives PQLINK_NONE. After its last piece, pqlink_messages_acknowledge it.
pqlink_status pqlink_messages_read(struct pqlink_link *link,
                                   uint8_t channel,
                                   size_t most,
                                   struct pqlink_message *piece);

// Tells the sender that this message, which has been read to its end, and all before it are taken.
pqlink_status pqlink_messages_acknowledge(struct pqlink_link *link,
                                          const struct pqlink_message *message);

// Declines a message of which some or all has been read. The sender's outcome is a refusal.
pqlink_status pqlink_messages_refuse(struct pqlink_link *link,
                                     const struct pqlink_message *message);

// Makes a policy in `memory`. `seed`, such as an id, keeps nodes from rotating in lockstep.
pqlink_status pqlink_policy_init(struct pqlink_policy **policy,
                                 void *memory,
                                 size_t size,
                                 const struct pqlink_rotation *rotation,
                                 uint64_t seed);

// Reports that a new key is in use: the first, and every later one.
pqlink_status pqlink_policy_rotated(struct pqlink_policy *policy, uint64_t now);

// Reports an interface's counters. Once begun, go on every second (default), minute (battery
// sensor) or ten seconds (gateway).
pqlink_status pqlink_policy_observe(struct pqlink_policy *policy,
                                    uint64_t now,
                                    const struct pqlink_counts *counts);

// Reports `bytes` that the key has protected, if any. Returns PQLINK_OK and a PQLINK_REASON_ value
// if a rotation is due, which it stays until pqlink_policy_rotated; or else PQLINK_NONE.
pqlink_status pqlink_policy_poll(struct pqlink_policy *policy,
                                 uint64_t now,
                                 uint64_t bytes,
                                 uint32_t *reason);

// When to poll if nothing else happens, or PQLINK_NEVER.
uint64_t pqlink_policy_deadline(const struct pqlink_policy *policy);

// Writes the policy's state to PQLINK_RETAINED_POLICY_SIZE bytes of retained RAM.
pqlink_status pqlink_policy_suspend(struct pqlink_policy *policy, uint64_t now, uint8_t *memory);

// Goes on from what pqlink_policy_suspend wrote; `now` may have begun again. After
// PQLINK_SLEPT_UNKNOWN a rotation is due. PQLINK_NONE if `memory` holds no state of these settings.
pqlink_status pqlink_policy_resume(struct pqlink_policy *policy,
                                   uint64_t now,
                                   const uint8_t *memory,
                                   uint64_t slept_ms);

// Makes an unseeded pool in `memory`. It reads the source when it is first asked for bytes.
// PQLINK_ERR_CONFIG means that the claim is too high for its format, or too low to be tested.
pqlink_status pqlink_pool_init(struct pqlink_pool **pool,
                               void *memory,
                               size_t size,
                               const struct pqlink_noise *noise);

// Fills `out` with random bytes; if the pool fails, with zeros.
pqlink_status pqlink_pool_fill(struct pqlink_pool *pool, uint8_t *out, size_t len);

// Gives the pool consecutive samples of its source, as from a DMA buffer. They are tested.
pqlink_status pqlink_pool_feed(struct pqlink_pool *pool, const uint8_t *samples, size_t len);

// Whether it is time to feed the pool. One that has failed for good wants nothing.
bool pqlink_pool_wants_entropy(const struct pqlink_pool *pool);

// Mixes in bytes that earn no credit, such as a serial number. They cannot weaken the pool.
pqlink_status pqlink_pool_add_entropy(struct pqlink_pool *pool, const uint8_t *bytes, size_t len);

// Erases the pool and frees its memory for other uses. NULL is allowed.
void pqlink_pool_wipe(struct pqlink_pool *pool);

// Mixes the seed in the flash into the pool and replaces it, so that no two boots draw the same bytes.
// Call it at each cold boot, before anything else is given the flash.
pqlink_status pqlink_flash_seed(const struct pqlink_flash *flash,
                                struct pqlink_pool *pool);

// Makes a provisioner in `memory`, and the device's ML-KEM-512 key unless the flash has one. `id` is
// the one that the device proposes, such as its MAC address. PQLINK_NONE, and no object, if the device
// is already provisioned.
pqlink_status pqlink_provisioner_init(struct pqlink_provisioner **provisioner,
                                      void *memory,
                                      size_t size,
                                      const struct pqlink_flash *flash,
                                      uint64_t id,
                                      struct pqlink_pool *pool);

// Takes one byte from the serial line. Write the first `*reply_len` bytes of `reply`, which holds
// PQLINK_PROVISIONER_REPLY_SIZE, to the line. PQLINK_NONE until the device is provisioned.
pqlink_status pqlink_provisioner_input(struct pqlink_provisioner *provisioner,
                                       uint8_t byte,
                                       uint8_t *reply,
                                       size_t *reply_len);

// Erases the provisioner, through which the fleet's root has passed. NULL is allowed.
void pqlink_provisioner_wipe(struct pqlink_provisioner *provisioner);

// Takes the next event, or gives PQLINK_NONE. The link's latest eight are kept, and all of its
// messages'.
pqlink_status pqlink_link_event(struct pqlink_link *link, struct pqlink_event *event);

// Reads the link's state.
pqlink_status pqlink_link_state(const struct pqlink_link *link, struct pqlink_state *state);

// Writes the link's latest error or event in words, with what to check, and returns `text`. The
// words are cut to fit, end in a NUL, and hold no secret; 200 bytes take any. Without a buffer it
// returns "".
const char *pqlink_link_explain(const struct pqlink_link *link, char *text, size_t size);

// The bytes that a link needs in this build.
size_t pqlink_link_size(void);

// Makes a link in `memory`. It does nothing until it is configured.
pqlink_status pqlink_link_init(struct pqlink_link **link, void *memory, size_t size);

// Sets the ids, the timers, and one or two key sets; two let old and new keys overlap. Called
// again, it keeps the session if its ids and key set are still there. An error changes nothing.
pqlink_status pqlink_link_configure(struct pqlink_link *link,
                                    const struct pqlink_config *config,
                                    const struct pqlink_key_set *keys,
                                    size_t key_sets);

// Erases the link's keys without a word to the peer, and frees its memory. NULL is allowed.
void pqlink_link_wipe(struct pqlink_link *link);

// Checks that the issuer with this key signed `credential` for `public_key`, and reads its claims.
// After PQLINK_ERR_SIGNATURE they are zeros. Expiry and revocation are left to you, or to a link.
pqlink_status pqlink_credential_verify(struct pqlink_bytes credential,
                                       struct pqlink_bytes issuer_key,
                                       struct pqlink_bytes public_key,
                                       struct pqlink_claims *claims);

// Reads what the peer's credential says, or gives PQLINK_NONE unless a fleet session is up.
pqlink_status pqlink_link_peer_claims(const struct pqlink_link *link, struct pqlink_claims *claims);

// ML-DSA.Verify (FIPS 204, algorithm 3): PQLINK_OK, or PQLINK_ERR_SIGNATURE. The key's length chooses
// ML-DSA-44, 65 or 87. The context has up to 255 bytes. All four are read where they lie, as in flash.
pqlink_status pqlink_signature_verify(struct pqlink_bytes public_key,
                                      struct pqlink_bytes context,
                                      struct pqlink_bytes message,
                                      struct pqlink_bytes signature);

// Moves the session and any waiting messages into PQLINK_RETAINED_SIZE bytes of retained RAM (never
// flash), and stops dialling. Wait for `idle` in pqlink_link_state first. PQLINK_NONE if there was no
// session. An error changes nothing: PQLINK_ERR_SIZE means that the messages do not fit.
pqlink_status pqlink_link_suspend(struct pqlink_link *link,
                                  uint64_t now,
                                  uint8_t *memory);

// After configuring, and before sending a message, takes back what was suspended and erases
// `memory`, which may hold anything. `slept_ms` comes from a clock that ran throughout; `now` may have
// begun again. After PQLINK_NONE or PQLINK_ERR_CACHE, a link that has no session yet starts cold.
pqlink_status pqlink_link_resume(struct pqlink_link *link,
                                 uint64_t now,
                                 uint8_t *memory,
                                 uint64_t slept_ms);

// The PQLINK_ABI that the library was built with. If it differs from your header's, stop.
uint32_t pqlink_abi(void);

// A status in words. For a link, pqlink_link_explain says more.
const char *pqlink_status_text(pqlink_status status);

// The bytes that a client needs in this build.
size_t pqlink_tls_size(void);

// Makes a client in `memory`. `config` and `pool` are used only now, but all that `config` points
// to must stay until the client is wiped.
pqlink_status pqlink_tls_init(struct pqlink_tls **tls,
                              void *memory,
                              size_t size,
                              const struct pqlink_tls_config *config,
                              struct pqlink_pool *pool);

// Lends the client a datagram, or the next bytes of the stream, where no bytes mean its end. They
// must stay untouched until pqlink_tls_poll gives something other than PQLINK_OK.
pqlink_status pqlink_tls_receive(struct pqlink_tls *tls, uint8_t *bytes, size_t len);

// Takes one step, with at most one slow operation. PQLINK_NONE once there is no more to do, and
// PQLINK_ERR_TLS once the connection has failed.
pqlink_status pqlink_tls_poll(struct pqlink_tls *tls, uint64_t now, struct pqlink_tls_event *event);

// Writes the next `*len` bytes that the protocol needs sent, or gives PQLINK_NONE. For DTLS they
// are one datagram, and `size` must be at least the MTU; for TLS it must be at least 64.
pqlink_status pqlink_tls_transmit(struct pqlink_tls *tls,
                                  uint64_t now,
                                  uint8_t *buffer,
                                  size_t size,
                                  size_t *len);

// Makes a record of `*len` bytes from the first `*taken` bytes of `data`. DTLS takes all of them
// or fails; TLS takes what fits, and its records must be sent in the order they were made.
pqlink_status pqlink_tls_seal(struct pqlink_tls *tls,
                              const uint8_t *data,
                              size_t data_len,
                              uint8_t *buffer,
                              size_t size,
                              size_t *taken,
                              size_t *len);

// When to poll and transmit if nothing arrives, or PQLINK_NEVER. TLS has no timers.
uint64_t pqlink_tls_deadline(struct pqlink_tls *tls);

// Changes the client's keys, and asks the server to change its own.
pqlink_status pqlink_tls_update_keys(struct pqlink_tls *tls);

// Has pqlink_tls_transmit send close_notify. The server's data can still be received.
pqlink_status pqlink_tls_close(struct pqlink_tls *tls);

// Moves a DTLS session into PQLINK_TLS_RETAINED_SIZE bytes of RAM that last through sleep; wipe the
// client next. NEVER copy those bytes or keep them in flash, or nonces will repeat. If a write-back
// cache stands before them, flush it straight after this call and after pqlink_tls_resume.
// PQLINK_ERR_TLS_PENDING: a message is still under way.
pqlink_status pqlink_tls_suspend(struct pqlink_tls *tls, uint64_t now, uint8_t *retained_memory);

// As pqlink_tls_init, with the session that was suspended `slept` milliseconds ago, whose retained
// bytes it erases. PQLINK_ERR_NOT_CONNECTED: there is none, it is over seven days old, or `config`
// trusts another server. If the length of the sleep is not known, pass UINT64_MAX.
pqlink_status pqlink_tls_resume(struct pqlink_tls **tls,
                                void *memory,
                                size_t size,
                                const struct pqlink_tls_config *config,
                                uint64_t now,
                                uint8_t *retained_memory,
                                uint64_t slept);

// Writes why the connection failed, cut to `size` bytes with a final zero, or gives PQLINK_NONE.
pqlink_status pqlink_tls_explain(struct pqlink_tls *tls, char *text, size_t size);

// Erases the client and frees its memory for other uses. NULL is allowed.
void pqlink_tls_wipe(struct pqlink_tls *tls);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* PQLINK_H */
