/* What a modelled GPU says of itself: preloaded in place of the CUDA driver, runtime and cuBLAS.
 *
 * Memory and kernels come from compile_only.c or from cpu/runtime/. library.py adds a weak stub for every other
 * function in the CUDA headers; those refuse. A refusal is noted in the file $FUSEIR_UNMODELLED.
 */
#include "driver.h"

enum { MAX_THREADS = 1024, WARP = 32, REGISTERS = 65536, STATIC_SHARED = 48 << 10, RESERVED_SHARED = 1024 };

static struct {
  int major, minor, sms, threads_per_sm, blocks_per_sm, shared_per_sm, l2, khz, memory_khz, bus_bits, gib;
  char name[64];
} gpu;

__attribute__((constructor)) static void read_model(void) {
  const char *model = getenv("FUSEIR_GPU_MODEL");
  sscanf(model ? model : "", "%d %d %d %d %d %d %d %d %d %d %d %63[^\n]", &gpu.major, &gpu.minor, &gpu.sms,
         &gpu.threads_per_sm, &gpu.blocks_per_sm, &gpu.shared_per_sm, &gpu.l2, &gpu.khz, &gpu.memory_khz,
         &gpu.bus_bits, &gpu.gib, gpu.name);
}

void fuseir_note(const char *what) {
  const char *path = getenv("FUSEIR_UNMODELLED");
  FILE *file = path ? fopen(path, "a") : NULL;
  if (file) {
    fprintf(file, "%s\n", what);
    fclose(file);
  }
}

static int refuse(const char *call) { return fuseir_note(call), NOT_SUPPORTED; }

int fuseir_refuse(const char *call, void *caller) {
  Dl_info found;
  const char *library = dladdr(caller, &found) && found.dli_fname ? basename(found.dli_fname) : "";
  /* These look for a driver, and do without one. torch counts devices with NVML on a machine that has a GPU. */
  if (strstr(library, "nvrtc") || strstr(library, "nvidia-ml")) return NOT_SUPPORTED;
  char text[256];
  snprintf(text, sizeof text, "%s, called by %s", call, library);
  return refuse(text);
}

/* What the GPU is like. The driver and the runtime number their attributes alike. */

static int attribute(int which) {
  switch (which) {
    case cudaDevAttrComputeCapabilityMajor: return gpu.major;
    case cudaDevAttrComputeCapabilityMinor: return gpu.minor;
    case cudaDevAttrMultiProcessorCount: return gpu.sms;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return gpu.threads_per_sm;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return gpu.blocks_per_sm;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return gpu.shared_per_sm;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return gpu.shared_per_sm - RESERVED_SHARED;
    case cudaDevAttrMaxSharedMemoryPerBlock: return STATIC_SHARED;
    case cudaDevAttrReservedSharedMemoryPerBlock: return RESERVED_SHARED;
    case cudaDevAttrL2CacheSize: return gpu.l2;
    case cudaDevAttrClockRate: return gpu.khz;
    case cudaDevAttrMemoryClockRate: return gpu.memory_khz;
    case cudaDevAttrGlobalMemoryBusWidth: return gpu.bus_bits;
    case cudaDevAttrWarpSize: return WARP;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return REGISTERS;
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY: return MAX_THREADS;
    case cudaDevAttrMaxBlockDimZ: return 64;
    case cudaDevAttrMaxGridDimX: return INT32_MAX;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return UINT16_MAX;
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrUnifiedAddressing: return 1;
    case cudaDevAttrClusterLaunch: return gpu.major >= 9;
    default: return -1;
  }
}

int cudaDeviceGetAttribute(int *out, int which) {
  *out = attribute(which);
  return *out < 0 ? refuse("cudaDeviceGetAttribute") : SUCCESS;
}
ALIAS(cuDeviceGetAttribute, cudaDeviceGetAttribute)

#ifdef FUSEIR_BRIDGE
__attribute__((visibility("default"))) /* CUDA 12 calls the _v2. */
#endif
int cudaGetDeviceProperties(struct cudaDeviceProp *out) {
  *out = (struct cudaDeviceProp){
      .major = gpu.major,
      .minor = gpu.minor,
      .totalGlobalMem = (size_t)gpu.gib << 30,
      .multiProcessorCount = gpu.sms,
      .maxThreadsPerMultiProcessor = gpu.threads_per_sm,
      .maxBlocksPerMultiProcessor = gpu.blocks_per_sm,
      .sharedMemPerMultiprocessor = gpu.shared_per_sm,
      .sharedMemPerBlockOptin = gpu.shared_per_sm - RESERVED_SHARED,
      .sharedMemPerBlock = STATIC_SHARED,
      .reservedSharedMemPerBlock = RESERVED_SHARED,
      .l2CacheSize = gpu.l2,
      .memoryBusWidth = gpu.bus_bits,
      .warpSize = WARP,
      .regsPerBlock = REGISTERS,
      .regsPerMultiprocessor = REGISTERS,
      .maxThreadsPerBlock = MAX_THREADS,
      .maxThreadsDim = {MAX_THREADS, MAX_THREADS, 64},
      .maxGridSize = {INT32_MAX, UINT16_MAX, UINT16_MAX},
      .cooperativeLaunch = 1,
      .unifiedAddressing = 1,
      .clusterLaunch = gpu.major >= 9,
#if FUSEIR_CUDA_VERSION < 13000
      .clockRate = gpu.khz,
      .memoryClockRate = gpu.memory_khz,
#endif
  };
  strcpy(out->name, gpu.name);
  return SUCCESS;
}
ALIAS(cudaGetDeviceProperties_v2, cudaGetDeviceProperties)

int fuseir_most_shared_bytes(void) { return attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }
int cuDeviceGetName(char *out, int room) { return snprintf(out, room, "%s", gpu.name), SUCCESS; }
int cudaMemGetInfo(size_t *unused, size_t *all) { return *unused = *all = (size_t)gpu.gib << 30, SUCCESS; }
ANSWER(cudaGetDeviceCount, int, 1)
ANSWER(cuDeviceGetCount, int, 1)
ANSWER(cudaGetDevice, int, 0)
ANSWER(cuDeviceGet, int, 0)
ANSWER(cuCtxGetDevice, int, 0)
ANSWER(cudaDriverGetVersion, int, FUSEIR_CUDA_VERSION)
ANSWER(cudaRuntimeGetVersion, int, FUSEIR_CUDA_VERSION)
ANSWER(cuDriverGetVersion, int, FUSEIR_CUDA_VERSION)

/* Occupancy, from threads and shared memory. Register use is unknown without a real driver. */

static int least(int a, int b) { return a < b ? a : b; }

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out, void *kernel, int threads, size_t shared) {
  int by_threads = gpu.threads_per_sm / (threads > WARP ? (threads + WARP - 1) / WARP * WARP : WARP);
  *out = least(least(gpu.blocks_per_sm, by_threads), gpu.shared_per_sm / (shared + RESERVED_SHARED));
  return SUCCESS;
}
ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor)
ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, cuOccupancyMaxActiveBlocksPerMultiprocessor)

int cuOccupancyAvailableDynamicSMemPerBlock(size_t *out, void *kernel, int blocks) {
  return *out = gpu.shared_per_sm / (blocks > 1 ? blocks : 1) - RESERVED_SHARED, SUCCESS;
}
ALIAS(cudaOccupancyAvailableDynamicSMemPerBlock, cuOccupancyAvailableDynamicSMemPerBlock)

ANSWER(cuOccupancyMaxPotentialClusterSize, int, gpu.major >= 9 ? 16 : 1)

int cuOccupancyMaxActiveClusters(int *out) { return *out = gpu.sms / 16, SUCCESS; }
ALIAS(cudaOccupancyMaxActiveClusters, cuOccupancyMaxActiveClusters)

int cuFuncGetAttribute(int *out, int which) {
  enum { THREADS_PER_BLOCK = 0, DYNAMIC_SHARED = 8 };
  return *out = which == THREADS_PER_BLOCK ? MAX_THREADS : which == DYNAMIC_SHARED ? STATIC_SHARED : 0, SUCCESS;
}

int cudaFuncGetAttributes(struct cudaFuncAttributes *out) {
  int architecture = 10 * gpu.major + gpu.minor;
  *out = (struct cudaFuncAttributes){
      .maxThreadsPerBlock = MAX_THREADS, .ptxVersion = architecture, .binaryVersion = architecture};
  return SUCCESS;
}

/* Pinned memory is ordinary memory. */

int cudaHostAlloc(void **out, size_t bytes) { return posix_memalign(out, 4096, bytes) ? OUT_OF_MEMORY : SUCCESS; }
ALIAS(cudaMallocHost, cudaHostAlloc)
int cudaFreeHost(void *memory) { return free(memory), SUCCESS; }

/* Contexts, streams and events: handles that stand for nothing. */

static int new_handle(uintptr_t *out) {
  static uintptr_t last = 0x10000;
  return *out = __atomic_add_fetch(&last, 0x100, __ATOMIC_RELAXED), SUCCESS;
}
ALIAS(cudaStreamCreate, new_handle) ALIAS(cudaStreamCreateWithFlags, new_handle)
ALIAS(cudaStreamCreateWithPriority, new_handle) ALIAS(__cudaGetKernel, new_handle)
ALIAS(cudaEventCreate, new_handle) ALIAS(cudaEventCreateWithFlags, new_handle) ALIAS(cublasCreate_v2, new_handle)
ANSWER(cuCtxGetCurrent, uintptr_t, 0x100)
ANSWER(cuDevicePrimaryCtxRetain, uintptr_t, 0x100)

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *flags = 0, *active = 1, SUCCESS; }
int cudaDeviceGetStreamPriorityRange(int *lowest, int *highest) { return *lowest = 0, *highest = -5, SUCCESS; }
int cudaStreamIsCapturing(void *stream, int *status) { return *status = cudaStreamCaptureStatusNone, SUCCESS; }
ALIAS(cudaStreamGetCaptureInfo, cudaStreamIsCapturing) ALIAS(cudaStreamGetCaptureInfo_v2, cudaStreamIsCapturing)

ACCEPT(cuInit) ACCEPT(cuCtxSetCurrent) ACCEPT(cudaSetDevice)
ACCEPT(cudaDeviceSynchronize) ACCEPT(cudaStreamSynchronize) ACCEPT(cudaStreamQuery) ACCEPT(cudaStreamWaitEvent)
ACCEPT(cudaStreamDestroy) ACCEPT(cudaThreadExchangeStreamCaptureMode)
ACCEPT(cudaEventRecord) ACCEPT(cudaEventRecordWithFlags) ACCEPT(cudaEventQuery) ACCEPT(cudaEventSynchronize)
ACCEPT(cudaEventDestroy) ACCEPT(cudaGetLastError) ACCEPT(cudaPeekAtLastError)
ACCEPT(cuFuncSetAttribute) ACCEPT(cudaFuncSetAttribute) ACCEPT(cuTensorMapEncodeTiled)
ACCEPT(__cudaPushCallConfiguration) ACCEPT(__cudaPopCallConfiguration)

#ifdef FUSEIR_BRIDGE
/* An nvFuser for CUDA 13 on a torch for CUDA 12. The two lay out cudaDeviceProp differently, and nvFuser takes it from
 * torch. So this file is built a second time, with CUDA 13's headers, into a library that exports only what follows. */
#define EXPORT(symbol) __asm__(symbol) __attribute__((visibility("default")))
#define OF_CURRENT_DEVICE "_ZN2at4cuda26getCurrentDevicePropertiesEv"
#define OF_DEVICE "_ZN2at4cuda19getDevicePropertiesEa"

static struct cudaDeviceProp described;
__attribute__((constructor)) static void describe(void) { read_model(), cudaGetDeviceProperties(&described); }

static void *properties_for(void *caller, signed char device) {
  Dl_info found;
  const char *library = dladdr(caller, &found) && found.dli_fname ? basename(found.dli_fname) : "";
  if (!strncmp(library, "libnvf", 6) || !strncmp(library, "_C", 2)) return &described;
  void *(*of_torch)(signed char) = dlsym(dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD), OF_DEVICE);
  return of_torch(device);
}

void *of_current_device(void) EXPORT(OF_CURRENT_DEVICE);
void *of_current_device(void) { return properties_for(__builtin_return_address(0), -1); }
void *of_device(signed char device) EXPORT(OF_DEVICE);
void *of_device(signed char device) { return properties_for(__builtin_return_address(0), device); }
#endif

/* Looking up functions and errors. */

int cudaGetDriverEntryPoint(const char *name, void **out, unsigned long long flags, int *status) {
  *out = dlsym(RTLD_DEFAULT, name);
  if (status) *status = *out ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return *out ? SUCCESS : refuse(name);
}

int cudaGetDriverEntryPointByVersion(const char *name, void **out, unsigned version, unsigned long long flags,
                                     int *status) {
  return cudaGetDriverEntryPoint(name, out, flags, status);
}

int cuGetErrorName(int code, const char **out) { return *out = "CUDA_ERROR_NOT_SUPPORTED", SUCCESS; }
ALIAS(cuGetErrorString, cuGetErrorName)
