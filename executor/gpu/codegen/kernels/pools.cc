// This file plans pooling and its gradients. Each item computes a run of channels of the result, by
// looping over the taps that reach it.
#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {
namespace {

constexpr const char* kDivisor = R"(
int taps_within(Window w, int output, int count_padding) {
  const int start = output * w.stride - w.before;
  const int low = count_padding ? -w.before : 0, high = w.input + (count_padding ? w.after : 0);
  const int skipped = (max(low - start, 0) + w.dilation - 1) / w.dilation;
  return max(min((max(high - start, 0) + w.dilation - 1) / w.dilation, w.taps) - skipped, 0);
}
#define DIVISOR(y, x) max(taps_within(h, y, count_padding) * taps_within(w, x, count_padding), 1))";

Kernel& AddOverPool(Plan& plan, const char* name, bool output, const ScullPool& pool) {
  const auto& [batch, channels, height, width, count_padding] = pool;
  Count({batch, height.output, width.output, channels});
  Count({height.kernel, width.kernel});
  const int64_t run = plan.RunFor(Count({batch, height.input, width.input}), channels);
  return AddOverImages(plan, name, output, batch, height, width, channels, run)
      .LoadsRuns("from", plan.Input(0))
      .StoresRuns("to", plan.Output())
      .Do("Floats totals;\nFOR_RUN totals.of[e] = 0;");
}

}  // namespace

void AddMaxPool(Plan& plan, const ScullPool& pool) {
  Kernel& kernel = AddOverPool(plan, "max_pool", true, pool);
  kernel.Define("typedef " + kernel.RunType(SCULL_UINT8) + " Taps;")
      .Writes("taps", plan.Output(1), SCULL_UINT8)
      .Do(R"(
int winners[RUN];
FOR_RUN {
  totals.of[e] = -INFINITY;
  winners[e] = 0;
}
FOR_TAPS(input_of) {
  const Floats values = from(INPUT_PIXEL * channels + channel);
  FOR_RUN {
    const bool wins = totals.of[e] == totals.of[e] && !(values.of[e] <= totals.of[e]);
    totals.of[e] = wins ? values.of[e] : totals.of[e];
    winners[e] = wins ? tap : winners[e];
  }
}
store_to(at, totals);
Taps bytes;
FOR_RUN bytes.of[e] = winners[e];
if (taps) *(GLOBAL Taps*)(taps + at) = bytes;)");
}

void AddMaxPoolGrad(Plan& plan, const ScullPool& pool) {
  const Operand taps = plan.Input(1);
  Kernel& kernel = AddOverPool(plan, "max_pool_grad", false, pool);
  kernel
      .Define("typedef " +
              (taps.is_aligned ? kernel.RunType(SCULL_UINT8) : "struct { uchar of[RUN]; }") +
              " Taps;")
      .Reads("taps", taps, SCULL_UINT8)
      .Do(R"(
FOR_TAPS(output_of) {
  const int source = OUTPUT_PIXEL * channels + channel;
  const Taps winners = *(GLOBAL const Taps*)(taps + source);
  const Floats values = from(source);
  FOR_RUN totals.of[e] += winners.of[e] == tap ? values.of[e] : 0;
}
store_to(at, totals);)");
}

void AddAvgPool(Plan& plan, const ScullPool& pool) {
  AddOverPool(plan, "avg_pool", true, pool)
      .Define(kDivisor)
      .Int("count_padding", pool.count_padding)
      .Do(R"(
FOR_TAPS(input_of) {
  const Floats values = from(INPUT_PIXEL * channels + channel);
  FOR_RUN totals.of[e] += values.of[e];
}
FOR_RUN totals.of[e] /= DIVISOR(row, column);
store_to(at, totals);)");
}

void AddAvgPoolGrad(Plan& plan, const ScullPool& pool) {
  AddOverPool(plan, "avg_pool_grad", false, pool)
      .Define(kDivisor)
      .Int("count_padding", pool.count_padding)
      .Do(R"(
FOR_TAPS(output_of) {
  const Floats values = from(OUTPUT_PIXEL * channels + channel);
  FOR_RUN totals.of[e] += values.of[e] / DIVISOR(y, x);
}
store_to(at, totals);)");
}

}  // namespace scull::gpu
