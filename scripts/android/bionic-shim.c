/* For the test under qemu-user only: enough of bionic, on top of glibc, to run the shipped library.
 * It is built without headers, and is loaded as libc.so. What it lacks comes from glibc unchanged. */
typedef unsigned long size_t;

extern void *dlopen(const char *file, int flags);
extern void *dlsym(void *library, const char *name);
extern int dprintf(int fd, const char *format, ...);
extern int *__errno_location(void);

enum { NOW = 2 };
#define GLIBC(function) ((__typeof__(&function))dlsym(dlopen("libc.so.6", NOW), #function))

char __sF[3 * 152];

int *__errno(void) { return __errno_location(); }

int __system_property_get(const char *name, char *value) { return *value = 0; }

int __android_log_write(int priority, const char *tag, const char *text) {
    return dprintf(2, "logcat %s: %s\n", tag, text);
}

int __android_log_buf_write(int buffer, int priority, const char *tag, const char *text) {
    return __android_log_write(priority, tag, text);
}

/* The two number their settings differently: page size, then processors online. */
long sysconf(int name) { return GLIBC(sysconf)(name == 39 || name == 40 ? 30 : name == 97 ? 84 : -1); }

/* bionic's strerror_r is POSIX's. */
extern int __xpg_strerror_r(int error, char *text, size_t size);
int strerror_r(int error, char *text, size_t size) { return __xpg_strerror_r(error, text, size); }

/* They order the address and the canonical name differently. */
struct addrinfo {
    int flags, family, type, protocol, length;
    void *pointers[2];
    struct addrinfo *next;
};

static void swap_pointers(struct addrinfo *list) {
    for (; list; list = list->next) {
        void *first = list->pointers[0];
        list->pointers[0] = list->pointers[1];
        list->pointers[1] = first;
    }
}

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    int error = GLIBC(getaddrinfo)(host, service, hints, found);
    if (!error) swap_pointers(*found);
    return error;
}

void freeaddrinfo(struct addrinfo *list) {
    swap_pointers(list);
    GLIBC(freeaddrinfo)(list);
}

/* glibc's thread attributes are larger than the room that the caller has for them, so they go unused. */
int pthread_attr_init(void *attributes) { return 0; }
int pthread_attr_destroy(void *attributes) { return 0; }
int pthread_attr_setstacksize(void *attributes, size_t size) { return 0; }

int pthread_create(void *thread, const void *attributes, void *(*run)(void *), void *argument) {
    return GLIBC(pthread_create)(thread, 0, run, argument);
}
