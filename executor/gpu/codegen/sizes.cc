#include "scull/executor/gpu/codegen/sizes.h"

#include "scull/executor/gpu/codegen/scalars.h"

namespace scull::gpu {

int32_t Narrow(int64_t value) {
  constexpr int64_t kLargest = (int64_t{1} << 31) - (1 << 20);
  if (value < -kLargest || value > kLargest) throw Declined("it is too large for 32-bit indices");
  return static_cast<int32_t>(value);
}

int64_t Count(const Ints& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count = Narrow(count * Narrow(size));
  return count;
}

Ints DenseStrides(const Ints& dims, int64_t innermost) {
  Ints strides(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; innermost *= dims[axis]) strides[axis] = innermost;
  return strides;
}

Walk Merged(const Walk& walk) {
  const size_t operands = walk.strides.size();
  Walk merged{{}, std::vector<Ints>(operands)};
  for (size_t axis = 0; axis < walk.dims.size(); ++axis) {
    const int64_t size = walk.dims[axis];
    if (size == 1) continue;
    bool continues = !merged.dims.empty();
    for (size_t i = 0; continues && i < operands; ++i)
      continues = merged.strides[i].back() == walk.strides[i][axis] * size;
    if (!continues) merged.dims.push_back(1);
    merged.dims.back() *= size;
    for (size_t i = 0; i < operands; ++i) {
      merged.strides[i].resize(merged.dims.size());
      merged.strides[i].back() = walk.strides[i][axis];
    }
  }
  return merged;
}

}  // namespace scull::gpu
