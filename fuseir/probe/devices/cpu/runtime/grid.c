/* Shares the clusters of a launch among the cores. It goes in rounds, so that those that wait can be taken up again. */
#include "runtime.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

/* Each cluster that waits holds memory, so a round starts no more than this many. */
enum { ROUND = 4096, MOST_WORKERS = 256 };
/* Fewer steps than this, over all threads, are done before another core has started. */
enum { WORTH_SHARING = 1 << 22 };

typedef struct {
  Launch *launch;
  uint64_t total, started, finished;
  Cluster **waiting; /* Those from earlier rounds, then an empty place for each one to start. */
  int waiting_count, task_count, next_task, share;
  bool has_moved;
  double reported;
  const char *progress; /* The file that tells how far it is, once there is one. */
} Grid;

typedef struct {
  Grid *grid;
  Cluster *spare;
  bool reports;
  pthread_t thread;
} Worker;

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static void report_progress(Grid *grid) {
  if (seconds_now() - grid->reported < 1) return;
  grid->reported = seconds_now();
  grid->progress = getenv("FUSEIR_PROGRESS");
  FILE *file = grid->progress ? fopen(grid->progress, "w") : NULL;
  if (!file) return;
  unsigned long size = volume(grid->launch->cluster), done = __atomic_load_n(&grid->finished, __ATOMIC_RELAXED);
  fprintf(file, "%s %lu %lu\n", grid->launch->kernel->name, done * size, grid->total * size);
  fclose(file);
}

static bool finishes(Worker *worker, int task) {
  Grid *grid = worker->grid;
  Cluster *cluster = grid->waiting[task];
  if (!cluster) {
    uint64_t index = grid->started + task - grid->waiting_count;
    cluster = worker->spare ? worker->spare : new_cluster(grid->launch);
    worker->spare = NULL;
    start_cluster(cluster, grid->launch->is_reversed ? grid->total - 1 - index : index);
  }
  Advance result = advance(cluster);
  if (result != STUCK && !__atomic_load_n(&grid->has_moved, __ATOMIC_RELAXED))
    __atomic_store_n(&grid->has_moved, true, __ATOMIC_RELAXED);
  grid->waiting[task] = result == FINISHED ? NULL : cluster;
  if (result == FINISHED && worker->spare) free_cluster(cluster);
  else if (result == FINISHED) worker->spare = cluster;
  return result == FINISHED;
}

static void *work(void *argument) {
  Worker *worker = argument;
  Grid *grid = worker->grid;
  for (int first; (first = __atomic_fetch_add(&grid->next_task, grid->share, __ATOMIC_RELAXED)) < grid->task_count;) {
    int finished = 0;
    for (int task = first; task < first + grid->share && task < grid->task_count; task++)
      finished += finishes(worker, task);
    __atomic_fetch_add(&grid->finished, finished, __ATOMIC_RELAXED);
    if (worker->reports) report_progress(grid);
  }
  return NULL;
}

static int count_workers(const Launch *launch, uint64_t clusters) {
  if (volume(launch->grid) * volume(launch->block) * launch->kernel->step_count < WORTH_SHARING) return 1;
  const char *chosen = getenv("FUSEIR_THREADS");
  cpu_set_t allowed;
  uint64_t count = chosen ? atoi(chosen) : sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
  if (count > clusters) count = clusters;
  return count < 1 ? 1 : count > MOST_WORKERS ? MOST_WORKERS : count;
}

static void run_round(Grid *grid, Worker *workers, int worker_count) {
  int fresh = grid->total - grid->started < ROUND ? grid->total - grid->started : ROUND, helpers = 1;
  grid->task_count = grid->waiting_count + fresh;
  Cluster **tasks = allocate(grid->task_count * sizeof *tasks);
  memcpy(tasks, grid->waiting, grid->waiting_count * sizeof *tasks);
  free(grid->waiting);
  grid->waiting = tasks, grid->next_task = 0, grid->has_moved = false;
  /* Neighbouring blocks use neighbouring memory, so a core takes several in a row. */
  grid->share = 1 + grid->task_count / (64 * worker_count);
  while (helpers < worker_count && !pthread_create(&workers[helpers].thread, NULL, work, &workers[helpers])) helpers++;
  work(workers);
  while (--helpers) pthread_join(workers[helpers].thread, NULL);
  grid->started += fresh, grid->waiting_count = 0;
  for (int task = 0; task < grid->task_count; task++)
    if (tasks[task]) tasks[grid->waiting_count++] = tasks[task];
  if (!grid->has_moved) report_deadlock(tasks[0]);
}

void run_grid(Launch *launch, bool may_be_parallel) {
  Grid grid = {launch, volume(launch->grid) / volume(launch->cluster), .waiting = allocate(0), .reported = seconds_now()};
  int worker_count = may_be_parallel ? count_workers(launch, grid.total) : 1;
  Worker workers[MOST_WORKERS];
  for (int index = 0; index < worker_count; index++) workers[index] = (Worker){&grid, .reports = index == 0};
  while (grid.finished < grid.total) run_round(&grid, workers, worker_count);
  for (int index = 0; index < worker_count; index++)
    if (workers[index].spare) free_cluster(workers[index].spare);
  free(grid.waiting);
  if (grid.progress) unlink(grid.progress);
}
