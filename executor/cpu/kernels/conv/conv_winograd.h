// 3x3 convolutions of stride 1, and their gradients, with a quarter of the
// multiplications.
#pragma once

#include <optional>

#include "scull/executor/cpu/kernels/channels/channels.h"
#include "scull/executor/cpu/kernels/conv/conv_bands.h"
#include "scull/executor/cpu/kernels/conv/winograd_transforms.h"

namespace scull::cpu::dense {

// Whether it applies, and its transforms cost less than it saves.
bool SuitsWinograd(const ConvShape& shape);

// The spec's layout must be kWinograd.
void PackWinograd(const PackSpec& spec, const float* filter, float* to, const Parallel& parallel);

// The tiles of an output, counted along its rows and through all images.
class TileGrid {
 public:
  explicit TileGrid(const ConvShape& shape);

  int64_t count() const { return count_; }
  // Of some channels of the input, and of the output.
  Square Patch(int64_t tile, Range channels) const;
  Square Tile(int64_t tile, Range channels) const;

  // Calls `visit(pixels)` for each run of adjacent output pixels that the tiles cover.
  template <typename F>
  void ForRuns(Range tiles, const F& visit) const;

 private:
  ConvShape shape_;
  int64_t across_, down_, count_;
};

// Forward, or the input's gradient, which is a convolution of dy with the filter turned around.
class WinogradConv {
 public:
  WinogradConv(const ConvShape& shape, Direction direction, int workers);

  std::optional<PackSpec> Packing() const { return packing_; }
  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }
  void Run(const FusedOperands& operands, const Workspace& work) const;

 private:
  void RunBlock(int64_t block, Range outputs, const FusedOperands& operands, const float* packed,
                const Epilogue& epilogue, const Workspace& work, int worker) const;

  bool flipped_;
  ConvShape shape_;
  TileGrid grid_;
  PackSpec packing_;
  int64_t tile_blocks_, output_blocks_ = 1, panel_;
  // With one block of tiles each filter is used once, so it is transformed then, in cache.
  bool packs_late_;
  int64_t input_stride_, input_plane_, output_plane_;
  ScratchLayout layout_;
  Slot<float> filter_, inputs_, outputs_;
  MomentParts moments_;
};

// Sums the tiles in a number of parts that depends on the shape alone, then adds up the parts.
class WinogradFilterGrad {
 public:
  explicit WinogradFilterGrad(const ConvShape& shape);

  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }
  void Run(const FusedOperands& operands, const Workspace& work) const;

 private:
  void RunBlock(Range tiles, Range outputs, Range inputs, const FusedOperands& operands,
                float* dfilter, const Workspace& work, int worker) const;

  ConvShape shape_;
  TileGrid grid_;
  int64_t output_blocks_, input_blocks_, parts_, plane_, sum_plane_;
  ScratchLayout layout_;
  Slot<float> inputs_, gradients_, sums_, partial_filters_;
};

}  // namespace scull::cpu::dense
