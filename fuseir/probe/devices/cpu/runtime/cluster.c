/* Runs the gangs of a cluster's blocks in turn, and opens the barriers between them. */
#include "runtime.h"

#define EACH_BLOCK(block, cluster) \
  for (Block *block = cluster->blocks; block < cluster->blocks + cluster->block_count; block++)
#define EACH_GANG(gang, block) for (Gang *gang = block->gangs; gang < block->gangs + block->gang_count; gang++)
#define EACH_PATH(path, gang) for (Path *path = gang->paths; path < gang->paths + gang->path_count; path++)

/* Storage for one cluster, which serves for one after another. */
Cluster *new_cluster(Launch *launch) {
  const Kernel *kernel = launch->kernel;
  int threads = volume(launch->block), width = launch->gang_width;
  Cluster *cluster = allocate(sizeof *cluster);
  cluster->block_count = volume(launch->cluster);
  cluster->blocks = allocate(cluster->block_count * sizeof(Block));
  EACH_BLOCK(block, cluster) {
    size_t shared = kernel->shared_bytes + launch->dynamic_shared, local = kernel->local_bytes * width;
    *block = (Block){.rank = block - cluster->blocks, .shared = {allocate(shared), shared, "shared memory"},
                     .gang_count = (threads + width - 1) / width, .cluster = cluster};
    block->gangs = allocate(block->gang_count * sizeof(Gang));
    EACH_GANG(gang, block) {
      gang->block = block, gang->launch = launch, gang->registers = allocate(kernel->register_bytes);
      gang->local = (Region){allocate(local), local, "local memory"};
      gang->first_thread = (gang - block->gangs) * width;
      int count = threads - gang->first_thread < width ? threads - gang->first_thread : width;
      gang->threads = ~(Mask)0 >> (LANES - count);
      start_gang(gang, 0);
      run_gang(gang);
    }
  }
  return cluster;
}

void free_cluster(Cluster *cluster) {
  EACH_BLOCK(block, cluster) {
    EACH_GANG(gang, block) free(gang->registers), free(gang->local.start);
    free(block->gangs), free(block->shared.start);
  }
  free(cluster->blocks), free(cluster);
}

void start_cluster(Cluster *cluster, uint64_t index) {
  const Launch *launch = cluster->blocks->gangs->launch;
  unsigned clusters[3];
  for (int axis = 0; axis < 3; axis++) clusters[axis] = launch->grid[axis] / launch->cluster[axis];
  cluster->fingerprint = 0;
  EACH_BLOCK(block, cluster) {
    for (int axis = 0; axis < 3; axis++)
      block->index[axis] =
          coordinate(index, clusters, axis) * launch->cluster[axis] + coordinate(block->rank, launch->cluster, axis);
    poison(block->shared.start, block->shared.bytes);
    EACH_GANG(gang, block) {
      poison(gang->local.start, gang->local.bytes);
      start_gang(gang, launch->kernel->body);
    }
  }
}

/* Whether a barrier may open: all live threads are there, or as many whole warps as it expects. */
static bool is_complete(Block *block, unsigned barrier, unsigned expected) {
  unsigned arrived = 0;
  bool has_all = true;
  EACH_GANG(gang, block) {
    Mask there = 0;
    EACH_PATH(path, gang) if (path->state == AT_BARRIER && path->barrier == barrier) there |= path->mask;
    has_all &= there == gang->alive;
    for (int warp = 0; expected && warp < WARPS; warp++)
      if (lanes_of(there, warp) && lanes_of(there, warp) == lanes_of(gang->alive, warp)) arrived += WARP;
  }
  return has_all || (expected && arrived >= expected);
}

static bool open_barrier(Block *block) {
  Cluster *cluster = block->cluster;
  EACH_GANG(gang, block) EACH_PATH(path, gang) {
    unsigned barrier = path->barrier;
    if (path->state != AT_BARRIER || !is_complete(block, barrier, path->expected)) continue;
    if (barrier == CLUSTER_BARRIER) EACH_BLOCK(other, cluster) if (!is_complete(other, barrier, 0)) return false;
    EACH_BLOCK(other, cluster) {
      if (other == block || barrier == CLUSTER_BARRIER) EACH_GANG(waiter, other) wake(waiter, AT_BARRIER, barrier);
    }
    return true;
  }
  return false;
}

static uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

/* Equal twice in a row only if the threads went round their loops and are just as they were. */
static uint64_t fingerprint(Cluster *cluster) {
  uint64_t hash = 1;
  EACH_BLOCK(block, cluster) EACH_GANG(gang, block) {
    const Kernel *kernel = gang->launch->kernel;
    EACH_PATH(path, gang) hash += mixed(mixed(path->mask, path->mask >> 64), 4 * path->at + path->state);
    for (int at = kernel->fixed_bytes; gang->alive && at < kernel->register_bytes; at += 8)
      hash = mixed(hash, *wide(gang, at));
  }
  return hash;
}

static Gang *gang_with(Cluster *cluster, State state, Path **found) {
  EACH_BLOCK(block, cluster) EACH_GANG(gang, block) EACH_PATH(path, gang) {
    if (path->state == state) return *found = path, gang;
  }
  return NULL;
}

void report_deadlock(Cluster *cluster) {
  Path *path;
  Gang *gang = gang_with(cluster, CONVERGING, &path);
  const Step *steps = cluster->blocks->gangs->launch->kernel->steps;
  /* Here a thread arrives at that barrier only as it starts to wait, which may be what holds the others up. */
  EACH_BLOCK(block, cluster) EACH_GANG(waiter, block) EACH_PATH(other, waiter) {
    if (other->barrier == CLUSTER_BARRIER) unmodelled("a wait between a cluster's arrival at its barrier and its wait");
  }
  if (gang) {
    EACH_PATH(other, gang) {
      if (other->state == CONVERGING && other->at != path->at) unmodelled("lanes that meet at different shuffles");
    }
    thread_fault(gang, &steps[path->at], first_lane(path->mask), "deadlock", "waits for the rest of its warp");
  }
  if ((gang = gang_with(cluster, SPINNING, &path))) {
    const Step *step = &steps[path->at];
    while (step->kind != LOAD && step->kind != ATOMIC && step->kind != EXIT) step++;
    thread_fault(gang, step, first_lane(path->mask), "deadlock", "waits for a value that no thread will write");
  }
  gang = gang_with(cluster, AT_BARRIER, &path);
  thread_fault(gang, &steps[path->at - 1], first_lane(path->mask), "deadlock",
               "waits at a barrier that other threads never reach");
}

static void resume_spinning(Cluster *cluster) {
  EACH_BLOCK(block, cluster) EACH_GANG(gang, block) wake(gang, SPINNING, 0);
}

/* Runs until it has finished, or only goes round loops that wait for another cluster. STUCK if it did no more. */
Advance advance(Cluster *cluster) {
  bool is_reversed = cluster->blocks->gangs->launch->is_reversed;
  resume_spinning(cluster);
  for (Advance so_far = STUCK;;) {
    bool is_alive = false, has_opened = false;
    for (int turn = 0; turn < cluster->block_count; turn++) {
      Block *block = &cluster->blocks[is_reversed ? cluster->block_count - 1 - turn : turn];
      for (int index = 0; index < block->gang_count; index++) {
        Gang *gang = &block->gangs[is_reversed ? block->gang_count - 1 - index : index];
        run_gang(gang);
        is_alive |= gang->alive != 0;
      }
      has_opened |= open_barrier(block);
    }
    if (!is_alive) return FINISHED;
    if (has_opened) continue;
    Path *path;
    if (!gang_with(cluster, SPINNING, &path)) report_deadlock(cluster);
    uint64_t before = cluster->fingerprint;
    cluster->fingerprint = fingerprint(cluster);
    if (cluster->fingerprint == before) return so_far;
    so_far = WAITING;
    resume_spinning(cluster);
  }
}
