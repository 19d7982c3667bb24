// Two links in one image, on any of the bundle's cores and with no C library. They shake hands under
// SUITE, carry a record and rekey. Its noise is a fixed sequence.
#include <pqlink.h>

#define OK(call) ((call) == PQLINK_OK ? (void)0 : abort())

extern uint8_t stack_top[];
void abort(void);
size_t strlen(const char *text);
void start(void);

static uint8_t link_memory[2][PQLINK_LINK_SIZE_MAX], pool_memory[PQLINK_POOL_SIZE], wire[1200];
static pqlink_link *links[2];
static pqlink_pool *pool;

// Semihosting's SYS_EXIT.
__attribute__((noreturn)) static void leave(uintptr_t reason)
{
#ifdef __riscv
    register uintptr_t a0 __asm__("a0") = 0x18, a1 __asm__("a1") = reason;
    __asm__ volatile(".balign 16; .option push; .option norvc; slli x0, x0, 31; ebreak; srai x0, x0, 7; .option pop"
                     :
                     : "r"(a0), "r"(a1));
#else
    register uintptr_t r0 __asm__("r0") = 0x18, r1 __asm__("r1") = reason;
    __asm__ volatile("bkpt 0xab" : : "r"(r0), "r"(r1));
#endif
    for (;;) {
    }
}

void abort(void)
{
    leave(0);
}

size_t strlen(const char *text)
{
    size_t len = 0;
    while (text[len])
        len++;
    return len;
}

static int32_t read_noise(void *context, uint8_t *samples, size_t len)
{
    uint32_t *state = context;
    for (size_t i = 0; i < len; i++)
        samples[i] = (uint8_t)((*state = *state * 1664525u + 1013904223u) >> 24);
    return (int32_t)len;
}

static void settle(uint64_t now)
{
    pqlink_datagram out;
    size_t len;
    // The responder goes first, since it answers nothing until it has drawn its cookie key.
    for (unsigned turn = 1; turn < 20; turn++) {
        pqlink_link *link = links[turn % 2];
        while (pqlink_link_work(link, now, pool) == PQLINK_OK) {
        }
        while (pqlink_link_transmit(link, now, wire, sizeof wire, &out) == PQLINK_OK)
            pqlink_link_receive(links[1 - turn % 2], now, 0, wire, out.len, &len);
    }
}

__attribute__((noinline)) static bool run(void)
{
    static const pqlink_config configs[] = {{.id = 1, .peer_id = 2, .dial = true}, {.id = 2, .peer_id = 1, .accept = true}};
    uint32_t seed = 1;
    uint8_t psk[32];
    const pqlink_noise noise = {.read = read_noise, .context = &seed, .millibits = 500};
    const pqlink_key_set keys = {.suite = SUITE, .root = psk};
    OK(pqlink_pool_init(&pool, pool_memory, sizeof pool_memory, &noise));
    OK(pqlink_pool_fill(pool, psk, sizeof psk));
    for (int i = 0; i < 2; i++) {
        OK(pqlink_link_init(&links[i], link_memory[i], sizeof link_memory[i]));
        OK(pqlink_link_configure(links[i], &configs[i], &keys, 1));
    }
    settle(0);
    OK(pqlink_link_rekey(links[0], 20000));
    settle(20000);

    pqlink_datagram out;
    pqlink_state state;
    size_t len;
    OK(pqlink_link_seal(links[0], 20000, "21.5 C", 6, wire, sizeof wire, &out));
    OK(pqlink_link_receive(links[1], 20000, 0, wire, out.len, &len));
    OK(pqlink_link_state(links[1], &state));
    return pqlink_abi() == PQLINK_ABI && state.rekeys == 1 && len == 6 && wire[PQLINK_HEADER_LEN + 5] == 'C';
}

// QEMU loads each section where it belongs, into memory that is zeros.
void start(void)
{
#ifdef __ARM_FP
    // CPACR: turn the floating-point unit on.
    *(volatile uint32_t *)0xe000ed88 = 0xfu << 20;
    __asm__ volatile("dsb; isb" ::: "memory");
#endif
    // ADP_Stopped_ApplicationExit, or a failure.
    leave(run() ? 0x20026 : 0);
}

#ifdef __riscv
__asm__(".pushsection .start, \"ax\"; la sp, stack_top; tail start; .popsection");
#else
__attribute__((section(".start"), used)) static const struct {
    uint8_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {start, abort, abort}};
#endif
