// Preloaded into a bridge, which then obeys the file $FAULT. If it holds a number, the process counts
// its writes, sends, syncs and renames, and gets SIGKILL just before the one with that number. With
// "hang" each fdatasync waits, and with "fail" each fails.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const char *fault(void) {
    static _Thread_local char word[16];
    FILE *file = fopen(getenv("FAULT"), "r");
    if (file == NULL) return "";
    int found = fscanf(file, "%15s", word);
    fclose(file);
    return found == 1 ? word : "";
}

static void count(void) {
    static atomic_int calls;
    int fatal = atoi(fault());
    if (fatal > 0 && ++calls == fatal) kill(getpid(), SIGKILL);
}

#define COUNTED(type, name, parameters, ...) \
    type name parameters { count(); return ((typeof(&name))dlsym(RTLD_NEXT, #name))(__VA_ARGS__); }

COUNTED(ssize_t, write, (int fd, const void *data, size_t size), fd, data, size)
COUNTED(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t at), fd, data, size, at)
COUNTED(ssize_t, send, (int fd, const void *data, size_t size, int flags), fd, data, size, flags)
COUNTED(int, fsync, (int fd), fd)
COUNTED(int, rename, (const char *from, const char *to), from, to)

int fdatasync(int fd) {
    count();
    while (strcmp(fault(), "hang") == 0) usleep(1000);
    if (strcmp(fault(), "fail") != 0) return ((typeof(&fdatasync))dlsym(RTLD_NEXT, "fdatasync"))(fd);
    errno = EIO;
    return -1;
}
