#include "scull/executor/gpu/cuda/hardware.h"

#include <algorithm>

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu::cuda {
namespace {

int DriverVersion() {
  int version = 0;
  Check(Driver().cuDriverGetVersion(&version), "cuDriverGetVersion");
  return version;
}

std::string VersionText(int version) { return Text(version / 1000, ".", version % 1000 / 10); }

int AttributeOf(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  Check(Driver().cuDeviceGetAttribute(&value, attribute, device), "cuDeviceGetAttribute");
  return value;
}

}  // namespace

int CountGpus() {
  Check(Driver().cuInit(0), "cuInit");
  // Machine code of any minor version runs on a driver of the same major one.
  if (DriverVersion() / 1000 < CUDA_VERSION / 1000) {
    throw std::runtime_error(Text("the NVIDIA driver is for CUDA ", VersionText(DriverVersion()),
                                  ", and this plug-in needs one for CUDA ", CUDA_VERSION / 1000));
  }
  int count = 0;
  Check(Driver().cuDeviceGetCount(&count), "cuDeviceGetCount");
  if (count == 0) throw std::runtime_error("the NVIDIA driver finds no GPU");
  Nvrtc();
  Blas();
  Dnn();
  return count;
}

Hardware Hardware::Numbered(int index) {
  Hardware hardware;
  Check(Driver().cuDeviceGet(&hardware.device, index), "cuDeviceGet");
  const int major = AttributeOf(hardware.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = AttributeOf(hardware.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  hardware.capability = 10 * major + minor;
  size_t bytes = 0;
  Check(Driver().cuDeviceTotalMem(&bytes, hardware.device), "cuDeviceTotalMem");
  hardware.memory_bytes = bytes;
  char name[128] = {};
  Check(Driver().cuDeviceGetName(name, sizeof(name) - 1, hardware.device), "cuDeviceGetName");
  hardware.description = Text(name, " (compute capability ", major, ".", minor,
                              ", driver for CUDA ", VersionText(DriverVersion()), ")");
  return hardware;
}

Limits Hardware::limits() const {
  // Every GPU runs a block of this size, however many registers its kernel takes.
  constexpr int64_t kGroup = 256;
  constexpr int64_t kParameterBytes = 4096, kMostBudgetBytes = 512 << 20;
  const auto memory = static_cast<int64_t>(memory_bytes);
  return {.dialect = Dialect::kCuda,
          .group = kGroup,
          .parameter_bytes = kParameterBytes,
          .largest_allocation = memory,
          .budget_bytes = std::min(kMostBudgetBytes, memory / 64),
          .float64 = true,
          .blas_float32 = true,
          .blas_float64 = true,
          .blas_bfloat16 = multiplies_bfloat16(),
          .blas_epilogues = true,
          .blas_splits_sums = true,
          .library_conv = true,
          .tensor_cores = multiplies_bfloat16()};
}

Context::Context(CUdevice device) : device_(device) {
  Check(Driver().cuDevicePrimaryCtxRetain(&handle_, device), "cuDevicePrimaryCtxRetain");
}

Context::~Context() { Driver().cuDevicePrimaryCtxRelease(device_); }

Context::Entered::Entered(const Context& context)
    : was_pushed_(Driver().cuCtxPushCurrent(context.handle_) == CUDA_SUCCESS) {}

Context::Entered::~Entered() {
  CUcontext popped = nullptr;
  if (was_pushed_) Driver().cuCtxPopCurrent(&popped);
}

}  // namespace scull::gpu::cuda
