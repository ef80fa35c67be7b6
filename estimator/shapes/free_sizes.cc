#include "scull/estimator/shapes/free_sizes.h"

#include <algorithm>

namespace scull {

FreeSizes::FreeSizes(const Program& program) : inputs_(program.VarsOfKind(VarKind::kInput)) {
  for (const VarDesc& input : inputs_) {
    std::vector<int>& indices = symbol_of_axis_.emplace_back();
    for (const Dim& size : input.type.shape) {
      const std::string symbol = size.symbol();
      if (symbol.empty()) {
        are_plain_ &= size.is_constant();
        indices.push_back(kFixed);
        continue;
      }
      if (std::ranges::count(symbols_, symbol) == 0) symbols_.push_back(symbol);
      indices.push_back(static_cast<int>(std::ranges::find(symbols_, symbol) - symbols_.begin()));
    }
  }
  has_rows_ = !inputs_.empty() && std::ranges::all_of(symbol_of_axis_, [](const auto& indices) {
    return !indices.empty() && indices[0] == 0;
  });
}

std::optional<Ints> FreeSizes::Of(const TensorMap& tensors) const {
  if (!are_plain_) return std::nullopt;
  Ints sizes(symbols_.size());
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const Shape& shape = inputs_[input].type.shape;
    const auto found = tensors.find(inputs_[input].name);
    if (found == tensors.end() || found->second.dims().size() != shape.size()) return std::nullopt;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t size = found->second.dims()[axis];
      const int symbol = symbol_of_axis_[input][axis];
      if (symbol != kFixed && sizes[symbol] == 0) sizes[symbol] = size;
      const int64_t expected = symbol == kFixed ? shape[axis].value() : sizes[symbol];
      if (size != expected || (symbol != kFixed && size == 0)) return std::nullopt;
    }
  }
  return sizes;
}

Ints FreeSizes::DimsOf(size_t input, const Ints& sizes) const {
  const Shape& shape = inputs_[input].type.shape;
  Ints dims(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int symbol = symbol_of_axis_[input][axis];
    dims[axis] = symbol == kFixed ? shape[axis].value() : sizes[symbol];
  }
  return dims;
}

}  // namespace scull
