// Works out, while a program is being built, the values that need no data.
//
// ONNX passes shapes as tensors: a Reshape's target is often computed by Shape, Gather and Concat
// nodes. Scull's ops take shapes as attributes, so the importer must know those elements when it
// builds the op. The rules build such arithmetic as ordinary ops, and KnownValues evaluates the ops
// behind a Var when it is asked. Ops on constants are run by an executor. Ops on symbolic sizes,
// such as "batch", are followed element by element as Dims.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "scull/executor/executor.h"
#include "scull/framework/ir/editor.h"
#include "scull/framework/op_def.h"

namespace scull {

struct KnownValue {
  // The elements as sizes; no value if one of them is not a whole number.
  std::optional<Shape> Sizes() const;
  bool is_constant() const { return symbolic.empty(); }

  // The elements. If any of them holds a symbol, they are all in `symbolic` instead, and only the
  // type and shape of `tensor` count.
  Tensor tensor;
  Shape symbolic;
  // The inputs whose sample values it was computed from. It holds only if a run feeds those values.
  std::set<std::string> assumed;
  // What each symbolic element is divided by, as in n * 0.5; empty if all are whole numbers.
  Ints denominators;
};

// Whether `size` is 0 or more whatever its symbols are. False may also mean that this is hard to
// tell.
bool IsNonNegative(const Dim& size);

class KnownValues {
 public:
  explicit KnownValues(const Builder& builder) : editor_(builder) {}

  // Gives a state or an input its value, before any op reads it.
  void Set(const Var& var, KnownValue value);

  // The value of `var`; null if it depends on data, or on sizes in a way that a Dim cannot express.
  absl::StatusOr<const KnownValue*> Find(const Var& var);
  // The elements of `var`, if they are the same in every run.
  std::optional<Tensor> IfConstant(const Var& var);

 private:
  using Result = absl::StatusOr<std::optional<KnownValue>>;
  using Operands = std::vector<const KnownValue*>;

  // Records the node's outputs in `values_`. Its inputs must be there already.
  absl::Status Evaluate(const Node& node);
  // Runs one op on constants.
  absl::StatusOr<std::vector<Tensor>> Run(const std::string& type, const Attrs& attrs,
                                          const std::vector<Tensor>& operands) const;
  // One output of an op that only moves elements, such as a slice, on symbolic operands.
  Result Moved(const std::string& type, const Attrs& attrs, const Operands& operands,
               size_t output) const;
  // The output of an element-wise op on symbolic operands.
  Result Computed(const Node& node, const Operands& operands) const;

  const Editor editor_;
  const Executor executor_{{.threads = 1, .plan_cache_size = 1}};
  std::vector<bool> needs_no_data_;                  // For each of the program's values so far.
  std::map<int, std::optional<KnownValue>> values_;  // No value: only a run can tell.
};

}  // namespace scull
