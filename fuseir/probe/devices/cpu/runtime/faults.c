/* Ends the process with one line, which says whether the kernel or this device is at fault. */
#include "runtime.h"

#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

enum { LINE = 2048, SKIP_CODE = 125 };

/* Never released, so that only the first of several workers speaks. */
static pthread_mutex_t speaking = PTHREAD_MUTEX_INITIALIZER;

#define FORMAT(text, last) \
  char text[LINE]; \
  va_list arguments; \
  va_start(arguments, last); \
  vsnprintf(text, sizeof text, last, arguments); \
  va_end(arguments)

/* Also to the file that a variable names, since a program such as pytest may be holding stderr back. */
static void say(const char *variable, const char *heading, const char *line) {
  pthread_mutex_lock(&speaking);
  const char *path = getenv(variable);
  FILE *notes = path ? fopen(path, "a") : NULL;
  if (notes) fprintf(notes, "%s\n", line);
  fprintf(stderr, "%s%s\n", heading, line);
  fflush(NULL);
}

void fault(const char *kind, const char *format, ...) {
  FORMAT(details, format);
  char line[2 * LINE];
  snprintf(line, sizeof line, "fuseir-cpu: fault: %s: %s", kind, details);
  say("FUSEIR_FAULT", "", line);
  abort();
}

void thread_fault(const Gang *gang, const Step *step, int lane, const char *kind, const char *format, ...) {
  FORMAT(deed, format);
  const unsigned *sizes = gang->launch->block, *block = gang->block->index;
  int thread = gang->first_thread + lane;
  fault(kind, "in kernel %s, thread (%u, %u, %u) of block (%u, %u, %u) %s, at `%s`", gang->launch->kernel->name,
        coordinate(thread, sizes, 0), coordinate(thread, sizes, 1), coordinate(thread, sizes, 2), block[0], block[1],
        block[2], deed, step->source);
}

void unmodelled(const char *format, ...) {
  FORMAT(what, format);
  say("FUSEIR_UNMODELLED", "fuseir-cpu: not modelled: ", what);
  _exit(SKIP_CODE);
}
