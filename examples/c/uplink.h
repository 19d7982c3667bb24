// A device's link to its gateway: the part that is the same on every board.
#ifndef UPLINK_H
#define UPLINK_H

#include "pqlink.h"

#define UPLINK_MTU 576
// The bytes of messages that can wait in each direction.
#define UPLINK_QUEUE 512
#define UPLINK_DEVICE_ID UINT64_C(0x0000000000000001)
#define UPLINK_GATEWAY_ID UINT64_C(0xff00000000000001)
#define UPLINK_SUITE "psk-mlkem512-chacha"

// Dials `gateway`. The key is copied, so wipe yours afterwards.
pqlink_status uplink_start(const uint8_t psk[32], const pqlink_noise *noise, uint64_t gateway);
// Call this after anything else here, and at the deadline that it returns.
uint64_t uplink_service(uint64_t now);
// Takes a datagram from the network, and may overwrite it.
void uplink_input(uint64_t now, uint64_t from, uint8_t *datagram, size_t len);
// Queues a message, which is sent until the gateway has taken it: board_event then gets its outcome.
// PQLINK_ERR_FULL means that too many are waiting.
pqlink_status uplink_send(const void *data, size_t len);
// Replaces the keys now, rather than when the policy would.
pqlink_status uplink_rekey(uint64_t now);
// Tells the gateway, and erases every key.
void uplink_stop(uint64_t now);

// The board supplies these. None may call the functions above.
void board_transmit(uint64_t to, const uint8_t *datagram, size_t len);
void board_deliver(const uint8_t *data, size_t len);
void board_event(const pqlink_event *event, const char *words);

#endif
