// Just enough of UDP for QEMU's user network, whose addresses are fixed. A real board has a stack for this.
#include <string.h>

#include "board.h"

#define OWN_MAC 2, 0, 0, 0, 0, 1
#define OWN_IP 10, 0, 2, 15
#define HOST_MAC 0x52, 0x55, 10, 0, 2, 2
#define HOST_IP 10, 0, 2, 2

// Offsets in a frame (RFC 791, RFC 768).
enum { IP = 14, IP_LEN = 16, PROTOCOL = 23, CHECKSUM = 24, UDP = 34, PORT = 36, UDP_LEN = 38, DATA = 42 };

static uint8_t frame[MPS2_FRAME_SIZE];

static void put(size_t at, size_t value)
{
    frame[at] = (uint8_t)(value >> 8);
    frame[at + 1] = (uint8_t)value;
}

static size_t get(size_t at)
{
    return (size_t)frame[at] << 8 | frame[at + 1];
}

void ETHERNET_Handler(void)
{
    mps2_ethernet_mask();
}

void board_connect(void)
{
    // From this ARP request (RFC 826), the host's side learns where the board is.
    static const uint8_t request[60] = {HOST_MAC, OWN_MAC, 8, 6, 0, 1, 8, 0, 6, 4, 0, 1, OWN_MAC, OWN_IP, [38] = HOST_IP};
    mps2_ethernet_start(request + 6);
    mps2_ethernet_send(request, sizeof request);
}

void board_send(const uint8_t *datagram, size_t len)
{
    static const uint8_t headers[DATA] = {HOST_MAC, OWN_MAC, 8, 0, 0x45, [22] = 64, 17, 0, 0, OWN_IP, HOST_IP, 0xc0};
    if (len > sizeof frame - DATA)
        return;
    memcpy(frame, headers, DATA);
    memcpy(frame + DATA, datagram, len);
    put(IP_LEN, DATA - IP + len);
    put(PORT, mps2_gateway_port());
    put(UDP_LEN, DATA - UDP + len);
    size_t sum = 0;
    for (size_t at = IP; at < UDP; at += 2)
        sum += get(at);
    put(CHECKSUM, ~(sum % 0xffff));
    mps2_ethernet_send(frame, DATA + len);
}

size_t board_receive(uint8_t *datagram, size_t size)
{
    const size_t frame_len = mps2_ethernet_receive(frame), len = get(UDP_LEN) - (DATA - UDP);
    if (frame_len == 0)
        __asm__ volatile("wfi");
    if (frame_len < DATA || frame[IP] != 0x45 || frame[PROTOCOL] != 17 || len > frame_len - DATA || len > size)
        return 0;
    memcpy(datagram, frame + DATA, len);
    return len;
}
