#include "scull/tools/conform/op_record.h"

#include <algorithm>
#include <bit>

namespace scull {

void ForEachIndex(const Ints& dims, const std::function<void(const Ints&)>& visit) {
  int64_t count = 1;
  for (const int64_t size : dims) count *= size;
  for (Ints index(dims.size()); count-- > 0;) {
    visit(index);
    for (size_t axis = dims.size(); axis-- > 0 && ++index[axis] == dims[axis];) index[axis] = 0;
  }
}

Array::Array(DType type, const Ints& sizes, double fill)
    : dtype(type), dims(sizes), values(ElementCount(sizes), fill) {}

Array::Array(DType type, const Ints& sizes, const std::function<double(const Ints&)>& element)
    : dtype(type), dims(sizes) {
  ForEachIndex(dims, [&](const Ints& index) { values.push_back(element(index)); });
}

size_t Array::Offset(const Ints& index) const {
  const int64_t* at = index.data() + (index.size() - dims.size());
  size_t offset = 0;
  for (const int64_t size : dims) {
    offset = offset * size + (size == 1 ? 0 : *at);
    ++at;
  }
  return offset;
}

Ints CommonDims(const Arrays& arrays) {
  Ints dims;
  for (const Array& array : arrays) {
    while (dims.size() < array.dims.size()) dims.insert(dims.begin(), 1);
    for (int64_t i = 1; i <= std::ssize(array.dims); ++i) {
      if (array.dims.end()[-i] != 1) dims.end()[-i] = array.dims.end()[-i];
    }
  }
  return dims;
}

uint64_t ReferenceHash(double key, double counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto word = [](double value, int which) {
    return static_cast<uint32_t>(static_cast<int64_t>(value) >> (32 * which));
  };
  const uint32_t keys[] = {word(key, 0), word(key, 1), 0x1BD11BDA ^ word(key, 0) ^ word(key, 1)};
  uint32_t low = word(counter, 0) + keys[0], high = word(counter, 1) + keys[1];
  for (uint32_t round = 1; round <= 20; ++round) {
    low += high;
    high = std::rotl(high, kRotations[(round - 1) % 8]) ^ low;
    if (round % 4 != 0) continue;
    low += keys[round / 4 % 3];
    high += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return uint64_t{high} << 32 | low;
}

double ReferenceUniform(double key, double counter) {
  return (static_cast<uint32_t>(ReferenceHash(key, counter)) >> 8) * 0x1p-24;
}

std::vector<OpRecord> OpRecords() {
  std::vector<OpRecord> records;
  for (const auto family : {AttentionRecords, ElementWiseRecords, NormalizationRecords,
                            QuantizationRecords, RandomRecords, RecurrentRecords, ReductionRecords,
                            SoftmaxRecords, StructureRecords, ViewRecords, WindowRecords}) {
    std::ranges::move(family(), std::back_inserter(records));
  }
  std::ranges::sort(records, {}, &OpRecord::type);
  return records;
}

}  // namespace scull
