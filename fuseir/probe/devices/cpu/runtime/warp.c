/* What the lanes of a warp do together. The first input of such a step has the lanes that each one waits for. */
#include "runtime.h"

/* The lanes that have all their partners with them. One that has exited is not waited for. */
Mask converged(const Gang *gang, const Step *step, Mask mask) {
  const uint32_t *partners = narrow(gang, step->in[0]);
  Mask absent = gang->alive & ~mask, ready = mask;
  for (int warp = 0; warp < WARPS; warp++)
    for (uint32_t lanes = lanes_of(absent, warp) ? lanes_of(mask, warp) : 0; lanes; lanes &= lanes - 1) {
      int lane = WARP * warp + __builtin_ctz(lanes);
      if (partners[lane] & lanes_of(absent, warp)) ready &= ~((Mask)1 << lane);
    }
  return ready;
}

/* The form that reductions use, with the distance known to the compiler. False if this warp's is another. */
static bool exchange(const uint32_t *sent, const uint32_t *offsets, const uint32_t *limits, uint32_t *received) {
  uint32_t differences = 0;
  for (int lane = 0; lane < WARP; lane++) differences |= (offsets[lane] ^ offsets[0]) | (limits[lane] ^ (WARP - 1));
#define EXCHANGE(distance) \
  case distance: \
    _Pragma("GCC unroll 32") for (int lane = 0; lane < WARP; lane++) received[lane] = sent[lane ^ distance]; \
    return true;
  switch (differences ? 0 : offsets[0]) { EXCHANGE(1) EXCHANGE(2) EXCHANGE(4) EXCHANGE(8) EXCHANGE(16) }
  return false;
}

void shuffle(Gang *gang, const Step *step, Mask mask) {
  enum { UP, DOWN, BUTTERFLY, INDEX } mode = step->number[0];
  for (int first = 0; first < LANES; first += WARP) {
    uint32_t lanes = mask >> first, received[WARP], is_valid[WARP];
    if (!lanes) continue;
    const uint32_t *sent = narrow(gang, step->in[1]) + first, *offsets = narrow(gang, step->in[2]) + first;
    const uint32_t *limits = narrow(gang, step->in[3]) + first;
    uint32_t *values = narrow(gang, step->out[0]) + first, *flags = narrow(gang, step->out[1]) + first;
    if (lanes == ~0u && mode == BUTTERFLY && exchange(sent, offsets, limits, received)) {
      memcpy(values, received, sizeof received), memset(flags, 0xff, sizeof received);
      continue;
    }
    int sources[WARP];
    for (int lane = 0; lane < WARP; lane++) {
      int offset = offsets[lane] & 31, segment = limits[lane] >> 8 & 31;
      int limit = (lane & segment) | (limits[lane] & 31 & ~segment);
      int source = mode == UP          ? lane - offset
                   : mode == DOWN      ? lane + offset
                   : mode == BUTTERFLY ? lane ^ offset
                                       : (lane & segment) | (offset & ~segment);
      is_valid[lane] = (mode == UP ? limit - source : source - limit) <= 0 ? ~0u : 0;
      sources[lane] = is_valid[lane] ? source : lane;
    }
    for (int lane = 0; lane < WARP; lane++) received[lane] = sent[sources[lane]];
    INDEPENDENT for (int lane = 0; lane < WARP; lane++) {
      uint32_t keeps = (lanes >> lane & 1) - 1;
      /* What an absent lane sends is undefined, and must not depend on the block that ran before. */
      values[lane] = (values[lane] & keeps) | (received[lane] & -(lanes >> sources[lane] & 1) & ~keeps);
      flags[lane] = (flags[lane] & keeps) | (is_valid[lane] & ~keeps);
    }
  }
}

/* Gives each lane the set of its partners for which a predicate holds. */
void vote(Gang *gang, const Step *step, Mask mask) {
  const uint32_t *partners = narrow(gang, step->in[0]), *holds = narrow(gang, step->in[1]);
  for (int first = 0; first < LANES; first += WARP) {
    uint32_t ballot = 0, lanes = mask >> first;
    for (int lane = 0; lane < WARP; lane++) ballot |= holds[first + lane] & lanes & 1u << lane;
    for (int lane = first; lane < first + WARP; lane++)
      if (mask >> lane & 1) narrow(gang, step->out[0])[lane] = ballot & partners[lane];
  }
}
