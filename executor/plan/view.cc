#include "scull/executor/plan/view.h"

#include <algorithm>
#include <numeric>

#include "glog/logging.h"

namespace scull {

AxisOrder RowMajor(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder ChannelsLast(size_t rank) {
  AxisOrder order = RowMajor(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

View View::Dense(int buffer, const Ints& dims, const AxisOrder& order) {
  View view{buffer, 0, dims, Ints(dims.size())};
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.strides[*axis] = stride;
    stride *= dims[*axis];
  }
  return view;
}

bool View::IsDense(const AxisOrder& order) const {
  const View dense = Dense(buffer, dims, order);
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] > 1 && strides[i] != dense.strides[i]) return size() == 0;
  }
  return true;
}

bool View::IsBroadcast() const {
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] > 1 && strides[i] == 0) return true;
  }
  return false;
}

AxisOrder View::NaturalOrder() const {
  // An axis that does not move through memory keeps its logical place.
  const auto moves = [&](int64_t axis) { return dims[axis] > 1 && strides[axis] != 0; };
  AxisOrder order = RowMajor(dims.size());
  AxisOrder moving;
  std::ranges::copy_if(order, std::back_inserter(moving), moves);
  std::ranges::sort(moving, {},
                    [&](int64_t axis) { return std::pair(-std::abs(strides[axis]), axis); });
  auto next = moving.begin();
  for (int64_t& axis : order) {
    if (moves(axis)) axis = *next++;
  }
  return order;
}

View View::Transposed(const AxisOrder& order) const {
  View view{buffer, offset};
  for (const int64_t axis : order) {
    view.dims.push_back(dims[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

View View::BroadcastTo(const Ints& shape) const {
  View view{buffer, offset, shape, Ints(shape.size())};
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != 1) view.strides[shape.size() - dims.size() + i] = strides[i];
  }
  return view;
}

std::optional<View> View::Reshaped(const Ints& shape) const {
  View view{buffer, offset, shape, Ints(shape.size())};
  if (size() == 0) return view;
  // Each new axis must split one run of memory, innermost first.
  Views runs = {*this};
  Coalesce(dims, runs);
  View& rest = runs[0];
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    if (rest.dims.back() % shape[i] != 0) return std::nullopt;
    view.strides[i] = rest.strides.back();
    rest.strides.back() *= shape[i];
    rest.dims.back() /= shape[i];
    if (rest.dims.back() == 1) {
      rest.dims.pop_back();
      rest.strides.pop_back();
    }
  }
  return view;
}

Ints Coalesce(const Ints& dims, Views& views) {
  Ints merged;  // The views' strides are compacted in place, to one for each of these.
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == 1) continue;
    const auto continues = [&](const View& view) {
      return view.strides[merged.size() - 1] == view.strides[i] * dims[i];
    };
    if (merged.empty() || !std::ranges::all_of(views, continues)) merged.push_back(1);
    merged.back() *= dims[i];
    for (View& view : views) view.strides[merged.size() - 1] = view.strides[i];
  }
  for (View& view : views) {
    view.dims = merged;
    view.strides.resize(merged.size());
  }
  return merged;
}

Extent ToExtent(const Ints& dims) {
  CHECK_LE(std::ssize(dims), kMaxRank);
  Extent extent{static_cast<int32_t>(dims.size())};
  std::ranges::copy(dims, extent.dims);
  return extent;
}

Strides ToStrides(const Ints& strides) {
  CHECK_LE(std::ssize(strides), kMaxRank);
  Strides result{};
  std::ranges::copy(strides, result.of);
  return result;
}

}  // namespace scull
