/* Runs the steps of a gang. Lanes that branch apart become paths, and the one that is furthest behind goes first. */
#include "runtime.h"

#include <fenv.h>
#include <limits.h>

/* A loop that reads what another thread may write gives way after so many turns. */
enum { TURNS = 16 };

/* Leaves lanes at a step, together with any that are there already. */
INLINE Path *park_at(Gang *gang, Mask mask, int at, State state, unsigned barrier) {
  Path *path = gang->paths, *end = path + gang->path_count;
  while (path < end && !(path->at == at && path->state == state && path->barrier == barrier)) path++;
  if (path < end) return path->mask |= mask, path;
  path->mask = mask, path->at = at, path->state = state, path->barrier = barrier;
  return gang->path_count++, path;
}

INLINE void park(Gang *gang, Mask mask, int at, State state) {
  if (mask) park_at(gang, mask, at, state, 0);
}

/* The barrier's number may differ between warps. */
static void arrive(Gang *gang, const Step *step, Mask mask, int at) {
  for (int first = 0; first < LANES; first += WARP) {
    uint32_t lanes = mask >> first;
    if (!lanes) continue;
    int lane = first + __builtin_ctz(lanes);
    Path *path = park_at(gang, (Mask)lanes << first, at, AT_BARRIER, narrow(gang, step->in[0])[lane]);
    path->expected = narrow(gang, step->in[1])[lane];
  }
}

/* Takes out the lanes that are at a step in some state. */
static Mask take(Gang *gang, int at, State state) {
  Mask taken = 0;
  for (int index = gang->path_count; index--;)
    if (gang->paths[index].at == at && gang->paths[index].state == state) {
      taken |= gang->paths[index].mask;
      if (index < --gang->path_count) gang->paths[index] = gang->paths[gang->path_count];
    }
  return taken;
}

void wake(Gang *gang, State state, unsigned barrier) {
  for (Path *path = gang->paths; path < gang->paths + gang->path_count; path++)
    if (path->state == state && path->barrier == barrier) path->state = READY, path->barrier = 0;
}

void start_gang(Gang *gang, int at) {
  gang->alive = gang->threads;
  gang->path_count = 0, gang->polls = 0, gang->has_polled = false;
  park(gang, gang->threads, at, READY);
}

static Mask lanes_where(const uint32_t *predicate, int begin, int end) {
  Mask found = 0;
  for (int first = begin; first < end; first += WARP) {
    uint32_t lanes = 0;
    for (int lane = 0; lane < WARP; lane++) lanes |= predicate[first + lane] & 1u << lane;
    found |= (Mask)lanes << first;
  }
  return found;
}

/* Copies a result into the lanes of a register that are in the mask. */
static void commit(void *to, const void *from, bool is_wide, Mask mask, int begin, int end) {
#define COMMIT(Slot) \
  for (int first = begin; first < end; first += WARP) { \
    Slot lanes = (uint32_t)(mask >> first), *old = (Slot *)to + first; \
    const Slot *new = (const Slot *)from + first; \
    INDEPENDENT for (Slot lane = 0; lane < WARP; lane++) old[lane] ^= (old[lane] ^ new[lane]) & -(lanes >> lane & 1); \
  }
  if (is_wide) COMMIT(uint64_t) else COMMIT(uint32_t)
}

/* In the order of SPECIALS in fuseir/ptx/steps.py. */
enum { TID, NTID, CTAID, NCTAID, CLUSTER_NCTAID, LANE, RANK, DYNAMIC_SHARED, PARAMETERS, DATA, SHARED_BASE, LOCAL_BASE };

static uint64_t special(const Gang *gang, int which, int axis, int lane) {
  const Launch *launch = gang->launch;
  switch (which) {
    case TID: return coordinate(gang->first_thread + lane, launch->block, axis);
    case NTID: return launch->block[axis];
    case CTAID: return gang->block->index[axis];
    case NCTAID: return launch->grid[axis];
    case CLUSTER_NCTAID: return launch->cluster[axis];
    case LANE: return lane % WARP;
    case RANK: return gang->block->rank;
    case DYNAMIC_SHARED: return launch->dynamic_shared;
    case PARAMETERS: return (uintptr_t)launch->parameters.start;
    case DATA: return (uintptr_t)launch->kernel->data.start;
    case SHARED_BASE: return (uintptr_t)gang->block->shared.start;
    default: return (uintptr_t)gang->local.start + lane * launch->kernel->local_bytes;
  }
}

static void fill(void *out, bool is_wide, uint64_t value, int begin, int end) {
  if (is_wide)
    for (int lane = begin; lane < end; lane++) ((uint64_t *)out)[lane] = value;
  else
    for (int lane = begin; lane < end; lane++) ((uint32_t *)out)[lane] = value;
}

/* A step that gives one value for each lane and does nothing else. */
static void evaluate(Gang *gang, const Step *step, void *out, int begin, int end) {
  static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  bool is_wide = step->operation.is_wide;
  int which = step->number[1], axis = step->number[2];
  if (step->kind == CONSTANT) {
    fill(out, is_wide, step->number[1], begin, end);
  } else if (step->kind == SPECIAL && (which == TID || which == LANE || which == LOCAL_BASE)) {
    for (int lane = begin; lane < end; lane++) fill(out, is_wide, special(gang, which, axis, lane), lane, lane + 1);
  } else if (step->kind == SPECIAL) {
    fill(out, is_wide, special(gang, which, axis, 0), begin, end);
  } else {
    if (step->kind == ROUNDED) fesetround(modes[step->number[0]]);
    step->operation.compute(gang->registers, step->in, out, begin, end);
    if (step->kind == ROUNDED) fesetround(FE_TONEAREST);
  }
}

static void report_assertion(const Gang *gang, const Step *step, int lane) {
  const Region *data = &gang->launch->kernel->data;
  uint64_t offset = wide(gang, step->in[0])[lane] - (uintptr_t)data->start;
  thread_fault(gang, step, lane, "assertion failed", "finds `%.500s` false", offset < data->bytes ? data->start + offset : "");
}

static State after_jump(Gang *gang, int from, int to) {
  if (to > from || !gang->has_polled) return READY;
  gang->has_polled = false;
  return ++gang->polls % TURNS ? READY : SPINNING;
}

/* Runs some lanes until they reach `meeting`, where others are waiting, or until they part or have to wait. */
static void run_path(Gang *gang, Mask mask, int at, int meeting) {
  const Step *steps = gang->launch->kernel->steps;
  char *registers = gang->registers;
  int begin = first_lane(mask) / WARP * WARP, end = (last_lane(mask) / WARP + 1) * WARP;
  /* With no other live lane in these warps, results can go straight to their registers. */
  bool is_alone = !((gang->alive & ~mask) >> begin << (LANES - end + begin));
  _Alignas(64) uint64_t scratch[LANES];
  while (at < meeting) {
    const Step *step = &steps[at++];
    if (step->kind == COMPUTE && is_alone) {
      step->operation.compute(registers, step->in, registers + step->out[0], begin, end);
      continue;
    }
    switch (step->kind) {
      case COMPUTE:
      case ROUNDED:
      case CONSTANT:
      case SPECIAL:
        evaluate(gang, step, is_alone ? registers + step->out[0] : (char *)scratch, begin, end);
        if (!is_alone) commit(registers + step->out[0], scratch, step->operation.is_wide, mask, begin, end);
        break;
      case LOAD: load(gang, step, mask); break;
      case STORE: store(gang, step, mask); break;
      case ATOMIC: update(gang, step, mask); break;
      case FENCE: __atomic_thread_fence(__ATOMIC_SEQ_CST); break;
      case SLEEP: gang->has_polled = true; break;
      case BRANCH:
      case JUMP: {
        int target = step->number[0];
        Mask taken = mask;
        if (step->kind == BRANCH) taken &= lanes_where(narrow(gang, step->in[0]), begin, end) ^ -(Mask)step->number[1];
        if (!taken) break;
        State state = after_jump(gang, at - 1, target);
        if (taken == mask && state == READY) {
          at = target;
          break;
        }
        park(gang, taken, target, state);
        return park(gang, mask & ~taken, at, READY);
      }
      case EXIT: gang->alive &= ~mask; return wake(gang, CONVERGING, 0);
      case BARRIER: return arrive(gang, step, mask, at);
      case SHUFFLE:
      case VOTE: {
        Mask present = mask | take(gang, at - 1, CONVERGING), ready = converged(gang, step, present);
        park(gang, present & ~ready, at - 1, CONVERGING);
        (step->kind == SHUFFLE ? shuffle : vote)(gang, step, ready);
        if (ready == mask) break;
        return park(gang, ready, at, READY);
      }
      case ASSERTION: report_assertion(gang, step, first_lane(mask));
      case TRAP: thread_fault(gang, step, first_lane(mask), "trap", "stops the kernel");
      case UNMODELLED: unmodelled("%s", step->source);
    }
  }
  park(gang, mask, at, READY);
}

/* Runs one lane as far as it can go, which shows races between lanes that would otherwise be in step. */
static bool run_next_lane(Gang *gang) {
  Mask ready = 0;
  for (Path *path = gang->paths; path < gang->paths + gang->path_count; path++)
    if (path->state == READY) ready |= path->mask;
  if (!ready) return false;
  Mask lane = (Mask)1 << (gang->launch->is_reversed ? last_lane(ready) : first_lane(ready));
  Path *path = gang->paths;
  while (!(path->mask & lane)) path++;
  int at = path->at;
  park(gang, take(gang, at, READY) & ~lane, at, READY);
  run_path(gang, lane, at, INT_MAX);
  return true;
}

static bool run_next_path(Gang *gang) {
  int first = INT_MAX, second = INT_MAX;
  for (Path *path = gang->paths; path < gang->paths + gang->path_count; path++) {
    if (path->state != READY || path->at == first) continue;
    if (path->at < first) second = first, first = path->at;
    else if (path->at < second) second = path->at;
  }
  if (first != INT_MAX) run_path(gang, take(gang, first, READY), first, second);
  return first != INT_MAX;
}

/* Runs until every lane has exited or is waiting. */
void run_gang(Gang *gang) {
  while (gang->launch->is_one_by_one ? run_next_lane(gang) : run_next_path(gang)) {}
}
