#include "lwip.h"

#include "lwip/sys.h"
#include "lwip/timeouts.h"
#include "lwip/udp.h"

// Waking at least this often keeps now_ms from missing a wrap.
#define LONGEST_SLEEP_MS 3600000u

static struct udp_pcb *pcb;

// sys_now() wraps after 49 days, and the link would count that step as no time.
static uint64_t now_ms(void)
{
    static uint64_t wide;
    wide += (uint32_t)(sys_now() - (uint32_t)wide);
    return wide;
}

static uint64_t pack(const ip4_addr_t *ip, uint16_t port)
{
    return (uint64_t)ip4_addr_get_u32(ip) << 16 | port;
}

// A datagram that lwIP cannot take is lost, as it might be on the wire.
void board_transmit(uint64_t to, const uint8_t *datagram, size_t len)
{
    const ip_addr_t ip = IPADDR4_INIT((uint32_t)(to >> 16));
    struct pbuf *packet = pbuf_alloc(PBUF_TRANSPORT, (u16_t)len, PBUF_RAM);
    if (!packet)
        return;
    if (pbuf_take(packet, datagram, (u16_t)len) == ERR_OK)
        udp_sendto(pcb, packet, &ip, (u16_t)to);
    pbuf_free(packet);
}

static void service(void *unused)
{
    uint64_t now = now_ms(), deadline = uplink_service(now);
    uint64_t sleep = deadline > now ? deadline - now : 0;
    sys_untimeout(service, unused);
    sys_timeout(sleep < LONGEST_SLEEP_MS ? (u32_t)sleep : LONGEST_SLEEP_MS, service, unused);
}

static void received(void *unused, struct udp_pcb *socket, struct pbuf *packet, const ip_addr_t *ip,
                     u16_t port)
{
    // A pbuf may be a chain, and the link decrypts in one piece.
    static uint8_t datagram[UPLINK_MTU];
    (void)socket;
    u16_t len = pbuf_copy_partial(packet, datagram, sizeof datagram, 0);
    if (len == packet->tot_len)
        uplink_input(now_ms(), pack(ip_2_ip4(ip), port), datagram, len);
    pbuf_free(packet);
    service(unused);
}

pqlink_status uplink_lwip_start(const uint8_t psk[32], const pqlink_noise *noise,
                                const ip4_addr_t *gateway, uint16_t port)
{
    pqlink_status status = uplink_start(psk, noise, pack(gateway, port));
    if (status != PQLINK_OK)
        return status;
    pcb = udp_new_ip_type(IPADDR_TYPE_V4);
    if (!pcb)
        return PQLINK_ERR_SIZE;
    udp_recv(pcb, received, NULL);
    service(NULL);
    return PQLINK_OK;
}

pqlink_status uplink_lwip_send(const void *data, size_t len)
{
    pqlink_status status = uplink_send(data, len);
    service(NULL);
    return status;
}
