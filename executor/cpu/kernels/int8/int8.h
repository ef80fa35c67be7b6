// These kernels work on 8-bit integers. Their sums are exact, so only the last scaling rounds.
//
// Int8Conv cuts the images into bands that stay in the cache, copies each band with its padding if
// need be, and runs the tiles of int8_tiles.h on it, one panel of output channels at a time.
// Int8Pack lays out its filter beforehand.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"
#include "scull/executor/cpu/kernels/windows/pool.h"

namespace scull::cpu {

// What a tensor's elements stand for: (element - zero) * scale. Float32 has scale 1 and zero 0.
struct Levels {
  DType dtype = DType::kFloat32;  // Or uint8, or int8.
  int32_t zero = 0;
  float scale = 1;
};

// A convolution of bytes by an int8 filter, which has a scale for each output channel and no zero
// point; a product is a 1x1 convolution. The result gets a bias and any addend, and is kept within
// [low, high]. It and the addend are dense NHWC.
struct Int8ConvSpec {
  int64_t batch, in_channels, out_channels, groups;
  WindowAxis height, width;
  int64_t image_stride, channel_stride, row_stride, column_stride;  // Of x.
  Levels x, addend, y;
  float low, high;
};

// Lays out a dense int8 filter, as in ConvSpec, for that convolution.
struct Int8PackSpec {
  int64_t in_channels, out_channels, groups, height, width;
  int64_t adjacent_taps;  // Nonzero if each row of a window is one run of the image's bytes.
  // How many adjacent output pixels are computed as one, and the columns of input from each to the
  // next; see int8_filter.h. The stride is 0 for a single pixel.
  int64_t joined_pixels, joined_stride;
};

// Max pooling of uint8 or int8.
struct Int8PoolSpec {
  PoolSpec pool;
  DType dtype;
};

// False if the spec is empty, or if a sum could leave int32.
bool Int8ConvSupports(const Int8ConvSpec& spec);
size_t Int8ConvScratchBytes(const Int8ConvSpec& spec, int workers);
// `filter_scales` and `bias` have one value for each output channel. `addend` may be null.
void Int8Conv(const Int8ConvSpec& spec, const uint8_t* x, const int8_t* packed_filter,
              const float* filter_scales, const float* bias, const void* addend, void* y,
              const Workspace& work);
SCULL_KERNEL_ENTRY(Int8Conv)

// How Int8Conv wants its filter.
Int8PackSpec Int8Packing(const Int8ConvSpec& spec);
int64_t PackedBytes(const Int8PackSpec& spec);
void Int8Pack(const Int8PackSpec& spec, const int8_t* filter, int8_t* packed,
              const Workspace& work);
SCULL_KERNEL_ENTRY(Int8Pack)

// A window with no tap inside the input gives the lowest value.
void Int8MaxPool(const Int8PoolSpec& spec, const uint8_t* x, uint8_t* y, const Workspace& work);
SCULL_KERNEL_ENTRY(Int8MaxPool)

}  // namespace scull::cpu
