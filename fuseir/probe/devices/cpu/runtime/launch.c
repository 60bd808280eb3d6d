/* The driver's calls that launch a kernel. A launch has ended when its call returns, so streams need no order. */
#include "runtime.h"

#include <pthread.h>

enum { MOST_THREADS = 1024, MOST_THREADS_IN_Z = 64, MOST_BLOCKS_IN_CLUSTER = 16, CLUSTER_DIMENSION = 4 };

/* The driver's CUlaunchAttribute and CUlaunchConfig. */
typedef struct {
  int id;
  _Alignas(8) unsigned value[16];
} Attribute;
typedef struct {
  unsigned grid[3], block[3], dynamic_shared;
  void *stream;
  Attribute *attributes;
  unsigned attribute_count;
} Configuration;

static pthread_mutex_t launching = PTHREAD_MUTEX_INITIALIZER;
static long kernels_run;
static double kernel_seconds;

EXPORT long fuseir_kernels_run(void) { return kernels_run; }
EXPORT double fuseir_kernel_seconds(void) { return kernel_seconds; }

/* From driver.c. */
int fuseir_most_shared_bytes(void);

static void check(const Launch *launch) {
  const unsigned *grid = launch->grid, *block = launch->block, *cluster = launch->cluster;
  const Kernel *kernel = launch->kernel;
  uint64_t shared = (uint64_t)kernel->shared_bytes + launch->dynamic_shared;
  bool fits = volume(grid) && grid[0] <= INT32_MAX && grid[1] <= UINT16_MAX && grid[2] <= UINT16_MAX;
  fits &= volume(block) && volume(block) <= MOST_THREADS && block[2] <= MOST_THREADS_IN_Z;
  fits &= volume(cluster) && volume(cluster) <= MOST_BLOCKS_IN_CLUSTER && shared <= fuseir_most_shared_bytes();
  for (int axis = 0; fits && axis < 3; axis++) fits = grid[axis] % cluster[axis] == 0;
  if (!fits)
    fault("invalid launch",
          "kernel %s asks for (%u, %u, %u) blocks in clusters of (%u, %u, %u), with (%u, %u, %u) threads and %lu bytes "
          "of shared memory each, which this GPU does not allow",
          kernel->name, grid[0], grid[1], grid[2], cluster[0], cluster[1], cluster[2], block[0], block[1], block[2],
          (unsigned long)shared);
}

/* Copies the arguments, and finds the allocations that they point into. True if two point into the same. */
static bool take_arguments(Launch *launch, void **arguments) {
  const Kernel *kernel = launch->kernel;
  bool has_alias = false;
  launch->parameters = (Region){allocate(kernel->parameter_bytes), kernel->parameter_bytes, "the parameters"};
  launch->regions = allocate((kernel->parameter_count + 1) * sizeof(Region));
  for (int index = 0; index < kernel->parameter_count; index++) {
    const Parameter *parameter = &kernel->parameters[index];
    void **copy = memcpy(launch->parameters.start + parameter->offset, arguments[index], parameter->bytes);
    Region found, *known = launch->regions, *end = known + launch->region_count;
    /* A tensor's pointer is its first member. What follows may be padding, with a stale pointer in it. */
    if (parameter->bytes < sizeof(void *) || parameter->offset % sizeof(void *) || !find_allocation(*copy, &found)) continue;
    while (known < end && known->start != found.start) known++;
    has_alias |= known < end;
    found.name = parameter->name;
    if (known == end) launch->regions[launch->region_count++] = found;
  }
  launch->regions[launch->region_count++] = kernel->data;
  return has_alias;
}

EXPORT int cuLaunchKernelEx(const Configuration *configuration, Kernel *kernel, void **arguments) {
  Launch launch = {kernel, .cluster = {1, 1, 1}, .dynamic_shared = configuration->dynamic_shared, .gang_width = LANES};
  memcpy(launch.grid, configuration->grid, sizeof launch.grid);
  memcpy(launch.block, configuration->block, sizeof launch.block);
  for (unsigned index = 0; index < configuration->attribute_count; index++)
    if (configuration->attributes[index].id == CLUSTER_DIMENSION)
      memcpy(launch.cluster, configuration->attributes[index].value, sizeof launch.cluster);
  if (!arguments && kernel->parameter_count) unmodelled("a launch whose arguments are packed in one buffer");
  check(&launch);
  pthread_mutex_lock(&launching);
  double started = seconds_now();
  bool has_alias = take_arguments(&launch, arguments);
  /* An update in place may race, and a sum by atomics rounds by its order. One core gives the same in every run. */
  if (is_sanitizing) run_in_both_orders(&launch);
  else run_grid(&launch, !has_alias && !kernel->has_unordered_sums);
  free(launch.parameters.start), free(launch.regions);
  kernels_run++, kernel_seconds += seconds_now() - started;
  pthread_mutex_unlock(&launching);
  return SUCCESS;
}

EXPORT int cuLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned dynamic_shared, void *stream, void **arguments) {
  Configuration configuration = {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_shared};
  return cuLaunchKernelEx(&configuration, kernel, arguments);
}
EXPORT int cuLaunchCooperativeKernel() __attribute__((alias("cuLaunchKernel")));
