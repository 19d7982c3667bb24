// What lwIP asks of a platform.
#ifndef ARCH_CC_H
#define ARCH_CC_H

#include <stdint.h>

__attribute__((noreturn)) void mps2_fail(const char *why);
uint32_t netif_random(void);

#define LWIP_PLATFORM_ASSERT(why) mps2_fail(why)
#define LWIP_PLATFORM_DIAG(arguments)
#define LWIP_RAND() netif_random()

#endif
