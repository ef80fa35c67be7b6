// This file plans convolutions as matrix products, a bounded chunk of the output's pixels at a
// time.
//
// A chunk's patches are [pixels, groups, taps, channels of a group], so that copying them reads and
// writes neighbouring channels. The filter is put in the same order.
#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {
namespace {

class ConvPlanner {
 public:
  ConvPlanner(Plan& plan, const ScullConv& conv, Operand result)
      : plan_(plan), conv_(conv), result_(result) {}

  void AddForward() {
    const Operand filter = FilterByTaps();
    for (int64_t first = 0; first < pixels_; first += chunk_) {
      MultiplyGroups(CountFrom(first), outs_, depth_, Patches(Gathered(first)),
                     Filters(filter).Transposed(), Outputs(result_, first));
    }
  }

  void AddInputGrad() {
    const Operand filter = FilterByTaps();
    for (int64_t first = 0; first < pixels_; first += chunk_) {
      MultiplyGroups(CountFrom(first), depth_, outs_, Outputs(plan_.Input(0), first),
                     Filters(filter), Patches(is_pointwise_ ? result_ : patches_));
      if (!is_pointwise_) SpreadPatches(first);
    }
  }

  void AddFilterGrad() {
    const Operand total = taps_ == 1 ? result_ : by_taps_;
    const Scratch part(plan_, chunk_ < pixels_ ? weights_ : 0);
    for (int64_t first = 0; first < pixels_; first += chunk_) {
      MultiplyGroups(outs_, depth_, CountFrom(first), Outputs(plan_.Input(1), first).Transposed(),
                     Patches(Gathered(first)), Filters(first == 0 ? total : part));
      if (first > 0) AddInto(plan_, weights_, part, total);
    }
    if (taps_ > 1) SwapLastAxes(total, taps_, ins_, result_);
  }

 private:
  // Appends c[m, n] = a[m, k] * b[k, n] for each group.
  void MultiplyGroups(int64_t m, int64_t n, int64_t k, const Matrices& a, const Matrices& b,
                      const Matrices& c) {
    AddProduct(plan_, {SCULL_FLOAT32, {conv_.groups}, m, n, k, a, b, c});
  }

  // A chunk is a whole number of images, if the patches of one fit the budget.
  int64_t ChunkSize() const {
    const int64_t fitting = std::max<int64_t>(1, plan_.budget_bytes() / 4 / patch_);
    if (is_pointwise_ || fitting >= pixels_) return pixels_;
    return fitting < image_pixels_ ? fitting : fitting - fitting % image_pixels_;
  }
  int64_t CountFrom(int64_t first) const { return std::min(chunk_, pixels_ - first); }

  // One matrix for each group.
  Matrices Patches(Operand start) const { return {start, patch_, 1, {depth_}}; }
  Matrices Filters(Operand start) const { return {start, depth_, 1, {outs_ * depth_}}; }
  Matrices Outputs(Operand y, int64_t first) const {
    return {y.Plus(first * conv_.out_channels), conv_.out_channels, 1, {outs_}};
  }

  void SwapLastAxes(Operand from, int64_t rows, int64_t columns, Operand to) {
    AddCopy(plan_, SCULL_FLOAT32, {conv_.out_channels, columns, rows}, {from, {depth_, 1, columns}},
            to);
  }

  Operand FilterByTaps() {
    if (taps_ == 1) return plan_.Input(1);
    SwapLastAxes(plan_.Input(1), ins_, taps_, by_taps_);
    return by_taps_;
  }

  // The patches of the chunk that starts at pixel `first`.
  Operand Gathered(int64_t first) {
    if (is_pointwise_) return plan_.Input(0);
    Kernel& kernel = plan_.Add("patches", CountFrom(first) * patch_ / run_).InRuns(run_);
    WithWindows(kernel, conv_.height, conv_.width)
        .LoadsRuns("from", plan_.Input(0))
        .StoresRuns("patches", patches_)
        .Int("first", first)
        .Shape("groups", conv_.groups)
        .Int("ins", ins_)
        .Do(R"(
const uint at = i * RUN, taps = h.taps * w.taps, cell = at / ins, channel = at - cell * ins;
const uint tap = cell % taps, group = cell / taps % groups, pixel = first + cell / taps / groups;
const uint line = pixel / w.output, image = line / h.output;
const int y = input_of(h, line - image * h.output, tap / w.taps);
const int x = input_of(w, pixel - line * w.output, tap % w.taps);
Floats values;
FOR_RUN values.of[e] = 0;
if ((y | x) >= 0) values = from((INPUT_PIXEL * groups + group) * ins + channel);
store_patches(at, values);)");
    return patches_;
  }

  // Sums the chunk's patches into its images, the first of which an earlier chunk may have begun.
  void SpreadPatches(int64_t first) {
    const int64_t image = first / image_pixels_, count = CountFrom(first);
    const int64_t image_size = conv_.height.input * conv_.width.input * conv_.in_channels;
    const Operand dx = result_.Plus(image * image_size);
    AddOverImages(plan_, "spread_patches", false, CeilDiv(first + count, image_pixels_) - image,
                  conv_.height, conv_.width, conv_.in_channels, run_)
        .LoadsRuns("patches", patches_)
        .LoadsRuns("begun", dx)
        .StoresRuns("dx", dx)
        .Int("first", first % image_pixels_)
        .Int("count", count)
        .Int("ins", ins_)
        .Do(R"(
const int taps = h.taps * w.taps, start = channel / ins * taps * ins + channel % ins;
Floats totals;
FOR_RUN totals.of[e] = 0;
if (image == 0 && first > 0) totals = begun(at);
FOR_TAPS(output_of) {
  const int source = OUTPUT_PIXEL - first;
  if (source < 0 || source >= count) continue;
  const Floats values = patches(source * taps * channels + start + tap * ins);
  FOR_RUN totals.of[e] += values.of[e];
}
store_dx(at, totals);)");
  }

  Plan& plan_;
  const ScullConv& conv_;
  const Operand result_;
  const int64_t ins_ = conv_.in_channels / conv_.groups, outs_ = conv_.out_channels / conv_.groups;
  const int64_t taps_ = conv_.height.kernel * conv_.width.kernel, depth_ = taps_ * ins_;
  const int64_t patch_ = conv_.groups * depth_, weights_ = conv_.out_channels * depth_;
  const int64_t image_pixels_ = conv_.height.output * conv_.width.output;
  const int64_t pixels_ = conv_.batch * image_pixels_;
  // In a pointwise convolution the image is its own patches, and nothing is copied.
  const bool is_pointwise_ = IsPointwise(conv_.height) && IsPointwise(conv_.width);
  const int64_t run_ = plan_.RunFor(pixels_, ins_);
  const int64_t chunk_ = ChunkSize();
  const Scratch patches_{plan_, is_pointwise_ ? 0 : chunk_* patch_};
  const Scratch by_taps_{plan_, taps_ == 1 ? 0 : weights_};
};

}  // namespace

void AddConvByProducts(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result) {
  ConvPlanner planner(plan, conv, result);
  if (kernel == SCULL_CONV) return planner.AddForward();
  if (kernel == SCULL_CONV_INPUT_GRAD) return planner.AddInputGrad();
  planner.AddFilterGrad();
}

}  // namespace scull::gpu
