#include <malloc.h>

// glibc takes 64 MB of address space for each thread that allocates, and any of Go's may. This must precede them.
__attribute__((constructor)) static void limit_arenas(void) {
#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 2);
#endif
}
