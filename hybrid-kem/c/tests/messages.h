// Part of api.c: messages.

enum { BULK = 8, BULK_LIMIT = 100000 };

// The application's channel, and if asked one that takes long messages in pieces.
static pqlink_link *with_messages(const pqlink_config *config, size_t channel_count)
{
    pqlink_link *link = configured(config, psk);
    const pqlink_channel channels[] = {
        {.outbox = block(400), .outbox_size = 400, .inbox = block(200), .inbox_size = 200},
        {.outbox = block(2000), .outbox_size = 2000, .inbox = block(2000), .inbox_size = 2000, .limit = BULK_LIMIT, .id = BULK},
    };
    const pqlink_messages_config messages = {.channels = channels, .channel_count = channel_count};
    OK(pqlink_messages_init(link, block(pqlink_messages_size()), pqlink_messages_size(), &messages));
    return link;
}

static uint32_t say(pqlink_link *link, const char *text, uint64_t expiry)
{
    uint32_t ticket;
    OK(pqlink_messages_send(link, PQLINK_CHANNEL_APPLICATION, text, strlen(text), expiry, &ticket));
    return ticket;
}

static void hear(pqlink_link *link, const char *text)
{
    pqlink_message message;
    OK(pqlink_messages_take(link, PQLINK_CHANNEL_APPLICATION, &message));
    CHECK(message.len == strlen(text) && memcmp(message.data, text, message.len) == 0);
}

static void expect_outcome(pqlink_link *link, uint32_t ticket, uint8_t outcome)
{
    pqlink_event event;
    CHECK(find_event(link, PQLINK_EVENT_OUTCOME, &event) && event.ticket == ticket && event.outcome == outcome);
}

static void whole_messages(void)
{
    pqlink_link *a = with_messages(&dials, 1), *b = with_messages(&accepts, 1);
    pqlink_message message;
    pqlink_event event;
    uint8_t *data = block(400);
    uint32_t first = say(a, "one", PQLINK_NEVER), second = say(a, "two", PQLINK_NEVER);
    CHECK(pqlink_link_deadline(a) <= now);
    pass(a, b, 1000);
    // Arriving is not being taken.
    CHECK(find_event(b, PQLINK_EVENT_READABLE, &event) && !find_event(a, PQLINK_EVENT_OUTCOME, &event));
    CHECK(state(a).unsettled == 2 && !state(a).idle);
    hear(b, "one");
    hear(b, "two");
    CHECK(pqlink_messages_take(b, 0, &message) == PQLINK_NONE && message.len == 0);
    pass(a, b, 1000);
    expect_outcome(a, first, PQLINK_OUTCOME_DELIVERED);
    expect_outcome(a, second, PQLINK_OUTCOME_DELIVERED);
    CHECK(state(a).unsettled == 0 && state(a).idle);
    carry(a, b, 10, 0);

    CHECK(pqlink_messages_send(a, 0, data, 400, PQLINK_NEVER, NULL) == PQLINK_ERR_TOO_LONG);
    CHECK(pqlink_messages_send(a, BULK, data, 1, PQLINK_NEVER, NULL) == PQLINK_ERR_ARGUMENT);
    CHECK(pqlink_messages_send(a, 16, data, 1, PQLINK_NEVER, NULL) == PQLINK_ERR_ARGUMENT);
    CHECK(pqlink_messages_send(a, 0, NULL, 1, PQLINK_NEVER, NULL) == PQLINK_ERR_ARGUMENT);
    OK(pqlink_messages_send(a, 0, data, 300, PQLINK_NEVER, &first));
    CHECK(pqlink_messages_send(a, 0, data, 300, PQLINK_NEVER, NULL) == PQLINK_ERR_FULL);
    pass(a, b, 1000);
    expect_outcome(a, first, PQLINK_OUTCOME_REFUSED);
    CHECK(explains(a, "longer than the peer's limit"));

    // The gateway restarts, and nothing is lost but what had no time.
    b = with_messages(&accepts, 1);
    first = say(a, "late", now);
    second = say(a, "three", PQLINK_NEVER);
    pass(a, b, 10000);
    hear(b, "three");
    pass(a, b, 1000);
    expect_outcome(a, first, PQLINK_OUTCOME_UNSENT);
    expect_outcome(a, second, PQLINK_OUTCOME_DELIVERED);

    const pqlink_channel twins[PQLINK_MAX_CHANNELS + 1] = {{.id = 0}};
    uint8_t *memory = block(PQLINK_MESSAGES_SIZE);
    pqlink_messages_config config = {.channels = twins, .channel_count = 1};
    CHECK(pqlink_messages_init(a, memory, PQLINK_MESSAGES_SIZE, &config) == PQLINK_ERR_TOO_LATE);
    a = configured(&dials, psk);
    CHECK(pqlink_messages_send(a, 0, data, 1, PQLINK_NEVER, NULL) == PQLINK_ERR_ARGUMENT);
    CHECK(pqlink_messages_init(a, memory, pqlink_messages_size() - 1, &config) == PQLINK_ERR_SIZE);
    for (config.channel_count = 0; config.channel_count <= PQLINK_MAX_CHANNELS + 1; config.channel_count++)
        CHECK(config.channel_count == 1 || pqlink_messages_init(a, memory, PQLINK_MESSAGES_SIZE, &config) == PQLINK_ERR_ARGUMENT);
}

static void messages_in_pieces(void)
{
    pqlink_link *a = with_messages(&dials, 2), *b = with_messages(&accepts, 2);
    uint8_t *image = block(BULK_LIMIT), *flash = block(BULK_LIMIT);
    pqlink_message piece = {0};
    pqlink_event event = {0};
    uint32_t ticket;
    healthy(NULL, image, BULK_LIMIT);
    OK(pqlink_messages_begin(a, BULK, BULK_LIMIT, PQLINK_NEVER, &ticket));
    for (int turns = 0; event.kind != PQLINK_EVENT_OUTCOME; turns++) {
        CHECK(turns < 10000);
        pass(a, b, 10);
        while (pqlink_messages_read(b, BULK, 512, &piece) == PQLINK_OK) {
            memcpy(flash + piece.offset, piece.data, piece.len);
            if (piece.offset + piece.len == piece.total_len)
                OK(pqlink_messages_acknowledge(b, &piece));
        }
        if (pqlink_link_event(a, &event) == PQLINK_OK && event.kind == PQLINK_EVENT_WRITABLE)
            OK(pqlink_messages_write(a, BULK, &event.value, image + event.value, BULK_LIMIT - event.value));
    }
    CHECK(event.channel == BULK && event.ticket == ticket && event.outcome == PQLINK_OUTCOME_DELIVERED);
    CHECK(memcmp(image, flash, BULK_LIMIT) == 0);

    OK(pqlink_messages_send(a, BULK, image, 100, PQLINK_NEVER, &ticket));
    pass(a, b, 1000);
    OK(pqlink_messages_read(b, BULK, 10, &piece));
    CHECK(pqlink_messages_acknowledge(b, &piece) == PQLINK_ERR_ARGUMENT);
    OK(pqlink_messages_refuse(b, &piece));
    pass(a, b, 1000);
    expect_outcome(a, ticket, PQLINK_OUTCOME_REFUSED);

    ticket = say(a, "unread", PQLINK_NEVER);
    pass(a, b, 1000);
    OK(pqlink_messages_cancel(a, PQLINK_CHANNEL_APPLICATION));
    expect_outcome(a, ticket, PQLINK_OUTCOME_EXPIRED);
}

static void sleeping_messages(void)
{
    uint8_t *retained = block(PQLINK_RETAINED_SIZE), *data = block(300);
    pqlink_link *a = with_messages(&dials, 1), *b = with_messages(&accepts, 1);
    pass(a, b, 1000);
    uint32_t ticket = say(a, "asleep", PQLINK_NEVER);
    OK(pqlink_link_suspend(a, now, retained));
    a = with_messages(&dials, 1);
    OK(pqlink_link_resume(a, now, retained, 1000));
    pass(a, b, 1000);
    hear(b, "asleep");
    pass(a, b, 1000);
    expect_outcome(a, ticket, PQLINK_OUTCOME_DELIVERED);
    CHECK(state(b).sessions == 1);

    // A message outlives even its session.
    say(a, "cold", PQLINK_NEVER);
    OK(pqlink_link_suspend(a, now, retained));
    a = with_messages(&dials, 1);
    CHECK(pqlink_link_resume(a, now, retained, PQLINK_SLEPT_UNKNOWN) == PQLINK_NONE);
    pass(a, b, 20000);
    hear(b, "cold");

    OK(pqlink_messages_send(a, 0, data, 300, PQLINK_NEVER, NULL));
    CHECK(pqlink_link_suspend(a, now, retained) == PQLINK_ERR_SIZE && state(a).up);

    // Resuming would have to discard either the snapshot's messages or those queued since.
    a = with_messages(&dials, 1);
    say(a, "before", PQLINK_NEVER);
    CHECK(pqlink_link_suspend(a, now, retained) == PQLINK_NONE);
    a = with_messages(&dials, 1);
    say(a, "too early", PQLINK_NEVER);
    CHECK(pqlink_link_resume(a, now, retained, 0) == PQLINK_ERR_TOO_LATE);
}

static void plain_peer(void)
{
    pqlink_link *a = with_messages(&dials, 1), *b = configured(&accepts, psk);
    uint32_t ticket = say(a, "anyone?", PQLINK_NEVER);
    pass(a, b, 10000);
    expect_outcome(a, ticket, PQLINK_OUTCOME_REFUSED);
    CHECK(pqlink_messages_send(a, 0, "", 0, PQLINK_NEVER, NULL) == PQLINK_ERR_PEER_LACKS_MESSAGES);
    carry(a, b, 10, 0);
}
