/* For stand-ins of CUDA's functions.
 *
 * Only driver_types.h is included, because the layout of its structs changes between CUDA releases.
 * A function may therefore leave out trailing parameters that it does not use.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <driver_types.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NOT_SUPPORTED = 801 };

void fuseir_note(const char *what);

#define ALIAS(name, original) int name() __attribute__((alias(#original)));
#define ACCEPT(name) \
  int name(void) { return SUCCESS; }
#define ANSWER(name, type, value) \
  int name(type *out) { return *out = (value), SUCCESS; }
