/* Prints the native stack of a probe that crashes, in the form in which nvFuser prints that of an exception.
 *
 * It gives each frame as an offset into its library. stacks.py looks the names up, since a dying process can't safely.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

/* Endless recursion leaves a very deep stack, of which the outer end says what nvFuser was doing. */
enum { MOST_FRAMES = 1 << 20, FROM_EACH_END = 96 };
/* This handler, and the kernel's way back from it. */
enum { OWN_FRAMES = 2 };

static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static struct sigaction earlier[NSIG];
static void *frames[MOST_FRAMES];
static char spare_stack[1 << 18];

static void print_frame(int number, void *address) {
  Dl_info found;
  if (!dladdr(address, &found)) return;
  char line[4400];
  int length = snprintf(line, sizeof line, "frame #%d: <unknown function> + %#lx (%p in %.4096s)\n", number,
                        (unsigned long)((uintptr_t)address - (uintptr_t)found.dli_fbase), address, found.dli_fname);
  write(STDERR_FILENO, line, length);
}

static void on_crash(int number) {
  sigaction(number, &earlier[number], NULL);
  int depth = backtrace(frames, MOST_FRAMES);
  for (int at = OWN_FRAMES; at < depth; at++)
    if (at < FROM_EACH_END || at >= depth - FROM_EACH_END) print_frame(at - OWN_FRAMES, frames[at]);
  raise(number);
}

void fuseir_watch_for_crashes(void) {
  /* The first call loads the unwinder, which a handler must not. */
  backtrace(frames, 1);
  sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK};
  for (unsigned at = 0; at < sizeof SIGNALS / sizeof *SIGNALS; at++)
    sigaction(SIGNALS[at], &action, &earlier[SIGNALS[at]]);
}
