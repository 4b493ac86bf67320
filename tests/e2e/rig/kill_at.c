// Preloaded into a bridge. While the file $KILL_AT holds a number, the process counts its writes,
// sends, syncs and renames, and gets SIGKILL just before the one with that number.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static void count(void) {
    static atomic_int calls;
    int fatal = 0;
    FILE *file = fopen(getenv("KILL_AT"), "r");
    if (file == NULL) return;
    if (fscanf(file, "%d", &fatal) == 1 && ++calls == fatal) kill(getpid(), SIGKILL);
    fclose(file);
}

#define COUNTED(type, name, parameters, ...) \
    type name parameters { count(); return ((typeof(&name))dlsym(RTLD_NEXT, #name))(__VA_ARGS__); }

COUNTED(ssize_t, write, (int fd, const void *data, size_t size), fd, data, size)
COUNTED(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t at), fd, data, size, at)
COUNTED(ssize_t, send, (int fd, const void *data, size_t size, int flags), fd, data, size, flags)
COUNTED(int, fsync, (int fd), fd)
COUNTED(int, fdatasync, (int fd), fd)
COUNTED(int, rename, (const char *from, const char *to), from, to)
