/* Device memory, which is host memory that starts out poisoned. */
#include "runtime.h"

#include <pthread.h>
#include <search.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };
/* Address space on each side of an allocation, so that a stray access does not land in another by chance. */
static const size_t MARGIN = 1 << 30;

typedef struct {
  Region region;
  void *mapping;
} Allocation;

bool is_sanitizing;
static void *allocations;
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static void read_settings(void) {
  const char *sanitize = getenv("FUSEIR_SANITIZE");
  is_sanitizing = sanitize && !strcmp(sanitize, "1");
}

/* Zeroed memory for the runtime's own use. */
void *allocate(size_t bytes) {
  void *memory;
  if (posix_memalign(&memory, 128, bytes + 1)) unmodelled("a launch that needs more memory than this machine has");
  return memset(memory, 0, bytes + 1);
}

void poison(void *start, size_t bytes) {
  for (size_t at = 0; at < (bytes + 1) / 2; at++) ((uint16_t *)start)[at] = POISON;
}

/* An address compares equal to the allocation that holds it, or that it is the end of. */
static int compare(const void *left, const void *right) {
  const Region *a = left, *b = right;
  return a->start + a->bytes < b->start ? -1 : a->start > b->start + b->bytes;
}

static Allocation *allocation_at(const void *address) {
  pthread_mutex_lock(&changing);
  Allocation **node = tfind(&(Region){(char *)address}, &allocations, compare), *found = node ? *node : NULL;
  pthread_mutex_unlock(&changing);
  return found;
}

bool find_allocation(const void *address, Region *found) {
  Allocation *allocation = allocation_at(address);
  if (allocation) *found = allocation->region;
  return allocation;
}

EXPORT int cudaMalloc(void **out, size_t bytes) {
  read_settings();
  char *mapping = mmap(NULL, bytes + 2 * MARGIN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) unmodelled("an allocation of %zu bytes, for which there is no address space", bytes);
  char *start = (char *)((uintptr_t)(mapping + MARGIN) & -(uintptr_t)HUGE_PAGE);
  if (mprotect(start, bytes + 1, PROT_READ | PROT_WRITE))
    unmodelled("an allocation of %zu bytes, for which there is no memory", bytes);
  if (bytes >= HUGE_PAGE) madvise(start, bytes, MADV_HUGEPAGE);
  poison(start, bytes);
  Allocation *allocation = allocate(sizeof *allocation);
  *allocation = (Allocation){{start, bytes, .written = is_sanitizing ? allocate(bytes) : NULL}, mapping};
  pthread_mutex_lock(&changing);
  tsearch(allocation, &allocations, compare);
  pthread_mutex_unlock(&changing);
  return *out = start, SUCCESS;
}

EXPORT int cudaFree(void *start) {
  Allocation *allocation = allocation_at(start);
  if (!allocation) return start ? INVALID_VALUE : SUCCESS;
  pthread_mutex_lock(&changing);
  tdelete(allocation, &allocations, compare);
  pthread_mutex_unlock(&changing);
  munmap(allocation->mapping, allocation->region.bytes + 2 * MARGIN);
  free(allocation->region.written);
  free(allocation);
  return SUCCESS;
}

EXPORT unsigned char *fuseir_written(const char *address) {
  Region region;
  return find_allocation(address, &region) && region.written ? region.written + (address - region.start) : NULL;
}

EXPORT void fuseir_host_wrote(const void *address) {
  Region region;
  if (find_allocation(address, &region) && region.written) memset(region.written, 1, region.bytes);
}

static bool overruns(const char *address, size_t bytes) {
  Region region;
  return find_allocation(address, &region) && address + bytes > region.start + region.bytes;
}

EXPORT int cudaMemcpy(void *to, const void *from, size_t bytes) {
  if (overruns(to, bytes) || overruns(from, bytes)) return INVALID_VALUE;
  memmove(to, from, bytes);
  unsigned char *written = fuseir_written(to), *source = fuseir_written(from);
  if (written) source ? memmove(written, source, bytes) : memset(written, 1, bytes);
  return SUCCESS;
}
EXPORT int cudaMemcpyAsync(void *to, const void *from, size_t bytes) __attribute__((alias("cudaMemcpy")));

EXPORT int cudaMemset(void *to, int value, size_t bytes) {
  if (overruns(to, bytes)) return INVALID_VALUE;
  memset(to, value, bytes);
  unsigned char *written = fuseir_written(to);
  if (written) memset(written, 1, bytes);
  return SUCCESS;
}
EXPORT int cudaMemsetAsync(void *to, int value, size_t bytes) __attribute__((alias("cudaMemset")));
