/* The CUDA driver and cuBLASLt, which are loaded only when a job asks for a card. */
#pragma once

#include <cublasLt.h>
#include <cuda.h>

#include "base/error.h"

/* cuda.h renames some of these to their current versions, here as at each call. */
// clang-format off
#define SHEAF_DRIVER_FUNCTIONS(F) \
    F(cuInit) F(cuGetErrorString) \
    F(cuDeviceGetCount) F(cuDeviceGet) F(cuDeviceGetName) \
    F(cuDevicePrimaryCtxRetain) F(cuCtxSetCurrent) \
    F(cuModuleLoadData) F(cuModuleUnload) F(cuModuleGetFunction) F(cuLaunchKernel) \
    F(cuMemAlloc) F(cuMemFree) F(cuMemAllocHost) F(cuMemFreeHost) F(cuMemGetInfo) \
    F(cuMemcpyHtoDAsync) F(cuMemcpyDtoHAsync) \
    F(cuStreamCreate) F(cuStreamDestroy) F(cuStreamSynchronize) \
    F(cuStreamBeginCapture) F(cuStreamEndCapture) \
    F(cuGraphInstantiateWithFlags) F(cuGraphDestroy) F(cuGraphLaunch) F(cuGraphExecDestroy) \
    F(cuEventCreate) F(cuEventDestroy) F(cuEventRecord) F(cuEventQuery)

#define SHEAF_BLAS_FUNCTIONS(F) \
    F(cublasLtCreate) F(cublasLtDestroy) F(cublasLtGetStatusString) \
    F(cublasLtMatmulDescCreate) F(cublasLtMatmulDescDestroy) F(cublasLtMatmulDescSetAttribute) \
    F(cublasLtMatrixLayoutCreate) F(cublasLtMatrixLayoutDestroy) \
    F(cublasLtMatrixLayoutSetAttribute) \
    F(cublasLtMatmulPreferenceCreate) F(cublasLtMatmulPreferenceDestroy) \
    F(cublasLtMatmulPreferenceSetAttribute) \
    F(cublasLtMatmulAlgoGetHeuristic) F(cublasLtMatmul)
// clang-format on

#define SHEAF_FUNCTION_POINTER(name) __typeof__(name) *(name);

typedef struct {
    SHEAF_DRIVER_FUNCTIONS(SHEAF_FUNCTION_POINTER)
    SHEAF_BLAS_FUNCTIONS(SHEAF_FUNCTION_POINTER)
} sheaf_cuda_functions;

/* Loads both for good, and starts the driver. */
const sheaf_cuda_functions *sheaf_cuda_load(GError **error);

const char *sheaf_cuda_describe(const sheaf_cuda_functions *cuda, CUresult result);
