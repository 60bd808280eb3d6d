/* Loads, stores and atomics. Every address is checked, so a kernel never touches memory that is not its own. */
#include "runtime.h"

/* The numbers of such a step. */
enum { SIZE, COUNT, SPACE, OFFSET, POLLS };
/* How far past an end a GPU goes without a trap: torch maps 2 MiB at a time, and shared memory comes in pieces too. */
enum { GLOBAL_SLACK = 2 << 20, SHARED_SLACK = 1024 };
/* Above these bits, a shared address has 0 for the block's own memory, or 1 more than the rank of a block. */
enum { RANK_SHIFT = 24 };
/* The blocks that come next are likely to use the memory that comes next. */
enum { CACHE_LINE = 64, AHEAD = 4096 };

static Region nowhere = {.name = "no memory"};

INLINE bool holds(const Region *region, uint64_t address, uint64_t bytes) {
  uint64_t offset = address - (uintptr_t)region->start;
  return offset < region->bytes && bytes <= region->bytes - offset;
}

static uint64_t distance(const Region *region, uint64_t address) {
  uint64_t start = (uintptr_t)region->start, end = start + region->bytes;
  return address < start ? start - address : address < end ? 0 : address - end + 1;
}

static Region *nearest_region(Gang *gang, uint64_t address) {
  Launch *launch = gang->launch;
  Region *own[] = {&gang->local, &gang->block->shared, &launch->parameters}, *nearest = &nowhere;
  for (int at = 0; at < launch->region_count + 3; at++) {
    Region *region = at < launch->region_count ? &launch->regions[at] : own[at - launch->region_count];
    if (holds(region, address, 1)) return region;
    if (region->bytes && distance(region, address) < distance(nearest, address)) nearest = region;
  }
  return nearest;
}

/* The slow way to one lane's memory. Gives NULL for a stray access that a GPU would let pass. */
static char *locate(Gang *gang, const Step *step, int lane, int bytes, Region **found) {
  uint64_t address = wide(gang, step->in[0])[lane] + step->number[OFFSET], slack = GLOBAL_SLACK;
  Region *region = *found;
  if (step->number[SPACE] == SHARED) {
    Cluster *cluster = gang->block->cluster;
    uint32_t rank = ((uint32_t)address >> RANK_SHIFT) - 1;
    bool is_remote = rank < (uint32_t)cluster->block_count;
    region = is_remote ? &cluster->blocks[rank].shared : &gang->block->shared;
    address = (uintptr_t)region->start + (is_remote ? address % (1 << RANK_SHIFT) : (int64_t)(int32_t)address);
  } else if (!holds(region, address, bytes)) {
    *found = region = nearest_region(gang, address);
  }
  if (step->number[SPACE] == SHARED || region == &gang->block->shared) slack = SHARED_SLACK;
  bool is_inside = holds(region, address, bytes), reads = step->kind == LOAD;
  const char *kind = address % bytes                                             ? "misaligned address"
                     : is_inside                                                 ? NULL
                     : region == &nowhere || distance(region, address) > slack ? "illegal address"
                     : !is_sanitizing                                            ? NULL
                     : reads                                                     ? "out-of-bounds read"
                                                                                 : "out-of-bounds write";
  const char *verb = reads ? "reads" : "writes";
  if (kind && (region == &nowhere || distance(region, address) >> 40))
    thread_fault(gang, step, lane, kind, "%s %d bytes at an address that is near no tensor", verb, bytes);
  if (kind)
    thread_fault(gang, step, lane, kind, "%s %d bytes at byte %ld of %s, which has %lu", verb, bytes,
                 (long)(address - (uintptr_t)region->start), region->name, (unsigned long)region->bytes);
  if (is_inside && !reads && region->written) note_write(gang, step, lane, region, (char *)address, bytes);
  return is_inside ? (char *)address : NULL;
}

/* Moves element `index` of an array in memory to or from one lane of a register. */
INLINE void move(char *memory, int index, void *lanes, int lane, int size, bool writes) {
#define MOVE(Cell, Slot) \
  if (size == sizeof(Cell) && writes) ((Cell *)memory)[index] = ((Slot *)lanes)[lane]; \
  if (size == sizeof(Cell) && !writes) ((Slot *)lanes)[lane] = ((Cell *)memory)[index];
  MOVE(uint8_t, uint32_t) MOVE(uint16_t, uint32_t) MOVE(uint32_t, uint32_t) MOVE(uint64_t, uint64_t)
}

/* A vector that straddles the end of an allocation keeps the elements that are inside. */
static void move_stray(Gang *gang, const Step *step, int lane, void *const *values, Region *region) {
  int size = step->number[SIZE];
  uint64_t address = wide(gang, step->in[0])[lane] + step->number[OFFSET];
  if (step->number[SPACE] == SHARED) address += (uintptr_t)region->start;
  for (int at = 0; at < step->number[COUNT]; at++, address += size) {
    uint64_t elsewhere;
    poison(&elsewhere, sizeof elsewhere);
    move(holds(region, address, size) ? (char *)address : (char *)&elsewhere, 0, values[at], lane, size,
         step->kind == STORE);
  }
}

/* Whether a warp's addresses go up in equal steps. */
INLINE bool has_stride(const uint64_t *addresses, int bytes) {
  uint64_t differences = 0;
  for (int lane = 0; lane < WARP; lane++) differences |= (addresses[lane] - addresses[0]) ^ (uint32_t)(lane * bytes);
  return !differences;
}

INLINE void move_warp(char *memory, int stride, void *const *values, int first, int size, int count, bool writes) {
  INDEPENDENT for (int lane = 0; lane < WARP; lane++) {
    _Pragma("GCC unroll 8") for (int at = 0; at < count; at++)
        move(memory, lane * stride + at, values[at], first + lane, size, writes);
  }
}

INLINE void transfer(Gang *gang, const Step *step, Mask mask, int size, int count, bool writes) {
  const uint64_t *addresses = wide(gang, step->in[0]);
  uint64_t shift = step->number[OFFSET];
  Region *region = &gang->block->shared;
  if (step->number[SPACE] == SHARED) shift += (uintptr_t)region->start;
  else region = nearest_region(gang, addresses[first_lane(mask)] + shift);
  void *values[8];
  for (int at = 0; at < count; at++) values[at] = gang->registers + (writes ? step->in[1 + at] : step->out[at]);
  /* A write that must be noted fits nowhere, and so takes the slow way. */
  const Region usual = writes && region->written ? nowhere : *region;
  int bytes = size * count;
  for (int first = 0; first < LANES; first += WARP) {
    uint32_t lanes = mask >> first;
    uint64_t start = addresses[first] + shift;
    bool is_whole = lanes == ~0u && start % bytes == 0 && holds(&usual, start, bytes);
    if (is_whole && holds(&usual, start, WARP * bytes) && has_stride(addresses + first, bytes)) {
      for (int line = 0; line < WARP * bytes; line += CACHE_LINE) __builtin_prefetch((char *)start + AHEAD + line);
      move_warp((char *)start, count, values, first, size, count, writes);
      continue;
    }
    if (is_whole && !writes && has_stride(addresses + first, 0)) {
      move_warp((char *)start, 0, values, first, size, count, writes);
      continue;
    }
    for (; lanes; lanes &= lanes - 1) {
      int lane = first + __builtin_ctz(lanes);
      uint64_t address = addresses[lane] + shift;
      char *place = (char *)address;
      if (address % bytes || !holds(&usual, address, bytes)) place = locate(gang, step, lane, bytes, &region);
      if (!place) move_stray(gang, step, lane, values, region);
      else
        for (int at = 0; at < count; at++) move(place, at, values[at], lane, size, writes);
    }
  }
}

INLINE void transfer_by_shape(Gang *gang, const Step *step, Mask mask, bool writes) {
#define SHAPE(size, count) \
  case 16 * size + count: transfer(gang, step, mask, size, count, writes); break;
#define SHAPES(size) SHAPE(size, 1) SHAPE(size, 2) SHAPE(size, 4) SHAPE(size, 8)
  switch (16 * step->number[SIZE] + step->number[COUNT]) { SHAPES(1) SHAPES(2) SHAPES(4) SHAPES(8) }
}

void load(Gang *gang, const Step *step, Mask mask) {
  gang->has_polled |= step->number[POLLS];
  transfer_by_shape(gang, step, mask, false);
}

void store(Gang *gang, const Step *step, Mask mask) { transfer_by_shape(gang, step, mask, true); }

static uint64_t combine_at(void *place, const Step *step, uint64_t operand, uint64_t further, bool is_shared) {
#define COMBINE(Cell) \
  if (step->number[SIZE] == sizeof(Cell)) { \
    Cell old = __atomic_load_n((Cell *)place, __ATOMIC_RELAXED); \
    if (is_shared) *(Cell *)place = step->operation.combine(old, operand, further); \
    else \
      while (!__atomic_compare_exchange_n((Cell *)place, &old, step->operation.combine(old, operand, further), true, \
                                          __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {} \
    return old; \
  }
  COMBINE(uint32_t) COMBINE(uint64_t) COMBINE(uint16_t)
  return 0;
}

void update(Gang *gang, const Step *step, Mask mask) {
  enum { IS_UNORDERED = POLLS };
  int size = step->number[SIZE];
  bool is_shared = step->number[SPACE] == SHARED;
  const uint64_t *addresses = wide(gang, step->in[0]), *operands = wide(gang, step->in[1]);
  const uint64_t *further = wide(gang, step->in[2]);
  Region *region = &nowhere;
  char *place = NULL;
  uint64_t address = 0;
  gang->has_polled = true;
  for (; mask; mask &= mask - 1) {
    int lane = first_lane(mask);
    if (!place || addresses[lane] != address) place = locate(gang, step, lane, size, &region);
    address = addresses[lane];
    if (step->number[IS_UNORDERED] && region->written) region->is_unordered = true;
    uint64_t old = place ? combine_at(place, step, operands[lane], further[lane], is_shared) : 0;
    move((char *)&old, 0, gang->registers + step->out[0], lane, size, false);
  }
}
