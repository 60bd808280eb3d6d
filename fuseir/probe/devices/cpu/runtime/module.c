/* The driver's calls that load a kernel: from the cache in $FUSEIR_KERNELS, or else through $FUSEIR_TRANSLATOR. */
#include "runtime.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

EXPORT int cuModuleLoadData(char **module, const char *image) { return *module = strdup(image), SUCCESS; }
EXPORT int cuModuleLoadDataEx(char **module, const char *image) __attribute__((alias("cuModuleLoadData")));
EXPORT int cuModuleUnload(char *module) { return free(module), SUCCESS; }

/* FNV-1a, in 128 bits. */
static unsigned __int128 hashed(unsigned __int128 hash, const char *text) {
  for (; *text; text++) hash = (hash ^ (unsigned char)*text) * (((unsigned __int128)1 << 88) + 0x13b);
  return hash;
}

/* One translator serves a process, and ends when that closes its socket. A forked process starts its own. */
static struct {
  pid_t client;
  FILE *socket;
} translator;
static pthread_mutex_t translating = PTHREAD_MUTEX_INITIALIZER;

static void start_if_absent(void) {
  int ends[2];
  if (translator.client == getpid() || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  /* It runs in fuseir's own Python, which must see nothing of the release's environment. */
  char *command[] = {"sh", "-c", getenv("FUSEIR_TRANSLATOR"), "sh", getenv("FUSEIR_KERNELS"), NULL}, *variables[] = {NULL};
  if (command[2] && command[4]) posix_spawn(NULL, "/bin/sh", &files, NULL, command, variables);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  translator.client = getpid(), translator.socket = fdopen(ends[0], "r");
}

void start_translator(void) {
  if (pthread_mutex_trylock(&translating)) return;
  start_if_absent();
  pthread_mutex_unlock(&translating);
}

static bool sends(const char *text) {
  for (ssize_t left = strlen(text), sent; left; left -= sent, text += sent)
    if ((sent = TEMP_FAILURE_RETRY(send(fileno(translator.socket), text, left, MSG_NOSIGNAL))) < 0) return false;
  return true;
}

/* The translator also stores the program under its key, if it can. */
static Kernel *translated(const char *ptx, const char *name, const char *key) {
  char lengths[128];
  snprintf(lengths, sizeof lengths, "%s %zu %zu\n", key, strlen(name), strlen(ptx));
  pthread_mutex_lock(&translating);
  start_if_absent();
  bool has_asked = translator.client == getpid() && sends(lengths) && sends(name) && sends(ptx);
  Kernel *kernel = has_asked ? read_kernel(translator.socket) : NULL;
  pthread_mutex_unlock(&translating);
  return kernel;
}

static Kernel *cached(const char *key) {
  const char *folder = getenv("FUSEIR_KERNELS");
  char path[PATH_MAX];
  FILE *file = folder && snprintf(path, sizeof path, "%s/%s", folder, key) < sizeof path ? fopen(path, "re") : NULL;
  Kernel *kernel = file ? read_kernel(file) : NULL;
  if (file) fclose(file);
  return kernel;
}

EXPORT int cuModuleGetFunction(Kernel **kernel, const char *ptx, const char *name) {
  if (!strstr(ptx, ".entry")) unmodelled("a kernel that comes as machine code, without PTX");
  unsigned __int128 hash = hashed(hashed(1, ptx), name);
  char key[33];
  snprintf(key, sizeof key, "%016lx%016lx", (uint64_t)(hash >> 64), (uint64_t)hash);
  *kernel = cached(key);
  if (!*kernel) *kernel = translated(ptx, name, key);
  if (!*kernel) unmodelled("a kernel on which its translator failed");
  return SUCCESS;
}
