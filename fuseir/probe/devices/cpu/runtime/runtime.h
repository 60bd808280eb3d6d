/* What the parts of the CPU device's runtime share. docs/cpu-internals.md explains how they fit together. */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

enum { WARP = 32, WARPS = 4, LANES = WARP * WARPS };
enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2 };
/* A NaN in every floating type, and far out of bounds as an index. */
enum { POISON = 0x7ff9 };

/* One bit for each lane of a gang. */
typedef unsigned __int128 Mask;

/* Programs, as fuseir/ptx/program.py writes them. */

typedef void Compute(const char *registers, const int *in, void *out, int begin, int end);
typedef uint64_t Combine(uint64_t old, uint64_t operand, uint64_t further);
typedef struct {
  const char *name;
  Compute *compute;
  Combine *combine; /* For one lane, if an atomic may use it. */
  bool is_wide;
} Operation;
extern const Operation operations[];
extern const int operation_count;

typedef enum {
  COMPUTE, ROUNDED, CONSTANT, SPECIAL, LOAD, STORE, ATOMIC, FENCE, SLEEP, BRANCH, JUMP, EXIT, BARRIER, SHUFFLE, VOTE,
  ASSERTION, TRAP, UNMODELLED
} Kind;
typedef enum { GENERIC, SHARED } Space;

typedef struct {
  Kind kind;
  Operation operation;
  int in[9], out[8]; /* Offsets in a gang's registers. */
  int64_t number[5];
  const char *source;
} Step;

typedef struct {
  char name[64];
  int offset, bytes;
} Parameter;

/* A span of memory that a kernel may use. */
typedef struct {
  char *start;
  uint64_t bytes;
  const char *name;
  unsigned char *written; /* When sanitizing: 1 for each byte that holds a value. */
  char *before;           /* When sanitizing: what it held before this launch first wrote to it. */
  bool is_unordered;      /* It holds sums made by atomics, which depend on the order even on a GPU. */
} Region;

typedef struct {
  char name[256];
  int register_bytes, fixed_bytes, shared_bytes, local_bytes, parameter_bytes;
  int body; /* The steps before it fill the fixed registers, once for each gang. */
  int step_count, parameter_count;
  bool has_unordered_sums;
  Step *steps;
  Parameter *parameters;
  Region data;
} Kernel;

/* A launch, and the threads in it. */

typedef struct {
  Kernel *kernel;
  unsigned grid[3], block[3], cluster[3], dynamic_shared;
  Region parameters;
  Region *regions; /* The allocations that the parameters point into, and the kernel's own data. */
  int region_count;
  int gang_width;
  bool is_reversed, is_one_by_one;
  const char *contested; /* A byte that depends on the order of threads. Whoever writes it is reported. */
} Launch;

typedef enum { READY, SPINNING, CONVERGING, AT_BARRIER } State;
enum { CLUSTER_BARRIER = 16 };

/* Lanes that are at the same step. */
typedef struct {
  Mask mask;
  int at;
  State state;
  unsigned barrier, expected;
} Path;

/* Up to 128 threads of a block, which take each step together. A register is an array with a value for each. */
typedef struct {
  struct Block *block;
  Launch *launch;
  char *registers;
  Region local;
  int first_thread;
  Mask threads, alive;
  bool has_polled;
  int polls, path_count;
  Path paths[LANES];
} Gang;

typedef struct Block {
  unsigned index[3], rank;
  Region shared;
  int gang_count;
  Gang *gangs;
  struct Cluster *cluster;
} Block;

/* Blocks that run together. Most launches have clusters of one. */
typedef struct Cluster {
  int block_count;
  Block *blocks;
  uint64_t fingerprint;
} Cluster;

typedef enum { FINISHED, WAITING, STUCK } Advance;

INLINE uint32_t lanes_of(Mask mask, int warp) { return mask >> (WARP * warp); }
INLINE int first_lane(Mask mask) {
  return (uint64_t)mask ? __builtin_ctzll(mask) : 64 + __builtin_ctzll(mask >> 64);
}
INLINE int last_lane(Mask mask) { return mask >> 64 ? 127 - __builtin_clzll(mask >> 64) : 63 - __builtin_clzll(mask); }
INLINE uint32_t *narrow(const Gang *gang, int offset) { return (uint32_t *)(gang->registers + offset); }
INLINE uint64_t *wide(const Gang *gang, int offset) { return (uint64_t *)(gang->registers + offset); }
INLINE uint64_t volume(const unsigned sizes[3]) { return (uint64_t)sizes[0] * sizes[1] * sizes[2]; }
INLINE unsigned coordinate(uint64_t index, const unsigned sizes[3], int axis) {
  return index / (axis > 0 ? sizes[0] : 1) / (axis > 1 ? sizes[1] : 1) % sizes[axis];
}

/* memory.c */
extern bool is_sanitizing;
void *allocate(size_t bytes);
void poison(void *start, size_t bytes);
bool find_allocation(const void *address, Region *found);

/* access.c */
void load(Gang *gang, const Step *step, Mask mask);
void store(Gang *gang, const Step *step, Mask mask);
void update(Gang *gang, const Step *step, Mask mask);

/* warp.c */
Mask converged(const Gang *gang, const Step *step, Mask mask);
void shuffle(Gang *gang, const Step *step, Mask mask);
void vote(Gang *gang, const Step *step, Mask mask);

/* gang.c */
void start_gang(Gang *gang, int at);
void run_gang(Gang *gang);
void wake(Gang *gang, State state, unsigned barrier);

/* cluster.c */
Cluster *new_cluster(Launch *launch);
void start_cluster(Cluster *cluster, uint64_t index);
Advance advance(Cluster *cluster);
void free_cluster(Cluster *cluster);
_Noreturn void report_deadlock(Cluster *cluster);

/* grid.c */
double seconds_now(void);
void run_grid(Launch *launch, bool may_be_parallel);

/* sanitize.c */
void run_in_both_orders(Launch *launch);
void note_write(Gang *gang, const Step *step, int lane, Region *region, char *place, int bytes);

/* module.c */
void start_translator(void);

/* program.c */
Kernel *read_kernel(FILE *file);

/* faults.c */
_Noreturn void fault(const char *kind, const char *format, ...) __attribute__((format(printf, 2, 3)));
_Noreturn void thread_fault(const Gang *gang, const Step *step, int lane, const char *kind, const char *format, ...)
    __attribute__((format(printf, 5, 6)));
_Noreturn void unmodelled(const char *format, ...) __attribute__((format(printf, 1, 2)));
