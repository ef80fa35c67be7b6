#include "scull/io/tensors/blocks.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "scull/framework/ir/editor.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/io/tensors/stored_array.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/quantization/weight_blocks.h"

namespace scull {
namespace {

using BlockValues = std::array<float, kBlockSize>;

constexpr int64_t kHalfBlock = kBlockSize / 2;
// A block with nothing larger is stored as zeros, since the inverse of its scale might overflow.
constexpr float kLeastPeak = 1e-30F;
// Beyond this, a scale that is a little larger than the peak might overflow.
constexpr float kGreatestPeak = 1e30F;

// Adds in an order that is fixed, and that the compiler can vectorise.
float Sum(BlockValues& terms) {
  for (int i = 0; i < 16; ++i) terms[i] += terms[i + 16];
  for (int i = 0; i < 8; ++i) terms[i] += terms[i + 8];
  for (int i = 0; i < 4; ++i) terms[i] += terms[i + 4];
  return (terms[0] + terms[2]) + (terms[1] + terms[3]);
}

// The element of the greatest magnitude, or a NaN if there is one. Magnitudes order as their bits.
float PeakOf(const BlockValues& values) {
  int32_t highest = 0, highest_positive = 0;
  for (const float value : values) {
    const auto bits = std::bit_cast<int32_t>(value);
    highest = std::max(highest, bits & INT32_MAX);
    highest_positive = std::max(highest_positive, bits);
  }
  const auto magnitude = std::bit_cast<float>(highest);
  return highest == highest_positive ? magnitude : -magnitude;
}

// Rounds a small number to a whole one: a float of this size has no bits left for a fraction.
float Rounded(float value) {
  constexpr float kShift = 3 << 22;
  return (value + kShift) - kShift;
}

// The peak gets the level -128, which has no positive twin, or one close to it. A scale has only 8
// significant bits, so the candidates are adjacent scales, each with the rounding that it gives.
BFloat16 Encode8(const BlockValues& values, float peak, uint8_t* codes) {
  constexpr int kCandidates = 6;
  const auto code_at = [&](int i, float inverse) {
    return std::clamp(static_cast<int>(Rounded(values[i] * inverse)) + kZeroCode, 0, UINT8_MAX);
  };
  const BFloat16 nearest(peak / -kZeroCode);
  BFloat16 best = nearest;
  float least_error = std::numeric_limits<float>::infinity();
  for (int step = 0; step < kCandidates; ++step) {
    const BFloat16 candidate = BFloat16::FromBits(nearest.bits + step);
    const float scale = candidate, inverse = 1 / scale;
    BlockValues errors;
    for (int i = 0; i < kBlockSize; ++i) {
      const float error = values[i] * inverse - static_cast<float>(code_at(i, inverse) - kZeroCode);
      errors[i] = error * error;
    }
    // It is measured in steps of the first candidate, so that no square overflows.
    const float ratio = scale / nearest, error = Sum(errors) * ratio * ratio;
    if (error < least_error) std::tie(least_error, best) = std::pair(error, candidate);
  }
  const float inverse = 1 / static_cast<float>(best);
  for (int i = 0; i < kBlockSize; ++i) codes[i] = static_cast<uint8_t>(code_at(i, inverse));
  return best;
}

// Finds the level that is nearest to a number from -2 to 2.
class LevelFinder {
 public:
  LevelFinder() {
    for (size_t code = 0; code + 1 < bounds_.size(); ++code)
      bounds_[code] = (kNormalFloatLevels[code] + kNormalFloatLevels[code + 1]) / 2;
    bounds_.back() = std::numeric_limits<float>::infinity();
    for (size_t cell = 0; cell < codes_.size(); ++cell) {
      const float start = static_cast<float>(cell) / kCellsPerUnit - kReach;
      codes_[cell] = std::ranges::lower_bound(bounds_, start) - bounds_.begin();
      levels_[cell] = kNormalFloatLevels[codes_[cell]];
    }
  }

  static int CellOf(float x) { return static_cast<int>((x + kReach) * kCellsPerUnit); }
  // Close to the bound between two levels, it may be the lower.
  float RoughLevel(int cell) const { return levels_[cell]; }
  int Code(float x) const {
    const int code = codes_[CellOf(std::clamp(x, -1.0F, 1.0F))];
    return code + (x > bounds_[code] ? 1 : 0);
  }

 private:
  static constexpr int kReach = 2, kCellsPerUnit = 512, kCells = 2 * kReach * kCellsPerUnit + 1;

  std::array<float, kNormalFloatLevels.size()> bounds_;  // The highest number of each level.
  std::array<uint8_t, kCells> codes_;                    // Of the number at which a cell starts.
  std::array<float, kCells> levels_;
};

// Each candidate puts the peak at or near one end of the levels, which are not symmetric. The scale
// that fits its choice of levels best follows by least squares.
BFloat16 Encode4(const BlockValues& values, float peak, uint8_t* codes) {
  static const LevelFinder finder;
  BlockValues shares;
  for (int i = 0; i < kBlockSize; ++i) shares[i] = values[i] / peak;
  float best = 1, most_explained = 0;
  for (const float peak_level : {1.0F, -1.0F, 0.86F, -0.86F, 1.14F, -1.14F}) {
    std::array<int, kBlockSize> cells;
    BlockValues levels, products;
    for (int i = 0; i < kBlockSize; ++i) cells[i] = LevelFinder::CellOf(shares[i] * peak_level);
    for (int i = 0; i < kBlockSize; ++i) levels[i] = finder.RoughLevel(cells[i]);
    for (int i = 0; i < kBlockSize; ++i) {
      products[i] = levels[i] * shares[i];
      levels[i] *= levels[i];
    }
    const float agreement = Sum(products), scale = agreement / Sum(levels);
    if (agreement * scale > most_explained)
      std::tie(most_explained, best) = std::pair(agreement * scale, scale);
  }
  const BFloat16 scale(best * peak);
  const float inverse = 1 / static_cast<float>(scale);
  for (int i = 0; i < kHalfBlock; ++i) {
    codes[i] = static_cast<uint8_t>(finder.Code(values[i] * inverse) |
                                    finder.Code(values[i + kHalfBlock] * inverse) << 4);
  }
  return scale;
}

template <typename T>
absl::Status EncodeBlocks(std::span<const T> values, int bits, uint8_t* codes, BFloat16* scales) {
  constexpr uint8_t kTwoZeroLevels = 0x77;
  const int64_t bytes = kBlockSize * bits / 8;
  for (size_t first = 0; first < values.size(); first += kBlockSize, codes += bytes, ++scales) {
    BlockValues block;
    for (int i = 0; i < kBlockSize; ++i) block[i] = static_cast<float>(values[first + i]);
    const float peak = PeakOf(block);
    if (std::isnan(peak) || std::abs(peak) > kGreatestPeak)
      return InvalidArgument("it holds ", peak, ", which blocks cannot");
    if (std::abs(peak) < kLeastPeak) {
      std::fill_n(codes, bytes, bits == 8 ? kZeroCode : kTwoZeroLevels);
      *scales = BFloat16(0);
    } else {
      *scales = bits == 8 ? Encode8(block, peak, codes) : Encode4(block, peak, codes);
    }
  }
  return {};
}

Tensor Held(const Tensor& part, const WeightSource* source, int bits, WeightStore& store) {
  if (source == nullptr) return store.Hold(part);
  WeightSource derived = *source;
  derived.block_bits = bits;
  derived.blocks_checksum = Checksum(BytesOf(part));
  return store.Hold(part, std::move(derived));
}

}  // namespace

absl::StatusOr<Blocks> Blocks::From(const Tensor& codes, const Tensor& scales) {
  if (codes.dtype() == DType::kUInt8 && scales.dtype() == DType::kBFloat16 && scales.rank() == 2) {
    for (const int bits : {8, 4}) {
      if (codes.dims() == Ints{scales.dims()[0], scales.dims()[1] * kBlockSize * bits / 8})
        return Blocks{bits, codes, scales};
    }
  }
  return InvalidArgument("the codes ", codes, " and the scales ", scales,
                         " are no matrix's blocks");
}

Ints Blocks::dims() const { return {scales.dims()[0], scales.dims()[1] * kBlockSize}; }

absl::Status CheckWeightBits(int bits) {
  if (bits == 0 || bits == 8 || bits == 4) return {};
  return InvalidArgument("weight_bits is ", bits, ", expected 8 or 4");
}

bool FitsBlocks(const Tensor& matrix) {
  return (matrix.dtype() == DType::kFloat32 || IsHalf(matrix.dtype())) && matrix.rank() == 2 &&
         matrix.size() > 0 && matrix.dims()[1] % kBlockSize == 0;
}

absl::StatusOr<Blocks> ToBlocks(const Tensor& matrix, int bits, WeightStore& store,
                                const WeightSource* source) {
  if (!FitsBlocks(matrix) || (bits != 8 && bits != 4))
    return InvalidArgument(matrix, " cannot be held in blocks of ", bits, " bits");
  const int64_t rows = matrix.dims()[0], columns = matrix.dims()[1];
  const int64_t row_bytes = columns * bits / 8, row_blocks = columns / kBlockSize;
  SCULL_ASSIGN_OR_RETURN(Tensor codes, Tensor::Allocate(DType::kUInt8, {rows, row_bytes}));
  SCULL_ASSIGN_OR_RETURN(Tensor scales, Tensor::Allocate(DType::kBFloat16, {rows, row_blocks}));
  constexpr int64_t kPieceElements = 1 << 20;
  const int64_t piece_rows = std::max<int64_t>(1, kPieceElements / columns);
  for (int64_t row = 0; row < rows; row += piece_rows) {
    SCULL_ASSIGN_OR_RETURN(const Tensor piece, matrix.Rows(row, std::min(rows, row + piece_rows)));
    uint8_t* const piece_codes = &codes.mutable_data<uint8_t>()[row * row_bytes];
    BFloat16* const piece_scales = &scales.mutable_data<BFloat16>()[row * row_blocks];
    // Only the span of the piece's own type has any elements.
    SCULL_RETURN_IF_ERROR(EncodeBlocks(piece.data<float>(), bits, piece_codes, piece_scales));
    SCULL_RETURN_IF_ERROR(EncodeBlocks(piece.data<BFloat16>(), bits, piece_codes, piece_scales));
    SCULL_RETURN_IF_ERROR(EncodeBlocks(piece.data<Float16>(), bits, piece_codes, piece_scales));
    piece.Evict();
  }
  matrix.Evict();  // Reading a page also brings in its neighbours.
  return Blocks{bits, Held(codes, source, bits, store), Held(scales, source, bits, store)};
}

absl::StatusOr<Tensor> Expanded(const Blocks& blocks) {
  SCULL_ASSIGN_OR_RETURN(Tensor matrix, Tensor::Allocate(DType::kFloat32, blocks.dims()));
  float* values = matrix.mutable_data<float>().data();
  const uint8_t* codes = blocks.codes.data<uint8_t>().data();
  for (const float scale : blocks.scales.data<BFloat16>()) {
    if (blocks.bits == 8) {
      for (int i = 0; i < kBlockSize; ++i)
        values[i] = static_cast<float>(codes[i] - kZeroCode) * scale;
    } else {
      for (int i = 0; i < kHalfBlock; ++i) {
        values[i] = kNormalFloatLevels[codes[i] & 15] * scale;
        values[i + kHalfBlock] = kNormalFloatLevels[codes[i] >> 4] * scale;
      }
    }
    values += kBlockSize;
    codes += kBlockSize * blocks.bits / 8;
  }
  blocks.codes.Evict();
  blocks.scales.Evict();
  return matrix;
}

Var DeclareBlocks(Builder builder, const std::string& name, const Blocks& blocks) {
  const auto declare = [&](const char* ending, const Tensor& part) {
    Editor(builder).FreezeNext(name + ending, /*is_statistic=*/false);
    return builder.State(name + ending, part.dims(), TensorInit(part), part.dtype());
  };
  const Var codes = declare(kCodesEnding, blocks.codes);
  return ExpandBlocks(codes, declare(kScalesEnding, blocks.scales), blocks.bits);
}

}  // namespace scull
