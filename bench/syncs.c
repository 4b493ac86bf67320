// Preloaded into the bridge: adds a byte to $SYNC_LOG for each sync, and slows it by $SYNC_DELAY_US.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int counted(long call, int fd) {
    int log = open(getenv("SYNC_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (write(log, ".", 1) != 1) abort();
    close(log);
    usleep(atoi(getenv("SYNC_DELAY_US")));
    return syscall(call, fd);
}

int fsync(int fd) { return counted(SYS_fsync, fd); }
int fdatasync(int fd) { return counted(SYS_fdatasync, fd); }
