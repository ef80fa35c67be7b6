// These are all the functions of NVIDIA's that the plug-in calls. Each library is loaded when it is
// first needed, so that the plug-in itself loads anywhere and can say what is missing.
#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn_graph.h>
#include <nvrtc.h>

#include <memory>
#include <stdexcept>
#include <type_traits>

// clang-format off
#define SCULL_DRIVER_FUNCTIONS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem) \
  X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
  X(cuMemAlloc) X(cuMemFree) X(cuMemGetInfo) X(cuMemAllocHost) X(cuMemFreeHost) \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel) \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphDestroy) \
  X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphExecDestroy)

#define SCULL_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) \
  X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) \
  X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)

#define SCULL_BLAS_FUNCTIONS(X) \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusName) \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatrixLayoutSetAttribute) \
  X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy) \
  X(cublasLtMatmulPreferenceSetAttribute) X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)

#define SCULL_DNN_FUNCTIONS(X) \
  X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) X(cudnnGetErrorString) \
  X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendSetAttribute) \
  X(cudnnBackendGetAttribute) X(cudnnBackendFinalize) X(cudnnBackendExecute)
// clang-format on

namespace scull::gpu::cuda {

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define SCULL_DECLARE_FUNCTION(name) decltype(&::name) name;
struct DriverFunctions {
  SCULL_DRIVER_FUNCTIONS(SCULL_DECLARE_FUNCTION)
};
struct NvrtcFunctions {
  SCULL_NVRTC_FUNCTIONS(SCULL_DECLARE_FUNCTION)
};
struct BlasFunctions {
  SCULL_BLAS_FUNCTIONS(SCULL_DECLARE_FUNCTION)
};
struct DnnFunctions {
  SCULL_DNN_FUNCTIONS(SCULL_DECLARE_FUNCTION)
};
#undef SCULL_DECLARE_FUNCTION

// Each is thread-safe, and throws if its library cannot be loaded. None is ever unloaded.
const DriverFunctions& Driver();
const NvrtcFunctions& Nvrtc();
const BlasFunctions& Blas();
const DnnFunctions& Dnn();

// Each throws a std::runtime_error that names `action` and the code, unless that is success.
void Check(CUresult code, const char* action);
void Check(nvrtcResult code, const char* action);
void Check(cublasStatus_t code, const char* action);
void Check(cudnnStatus_t code, const char* action);

// Thrown when cuBLASLt or cuDNN has no algorithm for a stage, which must then be planned otherwise.
struct NoAlgorithm : std::runtime_error {
  using runtime_error::runtime_error;
};

// Owns one of the libraries' handles. Its deleter is the library's function.
template <typename Handle, typename Code>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Code (*)(Handle)>;

// Calls a function whose first parameter takes the new handle.
template <typename Handle, typename Code, typename Function, typename... Args>
Owned<Handle, Code> Create(const char* action, Function create, Code (*destroy)(Handle),
                           Args... args) {
  Handle handle = nullptr;
  Check(create(&handle, args...), action);
  return {handle, destroy};
}

}  // namespace scull::gpu::cuda
