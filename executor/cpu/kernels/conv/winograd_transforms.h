// These are the transforms of Winograd's F(4x4, 3x3), on vectors of channels.
//
// A 6x6 patch of an image and a 3x3 filter each become 36 planes; the planes' products, summed over
// the input channels, become a 4x4 tile of the result (Lavin and Gray, "Fast algorithms for
// convolutional neural networks"). The filter's gradient uses the transposed transforms.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/fused_operands.h"
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/gemm/tiles.h"

namespace scull::cpu::dense {

inline constexpr int64_t kTile = 4, kPatch = 6, kPlanes = kPatch * kPatch;

// Channel c of plane p is data[p * plane + c / kStrip * strip + c % kStrip]. The last strip is
// written whole, with zeros after the last channel.
struct Planes {
  // How a transform writes each of its results.
  enum class Writing : uint8_t {
    kFloat,
    kHalf,  // As a bfloat16, so that adjacent channels make a pair. Strips must be adjacent.
    kSecondOfPair,  // The float that is there becomes the first of a pair, and this the second.
  };

  float* data;
  int64_t plane, strip = kStrip;
  Writing writing = Writing::kFloat;
};

// A square of an image's pixels, of which only these rows and columns lie inside the image. The
// pixel at row i and column j starts at element corner + i * row + j * pixel.
struct Square {
  int64_t corner, row, pixel, channels;
  Range rows, columns;
};

// The normalization's activation is none, or a ReLU.
void TransformPatch(Reals image, const Square& patch, const Normalization& normalization,
                    const Planes& to);
// `bias` may be null.
void RestoreTile(const Planes& from, const float* bias, const Square& tile, MutableReals image);

void TransformGradientTile(Reals image, const Square& tile, const Planes& to);

// These take `count` filters as [filter, tap, kStrip], whose strips of planes lie kStrip apart.
// `flipped` turns each filter by half a turn. With `pairs`, the count is even, and each two filters
// share a strip.
void TransformFilters(const float* taps, int64_t count, bool flipped, bool pairs, const Planes& to);
void RestoreFilterGradients(const Planes& from, int64_t count, float* taps);

}  // namespace scull::cpu::dense
