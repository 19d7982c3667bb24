// Part of api.c: caches, clocks and policies across sleep.

// What a write-back cache has let through to the RAM.
static uint8_t *cached, behind_the_cache[PQLINK_RETAINED_SIZE];

static void flush(const void *start, size_t len)
{
    if (start == cached)
        memcpy(behind_the_cache, start, len);
}

static void cache_flush(void)
{
    pqlink_config config = dials;
    config.flush = flush;
    cached = block(PQLINK_RETAINED_SIZE);
    pqlink_link *a = configured(&config, psk), *b = configured(&accepts, psk);
    settle(a, b);
    OK(pqlink_link_suspend(a, now, cached));
    // Each reset discards what is only in the cache, and the second finds no session to use again.
    for (int reset = 0; reset < 2; reset++) {
        memcpy(cached, behind_the_cache, PQLINK_RETAINED_SIZE);
        CHECK(pqlink_link_resume(configured(&config, psk), now, cached, 0) == (reset ? PQLINK_NONE : PQLINK_OK));
    }
}

static void unknown_sleep(void)
{
    uint8_t *retained = block(PQLINK_RETAINED_SIZE);
    pqlink_link *a = configured(&dials, psk), *b = configured(&accepts, psk);
    pass(a, b, 20000);
    OK(pqlink_link_suspend(a, now, retained));
    CHECK(pqlink_link_resume(a, now, retained, PQLINK_SLEPT_UNKNOWN) == PQLINK_NONE);
    pass(a, b, 1000);
    CHECK(state(a).up && state(b).sessions == 2);

    // A tick count that wraps stops no timer.
    now = 0;
    pass(a, b, 5 * 3600000);
    CHECK(state(a).rekeys + state(a).sessions > 2);
}

static void sleeping_policies(void)
{
    uint8_t *retained = block(PQLINK_RETAINED_SIZE);
    pqlink_config config = dials;
    config.rotation.fixed_volume = 1000;
    config.retained_policy = block(PQLINK_RETAINED_POLICY_SIZE);
    pqlink_link *a = configured(&config, psk), *b = configured(&accepts, psk);
    settle(a, b);
    for (int wake = 1; wake <= 4; wake++) {
        OK(pqlink_link_suspend(a, now, retained));
        a = configured(&config, psk);
        OK(pqlink_link_resume(a, now += 60000, retained, 60000));
        carry(a, b, 250, 0);
        settle(a, b);
        CHECK(state(b).rekeys == (wake == 4));
    }
    expect_event(a, PQLINK_EVENT_REKEYED, PQLINK_REASON_VOLUME);

    pqlink_policy *policy;
    uint32_t reason;
    uint8_t *memory = block(PQLINK_POLICY_SIZE), *saved = block(PQLINK_RETAINED_POLICY_SIZE);
    for (int wake = 1; wake <= 4; wake++) {
        OK(pqlink_policy_init(&policy, memory, PQLINK_POLICY_SIZE, &config.rotation, 1));
        CHECK(pqlink_policy_resume(policy, 0, saved, 60000) == (wake == 1 ? PQLINK_NONE : PQLINK_OK));
        CHECK(pqlink_policy_poll(policy, 0, 250, &reason) == (wake == 4 ? PQLINK_OK : PQLINK_NONE));
        OK(pqlink_policy_suspend(policy, 0, saved));
    }
}

// The minute of the first rekey of a link that is in use.
static int first_rekey(pqlink_config config)
{
    pqlink_config lenient = accepts;
    lenient.rotation.max_age_ms = UINT32_MAX;
    pqlink_link *a = configured(&config, psk), *b = configured(&lenient, psk);
    int minute = 0;
    for (settle(a, b); state(a).rekeys == 0 && minute < 300; minute++) {
        carry(a, b, 10, 0);
        pass(a, b, 60000);
    }
    return minute;
}

static void key_ages(void)
{
    pqlink_config config = dials;
    config.rotation.preset = PQLINK_PRESET_BATTERY_SENSOR;
    // Jitter takes up to a tenth off the preset's two hours.
    int minute = first_rekey(config);
    CHECK(minute >= 108 && minute <= 121);
    config.soft_key_age_s = 45 * 60;
    minute = first_rekey(config);
    CHECK(minute == 45 || minute == 46);
}
