// This algorithm takes convolutions with one input and one output channel in each group, and both
// of their gradients.
//
// They are bound by memory, so a worker goes down an image with a ring of its last few rows, which
// are padded and normalized as they are copied in. Rows that need neither normalizing nor widening
// are read where they lie.
#include <algorithm>

#include "scull/executor/cpu/kernels/channels/epilogue.h"
#include "scull/executor/cpu/kernels/conv/conv_algorithms.h"
#include "scull/executor/cpu/kernels/conv/conv_depthwise_loops.h"
#include "scull/executor/cpu/kernels/gemm/packing.h"

namespace scull::cpu::dense {
namespace {

// Each part of the rows copies some rows again, so a part has about kPartRows where there are
// enough.
constexpr int64_t kPartRows = 28;
// From this many channels, adjacent pixels of the ring are spread over the cache's sets.
constexpr int64_t kManyChannels = 128;
// Short stretches of a row keep what their vectors share in the first-level cache.
constexpr int64_t kStretchPixels = 32;

// Each pixel of a target image is a weighted sum of pixels of a source: x gives y, or dy gives dx.
class Depthwise : public ConvPlan {
 public:
  explicit Depthwise(const ConvShape& shape)
      : ConvPlan(shape),
        backward_(shape.direction == Direction::kInput),
        of_filter_(shape.direction == Direction::kFilter),
        rows_(shape.batch * Targets(shape.height)),
        parts_(std::clamp<int64_t>(
            std::min(shape.work / kTaskWork, std::max<int64_t>(rows_ / kPartRows, 2)), 1,
            std::min<int64_t>(rows_, kAssumedWorkers))),
        ring_rows_(std::min(Span(shape.height, 1), Sources(shape.height))),
        pixel_(shape.in_channels < kManyChannels ? RoundUp(shape.in_channels, kStrip)
                                                 : OddLines(shape.in_channels)),
        filter_floats_(shape.taps * pixel_),
        reads_in_place_(!of_filter_ && !shape.fusion.normalizes_input &&
                        !shape.mixed.is_narrow_input(0) && shape.in_channels % kStrip == 0 &&
                        shape.width.dilation == 1) {
    if (parts_ > 2) parts_ -= parts_ % 2;  // An even number is easier to share equally.
    const WindowAxis& width = shape.width;
    columns_ = {-width.pad_before, Span(width, width.output) - width.pad_before};
    if (backward_)
      columns_ = {(width.pad_before + 1 - Span(width, 1)) / width.stride - 1,
                  (width.input - 1 + width.pad_before) / width.stride + 1};
    weights_ = layout_.Shared<float>((of_filter_ ? parts_ : 1) * filter_floats_);
    ring_ = layout_.PerWorker<float>(ring_rows_ * columns_.size() * pixel_);
    if (of_filter_ ? shape.mixed.is_narrow_input(1) : shape.mixed.is_narrow_output(0))
      wide_row_ = layout_.PerWorker<float>(Targets(width) * shape.out_channels);
    ring_contents_ = layout_.PerWorker<int64_t>(ring_rows_);
    source_taps_ = layout_.PerWorker<int64_t>(shape.taps);
    weight_taps_ = layout_.PerWorker<int64_t>(shape.taps);
    source_pixels_ = layout_.Shared<int64_t>(width.output);
    target_pixels_ = layout_.Shared<int64_t>(width.output);
    if (shape.fusion.moments) moments_ = MomentParts(parts_, shape.out_channels, layout_);
  }

  void Run(const FusedOperands& operands, const Workspace& work) const {
    const int64_t channels = shape_.out_channels, pixels = Targets(shape_.width);
    float* weights = layout_.Get(work, weights_);
    if (of_filter_) {
      FillSteps(layout_.Get(work, source_pixels_), pixels, shape_.width.stride * pixel_);
      FillSteps(layout_.Get(work, target_pixels_), pixels, channels);
    } else {
      if (channels % kStrip != 0) std::fill_n(weights, filter_floats_, 0.0F);
      CopyMatrix({operands.second, 1, shape_.taps}, shape_.taps, channels, weights, pixel_);
    }
    const Epilogue epilogue(shape_.fusion, operands, channels, moments_, work);
    ForItems(work.parallel, parts_, shape_.work, [&](int64_t part, int worker) {
      Ring ring(*this, operands, work, worker);
      if (of_filter_) std::fill_n(weights + part * filter_floats_, filter_floats_, 0.0F);
      const Range rows = Piece(rows_, parts_, part);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        if (of_filter_) {
          AddRowGradient(ring, row, operands.second, weights + part * filter_floats_, work, worker);
        } else {
          const MutableReals sums = operands.result.narrow && !epilogue.allows_rounding()
                                        ? layout_.Get(work, wide_row_, worker)
                                        : epilogue.ResultAt(row * pixels, 0);
          SumRow(ring, operands.first, row, operands.bias, epilogue.is_only_relu(), sums, work,
                 worker);
          if (!epilogue.is_only_relu())
            epilogue.Store({sums, pixels, channels, channels}, row * pixels, 0, part);
        }
      }
    });
    epilogue.Finish();
    if (!of_filter_) return;
    SumParts(weights, filter_floats_, parts_, filter_floats_);
    CopyMatrix({weights, 1, pixel_}, channels, shape_.taps, operands.result.floats(), shape_.taps);
  }

 private:
  // One worker's copies of the source's rows, each made when it is first asked for.
  class Ring {
   public:
    Ring(const Depthwise& owner, const FusedOperands& operands, const Workspace& work, int worker)
        : owner_(owner),
          operands_(operands),
          data_(owner.layout_.Get(work, owner.ring_, worker)),
          contents_(owner.layout_.Get(work, owner.ring_contents_, worker)),
          row_floats_(owner.columns_.size() * owner.pixel_),
          inside_(Inside(owner.columns_.begin, 1, owner.columns_.size(),
                         owner.Sources(owner.shape_.width))) {
      const bool has_tail = owner.shape_.in_channels % kStrip != 0;
      for (int64_t slot = 0; slot < owner.ring_rows_; ++slot) {
        contents_[slot] = -1;
        std::fill_n(data_ + slot * row_floats_,
                    has_tail ? row_floats_ : inside_.begin * owner.pixel_, 0.0F);
        std::fill(data_ + slot * row_floats_ + inside_.end * owner.pixel_,
                  data_ + (slot + 1) * row_floats_, 0.0F);
      }
    }

    const float* data() const { return data_; }

    // Copies a row in, unless it is there, and gives the offset of its column 0 from data(). Rows
    // are counted through all images.
    int64_t Offset(int64_t row) {
      const int64_t slot = row % owner_.ring_rows_, channels = owner_.shape_.in_channels;
      if (contents_[slot] != row && inside_.size() > 0) {
        contents_[slot] = row;
        const int64_t first =
            row * owner_.Sources(owner_.shape_.width) + owner_.columns_.begin + inside_.begin;
        CopyRows({operands_.first + first * channels, inside_.size(), channels, channels},
                 operands_.input, data_ + slot * row_floats_ + inside_.begin * owner_.pixel_,
                 owner_.pixel_);
      }
      return slot * row_floats_ - owner_.columns_.begin * owner_.pixel_;
    }

   private:
    const Depthwise& owner_;
    const FusedOperands& operands_;
    float* data_;
    int64_t* contents_;
    int64_t row_floats_;
    Range inside_;
  };

  int64_t Targets(const WindowAxis& axis) const { return backward_ ? axis.input : axis.output; }
  int64_t Sources(const WindowAxis& axis) const { return backward_ ? axis.output : axis.input; }

  // Calls `visit(tap, source)` for the taps that reach a position, in the order of their sources,
  // which may lie outside the image.
  template <typename F>
  void ForTaps(const WindowAxis& axis, int64_t target, const F& visit) const {
    for (int64_t i = 0; i < axis.kernel; ++i) {
      const int64_t tap = backward_ ? axis.kernel - 1 - i : i,
                    shift = tap * axis.dilation - axis.pad_before;
      if (!backward_) {
        visit(tap, target * axis.stride + shift);
      } else if (axis.stride == 1) {
        visit(tap, target - shift);
      } else if ((target - shift) % axis.stride == 0) {
        visit(tap, (target - shift) / axis.stride);
      }
    }
  }

  void SumRow(Ring& ring, Reals image, int64_t row, const float* bias, bool relu, MutableReals sums,
              const Workspace& work, int worker) const {
    const WindowAxis &height = shape_.height, &width = shape_.width;
    const int64_t channels = shape_.out_channels,
                  first_source = row / Targets(height) * Sources(height);
    // Backward, every `phases`-th pixel has the same taps.
    const int64_t phases = backward_ ? width.stride : 1, stride = backward_ ? 1 : width.stride;
    int64_t* source_runs = layout_.Get(work, source_taps_, worker);
    int64_t* weight_runs = layout_.Get(work, weight_taps_, worker);
    for (int64_t phase = 0; phase < std::min(phases, Targets(width)); ++phase) {
      int64_t across = 0, runs = 0, leftmost = 0;
      ForTaps(width, phase, [&](int64_t, int64_t source) {
        if (across++ == 0) leftmost = source;
      });
      const bool joins = width.dilation == 1 && HasLoopFor(across, stride);
      // The loops tell padding by a run's position, so all runs must start in the same column.
      const bool in_place = reads_in_place_ && (joins || across == 1);
      const int64_t source_pixel = in_place ? channels : pixel_;
      ForTaps(height, row % Targets(height), [&](int64_t tap_row, int64_t source_row) {
        if (source_row < 0 || source_row >= Sources(height)) return;
        const int64_t offset = in_place ? (first_source + source_row) * Sources(width) * channels
                                        : ring.Offset(first_source + source_row);
        const int64_t first_run = runs;
        ForTaps(width, phase, [&](int64_t tap, int64_t source) {
          if (joins && runs > first_run) return;
          source_runs[runs] = offset + source * source_pixel;
          weight_runs[runs++] = (tap_row * width.kernel + tap) * pixel_;
        });
      });
      const Range sources =
          in_place ? Range{-leftmost, Sources(width) - leftmost} : Range{0, INT64_MAX};
      Multiply(DepthwiseRow{DivideUp(Targets(width) - phase, phases), channels, runs,
                            joins ? across : 1, stride, in_place ? image.floats() : ring.data(),
                            source_runs, source_pixel, layout_.Get(work, weights_), weight_runs,
                            (backward_ ? -width.stride : 1) * pixel_, bias, sums + phase * channels,
                            phases * channels, relu, sources.begin, sources.end});
    }
  }

  void AddRowGradient(Ring& ring, int64_t row, Reals dy, float* sums, const Workspace& work,
                      int worker) const {
    const WindowAxis &height = shape_.height, &width = shape_.width;
    const int64_t channels = shape_.out_channels;
    int64_t* source_taps = layout_.Get(work, source_taps_, worker);
    int64_t* weight_taps = layout_.Get(work, weight_taps_, worker);
    int64_t taps = 0;
    ForTaps(height, row % height.output, [&](int64_t tap_row, int64_t source_row) {
      if (source_row < 0 || source_row >= height.input) return;
      const int64_t offset = ring.Offset(row / height.output * height.input + source_row);
      ForTaps(width, 0, [&](int64_t tap, int64_t source) {
        source_taps[taps] = offset + source * pixel_;
        weight_taps[taps++] = (tap_row * width.kernel + tap) * pixel_;
      });
    });
    const int64_t size = width.output * channels;
    const float* gradients =
        dy.narrow ? layout_.Get(work, wide_row_, worker) : dy.floats() + row * size;
    if (dy.narrow) {
      CopyRows({dy + row * size, 1, size, size}, {}, layout_.Get(work, wide_row_, worker), size);
    } else {
      Prefetch(gradients, size);
    }
    const int64_t stretches = DivideUp(width.output, kStretchPixels);
    for (int64_t stretch = 0; stretch < stretches; ++stretch) {
      const Range pixels = Piece(width.output, stretches, stretch);
      MultiplyColumnwise({.rows = taps,
                          .columns = channels,
                          .depth = pixels.size(),
                          .a = ring.data(),
                          .a_rows = source_taps,
                          .a_depth = layout_.Get(work, source_pixels_) + pixels.begin,
                          .b = gradients,
                          .b_depth = layout_.Get(work, target_pixels_) + pixels.begin,
                          .c = sums,
                          .c_rows = weight_taps,
                          .accumulate = true});
    }
  }

  bool backward_, of_filter_;
  int64_t rows_, parts_;  // The target's rows are counted through all images.
  Range columns_;         // Of the source, padding included.
  // `pixel_` is the floats from one pixel of the ring, or one tap of the weights, to the next.
  int64_t ring_rows_, pixel_, filter_floats_;
  bool reads_in_place_;  // Whether rows may be read without the ring.
  Slot<float> weights_, ring_;
  Slot<float> wide_row_;  // One row of a narrow target, or of a narrow dy, as floats.
  Slot<int64_t> ring_contents_, source_taps_, weight_taps_, source_pixels_, target_pixels_;
  MomentParts moments_;
};

}  // namespace

constinit const ConvAlgorithm kDepthwise = AlgorithmOf<Depthwise>();

}  // namespace scull::cpu::dense
