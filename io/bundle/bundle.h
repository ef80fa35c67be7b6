// Writes a model as a bundle: a C header and a static library that need nothing but the C and C++
// runtimes. docs/reference/bundles.md says how to call one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "scull/io/inference_model.h"

namespace scull {

struct BundleOptions {
  // A C identifier, which starts the names of the files, the function and the macros.
  std::string name = "model";
  // If empty, the only signature, or else kDefaultSignature.
  std::string signature = {};
  // Which of its outputs to compute; empty is all.
  std::vector<std::string> outputs = {};
  // A value for each symbol in the inputs' shapes. The symbol of a first axis may be left out, and
  // is then 1.
  std::map<std::string, int64_t> sizes = {};
  // Above 1, the function also takes the caller's parallel loop.
  int threads = 1;
  // The C++ compiler, and any flags for it; empty is $CXX, or else c++. Binutils must be there too.
  std::vector<std::string> compiler = {};
  // libscull_bundle_kernels.a, built from this release for the compiler's processor; empty is the
  // one that is installed.
  std::string kernels = {};
};

struct BundleSummary {
  std::string declaration;  // The entry function's, in C.
  size_t library_bytes = 0;
  size_t constant_bytes = 0;  // Weights, which are part of the library.
  size_t memory_bytes = 0;    // What a call needs from its caller.
};

// Replaces `folder`, atomically, by NAME.h, libNAME.a, and the plan's source in NAME.cc and
// NAME.bin, and any preprocessing.json. It must be missing, be empty or hold such a bundle.
absl::StatusOr<BundleSummary> WriteBundle(const std::string& folder, const InferenceModel& model,
                                          const BundleOptions& options = {});

}  // namespace scull
