// The C interface, under the sanitizers, against a build with every feature. Every object and
// buffer is a heap block of exactly the size asked for, and the objects are misaligned.
//
// It runs in a directory that holds the fleet's files, from `pqlink ca`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pqlink.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == PQLINK_OK)

static uint64_t now;
static pqlink_pool *pool;
static uint8_t root[32], other_root[32];
static void *blocks[1024];
static size_t block_count;

static void fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    exit(1);
}

// Lasts until the end of the run.
static uint8_t *block(size_t size)
{
    uint8_t *bytes = malloc(size + 1);
    CHECK(bytes && block_count < sizeof blocks / sizeof *blocks);
    blocks[block_count++] = bytes;
    return memset(bytes + 1, 0, size);
}

static bool is_zero(const uint8_t *bytes, size_t len)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, len - 1) == 0;
}

static uint8_t *load(const char *name, size_t *len)
{
    uint8_t *bytes = block(8192);
    FILE *file = fopen(name, "rb");
    if (!file)
        fail(__FILE__, __LINE__, name);
    *len = fread(bytes, 1, 8192, file);
    fclose(file);
    return bytes;
}

// SplitMix64, so that every run is the same.
static uint64_t draw(void)
{
    static uint64_t state;
    uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static int32_t healthy(void *context, uint8_t *samples, size_t len)
{
    (void)context;
    for (size_t i = 0; i < len; i++)
        samples[i] = (uint8_t)draw();
    return (int32_t)len;
}

// Zeros, or the answer in `context`.
static int32_t broken(void *context, uint8_t *samples, size_t len)
{
    memset(samples, 0, len);
    return context ? *(int32_t *)context : (int32_t)len;
}

static pqlink_pool *new_pool(pqlink_noise noise)
{
    pqlink_pool *made;
    noise.millibits = 500;
    OK(pqlink_pool_init(&made, block(PQLINK_POOL_SIZE), PQLINK_POOL_SIZE, &noise));
    return made;
}

static pqlink_link *new_link(void)
{
    pqlink_link *link;
    OK(pqlink_link_init(&link, block(pqlink_link_size()), pqlink_link_size()));
    return link;
}

static const pqlink_config dials = {.id = 1, .peer_id = 2, .peer_address = UINT64_MAX, .dial = true};
static const pqlink_config accepts = {.id = 2, .peer_id = 1, .accept = true};

static pqlink_link *configured(const pqlink_config *config, pqlink_key_set keys)
{
    pqlink_link *link = new_link();
    OK(pqlink_link_configure(link, config, &keys, 1));
    return link;
}

static pqlink_state state(const pqlink_link *link)
{
    pqlink_state state;
    OK(pqlink_link_state(link, &state));
    return state;
}

static bool explains(const pqlink_link *link, const char *words)
{
    char text[200];
    return strstr(pqlink_link_explain(link, text, sizeof text), words) != NULL;
}

static bool turn(pqlink_link *link, pqlink_link *other, uint64_t own_address, uint64_t other_address)
{
    uint8_t buffer[1200];
    pqlink_datagram out;
    size_t len;
    bool sent = false;
    while (pqlink_link_work(link, now, pool) == PQLINK_OK) {
    }
    while (pqlink_link_transmit(link, now, buffer, sizeof buffer, &out) == PQLINK_OK) {
        CHECK(out.to == other_address);
        CHECK(pqlink_link_receive(other, now, own_address, buffer, out.len, &len) != PQLINK_OK);
        sent = true;
    }
    return sent;
}

static void settle(pqlink_link *a, pqlink_link *b)
{
    for (bool busy = true; busy;) {
        busy = turn(b, a, UINT64_MAX, 7);
        busy |= turn(a, b, 7, UINT64_MAX);
    }
}

static void expect_event(pqlink_link *link, uint32_t kind, uint32_t reason)
{
    pqlink_event event;
    OK(pqlink_link_event(link, &event));
    CHECK(event.kind == kind && event.reason == reason);
}

// Seals from `offset` within the record's own buffer.
static void carry(pqlink_link *a, pqlink_link *b, size_t len, size_t offset)
{
    uint8_t data[1200], *buffer = malloc(len + PQLINK_OVERHEAD);
    pqlink_datagram out;
    size_t got;
    CHECK(buffer);
    healthy(NULL, data, len);
    OK(pqlink_link_seal(a, now, memcpy(buffer + offset, data, len), len, buffer, len + PQLINK_OVERHEAD, &out));
    OK(pqlink_link_receive(b, now, 7, buffer, out.len, &got));
    CHECK(got == len && memcmp(buffer + PQLINK_HEADER_LEN, data, len) == 0);
    free(buffer);
}

static void live(pqlink_link *a, pqlink_link *b)
{
    settle(a, b);
    expect_event(a, PQLINK_EVENT_UP, PQLINK_REASON_NONE);
    carry(a, b, 100, 0);
    now += 20000;
    OK(pqlink_link_rekey(a, now));
    settle(a, b);
    expect_event(a, PQLINK_EVENT_REKEYED, PQLINK_REASON_APPLICATION);
    carry(a, b, 100, 0);
    CHECK(state(b).rekeys == 1 && state(b).records_received == 2 && state(a).idle);
}

static void every_kem_and_cipher(void)
{
    const char *suites[] = {"psk-mlkem512-aesgcm", "psk-mlkem768-chacha", "psk-mlkem1024-aesgcm"};
    for (size_t i = 0; i < 3; i++) {
        const pqlink_key_set keys = {.suite = suites[i], .root = root};
        live(configured(&dials, keys), configured(&accepts, keys));
    }
}

static pqlink_static_key *new_key(const char *kem, const uint8_t *seed)
{
    pqlink_static_key *key;
    OK(pqlink_static_key_init(&key, block(PQLINK_STATIC_KEY_SIZE), PQLINK_STATIC_KEY_SIZE, kem, seed));
    return key;
}

static void pinned(void)
{
    uint8_t seeds[2][64];
    healthy(NULL, seeds[0], 64);
    healthy(NULL, seeds[1], 64);
    pqlink_static_key *ours = new_key("mlkem768", seeds[0]), *theirs = new_key("mlkem768", seeds[1]);
    pqlink_key_set a = {.suite = "pinned-mlkem768-chacha", .root = root, .key = ours}, b = a;
    b.key = theirs;
    a.peer_key = pqlink_static_key_public(theirs, &a.peer_key_len);
    b.peer_key = pqlink_static_key_public(ours, &b.peer_key_len);
    live(configured(&dials, a), configured(&accepts, b));
    a.peer_key_len--;
    CHECK(pqlink_link_configure(new_link(), &dials, &a, 1) == PQLINK_ERR_CONFIG);
    pqlink_static_key_wipe(ours);
    CHECK(is_zero((const uint8_t *)ours, 1184));
}

static pqlink_link *member(const pqlink_config *config, const char *seed, const char *credential)
{
    size_t len;
    pqlink_key_set keys = {.suite = "fleet-mlkem512-chacha", .root = root};
    keys.key = new_key("mlkem512", load(seed, &len));
    keys.credential = load(credential, &keys.credential_len);
    pqlink_link *link = configured(config, keys);
    const uint8_t *issuer = load("issuer.bin", &len);
    OK(pqlink_link_trust_issuer(link, issuer, len));
    return link;
}

static void fleet(void)
{
    pqlink_link *a = member(&dials, "1.seed", "1.cred"), *b = member(&accepts, "2.seed", "2.cred");
    OK(pqlink_link_set_unix_time(b, now, 1));
    live(a, b);
    size_t len;
    uint8_t *list = load("ca/revocations.bin", &len);
    list[len - 100] ^= 1;
    CHECK(pqlink_link_check_revocations(b, list, len) == PQLINK_ERR_CONFIG);
    CHECK(pqlink_link_load_revocations(b, list, len) == PQLINK_ERR_CONFIG && state(b).up);
    list[len - 100] ^= 1;
    OK(pqlink_link_check_revocations(b, list, len));
    settle(a, b);
    CHECK(state(b).up);
    OK(pqlink_link_load_revocations(b, list, len));
    settle(a, b);
    CHECK(!state(b).up);

    // Erasing the list where it lies lets nobody in.
    memset(list, 0xff, len);
    a = member(&dials, "1.seed", "1.cred");
    settle(a, b);
    CHECK(!state(b).up);
}

// Sets up a member, and gives the first refusal.
static bool is_refused(const char *seed, size_t damage, const char *words)
{
    size_t len;
    pqlink_key_set keys = {.suite = "fleet-mlkem512-chacha", .root = root};
    keys.key = new_key("mlkem512", load(seed, &len));
    uint8_t *credential = load("1.cred", &keys.credential_len);
    credential[keys.credential_len - 100] ^= (uint8_t)damage;
    keys.credential = credential;
    const uint8_t *issuer = load("issuer.bin", &len);
    pqlink_link *link = new_link();
    pqlink_status status = pqlink_link_configure(link, &dials, &keys, 1);
    if (status == PQLINK_OK)
        status = pqlink_link_trust_issuer(link, issuer, len);
    return status == PQLINK_ERR_CONFIG && explains(link, words);
}

static void own_credentials(void)
{
    CHECK(!is_refused("1.seed", 0, ""));
    CHECK(is_refused("1.seed", 1, "own credential"));
    CHECK(is_refused("2.seed", 0, "own credential"));

    // A sleeper's session vouches for its key set.
    size_t len;
    pqlink_link *a = member(&dials, "1.seed", "1.cred"), *b = member(&accepts, "2.seed", "2.cred");
    pqlink_key_set keys = {.suite = "fleet-mlkem512-chacha", .root = root, .retained = block(PQLINK_RETAINED_SIZE)};
    settle(a, b);
    OK(pqlink_link_suspend(a, now, keys.retained));
    keys.key = new_key("mlkem512", load("1.seed", &len));
    keys.credential = load("1.cred", &keys.credential_len);
    a = configured(&dials, keys);
    const uint8_t *issuer = load("issuer.bin", &len);
    OK(pqlink_link_trust_issuer(a, issuer, len));
    OK(pqlink_link_resume(a, now, keys.retained, 1000));
    carry(a, b, 10, 0);
}

static const pqlink_key_set psk = {.suite = "psk-mlkem512-chacha", .root = root};

static void records(void)
{
    pqlink_link *a = configured(&dials, psk), *b = configured(&accepts, psk);
    uint8_t *buffer = block(40), copy[40];
    pqlink_datagram out = {.len = 1};
    size_t len;
    CHECK(pqlink_link_seal(a, now, "secret", 6, buffer, 40, &out) == PQLINK_ERR_NOT_CONNECTED);
    settle(a, b);
    CHECK(pqlink_link_seal(a, now, "secret", 6, buffer, 33, &out) == PQLINK_ERR_SIZE);
    CHECK(pqlink_link_seal(a, now, "secret", SIZE_MAX, buffer, 40, &out) == PQLINK_ERR_TOO_LONG);
    CHECK(pqlink_link_seal(a, now, NULL, 6, buffer, 40, &out) == PQLINK_ERR_ARGUMENT);
    CHECK(out.len == 0 && is_zero(buffer, 40));
    for (size_t size = 0; size <= state(a).max_data; size++)
        carry(a, b, size, size % (PQLINK_OVERHEAD + 1));

    OK(pqlink_link_seal(a, now, "secret", 6, buffer, 40, &out));
    for (size_t bit = 0; bit < 8 * out.len; bit++) {
        memcpy(copy, buffer, 40);
        copy[bit / 8] ^= (uint8_t)(1 << bit % 8);
        CHECK(pqlink_link_receive(b, now, 7, copy, out.len, &len) == PQLINK_ERR_DROPPED && len == 0);
    }
    OK(pqlink_link_receive(b, now, 7, memcpy(copy, buffer, 40), out.len, &len));
    CHECK(pqlink_link_receive(b, now, 7, buffer, out.len, &len) == PQLINK_ERR_DROPPED);
    CHECK(explains(b, "seen before") && state(b).dropped == 8 * out.len + 1);
    CHECK(pqlink_link_receive(b, now, 7, NULL, 0, &len) == PQLINK_ERR_DROPPED);
    CHECK(pqlink_link_receive(b, now, 7, buffer, (size_t)-1, &len) == PQLINK_ERR_ARGUMENT);

    OK(pqlink_link_close(a));
    settle(a, b);
    CHECK(!state(b).up && pqlink_link_deadline(a) == PQLINK_NEVER);
    OK(pqlink_link_dial(a, UINT64_MAX));
    settle(a, b);
    CHECK(state(b).sessions == 2);

    // Refusals that come late: a negative size, and a key that expires in this very call.
    memset(buffer, 0, 40);
    CHECK(pqlink_link_seal(a, now, "secret", 6, buffer, (size_t)-1, &out) == PQLINK_ERR_ARGUMENT);
    CHECK(is_zero(buffer, 40) && state(a).up);
    CHECK(pqlink_link_seal(a, now + 5 * 3600000, "secret", 6, buffer, 40, &out) == PQLINK_ERR_NOT_CONNECTED);
    CHECK(is_zero(buffer, 40));
}

static void sleep_and_wipe(void)
{
    uint8_t *memory = block(pqlink_link_size()), *retained = block(PQLINK_RETAINED_SIZE);
    pqlink_link *a, *b = configured(&accepts, psk);
    OK(pqlink_link_init(&a, memory, pqlink_link_size()));
    OK(pqlink_link_configure(a, &dials, &psk, 1));
    CHECK(pqlink_link_suspend(a, now, retained) == PQLINK_NONE);
    OK(pqlink_link_dial(a, UINT64_MAX));
    settle(a, b);
    OK(pqlink_link_suspend(a, now, retained));
    pqlink_link_wipe(a);
    CHECK(is_zero(memory, pqlink_link_size()));

    a = configured(&dials, psk);
    OK(pqlink_link_resume(a, now, retained, 1000));
    CHECK(is_zero(retained, PQLINK_RETAINED_SIZE));
    carry(a, b, 10, 0);
    OK(pqlink_link_suspend(a, now, retained));
    CHECK(pqlink_link_resume(configured(&dials, psk), now, retained, PQLINK_SLEPT_UNKNOWN) == PQLINK_NONE);
    CHECK(is_zero(retained, PQLINK_RETAINED_SIZE));
}

static void refusals(void)
{
    pqlink_link *link = new_link(), *none = link;
    CHECK(pqlink_abi() == PQLINK_ABI);
    CHECK(pqlink_link_size() <= PQLINK_LINK_SIZE_MAX);
    CHECK(pqlink_link_init(&none, block(1), pqlink_link_size() - 1) == PQLINK_ERR_SIZE && !none);
    CHECK(pqlink_link_init(&none, NULL, SIZE_MAX) == PQLINK_ERR_ARGUMENT);
    CHECK(pqlink_link_work(NULL, now, pool) == PQLINK_ERR_ARGUMENT);
    CHECK(pqlink_link_work(link, now, NULL) == PQLINK_ERR_ARGUMENT);
    pqlink_link_wipe(NULL);

    uint8_t zeros[64] = {0}, erased[64];
    pqlink_static_key *key;
    memset(erased, 0xff, sizeof erased);
    for (int i = 0; i < 2; i++)
        CHECK(pqlink_static_key_init(&key, block(PQLINK_STATIC_KEY_SIZE), PQLINK_STATIC_KEY_SIZE, "mlkem512",
                                     i ? zeros : erased) == PQLINK_ERR_CONFIG && !key);
    const struct {
        pqlink_key_set keys;
        pqlink_status status;
        const char *words;
    } cases[] = {
        {{.suite = "psk-rsa-\xff", .root = root}, PQLINK_ERR_CONFIG, "unknown name"},
        {{.suite = "psk-xwing-chacha", .root = root}, PQLINK_ERR_UNSUPPORTED, "suite"},
        {{.suite = psk.suite, .root = zeros}, PQLINK_ERR_CONFIG, "all zeros"},
        {{.suite = psk.suite, .root = erased}, PQLINK_ERR_CONFIG, "0xFF"},
        {{.suite = "pinned-mlkem512-chacha", .root = root}, PQLINK_ERR_ARGUMENT, "NULL"},
        {{.suite = psk.suite}, PQLINK_ERR_ARGUMENT, "NULL"},
        {{.root = root}, PQLINK_ERR_ARGUMENT, "NULL"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK(pqlink_link_configure(link, &dials, &cases[i].keys, 1) == cases[i].status && explains(link, cases[i].words));
    CHECK(strlen(pqlink_link_explain(link, (char *)block(5), 5)) == 4);
    CHECK(!*pqlink_link_explain(link, NULL, 5));
    CHECK(pqlink_link_configure(link, &dials, NULL, 0) == PQLINK_ERR_CONFIG);
    CHECK(pqlink_link_configure(link, &dials, &psk, 3) == PQLINK_ERR_CONFIG);
    CHECK(pqlink_link_configure(link, &(pqlink_config){.id = 1}, &psk, 1) == PQLINK_ERR_ARGUMENT);

    const pqlink_key_set both[] = {{.suite = psk.suite, .root = other_root}, psk};
    pqlink_link *a = configured(&dials, psk);
    OK(pqlink_link_configure(link, &accepts, both, 1));
    settle(a, link);
    CHECK(!state(a).up && explains(link, "same key"));
    OK(pqlink_link_configure(link, &accepts, both, 2));
    now = pqlink_link_deadline(a);
    settle(a, link);
    CHECK(state(a).up);
}

static void key_files(void)
{
    uint8_t *key = block(32);
    const char *text = "\xef\xbb\xbf 000102030405060708090a0b0c0d0e0f101112131415161718191A1B1C1D1E1F\r\n";
    OK(pqlink_root_from_hex(key, text, strlen(text)));
    for (uint8_t i = 0; i < 32; i++)
        CHECK(key[i] == i);
    CHECK(pqlink_root_from_hex(key, text, 66) == PQLINK_ERR_CONFIG && is_zero(key, 32));
}

static void pools(void)
{
    uint8_t *out = block(32), samples[1024];
    int32_t answers[] = {0, PQLINK_NOISE_TRANSIENT, PQLINK_NOISE_PERMANENT, 129};
    for (size_t i = 0; i < 5; i++) {
        pqlink_pool *bad = new_pool((pqlink_noise){.read = broken, .context = i < 4 ? &answers[i] : NULL});
        pqlink_status expected = i < 2 ? PQLINK_ERR_NO_ENTROPY : PQLINK_ERR_ENTROPY_FAILED;
        CHECK(pqlink_pool_fill(bad, memset(out, 1, 32), 32) == expected && is_zero(out, 32));
        CHECK(pqlink_link_work(configured(&dials, psk), now, bad) == expected);
    }
    pqlink_pool *fed = new_pool((pqlink_noise){0});
    healthy(NULL, samples, sizeof samples);
    OK(pqlink_pool_add_entropy(fed, samples, sizeof samples));
    CHECK(pqlink_pool_fill(fed, out, 32) == PQLINK_ERR_NO_ENTROPY && pqlink_pool_wants_entropy(fed));
    OK(pqlink_pool_feed(fed, samples, sizeof samples));
    OK(pqlink_pool_fill(fed, out, 32));
    CHECK(!is_zero(out, 32));
    const pqlink_noise boast = {.millibits = 1001};
    CHECK(pqlink_pool_init(&fed, block(PQLINK_POOL_SIZE), PQLINK_POOL_SIZE, &boast) == PQLINK_ERR_CONFIG);
    CHECK(pqlink_pool_fill(fed, out, 32) == PQLINK_ERR_ARGUMENT && is_zero(out, 32));
}

static void policies(void)
{
    pqlink_policy *policy;
    uint32_t reason;
    const pqlink_rotation rotation = {.max_age_ms = 600000, .fixed_volume = 1000};
    OK(pqlink_policy_init(&policy, block(PQLINK_POLICY_SIZE), PQLINK_POLICY_SIZE, &rotation, 1));
    OK(pqlink_policy_rotated(policy, 0));
    CHECK(pqlink_policy_poll(policy, 1, 999, &reason) == PQLINK_NONE);
    CHECK(pqlink_policy_poll(policy, 1, 1, &reason) == PQLINK_OK && reason == PQLINK_REASON_VOLUME);
    OK(pqlink_policy_rotated(policy, 1));
    uint64_t time = pqlink_policy_deadline(policy);
    CHECK(pqlink_policy_poll(policy, time - 1, 0, &reason) == PQLINK_NONE);
    CHECK(pqlink_policy_poll(policy, time, 0, &reason) == PQLINK_OK && reason == PQLINK_REASON_AGE);
    OK(pqlink_policy_rotated(policy, time));

    // Two calm minutes, then two with a bad cable.
    pqlink_link *a = configured(&dials, psk), *b = configured(&accepts, psk);
    settle(a, b);
    expect_event(a, PQLINK_EVENT_UP, PQLINK_REASON_NONE);
    for (int second = 0; second < 240; second++) {
        const pqlink_counts counts = {.wire_bytes = 5000, .crc_errors = second < 120 ? 0 : 500};
        OK(pqlink_policy_observe(policy, time += 1000, &counts));
        OK(pqlink_link_observe(a, now += 1000, &counts));
        settle(a, b);
        CHECK(second >= 120 || state(a).rekeys == 0);
    }
    CHECK(pqlink_policy_poll(policy, time, 0, &reason) == PQLINK_OK && reason == PQLINK_REASON_ANOMALY);
    expect_event(a, PQLINK_EVENT_REKEYED, PQLINK_REASON_ANOMALY);
}

// These share the helpers above.
#include "hardware.h"
#include "media.h"
#include "messages.h"
#include "signatures.h"
#include "sleep.h"

int main(void)
{
    pool = new_pool((pqlink_noise){.read = healthy});
    healthy(NULL, root, sizeof root);
    healthy(NULL, other_root, sizeof other_root);
    void (*const tests[])(void) = {
        every_kem_and_cipher, pinned, records, sleep_and_wipe, refusals, key_files, pools, policies, fleet,
        own_credentials, cache_flush, unknown_sleep, sleeping_policies, key_ages, restart, small_frames,
        whole_messages, messages_in_pieces, sleeping_messages, plain_peer, engines_agree_with_software,
        engines_fail_closed, keys_in_an_engine, restarted_generator, credentials, signatures};
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++)
        tests[i]();
    pqlink_pool_wipe(pool);
    while (block_count > 0)
        free(blocks[--block_count]);
    return 0;
}
