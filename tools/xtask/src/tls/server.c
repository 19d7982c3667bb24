/* An echo server on wolfSSL, for one client.
 *
 *     server MODE GROUP SUITE [CHAIN.pem KEY.pem [CLIENT_CA.pem]]
 *
 * With no chain it knows the PSK of 32 sevens. MODE `udp` prints a loopback port and serves DTLS
 * there, with a connection id. `tls` and `dtls` run in step with their caller: each frame on
 * standard input is answered by frames on standard output, and then an empty one. A frame is two
 * bytes of length and a datagram or some of the stream; the frame "T" says that the timer has run
 * out, and "K" asks for a key update.
 *
 * wolfSSL is under the GPL, so this program is only ever built for the checks, and never shipped.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>

#include <wolfssl/options.h>
#include <wolfssl/ssl.h>

static unsigned char frame[1 << 16], data[1 << 14];
static size_t frame_at, frame_len;
static const char *suite;

/* wolfSSL resends at most once a second by this clock, so each "T" moves it on. */
static time_t skipped;

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    (void)zone;
    *now = (struct timeval){.tv_sec = time(NULL) + skipped};
    return 0;
}

static void require(int ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "server: %s\n", what);
        exit(1);
    }
}

static int receive_frame(WOLFSSL *ssl, char *out, int room, void *context)
{
    (void)ssl, (void)context;
    size_t len = frame_len - frame_at < (size_t)room ? frame_len - frame_at : (size_t)room;
    memcpy(out, frame + frame_at, len);
    frame_at += len;
    return len > 0 ? (int)len : WOLFSSL_CBIO_ERR_WANT_READ;
}

static int send_frame(WOLFSSL *ssl, char *bytes, int len, void *context)
{
    (void)ssl, (void)context;
    putchar(len >> 8);
    putchar(len & 0xff);
    return (int)fwrite(bytes, 1, (size_t)len, stdout);
}

static unsigned find_psk(WOLFSSL *ssl, const char *identity, unsigned char *key, unsigned room,
                         const char **chosen)
{
    (void)ssl, (void)room;
    memset(key, 7, 32);
    *chosen = suite;
    return strcmp(identity, "sensor") == 0 ? 32 : 0;
}

/* Echoes until more input is needed, and returns 0 once the client has closed. */
static int serve(WOLFSSL *ssl)
{
    int len;
    while ((len = wolfSSL_read(ssl, data, sizeof data)) > 0)
        require(wolfSSL_write(ssl, data, len) == len, "cannot echo");
    int error = wolfSSL_get_error(ssl, len);
    if (error == WOLFSSL_ERROR_ZERO_RETURN) {
        wolfSSL_shutdown(ssl);
        return 0;
    }
    require(error == WOLFSSL_ERROR_WANT_READ, wolfSSL_ERR_reason_error_string((unsigned long)error));
    return 1;
}

static void serve_frames(WOLFSSL *ssl)
{
    unsigned char header[2];
    int open = 1;
    wolfSSL_SSLSetIORecv(ssl, receive_frame);
    wolfSSL_SSLSetIOSend(ssl, send_frame);
    while (fread(header, 1, 2, stdin) == 2) {
        frame_at = 0;
        frame_len = fread(frame, 1, (size_t)(header[0] << 8 | header[1]), stdin);
        if (frame_len == 1) {
            frame_len = 0;
            skipped += 2;
            if (frame[0] == 'T')
                wolfSSL_dtls_got_timeout(ssl);
            else
                require(wolfSSL_update_keys(ssl) == WOLFSSL_SUCCESS, "cannot update the keys");
        }
        open = open && serve(ssl);
        send_frame(ssl, "", 0, NULL);
        fflush(stdout);
    }
}

static void serve_udp(WOLFSSL *ssl)
{
    static unsigned char id[] = "session-1";
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof address;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    require(bind(fd, (struct sockaddr *)&address, len) == 0 &&
                getsockname(fd, (struct sockaddr *)&address, &len) == 0,
            "no socket");
    require(wolfSSL_set_fd(ssl, fd) == WOLFSSL_SUCCESS &&
                wolfSSL_dtls_cid_use(ssl) == WOLFSSL_SUCCESS &&
                wolfSSL_dtls_cid_set(ssl, id, sizeof id - 1) == WOLFSSL_SUCCESS,
            "cannot set up the connection");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    /* wolfSSL takes the source of a datagram for its peer only if the datagram proves authentic. */
    for (int open = 1; open; open = serve(ssl)) {
        ssize_t got = recvfrom(fd, frame, sizeof frame, 0, (struct sockaddr *)&address, &len);
        require(got >= 0, "cannot receive");
        frame_at = 0;
        frame_len = (size_t)got;
        wolfSSL_SSLSetIORecv(ssl, receive_frame);
        if (!wolfSSL_is_init_finished(ssl))
            wolfSSL_dtls_set_peer(ssl, &address, len);
        else if (wolfSSL_dtls_cid_parse(frame, (unsigned)got, sizeof id - 1) != NULL)
            wolfSSL_dtls_set_pending_peer(ssl, &address, len);
    }
}

int main(int argc, char **argv)
{
    require(argc >= 4, "usage: server MODE GROUP SUITE [CHAIN.pem KEY.pem [CLIENT_CA.pem]]");
    int is_tls = strcmp(argv[1], "tls") == 0, group = atoi(argv[2]);
    suite = argv[3];
    require(wolfSSL_Init() == WOLFSSL_SUCCESS, "wolfSSL does not start");
    WOLFSSL_CTX *context =
        wolfSSL_CTX_new(is_tls ? wolfTLSv1_3_server_method() : wolfDTLSv1_3_server_method());
    require(wolfSSL_CTX_set_cipher_list(context, suite) == WOLFSSL_SUCCESS &&
                wolfSSL_CTX_set_groups(context, &group, 1) == WOLFSSL_SUCCESS,
            "no such suite or group");
    if (argc < 6)
        wolfSSL_CTX_set_psk_server_tls13_callback(context, find_psk);
    else
        require(wolfSSL_CTX_use_certificate_chain_file(context, argv[4]) == WOLFSSL_SUCCESS &&
                    wolfSSL_CTX_use_PrivateKey_file(context, argv[5], WOLFSSL_FILETYPE_PEM) ==
                        WOLFSSL_SUCCESS,
                "cannot load the chain or its key");
    if (argc > 6) {
        require(wolfSSL_CTX_load_verify_locations(context, argv[6], NULL) == WOLFSSL_SUCCESS,
                "cannot load the authority");
        wolfSSL_CTX_set_verify(context, WOLFSSL_VERIFY_PEER | WOLFSSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                               NULL);
    }
    WOLFSSL *ssl = wolfSSL_new(context);
    if (!is_tls) {
        struct sockaddr_in nobody = {.sin_family = AF_INET};
        wolfSSL_dtls_set_using_nonblock(ssl, 1);
        require(wolfSSL_dtls_set_mtu(ssl, 1200) == WOLFSSL_SUCCESS &&
                    wolfSSL_dtls13_allow_ch_frag(ssl, 1) == WOLFSSL_SUCCESS &&
                    wolfSSL_dtls_set_peer(ssl, &nobody, sizeof nobody) == WOLFSSL_SUCCESS,
                "cannot set up DTLS");
    }
    if (strcmp(argv[1], "udp") == 0)
        serve_udp(ssl);
    else
        serve_frames(ssl);
    wolfSSL_free(ssl);
    wolfSSL_CTX_free(context);
    return 0;
}
