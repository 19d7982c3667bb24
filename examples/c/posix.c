// The uplink on Linux. It sends readings to `pqlink listen --echo`, and ends with success once one
// has been acknowledged and one has come back after a rekey.
#define _DEFAULT_SOURCE

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "uplink.h"

#define READING_INTERVAL_MS 250
#define PATIENCE_MS 120000

static int udp;
static bool delivered, rekeyed, finished;

static uint64_t pack(const struct sockaddr_in *address)
{
    return (uint64_t)address->sin_addr.s_addr << 16 | address->sin_port;
}

void board_transmit(uint64_t to, const uint8_t *datagram, size_t len)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_addr.s_addr = (uint32_t)(to >> 16), .sin_port = (uint16_t)to};
    if (sendto(udp, datagram, len, 0, (const struct sockaddr *)&address, sizeof address) < 0)
        perror("sendto");
}

void board_deliver(const uint8_t *data, size_t len)
{
    printf("echo: %.*s\n", (int)len, (const char *)data);
    finished = delivered && rekeyed;
}

void board_event(const pqlink_event *event, const char *words)
{
    if (event->kind != PQLINK_EVENT_READABLE)
        fprintf(stderr, "%s\n", words);
    delivered |= event->outcome == PQLINK_OUTCOME_DELIVERED;
    rekeyed |= event->kind == PQLINK_EVENT_REKEYED;
}

// The kernel stands in for the generator that firmware would read here.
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

// Returns NULL, or what is wrong.
static const char *read_key(const char *path, uint8_t key[32])
{
    char text[256];
    FILE *file = fopen(path, "rb");
    if (!file)
        return strerror(errno);
    // Unbuffered, so that stdio keeps no copy.
    setbuf(file, NULL);
    size_t len = fread(text, 1, sizeof text, file);
    fclose(file);
    pqlink_status status = pqlink_root_from_hex(key, text, len);
    explicit_bzero(text, sizeof text);
    return status == PQLINK_OK ? NULL : "it is not just 64 hex digits";
}

static void wait_for_datagram(uint64_t now, uint64_t deadline)
{
    uint8_t datagram[UPLINK_MTU];
    struct sockaddr_in from;
    socklen_t from_len = sizeof from;
    struct pollfd waiting = {.fd = udp, .events = POLLIN};
    if (poll(&waiting, 1, deadline > now ? (int)(deadline - now) : 0) <= 0)
        return;
    ssize_t len = recvfrom(udp, datagram, sizeof datagram, 0, (struct sockaddr *)&from, &from_len);
    if (len >= 0)
        uplink_input(uptime_ms(), pack(&from), datagram, (size_t)len);
}

int main(int argc, char **argv)
{
    struct sockaddr_in gateway = {.sin_family = AF_INET};
    char *end = NULL;
    long port = argc == 4 ? strtol(argv[2], &end, 10) : 0;
    if (port < 1 || port > 65535 || *end || inet_pton(AF_INET, argv[1], &gateway.sin_addr) != 1) {
        fprintf(stderr, "usage: sensor IPV4_ADDRESS PORT PSK_FILE\n");
        return 2;
    }
    gateway.sin_port = htons((uint16_t)port);

    uint8_t psk[32];
    const char *problem = read_key(argv[3], psk);
    if (problem) {
        fprintf(stderr, "cannot use %s: %s. Make a key with `pqlink keygen FILE`\n", argv[3], problem);
        return 2;
    }
    const pqlink_noise noise = {.read = read_noise, .format = PQLINK_FORMAT_WHITENED, .millibits = 7000};
    pqlink_status status = uplink_start(psk, &noise, pack(&gateway));
    explicit_bzero(psk, sizeof psk);
    udp = socket(AF_INET, SOCK_DGRAM, 0);
    if (status != PQLINK_OK || udp < 0) {
        fprintf(stderr, "cannot start: %s\n", udp < 0 ? strerror(errno) : pqlink_status_text(status));
        return 1;
    }

    uint64_t now = uptime_ms(), next_reading = now;
    unsigned sent = 0;
    for (const uint64_t limit = now + PATIENCE_MS; !finished && now < limit; now = uptime_ms()) {
        if (now >= next_reading) {
            char reading[32];
            int len = snprintf(reading, sizeof reading, "reading %u", sent + 1);
            sent += uplink_send(reading, (size_t)len) == PQLINK_OK;
            next_reading = now + READING_INTERVAL_MS;
        }
        uint64_t deadline = uplink_service(now);
        wait_for_datagram(now, deadline < next_reading ? deadline : next_reading);
    }
    uplink_stop(now);
    close(udp);
    if (!finished)
        fprintf(stderr, "no echo after a rekey in %d s\n", PATIENCE_MS / 1000);
    return finished ? 0 : 1;
}
