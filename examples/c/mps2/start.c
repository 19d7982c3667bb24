// The vector table, and what runs before main.
#include <stdlib.h>
#include <string.h>

#include "mps2.h"

#define CPACR (*(volatile uint32_t *)0xe000ed88)
#define FPGAIO_COUNTER (*(volatile uint32_t *)0x40028018)

extern uint32_t data_start[], data_end[], data_image[], bss_end[], stack_top[];
void reset(void);

void reset(void)
{
    // Turn the floating-point unit on.
    CPACR = 0xfu << 20;
    __asm__ volatile("dsb; isb" ::: "memory");
    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(data_end, 0, (uintptr_t)bss_end - (uintptr_t)data_end);
    mps2_exit(main());
}

void abort(void)
{
    mps2_fail("abort");
}

uint32_t mps2_counter(void)
{
    return FPGAIO_COUNTER;
}

static void unexpected(void)
{
    mps2_fail("a fault, or an interrupt without a handler");
}

#define OPTIONAL __attribute__((weak, alias("unexpected")))
OPTIONAL void SVC_Handler(void);
OPTIONAL void PendSV_Handler(void);
OPTIONAL void SysTick_Handler(void);
OPTIONAL void ETHERNET_Handler(void);

// Exception n lies at n - 1, and interrupt n is exception 16 + n.
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[16 + MPS2_ETHERNET_IRQ])(void);
} vectors = {stack_top,
             {reset, unexpected, unexpected, [10] = SVC_Handler, [13] = PendSV_Handler, SysTick_Handler,
              [15 + MPS2_ETHERNET_IRQ] = ETHERNET_Handler}};
