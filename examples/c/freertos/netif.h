#ifndef NETIF_H
#define NETIF_H

#include "lwip/ip4_addr.h"

// Starts lwIP on the Ethernet, waits for DHCP, and returns the router: under QEMU, the host.
ip4_addr_t netif_wait_for_router(void);

#endif
