#ifndef LWIPOPTS_H
#define LWIPOPTS_H

#define LWIP_TCP 0
#define LWIP_NETCONN 0
#define LWIP_SOCKET 0
#define LWIP_STATS 0
#define LWIP_DHCP 1
#define LWIP_DHCP_DOES_ACD_CHECK 0
#define LWIP_NETIF_STATUS_CALLBACK 1

#define MEM_ALIGNMENT 4
#define MEM_SIZE 2048
// A handshake's reply comes as a burst, of datagrams as long as the gateway's MTU.
#define PBUF_POOL_SIZE 6
// One more for the link's deadline.
#define MEMP_NUM_SYS_TIMEOUT (LWIP_NUM_SYS_TIMEOUT_INTERNAL + 1)

// The link's handshakes run in this thread. The port counts its stack in bytes.
#define TCPIP_THREAD_NAME "tcpip"
#define TCPIP_THREAD_STACKSIZE 5120
#define TCPIP_THREAD_PRIO 1
#define TCPIP_MBOX_SIZE 8

// Without the core lock, only the tcpip thread may call lwIP, and the port asserts that.
#define LWIP_TCPIP_CORE_LOCKING 0
#define LWIP_FREERTOS_CHECK_CORE_LOCKING 1
void sys_check_core_locking(void);
void sys_mark_tcpip_thread(void);
#define LWIP_ASSERT_CORE_LOCKED() sys_check_core_locking()
#define LWIP_MARK_TCPIP_THREAD() sys_mark_tcpip_thread()

#endif
