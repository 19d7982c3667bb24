// The Ethernet as an interface of lwIP. Its interrupt wakes a task, which hands frames to the tcpip thread.
#include "netif.h"

#include <string.h>

#include "FreeRTOS.h"
#include "lwip/dhcp.h"
#include "lwip/etharp.h"
#include "lwip/tcpip.h"
#include "mps2.h"
#include "task.h"

#define RECEIVER_STACK_WORDS 128
#define RECEIVER_PRIORITY 2

static struct netif interface;
static TaskHandle_t receiver, waiter;

// For DHCP's transaction ids and the first port.
uint32_t netif_random(void)
{
    const pqlink_noise noise = mps2_noise();
    uint32_t number = 0;
    noise.read(noise.context, (uint8_t *)&number, sizeof number);
    return number;
}

void ETHERNET_Handler(void)
{
    BaseType_t woken = pdFALSE;
    mps2_ethernet_mask();
    vTaskNotifyGiveFromISR(receiver, &woken);
    portYIELD_FROM_ISR(woken);
}

static void receive(void *unused)
{
    static uint8_t frame[MPS2_FRAME_SIZE];
    (void)unused;
    for (;; ulTaskNotifyTake(pdTRUE, portMAX_DELAY)) {
        for (u16_t len; (len = (u16_t)mps2_ethernet_receive(frame)) > 0;) {
            struct pbuf *packet = pbuf_alloc(PBUF_RAW, len, PBUF_POOL);
            if (packet && (pbuf_take(packet, frame, len) != ERR_OK || interface.input(packet, &interface) != ERR_OK))
                pbuf_free(packet);
        }
    }
}

static err_t transmit(struct netif *netif, struct pbuf *packet)
{
    static uint8_t frame[MPS2_FRAME_SIZE];
    (void)netif;
    mps2_ethernet_send(frame, pbuf_copy_partial(packet, frame, sizeof frame, 0));
    return ERR_OK;
}

static err_t set_up(struct netif *netif)
{
    static const uint8_t mac[ETH_HWADDR_LEN] = {2, 0, 0, 0, 0, 1};
    memcpy(netif->hwaddr, mac, netif->hwaddr_len = sizeof mac);
    netif->mtu = 1500;
    netif->flags = NETIF_FLAG_BROADCAST | NETIF_FLAG_ETHARP | NETIF_FLAG_LINK_UP;
    netif->output = etharp_output;
    netif->linkoutput = transmit;
    mps2_ethernet_start(mac);
    return ERR_OK;
}

static void changed(struct netif *netif)
{
    if (!ip4_addr_isany(netif_ip4_addr(netif)))
        xTaskNotifyGive(waiter);
}

static void start_in_tcpip_thread(void *unused)
{
    netif_set_default(netif_add_noaddr(&interface, unused, set_up, tcpip_input));
    netif_set_status_callback(&interface, changed);
    netif_set_up(&interface);
    if (xTaskCreate(receive, "ethernet", RECEIVER_STACK_WORDS, NULL, RECEIVER_PRIORITY, &receiver) != pdPASS ||
        dhcp_start(&interface) != ERR_OK)
        mps2_fail("no memory for the network");
}

ip4_addr_t netif_wait_for_router(void)
{
    waiter = xTaskGetCurrentTaskHandle();
    tcpip_init(start_in_tcpip_thread, NULL);
    ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
    return *netif_ip4_gw(&interface);
}
