#include "board.h"

#include <string.h>

#define SYSTICK ((volatile uint32_t *)0xe000e010)
#define AIRCR (*(volatile uint32_t *)0xe000ed0c)
#define SLOT_SIZE (512 * 1024)

// In the machine's PSRAM, which QEMU starts as zeros and leaves alone at a reset.
struct spare {
    uint8_t store[64 * 1024], slots[2][SLOT_SIZE], retained[BOARD_RETAINED_SIZE];
    // Updates take the slots in turn.
    uint32_t confirmed, slept_ms;
    bool is_programmed, is_activated, is_on_trial, is_handed_over;
};
#define SPARE ((struct spare *)0x21000000)

static volatile uint32_t ticks;
uint8_t *const board_retained = SPARE->retained;

void SysTick_Handler(void)
{
    ticks++;
}

uint64_t board_now(void)
{
    return ticks;
}

// It runs from RAM, since it overwrites the program.
__attribute__((section(".ramfunc"), long_call, noinline, noreturn)) static void start_image(const uint32_t *image)
{
    volatile uint32_t *program;
    __asm__("movs %0, #0" : "=l"(program) : : "cc");
    for (size_t i = 0; i < SLOT_SIZE / 4; i++)
        program[i] = image[i];
    __asm__ volatile("dsb; isb; mov sp, %0; bx %1" : : "r"(image[0]), "r"(image[1]) : "memory");
    __builtin_unreachable();
}

uint64_t board_start(void)
{
    if (!SPARE->is_handed_over) {
        SPARE->is_on_trial = SPARE->is_activated;
        SPARE->is_activated = false;
        const uint32_t updates = SPARE->confirmed + SPARE->is_on_trial;
        SPARE->is_handed_over = updates > 0;
        if (updates > 0)
            start_image((const uint32_t *)(void *)SPARE->slots[(updates - 1) % 2]);
    }
    SPARE->is_handed_over = false;
    if (!SPARE->is_programmed && mps2_read_file("store.bin", SPARE->store, sizeof SPARE->store) != sizeof SPARE->store)
        mps2_fail("store.bin is missing, or not of 64 KiB. Make it with `pqlink provision --image store.bin`");
    SPARE->is_programmed = true;
    // The reload value, and then the interrupt, the processor's clock and the enable.
    SYSTICK[1] = MPS2_CLOCK_HZ / 1000 - 1;
    SYSTICK[0] = 7;
    const uint32_t slept = SPARE->slept_ms;
    SPARE->slept_ms = 0;
    return slept ? slept : PQLINK_SLEPT_UNKNOWN;
}

void board_sleep(uint32_t ms)
{
    for (const uint32_t start = ticks; ticks - start < ms;)
        __asm__ volatile("wfi");
    SPARE->slept_ms = ms;
    __asm__ volatile("dsb" ::: "memory");
    // SYSRESETREQ, with its key.
    AIRCR = 0x05fa0004;
    for (;;) {
    }
}

bool board_is_on_trial(void)
{
    return SPARE->is_on_trial;
}

// The store's callbacks are given its address, and the bootloader's NULL.
static uint8_t *partition(void *context)
{
    return context ? context : SPARE->slots[SPARE->confirmed % 2];
}

static bool erase(void *context, uint32_t at, size_t len)
{
    return memset(partition(context) + at, 0xff, len);
}

static bool program(void *context, uint32_t at, const uint8_t *bytes, size_t len)
{
    return memcpy(partition(context) + at, bytes, len);
}

static bool read_back(void *context, uint32_t at, uint8_t *bytes, size_t len)
{
    return memcpy(bytes, partition(context) + at, len);
}

static bool activate(void *context, uint32_t len)
{
    (void)context, (void)len;
    SPARE->is_activated = true;
    return true;
}

static bool is_unconfirmed(void *context, bool *answer)
{
    (void)context;
    *answer = SPARE->is_activated || SPARE->is_on_trial;
    return true;
}

static bool confirm(void *context)
{
    (void)context;
    SPARE->confirmed += SPARE->is_on_trial;
    SPARE->is_on_trial = false;
    return true;
}

const pqlink_flash board_flash = {
    .start = SPARE->store, .size = sizeof SPARE->store, .erase = erase, .write = program, .context = SPARE->store};
const pqlink_bootloader board_bootloader = {.capacity = SLOT_SIZE, .page_size = 4096, .erase = erase, .write = program,
                                            .read = read_back, .activate = activate,
                                            .is_unconfirmed = is_unconfirmed, .confirm = confirm};
