// The uplink on lwIP's raw UDP API, with FreeRTOS or with no operating system.
//
// Any task may call these, with or without LWIP_TCPIP_CORE_LOCKING; under NO_SYS, the main loop does.
// They only queue work. The link runs in the tcpip thread, which also calls your board_deliver and
// board_event with the link's mutex held; from those two, send with uplink_send. This supplies
// board_transmit.
#ifndef UPLINK_LWIP_H
#define UPLINK_LWIP_H

#include "lwip/ip_addr.h"
#include "uplink.h"

// Call it once, after tcpip_init. PQLINK_ERR_SIZE means that lwIP is out of memory.
pqlink_status uplink_lwip_start(const uint8_t psk[32], const pqlink_noise *noise,
                                const ip4_addr_t *gateway, uint16_t port);
// These give PQLINK_ERR_BUSY, and do nothing, while the tcpip thread's mailbox is full.
pqlink_status uplink_lwip_send(const void *data, size_t len);
pqlink_status uplink_lwip_rekey(void);

#endif
