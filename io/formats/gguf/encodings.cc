#include "scull/io/formats/gguf/encodings.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace scull::gguf {
namespace {

constexpr int kBlockWeights = 32;

template <typename Stored>
void AppendFloats(std::span<const float> row, std::string& out) {
  const size_t start = out.size();
  out.resize(start + row.size() * sizeof(Stored));
  for (size_t i = 0; i < row.size(); ++i) {
    const Stored stored(row[i]);
    std::memcpy(&out[start + i * sizeof(Stored)], &stored, sizeof(Stored));
  }
}

// The first weight of the greatest magnitude, with its sign.
float Extreme(std::span<const float> block) {
  return *std::ranges::max_element(block, {}, [](float weight) { return std::abs(weight); });
}

// Appends a block's scale as float16, and returns what turns a weight into a number of such steps.
float AppendScale(float scale, std::string& out) {
  AppendFloats<Float16>({&scale, 1}, out);
  return std::isnormal(scale) ? 1 / scale : 0;
}

// A block is its scale, and then a signed byte for each weight: weight = scale * byte.
void AppendQ8Blocks(std::span<const float> row, std::string& out) {
  for (size_t start = 0; start < row.size(); start += kBlockWeights) {
    const std::span<const float> block = row.subspan(start, kBlockWeights);
    const float to_steps = AppendScale(std::abs(Extreme(block)) / 127, out);
    for (const float weight : block) out += static_cast<char>(std::lround(weight * to_steps));
  }
}

// A block is its scale, and then four bits for each weight: weight = scale * (bits - 8). The steps
// run from -8 to 7, so the scale takes the sign that puts the extreme weight at -8. Byte i has
// weight i in its low half and weight i + 16 in its high half.
void AppendQ4Blocks(std::span<const float> row, std::string& out) {
  constexpr int kHalf = kBlockWeights / 2;
  for (size_t start = 0; start < row.size(); start += kBlockWeights) {
    const std::span<const float> block = row.subspan(start, kBlockWeights);
    const float to_steps = AppendScale(Extreme(block) / -8, out);
    const auto bits = [&](int i) {
      return std::min(15, static_cast<int>(block[i] * to_steps + 8.5f));
    };
    for (int i = 0; i < kHalf; ++i) out += static_cast<char>(bits(i) | bits(i + kHalf) << 4);
  }
}

constexpr float kLargestFloat32 = std::numeric_limits<float>::max();
constexpr float kLargestBFloat16 = std::numeric_limits<BFloat16>::max();
constexpr float kLargestFloat16 = std::numeric_limits<Float16>::max();

// In the order of GgufType.
constexpr Encoding kEncodings[] = {
    {"float32", 0, 0, 1, 4, kLargestFloat32, AppendFloats<float>},
    {"bfloat16", 30, 32, 1, 2, kLargestBFloat16, AppendFloats<BFloat16>},
    {"float16", 1, 1, 1, 2, kLargestFloat16, AppendFloats<Float16>},
    {"q8_0", 8, 7, kBlockWeights, 2 + kBlockWeights, 127 * kLargestFloat16, AppendQ8Blocks},
    {"q4_0", 2, 2, kBlockWeights, 2 + kBlockWeights / 2, 8 * kLargestFloat16, AppendQ4Blocks},
};

}  // namespace

const Encoding& EncodingOf(GgufType type) { return kEncodings[static_cast<int>(type)]; }

}  // namespace scull::gguf
