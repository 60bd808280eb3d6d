/* C++'s `new` and `delete`, so that nvFuser's objects have the same addresses in every run.
 *
 * nvFuser walks hash tables that are keyed by pointers, so the kernel that it generates, and whether that is right, can
 * depend on where its objects lie. Here each of its threads takes them from a range of its own at a fixed address.
 *
 * A small table of libstdc++ has 13 buckets. It is walked in one order if no keys share a bucket, which is the most
 * likely, and in that same order if all do. So layout 0 puts every object at a multiple of 13. Each other value of
 * $FUSEIR_HEAP_LAYOUT scatters them in a way of its own, as chance does in a real process.
 */
#include "runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>

enum { ALIGNMENT = 16, BUCKETS = 13, STEP = ALIGNMENT * BUCKETS };
/* What is used as a key, such as a node of the IR or a group of them, is of this size. The rest is left to malloc. */
enum { SMALLEST = 65, SIZES = 20, LARGEST = SIZES * STEP - ALIGNMENT };
enum { THREADS = 16, BATCH = 8, MOST_CODE = 1024 };
static const uintptr_t START = (uintptr_t)STEP << 37, PER_THREAD = (uintptr_t)STEP << 24;

/* An object has its size, in steps, just before it. One that is free holds the next of that size. */
typedef struct Free {
  struct Free *next;
} Free;

static __thread struct {
  uintptr_t next, end;
  uint64_t chance;
  Free *free[SIZES + 1];
} own __attribute__((tls_model("initial-exec")));

static bool is_mapped;
static uint64_t layout;

static void map_heap(void) {
  const char *chosen = getenv("FUSEIR_HEAP_LAYOUT");
  layout = chosen ? strtoull(chosen, NULL, 10) : 0;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (mmap((void *)START, THREADS * PER_THREAD, PROT_READ | PROT_WRITE, flags, -1, 0) != (void *)START)
    unmodelled("a process with no room at the fixed address of nvFuser's objects, as under `ulimit -v`");
  is_mapped = true;
}

static void take_range(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static int taken;
  pthread_once(&once, map_heap);
  int range = __atomic_fetch_add(&taken, 1, __ATOMIC_RELAXED);
  own.next = START + range * PER_THREAD + STEP;
  own.end = range < THREADS ? START + (range + 1) * PER_THREAD : own.next;
  own.chance = layout * 0x9e3779b97f4a7c15;
}

static unsigned below(unsigned limit) {
  own.chance = own.chance * 6364136223846793005 + 1442695040888963407;
  return layout ? (own.chance >> 33) % limit : 0;
}

static void release(Free *object) {
  size_t steps = ((size_t *)object)[-1];
  object->next = own.free[steps], own.free[steps] = object;
}

/* Makes free objects of one size, unless the thread's range is used up. */
static void refill(size_t steps) {
  if (!own.end) take_range();
  if (own.end - own.next < BATCH * (steps + 1) * STEP) return;
  Free *made[BATCH];
  for (int at = 0; at < BATCH; at++) {
    own.next += below(BUCKETS) * ALIGNMENT;
    ((size_t *)own.next)[-1] = steps;
    /* Shuffled too, since other containers are sorted by address. */
    int other = at - below(at + 1);
    made[at] = other == at ? NULL : made[other], made[other] = (Free *)own.next;
    own.next += steps * STEP;
  }
  for (int at = BATCH; at--;) release(made[at]);
}

/* Whose code calls. The stretches that have been seen are remembered, since the loader is slow to ask. */

typedef struct {
  uintptr_t start, bytes;
  bool is_nvfuser;
} Code;

static int find_code(struct dl_phdr_info *library, size_t size, void *wanted) {
  Code *code = wanted;
  for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
    uintptr_t start = library->dlpi_addr + part->p_vaddr;
    if (part->p_type != PT_LOAD || code->start - start >= part->p_memsz) continue;
    const char *path = library->dlpi_name;
    bool is_binding = strstr(path, "/nvfuser/_C.") || strstr(path, "/_C_DIRECT.");
    *code = (Code){start, part->p_memsz, is_binding || strstr(basename(path), "nvfuser")};
    return true;
  }
  return false;
}

static bool is_nvfuser(uintptr_t caller) {
  static Code known[MOST_CODE];
  static int count;
  for (int at = __atomic_load_n(&count, __ATOMIC_RELAXED); at--;) {
    uintptr_t bytes = at < MOST_CODE ? __atomic_load_n(&known[at].bytes, __ATOMIC_ACQUIRE) : 0;
    if (bytes && caller - known[at].start < bytes) return known[at].is_nvfuser;
  }
  Code code = {caller};
  if (!dl_iterate_phdr(find_code, &code)) return false;
  int at = __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
  if (at < MOST_CODE) {
    known[at].start = code.start, known[at].is_nvfuser = code.is_nvfuser;
    __atomic_store_n(&known[at].bytes, code.bytes, __ATOMIC_RELEASE);
  }
  return code.is_nvfuser;
}

/* libstdc++'s other forms, for arrays and without exceptions, call these. */

EXPORT void *new_object(size_t bytes) __asm__("_Znwm");
void *new_object(size_t bytes) {
  if (bytes >= SMALLEST && bytes <= LARGEST && is_nvfuser((uintptr_t)__builtin_return_address(0))) {
    size_t steps = (bytes + ALIGNMENT + STEP - 1) / STEP;
    if (!own.free[steps]) refill(steps);
    Free *object = own.free[steps];
    if (object) return own.free[steps] = object->next, object;
  }
  void *memory = malloc(bytes ? bytes : 1);
  if (memory) return memory;
  /* The real one throws the exception that C can't. */
  void *(*real)(size_t) = dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), "_Znwm");
  return real(bytes);
}

EXPORT void delete_object(void *object) __asm__("_ZdlPv");
void delete_object(void *object) {
  if ((uintptr_t)object - START < THREADS * PER_THREAD && is_mapped) release(object);
  else free(object);
}

EXPORT void delete_sized(void *object) __asm__("_ZdlPvm");
void delete_sized(void *object) { delete_object(object); }
