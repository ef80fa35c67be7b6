// These algorithms compute a convolution and its filter's gradient with vectors along the output
// channels.
//
// Both are products in which one factor is the matrix of all windows. That matrix is never built:
// the tiles read it from the input through a table of windows and a table of taps.
#include <algorithm>

#include "scull/executor/cpu/kernels/conv/conv_algorithms.h"
#include "scull/executor/cpu/kernels/gemm/gemm.h"

namespace scull::cpu::dense {
namespace {

// A band has enough pixels to repay reading the filter for it. A small output has smaller bands,
// down to kLeastBandPixels, so that there are kLeastTasks to share, if it has work for them.
constexpr int64_t kBandPixels = 400, kLeastBandPixels = 96, kLeastTasks = 32;
// From this many bands, there are enough tasks even with wide blocks of channels.
constexpr int64_t kManyBands = 16;
// The gradient has blocks of this many channels.
constexpr int64_t kGradientChannels = 2 * kPanel;

int64_t BandPixels(const ConvShape& shape) {
  const int64_t blocks = shape.groups * DivideUp(shape.group_outputs, kPanel);
  const int64_t tasks = std::clamp<int64_t>(shape.work / kTaskWork, 1, kLeastTasks);
  return std::clamp<int64_t>(DivideUp(shape.batch * shape.pixels, DivideUp(tasks, blocks)),
                             kLeastBandPixels, kBandPixels);
}

// Wide blocks share one copy of the input; narrow ones give a small batch enough tasks.
int64_t ForwardBlockChannels(const ConvShape& shape) {
  return shape.batch * shape.pixels >= kManyBands * kBandPixels ? 4 * kPanel : kPanel;
}

// Both algorithms cut the output into bands and blocks of channels, and fill the same tables.
class WindowProduct : public ConvPlan {
 protected:
  // One block of channels under one band.
  struct Windows {
    const float* data;
    const int64_t* starts;
    const int64_t* taps;
    Range pixels;
  };

  WindowProduct(const ConvShape& shape, int64_t band_pixels, int64_t block_channels)
      : ConvPlan(shape),
        bands_(shape, band_pixels),
        group_blocks_(DivideUp(shape.group_outputs, block_channels)),
        blocks_(shape.groups * group_blocks_),
        depth_words_(bands_.WordsOf(shape.group_inputs) * shape.taps) {
    input_ = layout_.PerWorker<float>(bands_.BufferFloats(shape.group_inputs));
    panel_ = layout_.PerWorker<float>(GemmScratchFloats(block_channels, kMaxDepth));
    starts_ = layout_.PerWorker<int64_t>(bands_.most_pixels());
    taps_ = layout_.PerWorker<int64_t>(shape.depth);
  }

  // The output channels of a block. They lie in one group.
  Range Outputs(int64_t block) const {
    const int64_t channels = shape_.group_outputs, first = block / group_blocks_ * channels;
    const Range piece = Piece(channels, group_blocks_, block % group_blocks_, kPanel);
    return {first + piece.begin, first + piece.end};
  }

  Windows Read(int64_t band, Range outputs, const FusedOperands& operands, const Workspace& work,
               int worker) const {
    const int64_t first_input = outputs.begin / shape_.group_outputs * shape_.group_inputs;
    const Range inputs{first_input, first_input + shape_.group_inputs};
    const BandInput input = bands_.Read(bands_[band], operands.first, operands.input, inputs,
                                        layout_.Get(work, input_, worker));
    int64_t* starts = layout_.Get(work, starts_, worker);
    int64_t* taps = layout_.Get(work, taps_, worker);
    bands_.FillWindows(bands_[band], input, starts);
    FillTaps(shape_, input, bands_.WordsOf(shape_.group_inputs), taps);
    return {input.data, starts, taps, bands_.Pixels(bands_[band])};
  }

  Bands bands_;
  int64_t group_blocks_, blocks_;
  int64_t depth_words_;  // Of one window.
  Slot<float> input_, panel_;
  Slot<int64_t> starts_, taps_;
};

class WindowConv : public WindowProduct {
 public:
  explicit WindowConv(const ConvShape& shape)
      : WindowProduct(shape, BandPixels(shape), ForwardBlockChannels(shape)),
        packing_{.layout = PackSpec::Layout::kStrips,
                 .groups = shape.groups,
                 .depth = shape.mixed.pairs ? shape.group_inputs : shape.depth,
                 .columns = shape.group_outputs,
                 .group_stride = shape.group_outputs * shape.depth,
                 .depth_stride = 1,
                 .column_stride = shape.depth,
                 .floats = PackedFloats(shape.groups * depth_words_, shape.group_outputs),
                 .mixed = {.pairs = shape.mixed.pairs},
                 .taps = shape.mixed.pairs ? shape.taps : 0},
        staged_stride_(
            RoundUp(std::min(shape.group_outputs, ForwardBlockChannels(shape)), kStrip)) {
    if (shape.mixed.is_narrow_output(0))
      staged_ =
          layout_.PerWorker<float>(StagedRows(bands_.most_pixels(), depth_words_) * staged_stride_);
    if (!shape.fusion.packed) filter_ = layout_.Shared<float>(packing_.floats);
    if (shape.fusion.moments) moments_ = MomentParts(bands_.count(), shape.out_channels, layout_);
  }

  std::optional<PackSpec> Packing() const { return packing_; }
  void Run(const FusedOperands& operands, const Workspace& work) const {
    const int64_t channels = shape_.out_channels, width = shape_.group_outputs;
    if (!shape_.fusion.packed)
      PackMatrix(packing_, operands.second, layout_.Get(work, filter_), work.parallel);
    const float* filter =
        shape_.fusion.packed ? operands.second.floats() : layout_.Get(work, filter_);
    const Epilogue epilogue(shape_.fusion, operands, channels, moments_, work);
    const bool stages = operands.result.narrow;
    ForItems(work.parallel, bands_.count() * blocks_, shape_.work, [&](int64_t item, int worker) {
      const Range outputs = Outputs(item % blocks_);
      const Windows windows = Read(item / blocks_, outputs, operands, work, worker);
      RunGemm(
          {.rows = windows.pixels.size(),
           .columns = outputs.size(),
           .depth = depth_words_,
           .a = {windows.data},
           .a_rows = windows.starts,
           .a_depth = windows.taps,
           .packed = {filter + outputs.begin / width * PackedFloats(depth_words_, width), width,
                      outputs.begin % width},
           .c = stages ? layout_.Get(work, staged_, worker)
                       : operands.result.floats() + windows.pixels.begin * channels + outputs.begin,
           .c_stride = stages ? staged_stride_ : channels,
           .column_bias = operands.bias ? operands.bias + outputs.begin : nullptr,
           .epilogue = &epilogue,
           .first_row = windows.pixels.begin,
           .first_column = outputs.begin,
           .part = item / blocks_,
           .pairs = shape_.mixed.pairs,
           .stages = stages},
          layout_.Get(work, panel_, worker));
    });
    epilogue.Finish();
  }

 private:
  PackSpec packing_;
  int64_t staged_stride_;
  Slot<float> filter_, staged_;
  MomentParts moments_;
};

// Sums the bands in a number of parts that depends on the shape alone, then adds up the parts.
class WindowFilterGrad : public WindowProduct {
 public:
  explicit WindowFilterGrad(const ConvShape& shape)
      : WindowProduct(shape, kMaxDepth, kGradientChannels),
        parts_(
            std::min(bands_.count(),
                     PartsOfSum(shape.work, shape.depth * shape.out_channels * kSumWork, blocks_))),
        sum_stride_(std::min(kGradientChannels, RoundUp(shape.group_outputs, kStrip))) {
    sums_ = layout_.Shared<float>(blocks_ * parts_ * shape.depth * sum_stride_);
    if (shape.mixed.pairs)
      paired_dy_ = layout_.PerWorker<float>(bands_.most_pixels() * sum_stride_);
    sum_rows_ = layout_.Shared<int64_t>(shape.depth);
    ordered_taps_ = layout_.PerWorker<int64_t>(shape.depth);
  }

  void Run(const FusedOperands& operands, const Workspace& work) const {
    const int64_t part_size = shape_.depth * sum_stride_;
    float* sums = layout_.Get(work, sums_);
    // The rows of the product go through the channels of each tap, so a tile reads one cache line.
    const auto in_tap_order = [&](int64_t* to, const auto& of_weight) {
      for (int64_t tap = 0; tap < shape_.taps; ++tap) {
        for (int64_t weight = tap; weight < shape_.depth; weight += shape_.taps)
          *to++ = of_weight(weight);
      }
    };
    in_tap_order(layout_.Get(work, sum_rows_),
                 [&](int64_t weight) { return weight * sum_stride_; });

    ForItems(work.parallel, parts_ * blocks_, shape_.work, [&](int64_t item, int worker) {
      const int64_t part = item / blocks_, block = item % blocks_;
      const Range outputs = Outputs(block), bands = Piece(bands_.count(), parts_, part);
      float* part_sums = sums + (block * parts_ + part) * part_size;
      if (outputs.size() < sum_stride_) std::fill_n(part_sums, part_size, 0.0F);
      for (int64_t band = bands.begin; band < bands.end; ++band) {
        const Windows windows = Read(band, outputs, operands, work, worker);
        in_tap_order(layout_.Get(work, ordered_taps_, worker),
                     [&](int64_t weight) { return windows.taps[weight]; });
        RunGemm({.rows = shape_.depth,
                 .columns = outputs.size(),
                 .depth = windows.pixels.size(),
                 .a = {windows.data},
                 .a_rows = layout_.Get(work, ordered_taps_, worker),
                 .a_depth = windows.starts,
                 .b = ReadGradient(operands.second, windows.pixels, outputs, work, worker),
                 .c = part_sums,
                 .c_rows = layout_.Get(work, sum_rows_),
                 .accumulate = band > bands.begin,
                 .pairs = shape_.mixed.pairs},
                layout_.Get(work, panel_, worker));
      }
    });

    // The parts are added up, and turned into the filter's layout, a strip of weights at a time.
    const int64_t strips = DivideUp(shape_.depth, kStrip);
    const auto finish = [&](int64_t item, int) {
      const Range outputs = Outputs(item / strips),
                  weights = Piece(shape_.depth, strips, item % strips, kStrip);
      float* total = sums + item / strips * parts_ * part_size + weights.begin * sum_stride_;
      SumParts(total, weights.size() * sum_stride_, parts_, part_size);
      CopyMatrix({total, 1, sum_stride_}, outputs.size(), weights.size(),
                 operands.result.floats() + outputs.begin * shape_.depth + weights.begin,
                 shape_.depth);
    };
    ForItems(work.parallel, blocks_ * strips, blocks_ * parts_ * part_size * kSumWork, finish);
  }

 private:
  // Some channels of dy at a band's pixels, in the same kind of words as the band's input.
  Matrix ReadGradient(Reals dy, Range pixels, Range outputs, const Workspace& work,
                      int worker) const {
    const int64_t channels = shape_.out_channels;
    const Matrix own = Matrix{dy, channels, 1}.From(pixels.begin, outputs.begin);
    if (!shape_.mixed.pairs) return own;
    const int64_t offset = bands_.PartnerOffset() * shape_.pixels;
    const int64_t partners =
        std::clamp<int64_t>(shape_.batch * shape_.pixels - offset - pixels.begin, 0, pixels.size());
    float* paired = layout_.Get(work, paired_dy_, worker);
    PairRows({own.data, pixels.size(), outputs.size(), channels},
             partners > 0 ? own.From(offset, 0).data : Reals(), partners, {},
             {paired, sum_stride_});
    return {paired, sum_stride_, 1};
  }

  int64_t parts_;
  int64_t sum_stride_;  // Each part of each block has sums of [depth, sum_stride_].
  Slot<float> sums_, paired_dy_;
  Slot<int64_t> sum_rows_, ordered_taps_;
};

}  // namespace

constinit const ConvAlgorithm kWindowConv = AlgorithmOf<WindowConv>();
constinit const ConvAlgorithm kWindowFilterGrad = AlgorithmOf<WindowFilterGrad>();

}  // namespace scull::cpu::dense
