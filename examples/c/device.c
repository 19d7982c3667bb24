// A fleet device on Linux, with files for flash and a pseudo-terminal for its serial line. It sends one
// reading at each boot to a gateway on this machine, and takes its lists, renewals and updates.
#define _GNU_SOURCE

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "pqlink.h"

#define STORE_SIZE (64 * 1024)
#define SLOT_SIZE (256 * 1024)
#define MTU 1200

static pqlink_link *link_;

static void check(pqlink_status status)
{
    if (status < 0) {
        fprintf(stderr, "%s\n", pqlink_status_text(status));
        exit(1);
    }
}

// The board: a partition is a mapped file, and the bootloader's state is whether `unconfirmed` exists.

static uint8_t *partition(const char *name, size_t size)
{
    int file = open(name, O_RDWR | O_CREAT, 0600);
    void *start = ftruncate(file, (off_t)size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start == MAP_FAILED) {
        perror(name);
        exit(1);
    }
    return start;
}

static bool erase(void *start, uint32_t at, size_t len)
{
    return memset((uint8_t *)start + at, 0xff, len);
}

static bool program(void *start, uint32_t at, const uint8_t *bytes, size_t len)
{
    return memcpy((uint8_t *)start + at, bytes, len);
}

static bool read_back(void *start, uint32_t at, uint8_t *bytes, size_t len)
{
    return memcpy(bytes, (uint8_t *)start + at, len);
}

static bool activate(void *context, uint32_t len)
{
    (void)context, (void)len;
    return close(creat("unconfirmed", 0600)) == 0;
}

static bool is_unconfirmed(void *context, bool *answer)
{
    (void)context;
    *answer = access("unconfirmed", F_OK) == 0;
    return true;
}

static bool end_trial(void *context)
{
    (void)context;
    return unlink("unconfirmed") == 0 || access("unconfirmed", F_OK) != 0;
}

static int32_t read_noise(void *context, uint8_t *samples, size_t len)
{
    (void)context;
    return getentropy(samples, len) == 0 ? (int32_t)len : PQLINK_NOISE_PERMANENT;
}

static uint64_t uptime_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

// The application.

static void provision(const pqlink_flash *flash, pqlink_pool *pool)
{
    uint8_t memory[PQLINK_PROVISIONER_SIZE], reply[PQLINK_PROVISIONER_REPLY_SIZE], byte;
    pqlink_provisioner *provisioner;
    pqlink_status status = pqlink_provisioner_init(&provisioner, memory, sizeof memory, flash, 1, pool);
    check(status);
    if (status == PQLINK_NONE)
        return;
    int line = posix_openpt(O_RDWR | O_NOCTTY);
    unlockpt(line);
    printf("provision me on %s\n", ptsname(line));
    for (status = PQLINK_NONE; status == PQLINK_NONE;) {
        size_t len;
        check(read(line, &byte, 1) == 1 ? PQLINK_OK : PQLINK_ERR_NOT_PROVISIONED);
        check(status = pqlink_provisioner_input(provisioner, byte, reply, &len));
        if (write(line, reply, len) < 0)
            perror("write");
    }
    pqlink_provisioner_wipe(provisioner);
}

// One turn of the link's loop. Returns false when it is time to reset.
static bool serve(int udp, pqlink_pool *pool)
{
    uint8_t buffer[MTU];
    char words[200];
    pqlink_status status;
    pqlink_datagram datagram;
    pqlink_event event;
    pqlink_message command;
    while ((status = pqlink_link_work(link_, uptime_ms(), pool)) == PQLINK_OK) {}
    if (status < 0)
        puts(pqlink_link_explain(link_, words, sizeof words));
    while (pqlink_messages_take(link_, PQLINK_CHANNEL_APPLICATION, &command) == PQLINK_OK)
        printf("a command of %zu bytes\n", command.len);
    while (pqlink_link_transmit(link_, uptime_ms(), buffer, sizeof buffer, &datagram) == PQLINK_OK)
        send(udp, buffer, datagram.len, 0);
    while (pqlink_link_event(link_, &event) == PQLINK_OK) {
        puts(pqlink_link_explain(link_, words, sizeof words));
        if (event.kind == PQLINK_EVENT_UPDATE_READY)
            return false;
    }
    uint64_t now = uptime_ms(), deadline = pqlink_link_deadline(link_);
    struct pollfd waiting = {.fd = udp, .events = POLLIN};
    if (poll(&waiting, 1, deadline <= now ? 0 : deadline - now < 1000 ? (int)(deadline - now) : 1000) > 0) {
        ssize_t len = recv(udp, buffer, sizeof buffer, 0);
        size_t plain;
        if (len > 0)
            pqlink_link_receive(link_, uptime_ms(), 0, buffer, (size_t)len, &plain);
    }
    return true;
}

int main(int argc, char **argv)
{
    static uint8_t pool_memory[PQLINK_POOL_SIZE], link_memory[PQLINK_LINK_SIZE_MAX];
    static uint8_t device_memory[PQLINK_DEVICE_SIZE], outbox[256], inbox[256];
    if (argc != 3) {
        fprintf(stderr, "usage: device GATEWAY_PORT FIRMWARE_VERSION\n");
        return 2;
    }
    setbuf(stdout, NULL);
    uint8_t *store = partition("store.bin", STORE_SIZE), *slot = partition("slot.bin", SLOT_SIZE);
    const pqlink_noise noise = {.read = read_noise, .format = PQLINK_FORMAT_WHITENED, .millibits = 7000};
    const pqlink_config config = {.peer_id = 0xff00000000000001, .dial = true};
    const pqlink_device_config settings = {
        .flash = {.start = store, .size = STORE_SIZE, .erase = erase, .write = program, .context = store},
        .bootloader = {.capacity = SLOT_SIZE, .page_size = 4096, .erase = erase, .write = program,
                       .read = read_back, .activate = activate, .is_unconfirmed = is_unconfirmed,
                       .confirm = end_trial, .reject = end_trial, .context = slot},
        .product = "c-sensor", .version = strtoull(argv[2], NULL, 10),
        .outbox = outbox, .outbox_size = sizeof outbox, .inbox = inbox, .inbox_size = sizeof inbox,
        .outbox_in_flash = true,
    };
    pqlink_pool *pool;
    pqlink_device *device;
    check(pqlink_pool_init(&pool, pool_memory, sizeof pool_memory, &noise));
    check(pqlink_flash_seed(&settings.flash, pool));
    provision(&settings.flash, pool);
    check(pqlink_link_init(&link_, link_memory, sizeof link_memory));
    check(pqlink_device_init(&device, device_memory, sizeof device_memory, link_, uptime_ms(), &config, &settings));
    check(pqlink_device_send(link_, "reading", 7));
    puts("queued a reading");

    const struct sockaddr_in gateway = {
        .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK), .sin_port = htons((uint16_t)atoi(argv[1]))};
    int udp = socket(AF_INET, SOCK_DGRAM, 0);
    if (connect(udp, (const struct sockaddr *)&gateway, sizeof gateway) != 0) {
        perror("connect");
        return 1;
    }
    while (serve(udp, pool)) {}
    pqlink_link_wipe(link_);
    pqlink_device_wipe(device);
    pqlink_pool_wipe(pool);
    return 0;
}
