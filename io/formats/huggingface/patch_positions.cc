#include "scull/io/formats/huggingface/patch_positions.h"

#include <algorithm>
#include <cmath>

#include "scull/executor/executor.h"

namespace scull {
namespace {

// PyTorch's bicubic weight of a value at this distance.
double BicubicWeight(double distance) {
  constexpr double kSlope = -0.75;
  if (distance <= 1) return ((kSlope + 2) * distance - (kSlope + 3)) * distance * distance + 1;
  return kSlope * (((distance - 5) * distance + 8) * distance - 4);
}

// The matrix [to, from] that resamples an axis as PyTorch's bicubic interpolation does.
Var CubicMatrix(Builder builder, int64_t from, int64_t to) {
  constexpr int64_t kLargest = 1 << 12;
  if (std::max(from, to) > kLargest)
    return builder.Fail(Text("an image may have up to ", kLargest, " patches on a side"));
  std::vector<float> matrix(to * from);
  const double step = static_cast<double>(from) / static_cast<double>(to);
  for (int64_t row = 0; row < to; ++row) {
    const double place = (static_cast<double>(row) + 0.5) * step - 0.5;
    const auto before = static_cast<int64_t>(std::floor(place));
    for (int64_t tap = before - 1; tap <= before + 2; ++tap) {
      matrix[row * from + std::clamp<int64_t>(tap, 0, from - 1)] +=
          static_cast<float>(BicubicWeight(std::abs(place - static_cast<double>(tap))));
    }
  }
  return builder.Constant(*Tensor::FromValues({to, from}, matrix));
}

}  // namespace

Var ResampledPositions(const Var& table, PatchGrid from, PatchGrid to) {
  if (!table.ok()) return table;
  const Dim width = table.dim(2);
  Var grid = Reshape(Slice(table, 1, 1, from.down * from.across), {from.down, from.across * width});
  grid = Matmul(CubicMatrix(table.builder(), from.down, to.down), grid);
  grid = Reshape(grid, {to.down, from.across, width});
  grid = Matmul(CubicMatrix(table.builder(), from.across, to.across), grid);
  return Concat({Slice(table, 1, 0, 1), Reshape(grid, {1, to.down * to.across, width})});
}

absl::StatusOr<Tensor> ResampledPositions(const Tensor& table, PatchGrid from, PatchGrid to) {
  if (table.rank() != 3) return InvalidArgument("its table of positions does not have three axes");
  Builder builder(StandardOps());
  const Var resampled = ResampledPositions(builder.Constant(table), from, to);
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  Scope state;
  SCULL_ASSIGN_OR_RETURN(
      const std::vector<Tensor> fetched,
      Executor({.threads = 1}).Run(programs.main, {}, {resampled.name()}, state));
  return fetched[0];
}

}  // namespace scull
