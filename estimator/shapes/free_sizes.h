// FreeSizes reads, from a call's tensors, the sizes that a program leaves open.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/framework/program.h"

namespace scull {

class FreeSizes {
 public:
  explicit FreeSizes(const Program& program);

  const std::vector<VarDesc>& inputs() const { return inputs_; }
  // The symbols of the inputs' shapes, starting with that of the rows if there is one.
  const std::vector<std::string>& symbols() const { return symbols_; }
  // Whether one symbol is the first axis of every input.
  bool has_rows() const { return has_rows_; }
  // How many symbols are not that of the rows.
  size_t length_count() const { return symbols_.size() - (has_rows_ ? 1 : 0); }
  // Whether every size of every input is a constant or a lone symbol.
  bool are_plain() const { return are_plain_; }

  // The value of each symbol. Gives no value if an input is missing or has the wrong shape, if a
  // symbol is 0, or unless are_plain().
  std::optional<Ints> Of(const TensorMap& tensors) const;
  // The shape of each input, given the value of each symbol. Only if are_plain().
  Ints DimsOf(size_t input, const Ints& sizes) const;

 private:
  static constexpr int kFixed = -1;

  std::vector<VarDesc> inputs_;
  std::vector<std::string> symbols_;
  // For each axis of each input, the index of its symbol, or kFixed.
  std::vector<std::vector<int>> symbol_of_axis_;
  bool has_rows_ = false;
  bool are_plain_ = true;
};

}  // namespace scull
