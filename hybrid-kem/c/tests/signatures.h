// Part of api.c: credentials and signatures without a link.

static pqlink_bytes load_bytes(const char *name)
{
    pqlink_bytes bytes;
    bytes.start = load(name, &bytes.len);
    return bytes;
}

static pqlink_bytes public_key_of(const char *seed)
{
    pqlink_bytes key;
    key.start = pqlink_static_key_public(new_key("mlkem512", load_bytes(seed).start), &key.len);
    return key;
}

static void credentials(void)
{
    const pqlink_bytes issuer = load_bytes("issuer.bin"), credential = load_bytes("2.cred"), key = public_key_of("2.seed");
    pqlink_claims claims, peer;
    CHECK(pqlink_credential_verify(credential, issuer, public_key_of("1.seed"), &claims) == PQLINK_ERR_SIGNATURE);
    CHECK(pqlink_credential_verify(credential, key, key, &claims) == PQLINK_ERR_SIGNATURE);
    CHECK(pqlink_credential_verify(key, issuer, key, &claims) == PQLINK_ERR_SIGNATURE && claims.id == 0);
    OK(pqlink_credential_verify(credential, issuer, key, &claims));
    CHECK(claims.id == 2 && claims.kem == PQLINK_KEM_512 && claims.gateway && !claims.device);

    pqlink_link *a = member(&dials, "1.seed", "1.cred"), *b = member(&accepts, "2.seed", "2.cred");
    CHECK(pqlink_link_peer_claims(a, &peer) == PQLINK_NONE);
    settle(a, b);
    OK(pqlink_link_peer_claims(a, &peer));
    CHECK(peer.id == 2 && peer.serial == claims.serial && peer.not_after == claims.not_after);
    // A credential names its issuer at offset 12.
    OK(pqlink_link_distrust_issuer(a, credential.start + 12));
    settle(a, b);
    CHECK(!state(a).up);
}

// A revocation list is some bytes and then their signature, under a context of its own.
static void signatures(void)
{
    const pqlink_bytes issuer = load_bytes("issuer.bin"), list = load_bytes("ca/revocations.bin");
    const pqlink_bytes valid[] = {
        issuer, {(const uint8_t *)"pqlink1 revoke", 14}, {list.start, list.len - 2420}, {list.start + list.len - 2420, 2420}};
    OK(pqlink_signature_verify(valid[0], valid[1], valid[2], valid[3]));
    for (size_t i = 0; i < 8; i++) {
        pqlink_bytes given[4], *changed = &given[i % 4];
        memcpy(given, valid, sizeof given);
        changed->len -= i / 4;
        uint8_t *copy = memcpy(block(changed->len), changed->start, changed->len);
        copy[0] ^= i < 4;
        changed->start = copy;
        CHECK(pqlink_signature_verify(given[0], given[1], given[2], given[3]) == PQLINK_ERR_SIGNATURE);
    }
    CHECK(pqlink_signature_verify(valid[0], valid[1], (pqlink_bytes){NULL, 1}, valid[3]) == PQLINK_ERR_ARGUMENT);
}
