// The TLS and DTLS client from C, under the sanitizers, against `pqlink entropy serve` on loopback.
//
//     tls HTTPS_PORT DTLS_PORT ROOT.der
#define _DEFAULT_SOURCE
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "pqlink.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) CHECK((call) == PQLINK_OK)

static uint8_t memory[PQLINK_TLS_SIZE], buffer[4352], record[16406], packet[1500];
static uint8_t reply[4096];
static size_t reply_len;
static pqlink_pool *pool;

static void fail(int line, const char *condition)
{
    fprintf(stderr, "tls.c:%d: not true: %s\n", line, condition);
    exit(1);
}

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

static int32_t noise(void *context, uint8_t *samples, size_t len)
{
    (void)context;
    return (int32_t)getrandom(samples, len, 0);
}

static int dial(int type, const char *port)
{
    struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons((uint16_t)atoi(port))};
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int fd = socket(AF_INET, type, 0);
    CHECK(connect(fd, (struct sockaddr *)&server, sizeof server) == 0);
    return fd;
}

// The client's loop. It runs until `awaited` has happened and nothing is under way, or it fails.
static pqlink_status run(pqlink_tls *tls, int fd, uint32_t awaited)
{
    bool happened = awaited == PQLINK_TLS_BUSY;
    for (uint64_t end = now() + 120000;;) {
        pqlink_tls_event event;
        pqlink_status status;
        size_t len;
        while ((status = pqlink_tls_poll(tls, now(), &event)) == PQLINK_OK) {
            happened |= event.kind == awaited;
            CHECK(reply_len + event.len < sizeof reply);
            if (event.kind == PQLINK_TLS_DATA)
                memcpy(reply + reply_len, event.data, event.len);
            reply_len += event.len;
        }
        while (pqlink_tls_transmit(tls, now(), packet, sizeof packet, &len) == PQLINK_OK)
            CHECK(send(fd, packet, len, MSG_NOSIGNAL) == (ssize_t)len);
        if (status != PQLINK_NONE)
            return status;
        if (happened && pqlink_tls_deadline(tls) == PQLINK_NEVER)
            return PQLINK_OK;
        CHECK(now() < end);
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 100) == 1)
            OK(pqlink_tls_receive(tls, packet, (size_t)recv(fd, packet, sizeof packet, 0)));
    }
}

static void ask(pqlink_tls *tls, int fd, const char *request, size_t request_len, uint32_t awaited)
{
    size_t taken, len;
    OK(pqlink_tls_seal(tls, (const uint8_t *)request, request_len, packet, sizeof packet, &taken, &len));
    CHECK(taken == request_len && send(fd, packet, len, MSG_NOSIGNAL) == (ssize_t)len);
    memset(reply, 0, sizeof reply);
    reply_len = 0;
    OK(run(tls, fd, awaited));
}

static void https(pqlink_tls_config config, const char *port)
{
    static const char get[] = "GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    pqlink_tls *tls;
    size_t taken, len;
    int fd = dial(SOCK_STREAM, port);
    OK(pqlink_tls_init(&tls, memory + 1, pqlink_tls_size(), &config, pool));
    CHECK(pqlink_tls_seal(tls, reply, 1, packet, 64, &taken, &len) == PQLINK_ERR_NOT_CONNECTED);
    OK(run(tls, fd, PQLINK_TLS_CONNECTED));
    OK(pqlink_tls_update_keys(tls));
    CHECK(pqlink_tls_seal(tls, reply, 1, packet, 64, &taken, &len) == PQLINK_ERR_TLS_PENDING);
    OK(run(tls, fd, PQLINK_TLS_BUSY));
    ask(tls, fd, get, sizeof get - 1, PQLINK_TLS_CLOSED);
    CHECK(strstr((char *)reply, "{\"status\":\"ok\"}"));
    pqlink_tls_wipe(tls);
    close(fd);

    char why[200];
    config.server_name = "example.com";
    fd = dial(SOCK_STREAM, port);
    OK(pqlink_tls_init(&tls, memory, sizeof memory, &config, pool));
    CHECK(run(tls, fd, PQLINK_TLS_CONNECTED) == PQLINK_ERR_TLS);
    OK(pqlink_tls_explain(tls, why, sizeof why));
    CHECK(strstr(why, "alternative names"));
    OK(pqlink_tls_explain(tls, why, 4));
    CHECK(strcmp(why, "the") == 0);
    pqlink_tls_wipe(tls);
    close(fd);
}

static void coap(pqlink_tls_config config, const char *port)
{
    uint8_t retained[PQLINK_TLS_RETAINED_SIZE];
    pqlink_tls *tls;
    int fd = dial(SOCK_DGRAM, port);
    config.datagrams = true;
    OK(pqlink_tls_init(&tls, memory, sizeof memory, &config, pool));
    OK(run(tls, fd, PQLINK_TLS_CONNECTED));
    OK(pqlink_tls_suspend(tls, now(), retained));
    pqlink_tls_wipe(tls);
    OK(pqlink_tls_resume(&tls, memory, sizeof memory, &config, now(), retained, 1000));
    ask(tls, fd, "\x40\x01\x00\x07\xb7" "entropy\x02" "64", 15, PQLINK_TLS_DATA);
    CHECK(reply_len > 64 && memcmp(reply, "\x60\x45\x00\x07", 4) == 0);
    OK(pqlink_tls_close(tls));
    OK(run(tls, fd, PQLINK_TLS_BUSY));
    pqlink_tls_wipe(tls);
    CHECK(pqlink_tls_resume(&tls, memory, sizeof memory, &config, 0, retained, 0) ==
              PQLINK_ERR_NOT_CONNECTED &&
          !tls);
    close(fd);
}

static pqlink_status init(pqlink_tls_config config)
{
    pqlink_tls *tls;
    pqlink_status status = pqlink_tls_init(&tls, memory, sizeof memory, &config, pool);
    CHECK((status == PQLINK_OK) == (tls != NULL));
    pqlink_tls_wipe(tls);
    return status;
}

static void refusals(const pqlink_tls_config sound)
{
    pqlink_tls_config config = sound;
    config.unix_time = 0;
    CHECK(init(config) == PQLINK_ERR_CONFIG);
    config.danger_ignore_dates = true;
    OK(init(config));
    memset(packet, 7, 33);
    config.psk = config.psk_identity = (pqlink_bytes){packet, 32};
    CHECK(init(config) == PQLINK_ERR_CONFIG);
    config.anchor_count = 0;
    OK(init(config));
    config.psk.len = 0;
    CHECK(init(config) == PQLINK_ERR_CONFIG);
    config.pins = (pqlink_bytes){packet, 33};
    CHECK(init(config) == PQLINK_ERR_CONFIG);
    config = sound, config.server_name = NULL;
    CHECK(init(config) == PQLINK_ERR_CONFIG);
    config = sound, config.anchor_count = PQLINK_TLS_MAX_CERTIFICATES + 1;
    CHECK(init(config) == PQLINK_ERR_CONFIG);
    config = sound, config.buffer_size = 100;
    CHECK(init(config) == PQLINK_ERR_SIZE);
    config = sound, config.buffer = NULL;
    CHECK(init(config) == PQLINK_ERR_ARGUMENT);
    CHECK(pqlink_tls_close(NULL) == PQLINK_ERR_ARGUMENT);
}

int main(int argc, char **argv)
{
    static uint8_t pool_memory[PQLINK_POOL_SIZE], root[8192];
    CHECK(argc == 4);
    pqlink_noise source = {.read = noise, .millibits = 4000, .format = PQLINK_FORMAT_WHITENED};
    OK(pqlink_pool_init(&pool, pool_memory, sizeof pool_memory, &source));
    FILE *file = fopen(argv[3], "rb");
    CHECK(file);
    pqlink_bytes anchor = {root, fread(root, 1, sizeof root, file)};
    fclose(file);
    pqlink_tls_config config = {
        .server_name = "localhost",
        .anchors = &anchor,
        .anchor_count = 1,
        .unix_time = (uint64_t)time(NULL),
        .buffer = buffer,
        .buffer_size = sizeof buffer,
        .record = record,
        .record_size = sizeof record,
    };
    refusals(config);
    https(config, argv[1]);
    coap(config, argv[2]);
    return 0;
}
