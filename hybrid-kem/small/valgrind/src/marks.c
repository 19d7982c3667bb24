/* Valgrind's requests are C macros. */
#include <stddef.h>
#include <valgrind/memcheck.h>

void mark_secret(void *bytes, size_t len) { (void)VALGRIND_MAKE_MEM_UNDEFINED(bytes, len); }

void mark_public(void *bytes, size_t len) { (void)VALGRIND_MAKE_MEM_DEFINED(bytes, len); }

unsigned errors_so_far(void) { return VALGRIND_COUNT_ERRORS; }
