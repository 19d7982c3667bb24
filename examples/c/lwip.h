// The uplink on lwIP's raw UDP API, with FreeRTOS or with no operating system.
//
// Call these where lwIP's own raw calls are allowed: in the main loop under NO_SYS, or else in the
// tcpip thread or under LOCK_TCPIP_CORE(). That also keeps two threads from using the link at once.
// This supplies board_transmit, and you supply board_deliver and board_event.
#ifndef UPLINK_LWIP_H
#define UPLINK_LWIP_H

#include "lwip/ip_addr.h"
#include "uplink.h"

// Call it once. PQLINK_ERR_SIZE means that lwIP has no UDP control block left.
pqlink_status uplink_lwip_start(const uint8_t psk[32], const pqlink_noise *noise,
                                const ip4_addr_t *gateway, uint16_t port);
pqlink_status uplink_lwip_send(const void *data, size_t len);

#endif
