// Checks the inputs and the window options of convolution and pooling layers, and turns those
// options into the attributes of their ops.
#pragma once

#include <algorithm>

#include "scull/operators/options.h"

namespace scull {

// Padding may be one size, one for each axis, or all the beginnings and then all the ends.
template <typename Options>
Attrs WindowAttrsFrom(const Options& options, const Sizes& stride, size_t rank) {
  Ints pads = options.padding.ForRank(rank);
  if (const Ints before = pads; before.size() == rank)
    pads.insert(pads.end(), before.begin(), before.end());
  Attrs attrs = {{"stride", stride.ForRank(rank)},
                 {"dilation", options.dilation.ForRank(rank)},
                 {"pads", pads}};
  if constexpr (requires { options.pad_mode; }) {
    attrs.Set("pad_mode", options.pad_mode == "same" ? "same_upper" : options.pad_mode);
  }
  return attrs;
}

// Fails the builder unless `x` is [batch, channels] and `rank` spatial axes.
inline bool IsImage(const Var& x, int rank) {
  if (x.rank() == rank + 2) return true;
  x.builder().Fail(Text("the input is ", x.type(), ", expected [batch, channels, ",
                        rank == 1 ? "length]" : "height, width]"));
  return false;
}

// As IsImage, with any number of spatial axes from one.
inline bool HasSpatialAxes(const Var& x) {
  if (x.rank() > 2) return true;
  x.builder().Fail(Text("the input is ", x.type(), ", expected [batch, channels, spatial...]"));
  return false;
}

// Fails the builder unless the option gives each of `rank` axes a size of `least` or more.
inline bool CheckSizes(const Builder& builder, const char* option, const Sizes& given, int rank,
                       int64_t least = 1) {
  const Ints sizes = given.ForRank(rank);
  return CheckOption(builder, std::ssize(sizes) == rank && std::ranges::min(sizes) >= least, option,
                     given.values(), Text("one size or ", rank, ", each ", least, " or more"));
}

}  // namespace scull
