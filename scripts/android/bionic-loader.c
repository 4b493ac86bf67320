/* For the test under qemu-user only. It loads the library before the JVM does, so that it, and nothing
 * else, prefers bionic-shim.c to glibc. It also applies Android's packed relocations, which glibc skips. */
typedef unsigned long word;

struct dynamic { word tag, value; };
struct symbol { unsigned name, kind; word value, size; };
struct link_map { word base; const char *name; const struct dynamic *dynamic; };

extern struct link_map *dlopen(const char *file, int flags);
extern word dlsym(struct link_map *library, const char *name);
extern char *dlerror(void);
extern int dprintf(int fd, const char *format, ...);
extern int mprotect(word address, word size, int protection);
extern int getpagesize(void);

enum { NOW = 2, DEEPBIND = 8, READ_WRITE = 3 };
enum { STRTAB = 5, SYMTAB = 6, ANDROID_RELA = 0x60000011 };
enum { SAME_INFO = 1, SAME_STEP = 2, SAME_ADDEND = 4, HAS_ADDEND = 8 };

static const unsigned char *cursor;

/* Signed LEB128. */
static word next(void) {
    word value = 0, shift = 0, byte;
    do {
        byte = *cursor++;
        value |= (byte & 127) << shift;
        shift += 7;
    } while (byte & 128);
    return shift < 64 && byte & 64 ? value | ~0UL << shift : value;
}

/* glibc has already added the base to the entries that it knows. */
static const void *table(const struct link_map *library, word tag) {
    const struct dynamic *entry = library->dynamic;
    while (entry->tag && entry->tag != tag) entry++;
    return (const void *)(entry->value < library->base ? library->base + entry->value : entry->value);
}

static void relocate(struct link_map *library, word offset, word symbol, word addend) {
    const char *names = table(library, STRTAB);
    const struct symbol *symbols = table(library, SYMTAB);
    word place = library->base + offset;
    mprotect(place & -(word)getpagesize(), 1, READ_WRITE);
    *(word *)place = addend + (symbol ? dlsym(library, names + symbols[symbol].name) : library->base);
}

__attribute__((constructor)) static void load(void) {
    struct link_map *library = dlopen("liba1_bridge_jni.so", NOW | DEEPBIND);
    if (!library) {
        dprintf(2, "%s\n", dlerror());
        return;
    }
    cursor = (const unsigned char *)table(library, ANDROID_RELA) + sizeof "APS2" - 1;
    word left = next(), offset = next(), info = 0, addend = 0;
    while (left) {
        word size = next(), flags = next(), step = flags & SAME_STEP ? next() : 0;
        if (flags & SAME_INFO) info = next();
        if (!(flags & HAS_ADDEND)) addend = 0;
        else if (flags & SAME_ADDEND) addend += next();
        for (left -= size; size; size--) {
            offset += flags & SAME_STEP ? step : next();
            if (!(flags & SAME_INFO)) info = next();
            if (flags & HAS_ADDEND && !(flags & SAME_ADDEND)) addend += next();
            relocate(library, offset, info >> 32, addend);
        }
    }
}
