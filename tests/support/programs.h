// Short ways to make tensors and to run what a builder holds.
#pragma once

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/framework/builder.h"
#include "scull/tests/support/matchers.h"

namespace scull {

inline Tensor Floats(const Ints& dims, const std::vector<float>& values) {
  return Tensor::FromValues(dims, values).value();
}

// Seeded values in [-1, 1).
inline Tensor RandomTensor(const Ints& dims, uint32_t seed) {
  std::mt19937 generator(seed);
  Tensor tensor = Tensor::Allocate(DType::kFloat32, dims).value();
  for (float& value : tensor.mutable_data<float>())
    value = static_cast<float>(generator() >> 8) * 0x1p-23F - 1;
  return tensor;
}

inline std::vector<double> ValuesOf(const Tensor& tensor) {
  const Tensor wide = tensor.Cast(DType::kFloat64).value();
  return {wide.data<double>().begin(), wide.data<double>().end()};
}

inline std::vector<std::string> NamesOf(const Vars& vars) {
  std::vector<std::string> names;
  for (const Var& var : vars) names.push_back(var.name());
  return names;
}

// Runs the startup program of the builder that `fetches` belong to, and then its main program once.
inline absl::StatusOr<std::vector<Tensor>> RunOnce(const Vars& fetches, const TensorMap& feeds = {},
                                                   const ExecutorOptions& options = {
                                                       .threads = 1}) {
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, fetches.at(0).builder().Build());
  const Executor executor(options);
  Scope scope;
  SCULL_RETURN_IF_ERROR(executor.Run(programs.startup, {}, {}, scope).status());
  return executor.Run(programs.main, feeds, NamesOf(fetches), scope);
}

// Every element within `tolerance` times the larger of 1 and the largest expected magnitude.
inline testing::AssertionResult IsClose(const Tensor& actual, const Tensor& expected,
                                        double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims()) {
    return testing::AssertionFailure() << ToString(actual) << " is not " << ToString(expected);
  }
  const std::vector<double> got = ValuesOf(actual), wanted = ValuesOf(expected);
  double scale = 1;
  for (const double value : wanted) scale = std::max(scale, std::abs(value));
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(scale) && std::abs(got[i] - wanted[i]) <= tolerance * scale) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

// All passes on, each one off, and all off.
inline std::vector<std::pair<std::string, PassOptions>> PassVariants() {
  return {{"all on", {}},
          {"no fast kernels", {.fast_kernels = false}},
          {"no constant folding", {.fold_constants = false}},
          {"no merging", {.merge_repeats = false}},
          {"no channels last", {.channels_last = false}},
          {"no fusion", {.fuse = false}},
          {"no memory reuse", {.reuse_memory = false}},
          {"no Winograd", {.winograd = false}},
          {"all off", {false, false, false, false, false, false, false}}};
}

}  // namespace scull
