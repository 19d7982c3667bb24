// The example's lwIP glue on the real stack, with a gateway on the same interface. The gateway
// ignores the first datagram, so that lwIP's timers have to resend it.
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "lwip.h"
#include "lwip/ip4.h"
#include "lwip/sys.h"
#include "lwip/tcpip.h"
#include "lwip/udp.h"

static uint8_t link_memory[PQLINK_LINK_SIZE], pool_memory[PQLINK_POOL_SIZE], wire[UPLINK_MTU];
static uint8_t layer_memory[PQLINK_MESSAGES_SIZE], outbox[256], inbox[256];
static pqlink_link *gateway;
static pqlink_pool *pool;
static struct udp_pcb *gateway_socket;
static struct netif interface;
static const char reading[] = "21.5 C";
static bool echoed, lost_one;

void board_deliver(const uint8_t *data, size_t len)
{
    echoed = len == sizeof reading && memcmp(data, reading, len) == 0;
}

void board_event(const pqlink_event *event, const char *words)
{
    (void)event;
    fprintf(stderr, "lwIP: %s\n", words);
}

static int32_t read_noise(void *context, uint8_t *samples, size_t len)
{
    (void)context;
    return getentropy(samples, len) == 0 ? (int32_t)len : PQLINK_NOISE_PERMANENT;
}

// lwIP loops packets for its own address back, so this needs no output function.
static err_t set_up_interface(struct netif *netif)
{
    netif->mtu = 1500;
    netif->flags = NETIF_FLAG_UP | NETIF_FLAG_LINK_UP;
    return ERR_OK;
}

static void reply(const pqlink_datagram *out, const ip_addr_t *ip)
{
    struct pbuf *packet = pbuf_alloc(PBUF_TRANSPORT, (u16_t)out->len, PBUF_RAM);
    assert(pbuf_take(packet, wire, (u16_t)out->len) == ERR_OK);
    assert(udp_sendto(gateway_socket, packet, ip, (u16_t)out->to) == ERR_OK);
    pbuf_free(packet);
}

static void echo(void *unused, struct udp_pcb *socket, struct pbuf *packet, const ip_addr_t *ip, u16_t port)
{
    (void)unused, (void)socket;
    pqlink_datagram out;
    size_t len = pbuf_copy_partial(packet, wire, sizeof wire, 0);
    uint64_t now = sys_now();
    pbuf_free(packet);
    if (!lost_one) {
        lost_one = true;
        return;
    }
    while (pqlink_link_work(gateway, now, pool) == PQLINK_OK) {
    }
    pqlink_link_receive(gateway, now, port, wire, len, &len);
    pqlink_message message;
    while (pqlink_messages_take(gateway, 0, &message) == PQLINK_OK)
        assert(pqlink_messages_send(gateway, 0, memcpy(wire, message.data, message.len), message.len, PQLINK_NEVER, NULL) == PQLINK_OK);
    while (pqlink_link_work(gateway, now, pool) == PQLINK_OK) {
    }
    while (pqlink_link_transmit(gateway, now, wire, sizeof wire, &out) == PQLINK_OK)
        reply(&out, ip);
}

int main(void)
{
    uint8_t psk[32];
    assert(getentropy(psk, sizeof psk) == 0);
    const pqlink_noise noise = {.read = read_noise, .millibits = 500};
    const pqlink_key_set keys = {.suite = UPLINK_SUITE, .root = psk};
    const pqlink_config config = {.id = UPLINK_GATEWAY_ID, .peer_id = UPLINK_DEVICE_ID, .accept = true};
    assert(pqlink_pool_init(&pool, pool_memory, sizeof pool_memory, &noise) == PQLINK_OK);
    assert(pqlink_link_init(&gateway, link_memory, sizeof link_memory) == PQLINK_OK);
    assert(pqlink_link_configure(gateway, &config, &keys, 1) == PQLINK_OK);
    const pqlink_channel channel = {.outbox = outbox, .outbox_size = sizeof outbox, .inbox = inbox, .inbox_size = sizeof inbox};
    const pqlink_messages_config messages = {.channels = &channel, .channel_count = 1};
    assert(pqlink_messages_init(gateway, layer_memory, sizeof layer_memory, &messages) == PQLINK_OK);

    // These addresses exist only inside this process.
    ip4_addr_t address, mask;
    IP4_ADDR(&address, 192, 0, 2, 1);
    IP4_ADDR(&mask, 255, 255, 255, 0);
    tcpip_init(NULL, NULL);
    LOCK_TCPIP_CORE();
    assert(netif_add(&interface, &address, &mask, NULL, NULL, set_up_interface, ip4_input));
    gateway_socket = udp_new();
    assert(udp_bind(gateway_socket, IP4_ADDR_ANY, 4433) == ERR_OK);
    udp_recv(gateway_socket, echo, NULL);
    assert(uplink_lwip_start(psk, &noise, &address, 4433) == PQLINK_OK);

    // From here on, only lwIP's timers and callbacks run the link.
    UNLOCK_TCPIP_CORE();
    assert(uplink_lwip_send(reading, sizeof reading) == PQLINK_OK);
    LOCK_TCPIP_CORE();
    for (int turn = 0; turn < 1200 && !echoed; turn++) {
        UNLOCK_TCPIP_CORE();
        sys_msleep(100);
        LOCK_TCPIP_CORE();
    }
    assert(echoed && lost_one);
    return 0;
}
