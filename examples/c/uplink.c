#include "uplink.h"

// Rotate often enough to watch. A product would leave this at zero.
#define ROTATE_AFTER_BYTES 1024
#define POOL_RETRY_MS 1000

static uint8_t link_memory[PQLINK_LINK_SIZE];
static uint8_t pool_memory[PQLINK_POOL_SIZE];
static uint8_t messages_memory[PQLINK_MESSAGES_SIZE];
static uint8_t buffer[UPLINK_MTU], outbox[UPLINK_QUEUE], inbox[UPLINK_QUEUE];
static pqlink_link *link;
static pqlink_pool *pool;

pqlink_status uplink_start(const uint8_t psk[32], const pqlink_noise *noise, uint64_t gateway)
{
    const pqlink_key_set keys = {.suite = UPLINK_SUITE, .root = psk};
    const pqlink_config config = {
        .id = UPLINK_DEVICE_ID,
        .peer_id = UPLINK_GATEWAY_ID,
        .peer_address = gateway,
        .dial = true,
        .mtu = UPLINK_MTU,
        .rotation = {.preset = PQLINK_PRESET_BATTERY_SENSOR, .fixed_volume = ROTATE_AFTER_BYTES},
    };
    const pqlink_channel channel = {
        .id = PQLINK_CHANNEL_APPLICATION,
        .outbox = outbox,
        .outbox_size = sizeof outbox,
        .inbox = inbox,
        .inbox_size = sizeof inbox,
    };
    const pqlink_messages_config messages = {.channels = &channel, .channel_count = 1};
    uint8_t first_byte;
    pqlink_status status = pqlink_pool_init(&pool, pool_memory, sizeof pool_memory, noise);
    // Drawing a byte runs the start-up tests, so a dead source shows here and not later.
    if (status == PQLINK_OK)
        status = pqlink_pool_fill(pool, &first_byte, 1);
    if (status == PQLINK_OK)
        status = pqlink_link_init(&link, link_memory, sizeof link_memory);
    if (status == PQLINK_OK)
        status = pqlink_link_configure(link, &config, &keys, 1);
    if (status == PQLINK_OK)
        status = pqlink_messages_init(link, messages_memory, sizeof messages_memory, &messages);
    return status;
}

uint64_t uplink_service(uint64_t now)
{
    pqlink_status work;
    pqlink_datagram out;
    pqlink_event event;
    pqlink_message message;
    static char words[200];

    do
        work = pqlink_link_work(link, now, pool);
    while (work == PQLINK_OK);
    if (work != PQLINK_NONE)
        board_event(&(pqlink_event){0}, pqlink_link_explain(link, words, sizeof words));
    // Taken before transmitting, so that the acknowledgement leaves in this turn.
    while (pqlink_messages_take(link, PQLINK_CHANNEL_APPLICATION, &message) == PQLINK_OK)
        board_deliver(message.data, message.len);
    while (pqlink_link_transmit(link, now, buffer, sizeof buffer, &out) == PQLINK_OK)
        board_transmit(out.to, buffer, out.len);
    while (pqlink_link_event(link, &event) == PQLINK_OK)
        board_event(&event, pqlink_link_explain(link, words, sizeof words));
    return work == PQLINK_NONE ? pqlink_link_deadline(link) : now + POOL_RETRY_MS;
}

void uplink_input(uint64_t now, uint64_t from, uint8_t *datagram, size_t len)
{
    // A gateway may also send plain records.
    size_t data_len;
    if (pqlink_link_receive(link, now, from, datagram, len, &data_len) == PQLINK_OK)
        board_deliver(datagram + PQLINK_HEADER_LEN, data_len);
}

pqlink_status uplink_send(const void *data, size_t len)
{
    return pqlink_messages_send(link, PQLINK_CHANNEL_APPLICATION, data, len, PQLINK_NEVER, NULL);
}

pqlink_status uplink_rekey(uint64_t now)
{
    return pqlink_link_rekey(link, now);
}

void uplink_stop(uint64_t now)
{
    pqlink_link_close(link);
    uplink_service(now);
    pqlink_link_wipe(link);
    pqlink_pool_wipe(pool);
    link = NULL;
    pool = NULL;
}
