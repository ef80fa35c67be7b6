// This file plans convolutions in which each channel is a group of its own. They are limited by
// memory and not by arithmetic, so each item takes a run of channels. cuDNN's are no faster, and it
// takes seconds to compile them in every process.
#include "scull/executor/gpu/codegen/column_totals.h"

namespace scull::gpu {
namespace {

// The convolution itself, or else its input's gradient.
void AddAcrossTaps(Plan& plan, bool is_forward, const ScullConv& conv, int64_t run,
                   Operand result) {
  const int64_t channels = conv.groups, taps = conv.height.kernel * conv.width.kernel;
  const Scratch by_taps(plan, taps * channels);
  AddCopy(plan, SCULL_FLOAT32, {taps, channels}, {plan.Input(1), {1, taps}}, by_taps);
  AddOverImages(plan, is_forward ? "depthwise" : "depthwise_input_grad", is_forward, conv.batch,
                conv.height, conv.width, channels, run)
      .LoadsRuns("from", plan.Input(0))
      .LoadsRuns("filter", by_taps)
      .StoresRuns("to", result)
      .Do("Floats totals;\nFOR_RUN totals.of[e] = 0;")
      .Do(is_forward ? "FOR_TAPS(input_of) {\n  const int source = INPUT_PIXEL;"
                     : "FOR_TAPS(output_of) {\n  const int source = OUTPUT_PIXEL;")
      .Do(R"(
  const Floats values = from(source * channels + channel), weights = filter(tap * channels + channel);
  FOR_RUN totals.of[e] = fma(values.of[e], weights.of[e], totals.of[e]);
}
store_to(at, totals);)");
}

// The output's pixels are the rows of a sum. Its columns are [kernel rows, threes of taps,
// channels], and each has a total for each of its three taps, which share their reading of dy.
void AddDepthwiseFilterGrad(Plan& plan, const ScullConv& conv, int64_t run, Operand result) {
  constexpr int kTapsAtOnce = 3;
  const int64_t channels = conv.groups, threes = CeilDiv(conv.width.kernel, kTapsAtOnce);
  const int64_t rows = Count({conv.batch, conv.height.output, conv.width.output});
  const int64_t width = Count({conv.height.kernel, threes, channels});
  const auto locate = [&](Kernel& kernel) -> Kernel& {
    return kernel.Int("channels", channels).Int("threes", threes).Do(R"(
const int channel = column % channels, down = column / channels / threes;
const int across = column / channels % threes * TOTALS;)");
  };
  const auto start = [&](Kernel& kernel) {
    WithWindows(locate(kernel), conv.height, conv.width)
        .LoadsRuns("from", plan.Input(0))
        .LoadsRuns("dy", plan.Input(1));
  };
  const auto finish = [&](Kernel& kernel) {
    locate(kernel)
        .Writes("dfilter", result)
        .Int("taps_down", conv.height.kernel)
        .Int("taps_across", conv.width.kernel)
        .Do(R"(
for (int k = 0; k < TOTALS; ++k) {
  if (across + k < taps_across) dfilter[(channel * taps_down + down) * taps_across + across + k] = total[k];
})");
  };
  AddColumnTotals(plan, {.name = "depthwise_filter_grad",
                         .rows = rows,
                         .width = width,
                         .run = run,
                         .count = kTapsAtOnce,
                         .start = start,
                         .for_each_row = R"(
const int line = (uint)row / w.output, image = (uint)line / h.output;
const int y = input_of(h, line - image * h.output, down);
const Floats gradients = dy(row * channels + channel);
_Pragma("unroll")
for (int k = 0; k < TOTALS; ++k) {
  const int x = across + k < w.taps ? input_of(w, row - line * w.output, across + k) : -1;
  if ((y | x) < 0) continue;
  const Floats values = from(INPUT_PIXEL * channels + channel);
  FOR_RUN totals[k].of[e] = fma(values.of[e], gradients.of[e], totals[k].of[e]);
})",
                         .finish = finish});
}

}  // namespace

bool AddDepthwiseConv(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result) {
  if (conv.in_channels != conv.groups || conv.out_channels != conv.groups) return false;
  const int64_t run =
      plan.RunFor(Count({conv.batch, conv.height.input, conv.width.input}), conv.groups);
  if (kernel == SCULL_CONV_FILTER_GRAD) {
    AddDepthwiseFilterGrad(plan, conv, run, result);
  } else {
    AddAcrossTaps(plan, kernel == SCULL_CONV, conv, run, result);
  }
  return true;
}

}  // namespace scull::gpu
