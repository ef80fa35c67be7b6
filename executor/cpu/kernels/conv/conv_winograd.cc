// These algorithms compute 3x3 convolutions of stride 1, and their gradients, with a quarter of the
// multiplications.
//
// The output is cut into 4x4 tiles. A worker transforms the input under a block of tiles into 36
// planes (see winograd_transforms.h), multiplies each plane by the same plane of the filter as an
// ordinary product over the channels, and transforms the results back.
#include <algorithm>

#include "scull/executor/cpu/kernels/channels/epilogue.h"
#include "scull/executor/cpu/kernels/conv/conv_algorithms.h"
#include "scull/executor/cpu/kernels/conv/winograd_transforms.h"
#include "scull/executor/cpu/kernels/gemm/packing.h"

namespace scull::cpu::dense {
namespace {

constexpr int64_t kTaps = 9;
// The filters that are turned into planes at a time.
constexpr int64_t kFilterRun = 32;
// The work of writing one float of a transformed filter.
constexpr int64_t kFilterWork = 16;
// A block has few tiles, to keep their planes in cache. It has more if the filter has more pairs of
// channels than kSmallFilter, since each block must read it all.
constexpr int64_t kBlockTiles = 48, kLongBlockTiles = 72, kSmallFilter = int64_t{128} * 128;
// The filter's gradient has blocks of kBlockChannels on each side, and adds kPassTiles to its sums
// in one pass, or twice as many as pairs. It sums in parts of at least kPartTiles.
constexpr int64_t kBlockChannels = 128, kPassTiles = 64;
constexpr int64_t kPartTiles = 3 * kPassTiles;

// A packed filter is [strip, plane, word of the depth, kStrip].
int64_t FilterPlane(int64_t depth, bool pairs) { return OddLines(WordsFor(depth, pairs) * kStrip); }

void PackFilterStrip(const PackSpec& spec, const float* filter, int64_t column, bool flipped,
                     float* to) {
  const int64_t width = std::min(kStrip, spec.columns - column);
  alignas(64) float taps[kFilterRun * kTaps * kStrip];
  if (width < kStrip) std::fill(std::begin(taps), std::end(taps), 0.0F);
  for (int64_t first = 0; first < spec.depth; first += kFilterRun) {
    const int64_t count = std::min(kFilterRun, spec.depth - first);
    const Matrix from{filter + column * spec.column_stride + first * spec.depth_stride, 1,
                      spec.column_stride};
    if (spec.depth_stride == kTaps) CopyMatrix(from, count * kTaps, width, taps, kStrip);
    for (int64_t i = 0; spec.depth_stride != kTaps && i < count; ++i) {
      if (first + i + 4 < spec.depth)
        Prefetch(from.data + (i + 4) * spec.depth_stride, width * kTaps);
      CopyMatrix(from.From(i * spec.depth_stride, 0), kTaps, width, taps + i * kTaps * kStrip,
                 kStrip);
    }
    const bool pairs = spec.mixed.pairs, lacks_partner = pairs && count % 2 == 1;
    if (lacks_partner) std::fill_n(taps + count * kTaps * kStrip, kTaps * kStrip, 0.0F);
    TransformFilters(taps, count + (lacks_partner ? 1 : 0), flipped, pairs,
                     {to + WordsFor(first, pairs) * kStrip, FilterPlane(spec.depth, pairs)});
  }
}

void PackFilter(const PackSpec& spec, const float* filter, bool flipped, float* to,
                const Parallel& parallel) {
  ForItems(parallel, DivideUp(spec.columns, kStrip), spec.floats * kFilterWork,
           [&](int64_t strip, int) {
             PackFilterStrip(spec, filter, strip * kStrip, flipped,
                             to + strip * kPlanes * FilterPlane(spec.depth, spec.mixed.pairs));
           });
}

// The convolution that gives the input's gradient.
ConvShape Reversed(const ConvShape& shape) {
  ConvSpec spec = shape;
  std::swap(spec.in_channels, spec.out_channels);
  for (WindowAxis* axis : {&spec.height, &spec.width}) {
    std::swap(axis->input, axis->output);
    axis->pad_before = 2 - axis->pad_before;
  }
  return ConvShape(spec, shape.direction, shape.workers);
}

// The tiles of an output, counted along its rows and through all images.
class TileGrid {
 public:
  explicit TileGrid(const ConvShape& shape)
      : shape_(shape),
        across_(DivideUp(shape.width.output, kTile)),
        down_(DivideUp(shape.height.output, kTile)),
        count_(shape.batch * across_ * down_) {}

  int64_t count() const { return count_; }
  // Some channels of the input under a tile.
  Square Patch(int64_t tile, Range channels) const {
    const WindowAxis &height = shape_.height, &width = shape_.width;
    const int64_t top = tile / across_ % down_ * kTile - height.pad_before,
                  left = tile % across_ * kTile - width.pad_before;
    const int64_t pixel = shape_.in_channels, image = tile / across_ / down_;
    return {((image * height.input + top) * width.input + left) * pixel + channels.begin,
            width.input * pixel,
            pixel,
            channels.size(),
            Inside(top, 1, kPatch, height.input),
            Inside(left, 1, kPatch, width.input)};
  }

  // Some channels of a tile of the output.
  Square Tile(int64_t tile, Range channels) const {
    const int64_t height = shape_.height.output, width = shape_.width.output,
                  pixel = shape_.out_channels;
    const int64_t top = tile / across_ % down_ * kTile, left = tile % across_ * kTile,
                  image = tile / across_ / down_;
    return {((image * height + top) * width + left) * pixel + channels.begin,
            width * pixel,
            pixel,
            channels.size(),
            {0, std::min(kTile, height - top)},
            {0, std::min(kTile, width - left)}};
  }

  // Calls `visit(pixels)` for each run of adjacent output pixels that the tiles cover.
  template <typename F>
  void ForRuns(Range tiles, const F& visit) const {
    const int64_t height = shape_.height.output, width = shape_.width.output;
    for (int64_t tile = tiles.begin; tile < tiles.end;) {
      const int64_t band = tile / across_, end = std::min(tiles.end, (band + 1) * across_);
      const int64_t top = band % down_ * kTile, rows = std::min(kTile, height - top);
      const int64_t left = (tile - band * across_) * kTile,
                    right = std::min(width, (end - band * across_) * kTile);
      const int64_t first = (band / down_ * height + top) * width;
      if (right - left == width) visit(Range{first, first + rows * width});
      for (int64_t row = 0; right - left < width && row < rows; ++row)
        visit(Range{first + row * width + left, first + row * width + right});
      tile = end;
    }
  }

 private:
  ConvShape shape_;
  int64_t across_, down_, count_;
};

// Computes y, or the input's gradient, which is a convolution of dy with the filter turned around.
class WinogradConv : public ConvPlan {
 public:
  explicit WinogradConv(const ConvShape& shape)
      : ConvPlan(shape.direction == Direction::kInput ? Reversed(shape) : shape),
        flipped_(shape.direction == Direction::kInput),
        grid_(shape_) {
    const int64_t in = shape_.in_channels, out = shape_.out_channels,
                  panels = DivideUp(out, kPanel);
    packing_ = {.layout = PackSpec::Layout::kWinograd,
                .groups = 1,
                .depth = in,
                .columns = out,
                .depth_stride = flipped_ ? out * kTaps : kTaps,
                .column_stride = flipped_ ? kTaps : in * kTaps,
                .floats = DivideUp(out, kStrip) * kPlanes * FilterPlane(in, shape.mixed.pairs),
                .mixed = {.pairs = shape.mixed.pairs}};
    tile_blocks_ = ShareableCount(
        DivideUp(grid_.count(), in * out <= kSmallFilter ? kBlockTiles : kLongBlockTiles));
    packs_late_ = tile_blocks_ == 1 && !shape.fusion.packed;
    panel_ = packs_late_ || tile_blocks_ * panels < shape.workers ? 2 * kStrip : kPanel;
    if (tile_blocks_ < shape.workers) output_blocks_ = DivideUp(out, panel_);
    const int64_t tiles = DivideUp(DivideUp(grid_.count(), kTileRows), tile_blocks_) * kTileRows;
    input_stride_ = OddLines(WordsFor(RoundUp(in, kStrip), shape.mixed.pairs));
    input_plane_ = OddLines(tiles * input_stride_);
    output_plane_ = OddLines(tiles * panel_);
    inputs_ = output_blocks_ > 1 ? layout_.Shared<float>(tile_blocks_ * kPlanes * input_plane_)
                                 : layout_.PerWorker<float>(kPlanes * input_plane_);
    outputs_ = layout_.PerWorker<float>(kPlanes * output_plane_);
    if (packs_late_)
      filter_ =
          layout_.PerWorker<float>(panel_ / kStrip * kPlanes * FilterPlane(in, shape.mixed.pairs));
    if (!packs_late_ && !shape.fusion.packed) filter_ = layout_.Shared<float>(packing_.floats);
    if (shape.fusion.moments) moments_ = MomentParts(tile_blocks_, out, layout_);
  }

  std::optional<PackSpec> Packing() const { return packing_; }
  void Run(const FusedOperands& operands, const Workspace& work) const {
    const float* packed = operands.second.floats();
    if (!shape_.fusion.packed && !packs_late_) {
      PackFilter(packing_, operands.second.floats(), flipped_, layout_.Get(work, filter_),
                 work.parallel);
      packed = layout_.Get(work, filter_);
    }
    const Epilogue epilogue(shape_.fusion, operands, shape_.out_channels, moments_, work);
    // Tasks that take the same tiles share their transforms, which are therefore made first.
    if (output_blocks_ > 1) {
      const int64_t most = Tiles(0).size() + kTileRows;
      const int64_t transform_work = grid_.count() * kPlanes * shape_.in_channels * kPackingWork;
      ForItems(work.parallel, tile_blocks_ * most, transform_work, [&](int64_t item, int worker) {
        if (item % most < Tiles(item / most).size())
          TransformTile(item / most, item % most, operands, work, worker);
      });
    }
    ForItems(work.parallel, tile_blocks_ * output_blocks_, shape_.work / 2,
             [&](int64_t item, int worker) {
               RunBlock(item / output_blocks_,
                        Piece(shape_.out_channels, output_blocks_, item % output_blocks_, panel_),
                        operands, packed, epilogue, work, worker);
             });
    epilogue.Finish();
  }

 private:
  Range Tiles(int64_t block) const { return Piece(grid_.count(), tile_blocks_, block, kTileRows); }

  // The planes of the input under a block's tiles.
  float* Inputs(int64_t block, const Workspace& work, int worker) const {
    return layout_.Get(work, inputs_, worker) +
           (output_blocks_ > 1 ? block * kPlanes * input_plane_ : 0);
  }

  void TransformTile(int64_t block, int64_t index, const FusedOperands& operands,
                     const Workspace& work, int worker) const {
    TransformPatch(operands.first, grid_.Patch(Tiles(block).begin + index, {0, shape_.in_channels}),
                   operands.input,
                   {Inputs(block, work, worker) + index * input_stride_, input_plane_, kStrip,
                    shape_.mixed.pairs ? Planes::Writing::kHalf : Planes::Writing::kFloat});
  }

  void RunBlock(int64_t block, Range outputs, const FusedOperands& operands, const float* packed,
                const Epilogue& epilogue, const Workspace& work, int worker) const {
    const Range tiles = Tiles(block);
    const bool pairs = shape_.mixed.pairs;
    const int64_t in = shape_.in_channels, words = WordsFor(in, pairs),
                  filter_plane = FilterPlane(in, pairs), filter_strip = kPlanes * filter_plane;
    const float* inputs = Inputs(block, work, worker);
    float* products = layout_.Get(work, outputs_, worker);
    for (int64_t i = 0; output_blocks_ == 1 && i < tiles.size(); ++i)
      TransformTile(block, i, operands, work, worker);
    for (int64_t first = outputs.begin; first < outputs.end; first += panel_) {
      const Range panel{first, std::min(first + panel_, outputs.end)};
      const int64_t strips = DivideUp(panel.size(), kStrip);
      float* own = packs_late_ ? layout_.Get(work, filter_, worker) : nullptr;
      for (int64_t strip = 0; packs_late_ && strip < strips; ++strip)
        PackFilterStrip(packing_, operands.second.floats(), first + strip * kStrip, flipped_,
                        own + strip * filter_strip);
      const float* filter = packs_late_ ? own : packed + first / kStrip * filter_strip;
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        const int64_t next = (plane + 1) % kPlanes;

        Lookahead ahead(filter + next * filter_plane, words * kStrip, next == 0 ? 0 : strips,
                        filter_strip);
        Multiply({.rows = tiles.size(),
                  .columns = strips * kStrip,
                  .depth = words,
                  .a = inputs + plane * input_plane_,
                  .a_row = input_stride_,
                  .b = filter + plane * filter_plane,
                  .b_strip = filter_strip,
                  .c = products + plane * output_plane_,
                  .c_row = panel_,
                  .ahead = &ahead,
                  .ahead_lines = ahead.lines(),
                  .pairs = pairs});
      }
      for (int64_t i = 0; i < tiles.size(); ++i) {
        RestoreTile({products + i * panel_, output_plane_},
                    operands.bias ? operands.bias + first : nullptr,
                    grid_.Tile(tiles.begin + i, panel), operands.result);
      }
      grid_.ForRuns(tiles, [&](Range pixels) { epilogue.Apply(pixels, panel, block); });
    }
  }

  bool flipped_;
  TileGrid grid_;
  PackSpec packing_;
  int64_t tile_blocks_, output_blocks_ = 1, panel_;
  // With one block of tiles each filter is used once, so it is transformed then, in cache.
  bool packs_late_;
  int64_t input_stride_, input_plane_, output_plane_;
  Slot<float> filter_, inputs_, outputs_;
  MomentParts moments_;
};

// Sums the tiles in a number of parts that depends on the shape alone, then adds up the parts.
class WinogradFilterGrad : public ConvPlan {
 public:
  explicit WinogradFilterGrad(const ConvShape& shape)
      : ConvPlan(shape),
        grid_(shape),
        output_blocks_(DivideUp(shape.out_channels, kBlockChannels)),
        input_blocks_(DivideUp(shape.in_channels, kBlockChannels)),
        parts_(std::clamp<int64_t>(grid_.count() / kPartTiles, 1,
                                   DivideUp(kAssumedWorkers, output_blocks_ * input_blocks_))) {
    if (parts_ > 2) parts_ -= parts_ % 2;  // An even number is easier to share equally.
    // Smaller blocks transform each tile more often, but leave the bits as they are.
    while (parts_ * output_blocks_ * input_blocks_ < shape.workers) {
      const int64_t inputs = shape.in_channels / input_blocks_,
                    outputs = shape.out_channels / output_blocks_;
      if (std::max(inputs, outputs) < kPanel) break;
      (inputs > outputs ? input_blocks_ : output_blocks_) *= 2;
    }
    const int64_t in = RoundUp(std::min(shape.in_channels, kBlockChannels), kStrip);
    const int64_t out = RoundUp(std::min(shape.out_channels, kBlockChannels), kStrip);
    plane_ = OddLines(std::max(in, out) / kStrip * OddLines(kPassTiles * kStrip));
    sum_plane_ = OddLines(in * out);
    inputs_ = layout_.PerWorker<float>(kPlanes * plane_);
    gradients_ = layout_.PerWorker<float>(kPlanes * plane_);
    sums_ = layout_.PerWorker<float>(kPlanes * sum_plane_);
    if (parts_ > 1)
      partial_filters_ = layout_.Shared<float>(parts_ * shape.out_channels * shape.depth);
  }

  void Run(const FusedOperands& operands, const Workspace& work) const {
    const int64_t blocks = output_blocks_ * input_blocks_,
                  size = shape_.out_channels * shape_.depth;
    float* filters = parts_ > 1 ? layout_.Get(work, partial_filters_) : operands.result.floats();
    ForItems(work.parallel, parts_ * blocks, shape_.work / 2, [&](int64_t item, int worker) {
      RunBlock(Piece(grid_.count(), parts_, item / blocks),
               Piece(shape_.out_channels, output_blocks_, item % blocks / input_blocks_, kStrip),
               Piece(shape_.in_channels, input_blocks_, item % input_blocks_, kStrip), operands,
               filters + item / blocks * size, work, worker);
    });
    if (parts_ > 1) SumPartsInto(operands.result.floats(), filters, size, parts_, work.parallel);
  }

 private:
  void RunBlock(Range tiles, Range outputs, Range inputs, const FusedOperands& operands,
                float* dfilter, const Workspace& work, int worker) const {
    float* patches = layout_.Get(work, inputs_, worker);
    float* gradients = layout_.Get(work, gradients_, worker);
    float* sums = layout_.Get(work, sums_, worker);
    const int64_t strip = OddLines(kPassTiles * kStrip), width = RoundUp(inputs.size(), kStrip);
    const bool pairs = shape_.mixed.pairs;
    const int64_t tiles_per_word = pairs ? 2 : 1;
    const int64_t passes = DivideUp(tiles.size(), kPassTiles * tiles_per_word);
    int64_t rows[kBlockChannels];
    for (int64_t i = 0; i < outputs.size(); ++i) rows[i] = i / kStrip * strip + i % kStrip;
    for (int64_t pass = 0; pass < passes; ++pass) {
      const Range part = Piece(tiles.size(), passes, pass);
      const int64_t words = WordsFor(part.size(), pairs);
      for (int64_t i = 0; i < words * tiles_per_word; ++i) {
        const int64_t tile = tiles.begin + part.begin + i, at = i / tiles_per_word * kStrip;
        Square patch = grid_.Patch(tile, inputs), square = grid_.Tile(tile, outputs);
        // A last tile with no partner is paired with an empty one.
        if (i == part.size()) patch.rows = square.rows = {0, 0};
        const auto writing =
            i % tiles_per_word == 1 ? Planes::Writing::kSecondOfPair : Planes::Writing::kFloat;
        TransformPatch(operands.first, patch, operands.input.From(inputs.begin),
                       {patches + at, plane_, strip, writing});
        TransformGradientTile(operands.second, square, {gradients + at, plane_, strip, writing});
      }
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        Multiply({.rows = outputs.size(),
                  .columns = width,
                  .depth = words,
                  .a = gradients + plane * plane_,
                  .a_rows = rows,
                  .a_step = kStrip,
                  .b = patches + plane * plane_,
                  .b_strip = strip,
                  .c = sums + plane * sum_plane_,
                  .c_row = kStrip,
                  .c_strip = outputs.size() * kStrip,
                  .accumulate = pass > 0,
                  .pairs = pairs});
      }
    }
    alignas(64) float taps[kFilterRun * kTaps * kStrip];
    for (int64_t first = 0; first < outputs.size(); first += kFilterRun) {
      const int64_t count = std::min(kFilterRun, outputs.size() - first);
      for (int64_t input = 0; input < inputs.size(); input += kStrip) {
        RestoreFilterGradients({sums + input * outputs.size() + first * kStrip, sum_plane_}, count,
                               taps);
        for (int64_t i = 0; i < count; ++i) {
          CopyMatrix(
              {taps + i * kTaps * kStrip, 1, kStrip}, std::min(kStrip, inputs.size() - input),
              kTaps,
              dfilter + (outputs.begin + first + i) * shape_.depth + (inputs.begin + input) * kTaps,
              kTaps);
        }
      }
    }
  }

  TileGrid grid_;
  int64_t output_blocks_, input_blocks_, parts_, plane_, sum_plane_;
  Slot<float> inputs_, gradients_, sums_, partial_filters_;
};

}  // namespace

bool SuitsWinograd(const ConvShape& shape) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!shape.winograd || shape.groups != 1 || !fits(shape.height) || !fits(shape.width))
    return false;
  // These costs are rough cycles with vectors of kModelLanes.
  constexpr int64_t kModelLanes = 8;
  // For each pair of an input and an output channel: a pixel's 9 products, or a tile's 36.
  constexpr double kDirectPixelCycles = 0.6, kTileProductCycles = 2.4;
  // For each tile: the transform of one channel in or out, and what it costs with no channels.
  constexpr double kTransformCycles = 24, kTileOverheadCycles = 300;
  // Once for each pair of channels: its filter is transformed, or else is four times as much to
  // read.
  constexpr double kFilterCycles = 24;

  const double in = RoundUp(shape.in_channels, kModelLanes),
               out = RoundUp(shape.out_channels, kStrip);
  const double tile =
      kTileProductCycles * in * out + kTransformCycles * (in + out) + kTileOverheadCycles;
  const double by_tiles = TileGrid(shape).count() * tile + kFilterCycles * in * out;
  return by_tiles < kDirectPixelCycles * shape.batch * shape.pixels * shape.in_channels * out;
}

void PackWinograd(const PackSpec& spec, Reals filter, float* to, const Parallel& parallel) {
  PackFilter(spec, filter.floats(), /*flipped=*/false, to, parallel);
}

constinit const ConvAlgorithm kWinogradConv = AlgorithmOf<WinogradConv>();
constinit const ConvAlgorithm kWinogradFilterGrad = AlgorithmOf<WinogradFilterGrad>();

}  // namespace scull::cpu::dense
