#include "lwip.h"

#include "lwip/sys.h"
#include "lwip/tcpip.h"
#include "lwip/timeouts.h"
#include "lwip/udp.h"

// Waking at least this often keeps now_ms from missing a wrap.
#define LONGEST_SLEEP_MS 3600000u
#define SOCKET_RETRY_MS 1000u

static struct udp_pcb *pcb;
// This guards the link, its clock and the flag below. lwIP's own lock is no use for that:
// without LWIP_TCPIP_CORE_LOCKING, LOCK_TCPIP_CORE() does nothing.
#if !NO_SYS
static sys_mutex_t mutex;
#endif
static bool is_started, service_is_queued;

static void received(void *unused, struct udp_pcb *socket, struct pbuf *packet, const ip_addr_t *ip, u16_t port);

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
    uint64_t sleep = SOCKET_RETRY_MS;
    if (!pcb && (pcb = udp_new_ip_type(IPADDR_TYPE_V4)) != NULL)
        udp_recv(pcb, received, NULL);
    sys_mutex_lock(&mutex);
    service_is_queued = false;
    if (pcb) {
        const uint64_t now = now_ms(), deadline = uplink_service(now);
        sleep = deadline > now ? deadline - now : 0;
    } else {
        board_event(&(pqlink_event){0}, "lwIP has no UDP control block left: raise MEMP_NUM_UDP_PCB");
    }
    sys_mutex_unlock(&mutex);
    sys_untimeout(service, unused);
    sys_timeout(sleep < LONGEST_SLEEP_MS ? (u32_t)sleep : LONGEST_SLEEP_MS, service, unused);
}

static void received(void *unused, struct udp_pcb *socket, struct pbuf *packet, const ip_addr_t *ip, u16_t port)
{
    // A pbuf may be a chain, and the link decrypts in one piece.
    static uint8_t datagram[UPLINK_MTU];
    (void)socket;
    const u16_t len = pbuf_copy_partial(packet, datagram, sizeof datagram, 0);
    sys_mutex_lock(&mutex);
    if (len == packet->tot_len)
        uplink_input(now_ms(), pack(ip_2_ip4(ip), port), datagram, len);
    sys_mutex_unlock(&mutex);
    pbuf_free(packet);
    service(unused);
}

// Has `service` run once the caller has let go of the mutex. The tcpip thread sleeps on its mailbox, so
// a timeout that another task set would not wake it.
static bool queue_service(void)
{
#if NO_SYS
    sys_untimeout(service, NULL);
    sys_timeout(0, service, NULL);
    service_is_queued = true;
#else
    service_is_queued = service_is_queued || tcpip_try_callback(service, NULL) == ERR_OK;
#endif
    return service_is_queued;
}

pqlink_status uplink_lwip_start(const uint8_t psk[32], const pqlink_noise *noise,
                                const ip4_addr_t *gateway, uint16_t port)
{
    pqlink_status status = uplink_start(psk, noise, pack(gateway, port));
    if (status != PQLINK_OK)
        return status;
    if (sys_mutex_new(&mutex) != ERR_OK)
        return PQLINK_ERR_SIZE;
    is_started = true;
    sys_mutex_lock(&mutex);
    status = queue_service() ? PQLINK_OK : PQLINK_ERR_SIZE;
    sys_mutex_unlock(&mutex);
    return status;
}

pqlink_status uplink_lwip_send(const void *data, size_t len)
{
    if (!is_started)
        return PQLINK_ERR_NOT_CONNECTED;
    sys_mutex_lock(&mutex);
    const pqlink_status status = queue_service() ? uplink_send(data, len) : PQLINK_ERR_BUSY;
    sys_mutex_unlock(&mutex);
    return status;
}

pqlink_status uplink_lwip_rekey(void)
{
    if (!is_started)
        return PQLINK_ERR_NOT_CONNECTED;
    sys_mutex_lock(&mutex);
    const pqlink_status status = queue_service() ? uplink_rekey(now_ms()) : PQLINK_ERR_BUSY;
    sys_mutex_unlock(&mutex);
    return status;
}
