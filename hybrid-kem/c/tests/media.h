// Part of api.c: restarts and slow media.

// Takes events until one of this kind, if there is one.
static bool find_event(pqlink_link *link, uint32_t kind, pqlink_event *event)
{
    while (pqlink_link_event(link, event) == PQLINK_OK)
        if (event->kind == kind)
            return true;
    return false;
}

// Lets both links run for so long, from one deadline to the next.
static void pass(pqlink_link *a, pqlink_link *b, uint64_t millis)
{
    for (const uint64_t end = now + millis; settle(a, b), now < end;) {
        uint64_t next = pqlink_link_deadline(a) < pqlink_link_deadline(b) ? pqlink_link_deadline(a) : pqlink_link_deadline(b);
        CHECK(next > now);
        now = next < end ? next : end;
    }
}

static void restart(void)
{
    pqlink_event event;
    pqlink_link *a = configured(&dials, psk), *b = configured(&accepts, psk);
    pass(a, b, 1000);
    CHECK(state(a).path_data == state(a).max_data && state(a).ready_at == 0);
    b = configured(&accepts, psk);
    pass(a, b, 120000);
    CHECK(find_event(a, PQLINK_EVENT_SESSION_LOST, &event) && state(b).up);

    // Two devices with one id take the session from each other.
    for (int i = 0; i < 5; i++) {
        a = configured(&dials, psk);
        pass(a, b, 20000);
        carry(a, b, 10, 0);
    }
    CHECK(find_event(b, PQLINK_EVENT_DISPLACED, &event) && state(b).displaced > 0);
}

// One datagram, frame by frame. Returns what pqlink_link_receive made of it.
static pqlink_status over_the_air(pqlink_link *from, pqlink_link *to, const uint8_t *datagram, size_t len, size_t frame_size)
{
    uint8_t *frame = malloc(frame_size), joined[256];
    size_t done = 0, frame_len, joined_len = 0;
    CHECK(frame);
    while (pqlink_link_split(from, datagram, len, &done, frame, frame_size, &frame_len) == PQLINK_OK)
        CHECK(pqlink_link_join(to, frame, frame_len, joined, sizeof joined, &joined_len) == (done == len ? PQLINK_OK : PQLINK_NONE));
    free(frame);
    CHECK(joined_len == len && memcmp(joined, datagram, len) == 0);
    return pqlink_link_receive(to, now, UINT64_MAX, joined, len, &len);
}

static void radio_turn(pqlink_link *link, pqlink_link *other, size_t frame_size)
{
    uint8_t buffer[256];
    pqlink_datagram out;
    while (pqlink_link_work(link, now, pool) == PQLINK_OK) {
    }
    while (pqlink_link_transmit(link, now, buffer, sizeof buffer, &out) == PQLINK_OK)
        over_the_air(link, other, buffer, out.len, frame_size);
}

static void over_a_radio(pqlink_medium medium, size_t frame_size)
{
    pqlink_config configs[2] = {dials, accepts};
    pqlink_link *links[2];
    uint8_t buffer[256];
    pqlink_datagram out;
    for (int i = 0; i < 2; i++) {
        configs[i].medium = medium;
        links[i] = configured(&configs[i], psk);
    }
    // Five hours are enough to come up, and too short for a rekey on such a medium.
    for (const uint64_t end = now + 5 * 3600000; now < end; now += 250)
        for (int i = 0; i < 2; i++)
            radio_turn(links[i], links[1 - i], frame_size);
    CHECK(state(links[0]).up && state(links[0]).sessions == 1 && state(links[0]).rekeys == 0);

    // A sender that is always ready is held to the medium's pace.
    int refusals = 0;
    for (int sent = 0; sent < 20;) {
        pqlink_status status = pqlink_link_seal(links[0], now, root, sizeof root, buffer, sizeof buffer, &out);
        if (status == PQLINK_OK) {
            OK(over_the_air(links[0], links[1], buffer, out.len, frame_size));
            sent++;
            continue;
        }
        CHECK(status == PQLINK_ERR_BUSY && ++refusals < 100);
        if (state(links[0]).ready_at > now)
            now = state(links[0]).ready_at;
        for (int i = 0; i < 2; i++)
            radio_turn(links[i], links[1 - i], frame_size);
    }
    CHECK(refusals > 0);
}

static void small_frames(void)
{
    over_a_radio((pqlink_medium){.preset = PQLINK_MEDIUM_BLE, .frame_size = 20}, 20);
    over_a_radio((pqlink_medium){.preset = PQLINK_MEDIUM_LORA}, 115);
    over_a_radio((pqlink_medium){.preset = PQLINK_MEDIUM_LORA, .spreading_factor = 10}, 51);

    const pqlink_medium wrong[] = {
        {.preset = 99}, {.preset = PQLINK_MEDIUM_SERIAL}, {.duty_cycle = 10}, {.spreading_factor = 9}, {.frame_size = 19}};
    pqlink_config config = dials;
    pqlink_link *link = new_link();
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        config.medium = wrong[i];
        CHECK(pqlink_link_configure(link, &config, &psk, 1) < 0);
    }
}
