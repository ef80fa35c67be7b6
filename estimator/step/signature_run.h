// A signature is a named set of a program's outputs. SignatureRuns holds, for each one, the pruned
// program and the fetches that compute it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/executor/executor.h"

namespace scull {

struct SignatureRun {
  // Pruned to this signature, so that its inputs are those that the outputs need.
  Program program;
  std::vector<std::string> outputs;
  std::vector<std::string> fetches;  // One for each output.
  std::vector<std::string> inputs;
  // The inputs that reach an int8 layer. Its rounding would turn a NaN into an ordinary number and
  // so into a plausible prediction, and Run therefore refuses one.
  std::vector<std::string> rounded_inputs;

  absl::StatusOr<TensorMap> Run(const Executor& executor, const TensorMap& batch,
                                const Scope& scope) const;
};

class SignatureRuns {
 public:
  static absl::StatusOr<SignatureRuns> Of(const Program& program);

  // An empty name is kDefaultSignature, or else the only one. Never null.
  absl::StatusOr<const SignatureRun*> Find(const std::string& name) const;
  bool Has(const std::string& name) const { return runs_.contains(name); }
  std::vector<std::string> Names() const;

 private:
  std::map<std::string, SignatureRun> runs_;
};

}  // namespace scull
