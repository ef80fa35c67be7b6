#include "scull/tests/executor/gpu/cuda/double/machine.h"

#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace cuda_double {
namespace {

int64_t Setting(const char* variable, int64_t usual) {
  const char* text = std::getenv(variable);
  return text == nullptr ? usual : std::atoll(text);
}

}  // namespace

Machine& TheMachine() {
  static Machine& machine = *[] {
    auto* made = new Machine;
    made->gpus = Setting("DOUBLE_GPUS", made->gpus);
    made->driver_version = Setting("DOUBLE_DRIVER_VERSION", made->driver_version);
    made->memory_bytes = Setting("DOUBLE_MEMORY_MB", made->memory_bytes >> 20) << 20;
    made->faulting_kernel = Setting("DOUBLE_FAULTING_KERNEL", 0);
    return made;
  }();
  return machine;
}

void Require(bool holds, const std::string& rule) {
  if (holds) return;
  std::fprintf(stderr, "The plug-in broke a rule of CUDA's: %s\n", rule.c_str());
  std::abort();
}

bool Fails(const std::string& name) {
  ++TheMachine().counts[name];
  return TheMachine().refuses(name);
}

double Load(const void* array, int64_t at, size_t size) {
  if (size == sizeof(double)) return static_cast<const double*>(array)[at];
  if (size == sizeof(float)) return static_cast<const float*>(array)[at];
  return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(array)[at]} << 16);
}

void Store(void* array, int64_t at, size_t size, double value) {
  if (size == sizeof(double)) {
    static_cast<double*>(array)[at] = value;
  } else if (size == sizeof(float)) {
    static_cast<float*>(array)[at] = static_cast<float>(value);
  } else {
    constexpr int kDigits = 8;
    int exponent = 0;
    const double digits = std::rint(std::ldexp(std::frexp(value, &exponent), kDigits));
    const auto rounded = static_cast<float>(std::ldexp(digits, exponent - kDigits));
    static_cast<uint16_t*>(array)[at] = std::bit_cast<uint32_t>(rounded) >> 16;
  }
}

}  // namespace cuda_double
