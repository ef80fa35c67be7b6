#include "scull/executor/gpu/cuda/libraries.h"

#include <dlfcn.h>

#include <string>

#include "scull/executor/gpu/codegen/text.h"

// cuda.h renames many functions to their current versions, so a name is expanded before it is
// quoted.
#define SCULL_QUOTED(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define SCULL_FIND_FUNCTION(name) library.Find<decltype(&::name)>(SCULL_QUOTED(name)),

namespace scull::gpu::cuda {
namespace {

constexpr int kMajor = CUDA_VERSION / 1000;

class Library {
 public:
  // `remedy` tells the user how to get it.
  Library(const std::string& file, const std::string& remedy)
      : file_(file), remedy_(remedy), handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw std::runtime_error(Text(dlerror(), "; ", remedy));
  }

  template <typename Function>
  Function Find(const char* name) const {
    void* function = dlsym(handle_, name);
    if (function == nullptr)
      throw std::runtime_error(Text(file_, " is too old to have ", name, "; ", remedy_));
    return reinterpret_cast<Function>(function);
  }

 private:
  std::string file_, remedy_;
  void* handle_;
};

std::string InstallOrAddToPath(const std::string& product) {
  return Text("install ", product, ", or add its folder to LD_LIBRARY_PATH");
}

// NVRTC loads this library when it first compiles, but does not look in its own folder, nor in the
// toolkit that the plug-in was built with. It does take one that is loaded already. If there is
// none, its log says so.
void LoadBuiltins(const NvrtcFunctions& nvrtc) {
  int major = 0, minor = 0;
  if (nvrtc.nvrtcVersion(&major, &minor) == NVRTC_SUCCESS)
    dlopen(Text("libnvrtc-builtins.so.", major, ".", minor).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void Fail(const char* action, const std::string& cause) {
  throw std::runtime_error(Text(action, " gave ", cause));
}

}  // namespace

const DriverFunctions& Driver() {
  static const DriverFunctions functions = [] {
    const Library library("libcuda.so.1", Text("install an NVIDIA driver for CUDA ", kMajor));
    return DriverFunctions{SCULL_DRIVER_FUNCTIONS(SCULL_FIND_FUNCTION)};
  }();
  return functions;
}

const NvrtcFunctions& Nvrtc() {
  static const NvrtcFunctions functions = [] {
    const Library library(Text("libnvrtc.so.", kMajor),
                          InstallOrAddToPath(Text("NVRTC of CUDA ", kMajor)));
    const NvrtcFunctions found{SCULL_NVRTC_FUNCTIONS(SCULL_FIND_FUNCTION)};
    LoadBuiltins(found);
    return found;
  }();
  return functions;
}

const BlasFunctions& Blas() {
  static const BlasFunctions functions = [] {
    const Library library(Text("libcublasLt.so.", kMajor),
                          InstallOrAddToPath(Text("cuBLAS of CUDA ", kMajor)));
    return BlasFunctions{SCULL_BLAS_FUNCTIONS(SCULL_FIND_FUNCTION)};
  }();
  return functions;
}

const DnnFunctions& Dnn() {
  static const DnnFunctions functions = [] {
    const Library library("libcudnn.so.9", InstallOrAddToPath(Text("cuDNN 9 for CUDA ", kMajor)));
    return DnnFunctions{SCULL_DNN_FUNCTIONS(SCULL_FIND_FUNCTION)};
  }();
  return functions;
}

void Check(CUresult code, const char* action) {
  if (code == CUDA_SUCCESS) return;
  const char *name = nullptr, *meaning = nullptr;
  if (Driver().cuGetErrorName(code, &name) != CUDA_SUCCESS ||
      Driver().cuGetErrorString(code, &meaning) != CUDA_SUCCESS) {
    Fail(action, Text("the error ", static_cast<int>(code)));
  }
  Fail(action, Text(name, " (", meaning, ")"));
}

void Check(nvrtcResult code, const char* action) {
  if (code != NVRTC_SUCCESS) Fail(action, Nvrtc().nvrtcGetErrorString(code));
}

void Check(cublasStatus_t code, const char* action) {
  if (code != CUBLAS_STATUS_SUCCESS) Fail(action, Blas().cublasLtGetStatusName(code));
}

void Check(cudnnStatus_t code, const char* action) {
  if (code != CUDNN_STATUS_SUCCESS) Fail(action, Dnn().cudnnGetErrorString(code));
}

}  // namespace scull::gpu::cuda
