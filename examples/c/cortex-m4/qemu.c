// The uplink on QEMU's Cortex-M4, against a second link in the same image that echoes. The host
// supplies the noise and the console through semihosting, so this file is not for a board.
#include <stdlib.h>
#include <string.h>

#include "../uplink.h"

enum { SYS_OPEN = 0x01, SYS_WRITE0 = 0x04, SYS_READ = 0x06, SYS_EXIT = 0x18, EXIT_SUCCEEDED = 0x20026 };
#define PAINT 0xc5a35c3au

extern uint32_t data_start[], data_end[], data_image[], bss_end[], stack_top[];
void reset(void);

static uint8_t gateway_memory[PQLINK_LINK_SIZE], gateway_pool_memory[PQLINK_POOL_SIZE];
static pqlink_link *gateway;
static pqlink_pool *gateway_pool;
static uint8_t wire[UPLINK_MTU];
static uint8_t layer_memory[PQLINK_MESSAGES_SIZE], outbox[UPLINK_QUEUE], inbox[UPLINK_QUEUE];
static uint8_t retained[PQLINK_RETAINED_SIZE], retained_policy[PQLINK_RETAINED_POLICY_SIZE];
static uint64_t now;
static bool rekeyed, finished;
static const char reading[] = "21.5 C";

static uintptr_t semihost(uintptr_t operation, uintptr_t argument)
{
    register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static void print(const char *text)
{
    semihost(SYS_WRITE0, (uintptr_t)text);
}

static void print_number(size_t number)
{
    if (number >= 10)
        print_number(number / 10);
    print((const char[]){(char)('0' + number % 10), 0});
}

void abort(void)
{
    for (;;)
        semihost(SYS_EXIT, 0);
}

static void require(pqlink_status status)
{
    if (status != PQLINK_OK) {
        print(pqlink_status_text(status));
        abort();
    }
}

static int32_t read_noise(void *file, uint8_t *samples, size_t len)
{
    const uintptr_t block[] = {*(uintptr_t *)file, (uintptr_t)samples, len};
    return semihost(SYS_READ, (uintptr_t)block) == 0 ? (int32_t)len : PQLINK_NOISE_PERMANENT;
}

void board_transmit(uint64_t to, const uint8_t *datagram, size_t len)
{
    pqlink_link_receive(gateway, now, to, memcpy(wire, datagram, len), len, &len);
}

void board_deliver(const uint8_t *data, size_t len)
{
    finished = rekeyed && len == sizeof reading && memcmp(data, reading, len) == 0;
}

void board_event(const pqlink_event *event, const char *words)
{
    print(words);
    print("\n");
    rekeyed |= event->kind == PQLINK_EVENT_REKEYED;
}

__attribute__((noinline)) static void start(void)
{
    static const char name[] = "/dev/urandom";
    static uintptr_t file;
    file = semihost(SYS_OPEN, (uintptr_t)(const uintptr_t[]){(uintptr_t)name, 1, sizeof name - 1});
    const pqlink_noise noise = {
        .read = read_noise, .context = &file, .format = PQLINK_FORMAT_PACKED_MSB_FIRST, .millibits = 500};
    uint8_t psk[32];
    const pqlink_key_set keys = {.suite = UPLINK_SUITE, .root = psk};
    static const pqlink_config config = {
        .id = UPLINK_GATEWAY_ID, .peer_id = UPLINK_DEVICE_ID, .accept = true, .retained_policy = retained_policy};
    static const pqlink_channel channel = {
        .outbox = outbox, .outbox_size = sizeof outbox, .inbox = inbox, .inbox_size = sizeof inbox};
    static const pqlink_messages_config messages = {.channels = &channel, .channel_count = 1};
    require(pqlink_pool_init(&gateway_pool, gateway_pool_memory, PQLINK_POOL_SIZE, &noise));
    require(pqlink_pool_fill(gateway_pool, psk, sizeof psk));
    require(pqlink_link_init(&gateway, gateway_memory, sizeof gateway_memory));
    require(pqlink_link_configure(gateway, &config, &keys, 1));
    require(pqlink_messages_init(gateway, layer_memory, sizeof layer_memory, &messages));
    require(uplink_start(psk, &noise, 0));
}

__attribute__((noinline)) static void run(void)
{
    pqlink_datagram out;
    pqlink_event event;
    pqlink_message message;
    for (; !finished && now < 60000; now += 100) {
        while (pqlink_link_event(gateway, &event) == PQLINK_OK) {
        }
        while (pqlink_messages_take(gateway, 0, &message) == PQLINK_OK)
            require(pqlink_messages_send(gateway, 0, memcpy(wire, message.data, message.len), message.len, PQLINK_NEVER, NULL));
        while (pqlink_link_work(gateway, now, gateway_pool) == PQLINK_OK) {
        }
        while (pqlink_link_transmit(gateway, now, wire, sizeof wire, &out) == PQLINK_OK)
            uplink_input(now, 0, wire, out.len);
        if (now % 200 == 0)
            uplink_send(reading, sizeof reading);
        uplink_service(now);
    }
    // This core has no cache, which the library finds out for itself.
    require(pqlink_link_suspend(gateway, now, retained));
    require(pqlink_link_resume(gateway, now, retained, 1000));
}

static void report(const char *name, size_t bytes)
{
    print(name);
    print_number(bytes);
    print("\n");
}

void reset(void)
{
    // CPACR: turn the floating-point unit on.
    *(volatile uint32_t *)0xe000ed88 = 0xfu << 20;
    __asm__ volatile("dsb; isb" ::: "memory");
    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(data_end, 0, (uintptr_t)bss_end - (uintptr_t)data_end);
    volatile uint32_t *word = bss_end;
    while ((uintptr_t)word < (uintptr_t)stack_top - 256)
        *word++ = PAINT;

    start();
    run();

    for (word = bss_end; *word == PAINT; word++) {
    }
    report("link ", pqlink_link_size());
    report("stack ", (uintptr_t)stack_top - (uintptr_t)word);
    report("flash ", (uintptr_t)data_image - 0x08000000 + (uintptr_t)data_end - (uintptr_t)data_start);
    semihost(SYS_EXIT, finished ? EXIT_SUCCEEDED : 0);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, abort, abort}};
