/* Finds races, by running a launch in two opposite orders from the same memory. */
#include "runtime.h"

/* Up to so many threads run one at a time. More run a warp at a time, which is about 30 times as fast. */
enum { MOST_ONE_BY_ONE = 1 << 14 };

static char *copy_of(const Region *region) { return memcpy(allocate(region->bytes), region->start, region->bytes); }

void note_write(Gang *gang, const Step *step, int lane, Region *region, char *place, int bytes) {
  const char *contested = gang->launch->contested;
  if (contested >= place && contested < place + bytes)
    thread_fault(gang, step, lane, "race", "writes byte %ld of %s, whose final value depends on the order of threads",
                 (long)(place - region->start), region->name);
  if (!region->before) region->before = copy_of(region);
  memset(region->written + (place - region->start), 1, bytes);
}

static void run_afresh(Launch *launch, bool is_reversed) {
  for (Region *region = launch->regions; region < launch->regions + launch->region_count; region++)
    if (region->before) memcpy(region->start, region->before, region->bytes);
  launch->is_reversed = is_reversed;
  run_grid(launch, false);
}

static const char *first_difference(const Region *region, const char *other) {
  if (!other || region->is_unordered || !memcmp(region->start, other, region->bytes)) return NULL;
  const char *place = region->start;
  while (*place == *other) place++, other++;
  return place;
}

void run_in_both_orders(Launch *launch) {
  Region *regions = launch->regions;
  char **backward = allocate(launch->region_count * sizeof *backward);
  launch->gang_width = WARP;
  launch->is_one_by_one = volume(launch->grid) * volume(launch->block) <= MOST_ONE_BY_ONE;
  run_afresh(launch, true);
  for (int at = 0; at < launch->region_count; at++) backward[at] = regions[at].before ? copy_of(&regions[at]) : NULL;
  run_afresh(launch, false);
  for (int at = 0; at < launch->region_count && !launch->contested; at++)
    launch->contested = first_difference(&regions[at], backward[at] ? backward[at] : regions[at].before);
  if (launch->contested) {
    /* One of the two orders writes the byte, and names the thread. */
    run_afresh(launch, false);
    run_afresh(launch, true);
  }
  for (int at = 0; at < launch->region_count; at++) free(backward[at]), free(regions[at].before);
  free(backward);
}
