// Internal. From a layer's window options to an op's attributes.
#pragma once

#include "scull/operators/options.h"

namespace scull {

// Padding may be one size, one for each axis, or all the beginnings and then all the ends.
template <typename Options>
Attrs WindowAttrsFrom(const Options& options, const Sizes& stride, size_t rank) {
  Ints pads = options.padding.ForRank(rank);
  if (const Ints before = pads; before.size() == rank)
    pads.insert(pads.end(), before.begin(), before.end());
  return {{"stride", stride.ForRank(rank)},
          {"dilation", options.dilation.ForRank(rank)},
          {"pads", pads},
          {"pad_mode", options.pad_mode == "same" ? "same_upper" : options.pad_mode}};
}

// Fails the builder unless `x` is [batch, channels] and `rank` spatial axes.
inline bool IsImage(const Var& x, int rank) {
  if (x.rank() == rank + 2) return true;
  x.builder().Fail(Text("the input is ", x.type(), ", expected [batch, channels, ",
                        rank == 1 ? "length]" : "height, width]"));
  return false;
}

}  // namespace scull
