// Works out, while a program is built, the values that need no data: constants, sizes,
// and arithmetic on them.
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
  // The elements as sizes; empty if one is not a whole number.
  std::optional<Shape> Sizes() const;
  bool is_constant() const { return symbolic.empty(); }

  // If some element holds a symbol, only the type and shape count.
  Tensor tensor;
  Shape symbolic;
  // The assumed inputs that it follows from.
  std::set<std::string> assumed;
  // What each symbolic element is divided by, as in n * 0.5; empty if all are whole numbers.
  Ints denominators;
};

// Whether it is 0 or more for all sizes; false may also mean that this is hard to tell.
bool IsNonNegative(const Dim& size);

class KnownValues {
 public:
  explicit KnownValues(const Builder& builder) : editor_(builder) {}

  // Gives a state or an input its value, before any op reads it.
  void Set(const Var& var, KnownValue value);

  // Null if it depends on data, or on sizes in a way that a Dim cannot express.
  absl::StatusOr<const KnownValue*> Find(const Var& var);

 private:
  using Result = absl::StatusOr<std::optional<KnownValue>>;
  using Operands = std::vector<const KnownValue*>;

  absl::Status Evaluate(const Node& node);
  absl::StatusOr<std::vector<Tensor>> Run(const std::string& type, const Attrs& attrs,
                                          const std::vector<Tensor>& operands) const;
  Result Moved(const std::string& type, const Attrs& attrs, const Operands& operands,
               size_t output) const;
  Result Computed(const Node& node, const Operands& operands) const;

  const Editor editor_;
  const Executor executor_{{.threads = 1, .plan_cache_size = 1}};
  std::vector<bool> needs_no_data_;  // For each of the program's values so far.
  std::map<int, std::optional<KnownValue>> values_;
};

}  // namespace scull
