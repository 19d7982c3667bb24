/* wolfSSL's client on QEMU's STM32F405, doing what hybrid-kem/tls/firmware does: one DTLS handshake
 * and one echo, with frames and noise from the host's files through semihosting.
 *
 * Its heap is counted as the most bytes asked for at one time, with nothing for the allocator's
 * headers or for fragmentation. wolfSSL is under the GPL, so this program is never shipped.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <wolfssl/wolfcrypt/settings.h>
#include <wolfssl/ssl.h>

enum { SYS_OPEN = 1, SYS_WRITE0 = 4, SYS_WRITE = 5, SYS_READ = 6, SYS_TIME = 0x11, SYS_EXIT = 0x18 };
enum { READ = 1, WRITE = 5, STACK_ROOM = 32768 };

#define PAINT 0xc5a35c3au
#define TIM2_CNT (*(volatile uint32_t *)0x40000024)
#define CPACR (*(volatile uint32_t *)0xe000ed88)

extern uint32_t data_start[], data_end[], data_image[], bss_end[], stack_top[];
static uintptr_t up, down, noise;
static size_t heap_now, heap_peak;

static uintptr_t semihost(uintptr_t operation, const void *argument)
{
    register uintptr_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static void report(const char *name, uint32_t number)
{
    char text[13] = {[11] = '\n'}, *digit = text + 11;
    do
        *--digit = (char)('0' + number % 10);
    while (number /= 10);
    *--digit = '\t';
    semihost(SYS_WRITE0, name);
    semihost(SYS_WRITE0, digit);
}

static void require(int ok, const char *what, int code)
{
    if (!ok) {
        report(what, (uint32_t)-code);
        semihost(SYS_EXIT, NULL);
    }
}

static uintptr_t open_file(const char *name, uintptr_t mode)
{
    return semihost(SYS_OPEN, (uintptr_t[]){(uintptr_t)name, mode, strlen(name)});
}

static void transfer(uintptr_t operation, uintptr_t file, const void *bytes, size_t len)
{
    for (size_t left = len; left > 0;)
        left = semihost(operation, (uintptr_t[]){file, (uintptr_t)bytes + len - left, left});
}

int host_noise(unsigned char *out, unsigned len)
{
    transfer(SYS_READ, noise, out, len);
    return 0;
}

time_t host_time(time_t *out)
{
    (void)out;
    return (time_t)semihost(SYS_TIME, NULL);
}

word32 LowResTimer(void)
{
    return 1;
}

word32 TimeNowInMilliseconds(void)
{
    return 1000;
}

void *_sbrk(ptrdiff_t more)
{
    static char *end = (char *)bss_end;
    require((uintptr_t)(end + more) <= (uintptr_t)stack_top - STACK_ROOM, "out of heap", 0);
    end += more;
    return end - more;
}

void *XMALLOC(size_t len, void *heap, int type)
{
    (void)heap, (void)type;
    uint64_t *block = malloc(len + sizeof *block);
    heap_now += *block = len;
    heap_peak = heap_now > heap_peak ? heap_now : heap_peak;
    return block + 1;
}

void XFREE(void *bytes, void *heap, int type)
{
    (void)heap, (void)type;
    if (bytes != NULL) {
        heap_now -= (size_t)((uint64_t *)bytes)[-1];
        free((uint64_t *)bytes - 1);
    }
}

/* Counted as if every block could grow in place. */
void *XREALLOC(void *bytes, size_t len, void *heap, int type)
{
    if (bytes == NULL)
        return XMALLOC(len, heap, type);
    uint64_t *block = realloc((uint64_t *)bytes - 1, len + sizeof *block);
    heap_now += len - (size_t)*block;
    heap_peak = heap_now > heap_peak ? heap_now : heap_peak;
    *block = len;
    return block + 1;
}

static int send_frame(WOLFSSL *ssl, char *bytes, int len, void *context)
{
    (void)ssl, (void)context;
    transfer(SYS_WRITE, up, (uint8_t[]){(uint8_t)(len >> 8), (uint8_t)len}, 2);
    transfer(SYS_WRITE, up, bytes, (size_t)len);
    return len;
}

static int receive_frame(WOLFSSL *ssl, char *out, int room, void *context)
{
    (void)ssl, (void)context;
    uint8_t header[2] = {0};
    while ((header[0] | header[1]) == 0)
        transfer(SYS_READ, down, header, 2);
    int len = header[0] << 8 | header[1];
    require(len <= room, "a datagram is too long", 0);
    transfer(SYS_READ, down, out, (size_t)len);
    return len;
}

#ifdef WITH_CHAIN
static const unsigned char root[] = {
#include "root.inc"
};
#else
static unsigned give_psk(WOLFSSL *ssl, const char *hint, char *identity, unsigned identity_room,
                         unsigned char *key, unsigned key_room, const char **suite)
{
    (void)ssl, (void)hint, (void)identity_room, (void)key_room;
    strcpy(identity, "sensor");
    memset(key, 7, 32);
    *suite = "TLS13-CHACHA20-POLY1305-SHA256";
    return 32;
}
#endif

/* Returns the instructions from making the connection to the echo. */
__attribute__((noinline)) static uint32_t converse(void)
{
    require(wolfSSL_Init() == WOLFSSL_SUCCESS, "no start", 0);
    WOLFSSL_CTX *context = wolfSSL_CTX_new(wolfDTLSv1_3_client_method());
    wolfSSL_CTX_SetIORecv(context, receive_frame);
    wolfSSL_CTX_SetIOSend(context, send_frame);
#ifdef WITH_CHAIN
    int loaded = wolfSSL_CTX_load_verify_buffer(context, root, sizeof root, WOLFSSL_FILETYPE_ASN1);
    require(loaded == WOLFSSL_SUCCESS, "no root", loaded);
#else
    wolfSSL_CTX_set_psk_client_tls13_callback(context, give_psk);
#endif

    uint32_t began = TIM2_CNT;
    WOLFSSL *ssl = wolfSSL_new(context);
#ifdef WITH_CHAIN
    wolfSSL_check_domain_name(ssl, "localhost");
    wolfSSL_UseSNI(ssl, WOLFSSL_SNI_HOST_NAME, "localhost", 9);
#else
    wolfSSL_only_dhe_psk(ssl);
#endif
    wolfSSL_dtls_set_mtu(ssl, 1200);
    int status = wolfSSL_UseKeyShare(ssl, WOLFSSL_ML_KEM_512);
    require(status == WOLFSSL_SUCCESS, "no key share", status);
    status = wolfSSL_connect(ssl);
    require(status == WOLFSSL_SUCCESS, "no handshake", wolfSSL_get_error(ssl, status));
    static const char reading[] = "sensor=emulated celsius=+021.50\n";
    char echo[32];
    require(wolfSSL_write(ssl, reading, 32) == 32 && wolfSSL_read(ssl, echo, 32) == 32 &&
                memcmp(echo, reading, 32) == 0,
            "no echo", wolfSSL_get_error(ssl, -1));
    return TIM2_CNT - began;
}

void reset(void);

void reset(void)
{
    CPACR = 0xf << 20;
    uint32_t *bottom = (uint32_t *)((uintptr_t)stack_top - STACK_ROOM);
    for (volatile uint32_t *word = bottom; word < bottom + (STACK_ROOM - 128) / 4; word++)
        *word = PAINT;
    size_t data_len = (uintptr_t)data_end - (uintptr_t)data_start;
    memcpy(data_start, data_image, data_len);
    memset(data_end, 0, (uintptr_t)bss_end - (uintptr_t)data_end);
    noise = open_file("/dev/urandom", READ);
    up = open_file("up", WRITE);
    down = open_file("down", READ);

    report("instructions", converse());
    while (*bottom == PAINT)
        bottom++;
    report("stack", (uintptr_t)stack_top - (uintptr_t)bottom);
    report("heap", heap_peak);
    report("static", (uintptr_t)bss_end - (uintptr_t)data_start);
    report("flash", (uintptr_t)data_image + data_len - 0x08000000);
    semihost(SYS_EXIT, (void *)0x20026);
}

static void fault(void)
{
    require(0, "processor fault", 0);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
