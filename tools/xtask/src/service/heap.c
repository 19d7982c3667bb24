/* Preloaded into a program, this tells how many bytes it holds from glibc's malloc.
 *
 * Whoever connects to the Unix socket `heap` in the program's working directory is sent the
 * number. Rust, OpenSSL and AWS-LC all allocate there, so it covers the three.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int listener;

static void *answer(void *unused)
{
    int asker;
    while ((asker = accept(listener, NULL, NULL)) >= 0) {
        /* The chunks in use in all arenas, and those large enough to have their own mapping. */
        const struct mallinfo2 heap = mallinfo2();
        dprintf(asker, "%zu", heap.uordblks + heap.hblkhd);
        close(asker);
    }
    perror("heap probe");
    abort();
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "heap"};
    pthread_t thread;
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, (const struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, 1) != 0 || pthread_create(&thread, NULL, answer, NULL) != 0) {
        perror("heap probe");
        abort();
    }
}
