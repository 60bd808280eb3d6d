/* Reads a kernel's program, in the form that fuseir/ptx/program.py describes. */
#include "runtime.h"

static const char *const KINDS[] = {
    [COMPUTE] = "compute", [ROUNDED] = "rounded", [CONSTANT] = "constant",   [SPECIAL] = "special",
    [LOAD] = "load",       [STORE] = "store",     [ATOMIC] = "atomic",       [FENCE] = "fence",
    [SLEEP] = "sleep",     [BRANCH] = "branch",   [JUMP] = "jump",           [EXIT] = "exit",
    [BARRIER] = "barrier", [SHUFFLE] = "shuffle", [VOTE] = "vote",           [ASSERTION] = "assertion",
    [TRAP] = "trap",       [UNMODELLED] = "unmodelled"};

static int compare_names(const void *name, const void *operation) {
  return strcmp(name, ((const Operation *)operation)->name);
}

/* A count and that many numbers. */
static bool read_numbers(FILE *file, int64_t *numbers, int room) {
  int count;
  if (fscanf(file, "%d", &count) != 1 || count > room) return false;
  for (int at = 0; at < count; at++)
    if (fscanf(file, "%ld", &numbers[at]) != 1) return false;
  return true;
}

static bool read_step(FILE *file, Step *step) {
  char kind[16], name[64], *source;
  int64_t out[8] = {0}, in[9] = {0};
  if (fscanf(file, "%15s %63s", kind, name) != 2 || !read_numbers(file, out, 8) || !read_numbers(file, in, 9) ||
      !read_numbers(file, step->number, 5) || fscanf(file, " %m[^\n]", &source) != 1)
    return false;
  step->source = source;
  for (int at = 0; at < 8; at++) step->out[at] = out[at];
  for (int at = 0; at < 9; at++) step->in[at] = in[at];
  while (strcmp(kind, KINDS[step->kind]))
    if (step->kind++ == UNMODELLED) return false;
  const Operation *operation = bsearch(name, operations, operation_count, sizeof *operations, compare_names);
  if (operation) step->operation = *operation;
  if (step->kind == CONSTANT || step->kind == SPECIAL) step->operation.is_wide = step->number[0];
  return operation || !strcmp(name, "-");
}

/* NULL if the program is cut short or damaged. */
Kernel *read_kernel(FILE *file) {
  Kernel *kernel = allocate(sizeof *kernel);
  int data_bytes, has_unordered_sums;
  if (fscanf(file, "%255s %d %d %d %d %d %d %d %d %d %d", kernel->name, &kernel->register_bytes, &kernel->fixed_bytes,
             &kernel->shared_bytes, &kernel->local_bytes, &kernel->parameter_bytes, &data_bytes, &has_unordered_sums,
             &kernel->body, &kernel->parameter_count, &kernel->step_count) != 11)
    return NULL;
  kernel->has_unordered_sums = has_unordered_sums;
  kernel->data = (Region){allocate(data_bytes), data_bytes, "the kernel's constants"};
  kernel->parameters = allocate(kernel->parameter_count * sizeof(Parameter));
  kernel->steps = allocate(kernel->step_count * sizeof(Step));
  for (Parameter *each = kernel->parameters; each < kernel->parameters + kernel->parameter_count; each++)
    if (fscanf(file, "%d %d %63[^\n]", &each->offset, &each->bytes, each->name) != 3) return NULL;
  for (int at = 0; at < data_bytes; at++)
    if (fscanf(file, "%2hhx", (unsigned char *)&kernel->data.start[at]) != 1) return NULL;
  for (int at = 0; at < kernel->step_count; at++)
    if (!read_step(file, &kernel->steps[at])) return NULL;
  return kernel;
}
