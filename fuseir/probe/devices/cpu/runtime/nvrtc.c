/* Stands in front of NVRTC, so that nvFuser gets PTX where it asks for machine code, and hands that to the driver. */
#include "runtime.h"

#include <dlfcn.h>
#include <link.h>

/* A comment with the kernel's signature, since PTX does not have the names of the tensors. */
static _Thread_local char *heading;

static int major_of(const char *path) {
  const char *suffix = path ? strstr(basename(path), ".so.") : NULL;
  return suffix ? atoi(suffix + strlen(".so.")) : -1;
}

/* The first of the newest CUDA, since an nvFuser for CUDA 13 brings its own beside that of a torch for CUDA 12. */
static int find_nvrtc(struct dl_phdr_info *library, size_t size, void *found) {
  const char *path = library->dlpi_name, **best = found;
  bool is_it = (strstr(path, "/libnvrtc.so") || strstr(path, "/libnvrtc-")) && !strstr(path, "builtins");
  if (is_it && (!*best || major_of(path) > major_of(*best))) *best = path;
  return 0;
}

static void *of_nvrtc(const char *name) {
  const char *path = NULL;
  dl_iterate_phdr(find_nvrtc, &path);
  void *function = path ? dlsym(dlopen(path, RTLD_LAZY | RTLD_NOLOAD), name) : NULL;
  if (!function) unmodelled("an NVRTC that is not a shared library");
  return function;
}

EXPORT int nvrtcCreateProgram(void **program, const char *source, const char *name, int count, void *headers, void *names) {
  /* It loads while NVRTC works. */
  start_translator();
  const char *signature = "";
  for (const char *found = source; (found = strstr(found, "__global__ void ")); found++) signature = found;
  free(heading);
  if (asprintf(&heading, "// %.*s\n", (int)strcspn(signature, "\n"), signature) < 0) heading = NULL;
  __typeof__(nvrtcCreateProgram) *create = of_nvrtc("nvrtcCreateProgram");
  return create(program, source, name, count, headers, names);
}

EXPORT int nvrtcGetCUBINSize(void *program, size_t *bytes) {
  __typeof__(nvrtcGetCUBINSize) *measure = of_nvrtc("nvrtcGetPTXSize");
  int status = measure(program, bytes);
  *bytes += heading ? strlen(heading) : 0;
  return status;
}

EXPORT int nvrtcGetCUBIN(void *program, char *out) {
  __typeof__(nvrtcGetCUBIN) *get = of_nvrtc("nvrtcGetPTX");
  return get(program, stpcpy(out, heading ? heading : ""));
}
