// A View describes a tensor as sizes and strides over a buffer. Transposing, slicing, broadcasting
// and most reshaping only make another View, so they cost nothing when the plan runs, and a kernel
// can leave its result in whatever layout suits it.
#pragma once

#include <optional>
#include <vector>

#include "scull/executor/cpu/kernels/support/specs.h"
#include "scull/framework/tensor.h"

namespace scull {

// Logical axes from the outermost in memory to the innermost.
using AxisOrder = Ints;

// 0, 1, 2 and so on.
AxisOrder RowMajor(size_t rank);
// NHWC for a logical NCHW.
AxisOrder ChannelsLast(size_t rank);

struct View {
  // In place of a buffer: each element is the int64 that would have been its offset.
  static constexpr int kIndex = -1;

  int buffer = kIndex;  // An index into Flow::buffers.
  int64_t offset = 0;   // In elements, as are the strides.
  Ints dims;
  Ints strides;

  // The whole of a buffer that holds `dims` in `order`.
  static View Dense(int buffer, const Ints& dims, const AxisOrder& order);

  int64_t size() const { return ElementCount(dims); }
  // Whether the elements lie one after another when the axes are walked in `order`.
  bool IsDense(const AxisOrder& order) const;
  bool IsRowMajor() const { return IsDense(RowMajor(dims.size())); }
  // Whether some element appears more than once.
  bool IsBroadcast() const;
  // The order that walks memory most nearly in sequence.
  AxisOrder NaturalOrder() const;

  View Transposed(const AxisOrder& order) const;
  // The stride of each axis that is new, or that had size 1, is 0.
  View BroadcastTo(const Ints& shape) const;
  // Empty if no strides can express the new shape.
  std::optional<View> Reshaped(const Ints& shape) const;

  friend bool operator==(const View&, const View&) = default;
};

using Views = std::vector<View>;

// Rewrites views of one shape with as few axes as they all allow, and returns that shape.
Ints Coalesce(const Ints& dims, Views& views);

// These convert to the fixed-size arrays of a spec, so there may be at most kMaxRank axes.
Extent ToExtent(const Ints& dims);
Strides ToStrides(const Ints& strides);

}  // namespace scull
