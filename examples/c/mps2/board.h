// The rest of a board on QEMU's mps2-an386, for a fleet device without an operating system: a clock, deep
// sleep, flash, a bootloader and UDP. RAM that a reset spares stands in for the flash.
#ifndef BOARD_H
#define BOARD_H

#include "mps2.h"

#define BOARD_RETAINED_SIZE 4096

// Call it first. It starts the newest image, and returns how long the board slept, or PQLINK_SLEPT_UNKNOWN.
// At power-up it programs the store from the file store.bin.
uint64_t board_start(void);
// Milliseconds since the reset.
uint64_t board_now(void);
// Waits, and resets the chip.
__attribute__((noreturn)) void board_sleep(uint32_t ms);

// RAM that stays on through that.
extern uint8_t *const board_retained;
extern const pqlink_flash board_flash;
extern const pqlink_bootloader board_bootloader;
// This image is new, and a reset would bring the one before it back.
bool board_is_on_trial(void);

// UDP, with the gateway alone. QEMU takes it to mps2_gateway_port() on the host's loopback interface.
void board_connect(void);
void board_send(const uint8_t *datagram, size_t len);
// Returns a datagram's length, or 0 if none has come in about a millisecond.
size_t board_receive(uint8_t *datagram, size_t size);

#endif
