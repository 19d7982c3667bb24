/* A DTLS 1.3 client on wolfSSL, which sends CoAP messages and prints their answers.
 *
 *     client PORT CA.pem GROUP [HEX | !HEX]...
 *
 * GROUP is the one TLS group to offer, by number. Each HEX is sent to 127.0.0.1 until a message
 * with its id comes back; one after `!` is sent once. The output is a line with the handshake's
 * milliseconds and the group's name, then one with the milliseconds and the bytes of each answer.
 *
 * wolfSSL is under the GPL, so this program is only ever built for the checks, and never shipped.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include <wolfssl/options.h>
#include <wolfssl/ssl.h>

enum { MAX_MESSAGE = 1400, TRIES = 60, RETRY_MS = 1000 };

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void require(int ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "client: %s\n", what);
        exit(1);
    }
}

static const char *last_error(WOLFSSL *ssl)
{
    return wolfSSL_ERR_reason_error_string((unsigned long)wolfSSL_get_error(ssl, -1));
}

/* Prints the answer to `request`, and returns 0 if none comes in time. */
static int await_answer(WOLFSSL *ssl, const unsigned char *request, double began)
{
    struct pollfd readable = {.fd = wolfSSL_get_fd(ssl), .events = POLLIN};
    unsigned char answer[MAX_MESSAGE];
    for (;;) {
        int len = wolfSSL_read(ssl, answer, sizeof answer);
        if (len >= 4 && memcmp(answer + 2, request + 2, 2) == 0) {
            printf("%.4f ", now_ms() - began);
            for (int i = 0; i < len; i++)
                printf("%02x", answer[i]);
            printf("\n");
            return 1;
        }
        if (len <= 0) {
            require(wolfSSL_get_error(ssl, len) == WOLFSSL_ERROR_WANT_READ, last_error(ssl));
            if (poll(&readable, 1, RETRY_MS) == 0)
                return 0;
        }
    }
}

static void exchange(WOLFSSL *ssl, const char *word)
{
    unsigned char request[MAX_MESSAGE] = {0};
    int len = 0, once = word[0] == '!';
    for (word += once; len < MAX_MESSAGE && sscanf(word, "%2hhx", &request[len]) == 1; word += 2)
        len++;
    double began = now_ms();
    for (int i = 0; i < TRIES; i++) {
        require(wolfSSL_write(ssl, request, len) == len, "cannot send");
        if (once || await_answer(ssl, request, began))
            return;
    }
    require(0, "no answer");
}

int main(int argc, char **argv)
{
    require(argc >= 4, "usage: client PORT CA.pem GROUP [HEX | !HEX]...");
    struct sockaddr_in server = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)atoi(argv[1])),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    int group = atoi(argv[3]), fd = socket(AF_INET, SOCK_DGRAM, 0);
    require(connect(fd, (struct sockaddr *)&server, sizeof server) == 0, "no socket");

    require(wolfSSL_Init() == WOLFSSL_SUCCESS, "wolfSSL does not start");
    WOLFSSL_CTX *context = wolfSSL_CTX_new(wolfDTLSv1_3_client_method());
    require(wolfSSL_CTX_load_verify_locations(context, argv[2], NULL) == WOLFSSL_SUCCESS,
            "cannot load the authority");

    /* The clock starts before the key share is made. */
    double began = now_ms();
    WOLFSSL *ssl = wolfSSL_new(context);
    require(wolfSSL_set_groups(ssl, &group, 1) == WOLFSSL_SUCCESS &&
                wolfSSL_UseKeyShare(ssl, (word16)group) == WOLFSSL_SUCCESS &&
                wolfSSL_check_domain_name(ssl, "localhost") == WOLFSSL_SUCCESS &&
                wolfSSL_set_dtls_fd_connected(ssl, fd) == WOLFSSL_SUCCESS,
            "cannot set up the connection");
    int connected = wolfSSL_connect(ssl) == WOLFSSL_SUCCESS;
    require(connected, last_error(ssl));
    printf("%.4f %s\n", now_ms() - began, wolfSSL_get_curve_name(ssl));

    require(fcntl(fd, F_SETFL, O_NONBLOCK) == 0, "cannot stop blocking");
    wolfSSL_dtls_set_using_nonblock(ssl, 1);
    for (int i = 4; i < argc; i++)
        exchange(ssl, argv[i]);

    wolfSSL_shutdown(ssl);
    wolfSSL_free(ssl);
    wolfSSL_CTX_free(context);
    return 0;
}
