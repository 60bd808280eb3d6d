/* The compile-only device: it hands out address space with no memory behind it, and accepts kernels without running
 * them. A read of values that were never computed is noted in the file $FUSEIR_UNMODELLED.
 */
#include "driver.h"

/* Memory. As on a GPU, the host can't touch device memory, so a tensor of any size costs nothing. */

int cudaMalloc(void **out, size_t bytes) {
  *out = mmap(NULL, bytes ? bytes : 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *out == MAP_FAILED ? (fuseir_note("an allocation beyond the address space"), OUT_OF_MEMORY) : SUCCESS;
}

int cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return fuseir_note("cudaMemcpy"), NOT_SUPPORTED;
  if (kind == cudaMemcpyHostToHost) memmove(to, from, bytes);
  if (kind == cudaMemcpyDeviceToHost) {
    fuseir_note("values");
    memset(to, 0, bytes);
  }
  return SUCCESS;
}
ALIAS(cudaMemcpyAsync, cudaMemcpy)
ACCEPT(cudaFree) ACCEPT(cudaMemset) ACCEPT(cudaMemsetAsync)

/* Work for the GPU, all of which is dropped. */

int cuModuleLoadData(uintptr_t *out) { return *out = 0x100, SUCCESS; }
ALIAS(cuModuleLoadDataEx, cuModuleLoadData) ALIAS(cuModuleGetFunction, cuModuleLoadData)
ACCEPT(cuModuleUnload) ACCEPT(cuLaunchKernel) ACCEPT(cuLaunchKernelEx) ACCEPT(cuLaunchCooperativeKernel)
ACCEPT(cudaLaunchKernel) ACCEPT(cudaLaunchKernelExC) ACCEPT(cudaLaunchCooperativeKernel)
ACCEPT(__cudaLaunchKernel)

#define ACCEPT_BLAS(type) \
  ACCEPT(cublas##type##gemm_v2) ACCEPT(cublas##type##gemv_v2) ACCEPT(cublas##type##gemmStridedBatched)
ACCEPT_BLAS(S) ACCEPT_BLAS(D) ACCEPT_BLAS(C) ACCEPT_BLAS(Z)
ACCEPT(cublasSgemmEx) ACCEPT(cublasGemmEx) ACCEPT(cublasGemmStridedBatchedEx) ACCEPT(cublasDotEx)
ACCEPT(cublasSdot_v2) ACCEPT(cublasDdot_v2) ACCEPT(cublasCdotu_v2) ACCEPT(cublasZdotu_v2)
ACCEPT(cublasSetStream_v2) ACCEPT(cublasSetWorkspace_v2) ACCEPT(cublasSetMathMode) ACCEPT(cublasSetPointerMode_v2)
ACCEPT(cublasDestroy_v2)
int cublasGetMathMode(void *handle, int *mode) { return *mode = 0, SUCCESS; }
ALIAS(cublasGetPointerMode_v2, cublasGetMathMode)

/* torch reaches cuBLASLt for a matmul with a bias. Its descriptors are host objects, and stay real. */
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *op, void *a, void *b, void *c, void *d, void *preference,
                                   int wanted, void *results, int *found) {
  return *found = 1, SUCCESS;
}
ACCEPT(cublasLtMatmul)

#ifdef FUSEIR_SKIP_NVRTC
/* Every program compiles at once, to a single byte. */
int nvrtcGetCUBINSize(void *program, size_t *bytes) { return *bytes = 1, SUCCESS; }
ALIAS(nvrtcGetPTXSize, nvrtcGetCUBINSize) ALIAS(nvrtcGetProgramLogSize, nvrtcGetCUBINSize)
int nvrtcGetCUBIN(void *program, char *out) { return *out = 0, SUCCESS; }
ALIAS(nvrtcGetPTX, nvrtcGetCUBIN) ALIAS(nvrtcGetProgramLog, nvrtcGetCUBIN)
int nvrtcGetLoweredName(void *program, const char *name, const char **out) { return *out = "skipped", SUCCESS; }
ACCEPT(nvrtcCompileProgram)
#endif
