/* The start-up object of a shared library, in place of the NDK's. */
#define HIDDEN __attribute__((visibility("hidden")))

HIDDEN void *__dso_handle = &__dso_handle;

extern void __cxa_finalize(void *library);

__attribute__((destructor)) static void on_unload(void) { __cxa_finalize(&__dso_handle); }

/* Debian's unwinder prints its last words through this glibc function, which bionic lacks. */
HIDDEN int __fprintf_chk(void *stream, int level, const char *format, ...) { return 0; }
