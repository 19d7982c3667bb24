// QEMU's mps2-an386, a Cortex-M4 with a LAN9118, as a board. The host supplies its console, noise and
// files through semihosting, so none of this is for real hardware.
#ifndef MPS2_H
#define MPS2_H

#include "pqlink.h"

#define MPS2_CLOCK_HZ 25000000u
#define MPS2_FRAME_SIZE 1536
#define MPS2_ETHERNET_IRQ 13

int main(void);
// A program defines those that it needs. The others end the run.
void SVC_Handler(void);
void PendSV_Handler(void);
void SysTick_Handler(void);
void ETHERNET_Handler(void);

void mps2_print(const char *text);
void mps2_print_number(const char *before, uint32_t number, const char *after);
__attribute__((noreturn)) void mps2_exit(int status);
// Prints the words, and exits with 1.
__attribute__((noreturn)) void mps2_fail(const char *why);
// Counts at MPS2_CLOCK_HZ. Under `-icount shift=0`, a count is 40 instructions.
uint32_t mps2_counter(void);
// The host's generator.
pqlink_noise mps2_noise(void);
// Reads up to `size` bytes of a file in QEMU's directory, and returns how many: 0 if there is none.
size_t mps2_read_file(const char *name, void *bytes, size_t size);
// The number after QEMU's `-append`, or 4433.
uint16_t mps2_gateway_port(void);

void mps2_ethernet_start(const uint8_t mac[6]);
void mps2_ethernet_send(const uint8_t *frame, size_t len);
// Takes the next frame and returns its length, or returns 0 and lets the next one interrupt.
size_t mps2_ethernet_receive(uint8_t frame[MPS2_FRAME_SIZE]);
// For the interrupt's handler: no more until mps2_ethernet_receive has taken every frame.
void mps2_ethernet_mask(void);

#endif
