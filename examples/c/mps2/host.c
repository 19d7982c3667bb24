// What the host lends, by the calls of Arm's semihosting specification.
#include <string.h>

#include "mps2.h"

enum { OPEN = 1, CLOSE = 2, WRITE0 = 4, READ = 6, GET_CMDLINE = 0x15, EXIT_EXTENDED = 0x20 };
// The mode "rb".
enum { READING = 1 };
enum { APPLICATION_EXIT = 0x20026 };
#define NO_FILE UINTPTR_MAX

static uintptr_t semihost(uintptr_t operation, const void *argument)
{
    register uintptr_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

#define CALL(operation, ...) semihost(operation, (uintptr_t[]){__VA_ARGS__})

void mps2_print(const char *text)
{
    semihost(WRITE0, text);
}

void mps2_print_number(const char *before, uint32_t number, const char *after)
{
    char digits[11] = {0}, *first = &digits[10];
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    mps2_print(before);
    mps2_print(first);
    mps2_print(after);
}

void mps2_exit(int status)
{
    for (;;)
        CALL(EXIT_EXTENDED, APPLICATION_EXIT, (uintptr_t)status);
}

void mps2_fail(const char *why)
{
    mps2_print(why);
    mps2_print("\n");
    mps2_exit(1);
}

size_t mps2_read_file(const char *name, void *bytes, size_t size)
{
    const uintptr_t file = CALL(OPEN, (uintptr_t)name, READING, strlen(name));
    if (file == NO_FILE)
        return 0;
    const size_t unread = CALL(READ, file, (uintptr_t)bytes, size);
    CALL(CLOSE, file);
    return size - unread;
}

static int32_t read_noise(void *context, uint8_t *samples, size_t len)
{
    (void)context;
    return mps2_read_file("/dev/urandom", samples, len) == len ? (int32_t)len : PQLINK_NOISE_PERMANENT;
}

pqlink_noise mps2_noise(void)
{
    return (pqlink_noise){.read = read_noise, .format = PQLINK_FORMAT_WHITENED, .millibits = 7000};
}

uint16_t mps2_gateway_port(void)
{
    // The image's name comes first.
    static char line[256];
    const char *digit = CALL(GET_CMDLINE, (uintptr_t)line, sizeof line) == 0 ? strrchr(line, ' ') : NULL;
    uint16_t port = 0;
    while (digit && *++digit >= '0' && *digit <= '9')
        port = (uint16_t)(port * 10 + *digit - '0');
    return port ? port : 4433;
}
