// The LAN9118, as far as QEMU's model needs: its link is always up, and it sends a frame at once.
#include <string.h>

#include "mps2.h"

#define REGISTER(offset) (*(volatile uint32_t *)(0x40200000 + (offset)))
#define RX_DATA REGISTER(0x00)
#define TX_DATA REGISTER(0x20)
#define RX_STATUS REGISTER(0x40)
#define IRQ_CFG REGISTER(0x54)
#define INT_STS REGISTER(0x58)
#define INT_EN REGISTER(0x5c)
#define TX_CFG REGISTER(0x70)
#define RX_FIFO_INF REGISTER(0x7c)
#define MAC_CSR_CMD REGISTER(0xa4)
#define MAC_CSR_DATA REGISTER(0xa8)
#define NVIC_ISER (*(volatile uint32_t *)0xe000e100)
#define NVIC_ICPR (*(volatile uint32_t *)0xe000e280)
#define NVIC_IPR ((volatile uint8_t *)0xe000e400)

enum { MAC_CR = 1, ADDRH = 2, ADDRL = 3 };
enum { MAC_CR_RXEN = 1 << 2, MAC_CR_TXEN = 1 << 3 };
enum { TX_ON = 1 << 1, TX_STATUS_MAY_OVERRUN = 1 << 2 };
enum { IRQ_PUSH_PULL = 1 << 0, IRQ_ACTIVE_HIGH = 1 << 4, IRQ_EN = 1 << 8 };
enum { INT_RX_STATUS = 1 << 3 };
enum { LAST_SEGMENT = 1 << 12, FIRST_SEGMENT = 1 << 13 };
enum { RX_ERROR = 1 << 15, FCS_LEN = 4 };

static void write_mac(uint32_t index, uint32_t value)
{
    MAC_CSR_DATA = value;
    MAC_CSR_CMD = 1u << 31 | index;
}

void mps2_ethernet_start(const uint8_t mac[6])
{
    uint32_t words[2] = {0};
    memcpy(words, mac, 6);
    write_mac(ADDRL, words[0]);
    write_mac(ADDRH, words[1]);
    write_mac(MAC_CR, MAC_CR_RXEN | MAC_CR_TXEN);
    TX_CFG = TX_ON | TX_STATUS_MAY_OVERRUN;
    IRQ_CFG = IRQ_EN | IRQ_ACTIVE_HIGH | IRQ_PUSH_PULL;
    // The lowest priority, from which a handler may call the kernel.
    NVIC_IPR[MPS2_ETHERNET_IRQ] = 0xff;
    // Until now the pin was active low, and its idle level has been taken for a request.
    NVIC_ICPR = 1u << MPS2_ETHERNET_IRQ;
    NVIC_ISER = 1u << MPS2_ETHERNET_IRQ;
}

void mps2_ethernet_send(const uint8_t *frame, size_t len)
{
    TX_DATA = FIRST_SEGMENT | LAST_SEGMENT | len;
    TX_DATA = len;
    for (size_t at = 0; at < len; at += 4) {
        uint32_t word = 0;
        memcpy(&word, frame + at, len - at < 4 ? len - at : 4);
        TX_DATA = word;
    }
}

size_t mps2_ethernet_receive(uint8_t frame[MPS2_FRAME_SIZE])
{
    // Cleared before the queue is looked at, so that no frame arrives unnoticed in between.
    INT_STS = INT_RX_STATUS;
    while (RX_FIFO_INF >> 16 & 0xff) {
        const uint32_t status = RX_STATUS, len = status >> 16 & 0x3fff;
        for (size_t at = 0; at < len; at += 4) {
            const uint32_t word = RX_DATA;
            if (at < MPS2_FRAME_SIZE)
                memcpy(frame + at, &word, 4);
        }
        if (!(status & RX_ERROR) && len > FCS_LEN && len <= MPS2_FRAME_SIZE)
            return len - FCS_LEN;
    }
    INT_EN = INT_RX_STATUS;
    return 0;
}

void mps2_ethernet_mask(void)
{
    INT_EN = 0;
}
