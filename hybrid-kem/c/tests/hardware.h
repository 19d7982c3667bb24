// Part of api.c: the hardware callbacks, with OpenSSL as the cipher and hash engines.
#include <openssl/evp.h>

#include "../../../examples/c/stm32f4/rng.h"

static struct engine {
    unsigned seals, opens, hashes, decapsulations;
    bool broken, skips_tag, skips_empty, drops_odd_bytes;
    bool slot_in_use[4];
} engine;

static int32_t gcm(int sealing, const uint8_t *key, const uint8_t *nonce, pqlink_bytes aad, uint8_t *data, size_t len,
                   uint8_t *tag)
{
    int done;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    CHECK(EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce, sealing));
    CHECK(aad.len == 0 || EVP_CipherUpdate(cipher, NULL, &done, aad.start, (int)aad.len));
    CHECK(len == 0 || EVP_CipherUpdate(cipher, data, &done, data, (int)len));
    CHECK(sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, 16, tag));
    bool valid = EVP_CipherFinal_ex(cipher, tag, &done) == 1 || engine.skips_tag || (engine.skips_empty && len == 0);
    CHECK(!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, 16, tag));
    EVP_CIPHER_CTX_free(cipher);
    return valid ? 0 : PQLINK_HARDWARE_REJECTED;
}

static int32_t seal_hook(void *context, const uint8_t *key, const uint8_t *nonce, pqlink_bytes aad, uint8_t *data,
                         size_t len, uint8_t *tag)
{
    ((struct engine *)context)->seals++;
    return engine.broken ? -1 : gcm(1, key, nonce, aad, data, len, tag);
}

static int32_t open_hook(void *context, const uint8_t *key, const uint8_t *nonce, pqlink_bytes aad, uint8_t *data,
                         size_t len, const uint8_t *tag)
{
    uint8_t copy[16];
    ((struct engine *)context)->opens++;
    return gcm(0, key, nonce, aad, data, len, memcpy(copy, tag, sizeof copy));
}

static int32_t hash_hook(void *context, const pqlink_bytes *parts, size_t count, uint8_t *digest)
{
    ((struct engine *)context)->hashes++;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    CHECK(count <= PQLINK_HASH_PARTS && EVP_DigestInit(hash, EVP_sha256()));
    for (size_t i = 0; i < count; i++)
        CHECK(EVP_DigestUpdate(hash, parts[i].start, engine.drops_odd_bytes ? parts[i].len / 4 * 4 : parts[i].len));
    CHECK(EVP_DigestFinal(hash, digest, NULL));
    EVP_MD_CTX_free(hash);
    return engine.broken ? -1 : 0;
}

// This KEM has ML-KEM-512's lengths and no security. It differs from the library's, so two links
// agree only if both send every operation here.
static int32_t generate_hook(void *context, uint8_t kem, const uint8_t *seed, uint8_t *public_key, uint8_t *handle)
{
    uint8_t slot = 0;
    while (engine.slot_in_use[slot])
        CHECK(++slot < sizeof engine.slot_in_use);
    CHECK(context == &engine && kem == PQLINK_KEM_512);
    engine.slot_in_use[slot] = true;
    memset(public_key, 1, 768);
    memcpy(public_key + 768, seed, 32);
    memcpy(handle + 32, seed, 32);
    handle[0] = slot;
    return 0;
}

static int32_t encapsulate_hook(void *context, uint8_t kem, const uint8_t *public_key, const uint8_t *m,
                                uint8_t *ciphertext, uint8_t *secret)
{
    CHECK(kem == PQLINK_KEM_512);
    memcpy(memset(ciphertext, 0, 768), m, 32);
    return hash_hook(context, (pqlink_bytes[]){{public_key + 768, 32}, {ciphertext, 768}}, 2, secret);
}

static int32_t decapsulate_hook(void *context, uint8_t kem, const uint8_t *handle, const uint8_t *public_key,
                                const uint8_t *ciphertext, uint8_t *secret)
{
    CHECK(kem == PQLINK_KEM_512 && engine.slot_in_use[handle[0]] && public_key[0] == 1);
    engine.decapsulations++;
    return hash_hook(context, (pqlink_bytes[]){{handle + 32, 32}, {ciphertext, 768}}, 2, secret);
}

static void forget_hook(void *context, const uint8_t *handle)
{
    CHECK(context == &engine && engine.slot_in_use[handle[0]]);
    engine.slot_in_use[handle[0]] = false;
}

static const pqlink_hardware cipher_and_hash = {
    .context = &engine, .aes_gcm_seal = seal_hook, .aes_gcm_open = open_hook, .sha256 = hash_hook};
static const pqlink_hardware kem_engine = {.context = &engine,
                                           .kems = PQLINK_KEM_512,
                                           .kem_generate = generate_hook,
                                           .kem_encapsulate = encapsulate_hook,
                                           .kem_decapsulate = decapsulate_hook,
                                           .kem_forget = forget_hook};

static pqlink_link *accelerated(const pqlink_hardware *hardware, const pqlink_config *config, pqlink_key_set keys)
{
    pqlink_link *link = new_link();
    OK(pqlink_link_use_hardware(link, hardware));
    OK(pqlink_link_configure(link, config, &keys, 1));
    return link;
}

static void engines_agree_with_software(void)
{
    const pqlink_key_set keys = {.suite = "psk-mlkem768-aesgcm", .root = root};
    for (int dialling = 0; dialling < 2; dialling++) {
        pqlink_link *a = dialling ? accelerated(&cipher_and_hash, &dials, keys) : configured(&dials, keys);
        pqlink_link *b = dialling ? configured(&accepts, keys) : accelerated(&cipher_and_hash, &accepts, keys);
        engine = (struct engine){0};
        live(a, b);
        CHECK(engine.seals >= 2 && engine.opens >= 2 && engine.hashes >= 20);
        CHECK(pqlink_link_use_hardware(a, &kem_engine) == PQLINK_ERR_TOO_LATE);
    }
}

static void engines_fail_closed(void)
{
    const pqlink_key_set keys = {.suite = "psk-mlkem512-aesgcm", .root = root};
    pqlink_link *a = accelerated(&cipher_and_hash, &dials, keys), *b = accelerated(&cipher_and_hash, &accepts, keys);
    uint8_t *buffer = block(40);
    pqlink_datagram out;
    size_t len;
    settle(a, b);
    // OpenSSL decrypts before it checks, as engines do.
    OK(pqlink_link_seal(a, now, "secret", 6, buffer, 40, &out));
    buffer[out.len - 1] ^= 1;
    CHECK(pqlink_link_receive(b, now, 7, buffer, out.len, &len) == PQLINK_ERR_DROPPED);
    CHECK(is_zero(buffer + PQLINK_HEADER_LEN, 6));
    engine.broken = true;
    CHECK(pqlink_link_seal(a, now, memcpy(buffer + PQLINK_HEADER_LEN, "secret", 6), 6, buffer, 40, &out) == PQLINK_ERR_CIPHER);
    CHECK(is_zero(buffer + PQLINK_HEADER_LEN, 6));
    engine.broken = false;
    carry(a, b, 10, 0);

    const struct engine faults[] = {{.broken = true}, {.skips_tag = true}, {.skips_empty = true}, {.drops_odd_bytes = true}};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        engine = faults[i];
        CHECK(pqlink_link_use_hardware(new_link(), &cipher_and_hash) == PQLINK_ERR_HARDWARE);
    }
    engine = (struct engine){0};
    CHECK(pqlink_link_use_hardware(a = new_link(), &(pqlink_hardware){.aes_gcm_seal = seal_hook}) == PQLINK_ERR_ARGUMENT);
    CHECK(pqlink_link_use_hardware(a, &(pqlink_hardware){.kems = PQLINK_KEM_512}) == PQLINK_ERR_ARGUMENT);
}

static void keys_in_an_engine(void)
{
    uint8_t seed[64], handles[2][PQLINK_KEM_HANDLE_SIZE], publics[2][800];
    pqlink_static_key *keys[2], *none;
    pqlink_link *links[2];
    for (int i = 0; i < 2; i++) {
        healthy(NULL, seed, sizeof seed);
        generate_hook(&engine, PQLINK_KEM_512, seed, publics[i], handles[i]);
        OK(pqlink_static_key_from_handle(&keys[i], block(PQLINK_STATIC_KEY_SIZE), PQLINK_STATIC_KEY_SIZE, "mlkem512",
                                         &kem_engine, handles[i], (pqlink_bytes){publics[i], 800}));
    }
    CHECK(pqlink_static_key_from_handle(&none, block(PQLINK_STATIC_KEY_SIZE), PQLINK_STATIC_KEY_SIZE, "mlkem512",
                                        &kem_engine, handles[0], (pqlink_bytes){publics[1], 800}) == PQLINK_ERR_CONFIG);
    for (int i = 0; i < 2; i++) {
        const pqlink_key_set set = {
            .suite = "pinned-mlkem512-chacha", .root = root, .key = keys[i], .peer_key = publics[1 - i], .peer_key_len = 800};
        links[i] = accelerated(&kem_engine, i ? &accepts : &dials, set);
    }
    engine.decapsulations = 0;
    live(links[0], links[1]);
    CHECK(engine.decapsulations == 4);
    for (int i = 0; i < 2; i++) {
        pqlink_link_wipe(links[i]);
        pqlink_static_key_wipe(keys[i]);
    }
    // The handshakes' keys are gone, and the application's are not.
    CHECK(memcmp(engine.slot_in_use, (bool[]){true, true, false, false}, sizeof engine.slot_in_use) == 0);
}

// Memory stands in for the generator's registers, and this for its noise.
static int32_t read_ticking_rng(void *context, uint8_t *samples, size_t len)
{
    ((stm32f4_rng *)context)->registers->dr = (uint32_t)draw();
    ((stm32f4_rng *)context)->registers->sr |= STM32F4_RNG_DRDY;
    return stm32f4_rng_read(context, samples, len);
}

static void restarted_generator(void)
{
    uint8_t out[32];
    const uint32_t errors[] = {STM32F4_RNG_SEIS, STM32F4_RNG_CEIS};
    for (size_t i = 0; i < 4; i++) {
        stm32f4_rng_registers registers = {0};
        stm32f4_rng rng = {.registers = &registers};
        pqlink_noise noise = stm32f4_rng_start(&rng);
        pqlink_pool *made;
        bool restarts = i < 2;
        noise.read = read_ticking_rng;
        noise.restart = restarts ? noise.restart : NULL;
        registers.sr = errors[i % 2];
        OK(pqlink_pool_init(&made, block(PQLINK_POOL_SIZE), PQLINK_POOL_SIZE, &noise));
        CHECK(pqlink_pool_fill(made, out, sizeof out) == (restarts ? PQLINK_OK : PQLINK_ERR_NO_ENTROPY));
    }
    stm32f4_rng_registers stuck = {.sr = STM32F4_RNG_DRDY, .dr = 0x12345678};
    stm32f4_rng rng = {.registers = &stuck};
    CHECK(stm32f4_rng_read(&rng, out, 4) == 0 && stm32f4_rng_read(&rng, out, 4) == PQLINK_NOISE_TRANSIENT);
}
