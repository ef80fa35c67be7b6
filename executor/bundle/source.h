// Compiles a program for fixed shapes, and prints its plan as C++ source that calls one kernel
// after another. io/bundle/bundle.h turns that source into a library.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/program.h"

namespace scull::bundling {

struct SourceRequest {
  Program program;    // It writes no state, and has only the inputs that the outputs need.
  TensorMap weights;  // Its state.
  TensorMap feeds;    // Only their types and shapes are read.
  Signature outputs;
  std::string name;  // A C identifier, which starts the names of the function and the macros.
  int threads = 1;
  std::vector<std::string> class_names;
};

struct Source {
  std::string declaration;
  std::string header;
  std::string code;       // C++ that includes the header, and embeds the constants from NAME.bin.
  std::string constants;  // Weights and the kernels' parameters.
  size_t memory_bytes = 0;
};

absl::StatusOr<Source> PrintProgram(const SourceRequest& request);

// `text` with whatever C would not take in a name replaced.
std::string Identifier(std::string_view text);

}  // namespace scull::bundling
