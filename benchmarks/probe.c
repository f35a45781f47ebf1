/* Preloaded into the measured processes. It adds $PROBE_SYNC_DELAY_MS to each disk sync, and counts syncs and
 * socket bytes in the file $PROBE_DIR/PID. probe.py is the other end. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

enum counter { SYNCS, SOCKET_BYTES, COUNTERS };

static void count(enum counter counter, uint64_t more) {
    static _Atomic uint64_t *_Atomic counters;
    static _Atomic pid_t owner;
    if (owner != getpid()) { /* Threads that race here map the same file. */
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%d", getenv("PROBE_DIR"), getpid());
        int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (file < 0 || ftruncate(file, COUNTERS * sizeof *counters) < 0)
            abort();
        counters = mmap(NULL, COUNTERS * sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        owner = getpid();
    }
    counters[counter] += more;
}

static void delay(void) {
    long delay_ms = atol(getenv("PROBE_SYNC_DELAY_MS"));
    struct timespec left = {delay_ms / 1000, delay_ms % 1000 * 1000000};
    while (delay_ms && nanosleep(&left, &left) < 0 && errno == EINTR) {
    }
    count(SYNCS, 1);
}

#define FIND_REAL(name)            \
    static __typeof__(name) *real; \
    if (!real)                     \
    real = dlsym(RTLD_NEXT, #name)

#define SYNC(name)         \
    int name(int file) {   \
        FIND_REAL(name);   \
        delay();           \
        return real(file); \
    }

#define SOCKET_CALL(name, parameters, arguments) \
    ssize_t name parameters {                    \
        FIND_REAL(name);                         \
        ssize_t length = real arguments;         \
        if (length > 0)                          \
            count(SOCKET_BYTES, length);         \
        return length;                           \
    }

SYNC(fsync)
SYNC(fdatasync)
SYNC(syncfs)

/* All that Python's sockets call. */
SOCKET_CALL(send, (int s, const void *data, size_t size, int flags), (s, data, size, flags))
SOCKET_CALL(recv, (int s, void *data, size_t size, int flags), (s, data, size, flags))
SOCKET_CALL(sendmsg, (int s, const void *message, int flags), (s, message, flags))
SOCKET_CALL(recvmsg, (int s, void *message, int flags), (s, message, flags))
SOCKET_CALL(sendto, (int s, const void *data, size_t size, int flags, const void *to, unsigned to_size),
            (s, data, size, flags, to, to_size))
SOCKET_CALL(recvfrom, (int s, void *data, size_t size, int flags, void *from, void *from_size),
            (s, data, size, flags, from, from_size))
