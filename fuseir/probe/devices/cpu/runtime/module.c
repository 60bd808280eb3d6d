/* The driver's calls that load a kernel: from the cache in $FUSEIR_KERNELS, or else through $FUSEIR_TRANSLATOR. */
#include "runtime.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

EXPORT int cuModuleLoadData(char **module, const char *image) { return *module = strdup(image), SUCCESS; }
EXPORT int cuModuleLoadDataEx(char **module, const char *image) __attribute__((alias("cuModuleLoadData")));
EXPORT int cuModuleUnload(char *module) { return free(module), SUCCESS; }

/* FNV-1a, in 128 bits. */
static unsigned __int128 hashed(unsigned __int128 hash, const char *text) {
  for (; *text; text++) hash = (hash ^ (unsigned char)*text) * (((unsigned __int128)1 << 88) + 0x13b);
  return hash;
}

static FILE *file_in_memory(void) {
  FILE *file = fdopen(memfd_create("fuseir", MFD_CLOEXEC), "w+");
  if (!file) unmodelled("a process that can open no more files");
  return file;
}

/* The translator also stores the program at `path`, if it can. */
static FILE *translated(const char *ptx, const char *name, const char *path) {
  FILE *input = file_in_memory(), *output = file_in_memory();
  fputs(ptx, input), fflush(input), rewind(input);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, fileno(input), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, fileno(output), STDOUT_FILENO);
  /* It runs in fuseir's own Python, which must see nothing of the release's environment. */
  char *command[] = {"sh", "-c", getenv("FUSEIR_TRANSLATOR"), "sh", (char *)name, (char *)path, NULL}, *variables[] = {NULL};
  pid_t child;
  if (command[2] && !posix_spawn(&child, "/bin/sh", &files, NULL, command, variables))
    (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
  posix_spawn_file_actions_destroy(&files);
  fclose(input), rewind(output);
  return output;
}

static Kernel *kernel_in(FILE *file) {
  Kernel *kernel = file ? read_kernel(file) : NULL;
  if (file) fclose(file);
  return kernel;
}

EXPORT int cuModuleGetFunction(Kernel **kernel, const char *ptx, const char *name) {
  if (!strstr(ptx, ".entry")) unmodelled("a kernel that comes as machine code, without PTX");
  unsigned __int128 hash = hashed(hashed(1, ptx), name);
  const char *folder = getenv("FUSEIR_KERNELS");
  char path[4096];
  snprintf(path, sizeof path, "%s/%016lx%016lx", folder ? folder : "/dev/null", (uint64_t)(hash >> 64), (uint64_t)hash);
  *kernel = kernel_in(fopen(path, "re"));
  if (!*kernel) *kernel = kernel_in(translated(ptx, name, path));
  if (!*kernel) unmodelled("a kernel on which its translator failed");
  return SUCCESS;
}
