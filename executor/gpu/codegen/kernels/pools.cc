// This file plans pooling and its gradients. Each item computes one element of the result, by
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

Kernel& AddOverPool(Plan& plan, bool output, const ScullPool& pool) {
  const auto& [batch, channels, height, width, count_padding] = pool;
  Count({batch, height.input, width.input, channels});
  Count({batch, height.output, width.output, channels});
  Count({height.kernel, width.kernel});
  return AddOverImages(plan, output, batch, height, width, channels)
      .Loads("from", plan.Input(0))
      .Stores("to", plan.Output());
}

}  // namespace

void AddMaxPool(Plan& plan, const ScullPool& pool) {
  AddOverPool(plan, true, pool).Writes("taps", plan.Output(1), SCULL_UINT8).Do(R"(
float best = -INFINITY;
int winner = 0;
FOR_TAPS(input_of) {
  const float value = from(INPUT_PIXEL * channels + channel);
  if (best == best && !(value <= best)) {
    best = value;
    winner = tap;
  }
}
store_to(i, best);
if (taps) taps[i] = winner;)");
}

void AddMaxPoolGrad(Plan& plan, const ScullPool& pool) {
  AddOverPool(plan, false, pool).Reads("taps", plan.Input(1), SCULL_UINT8).Do(R"(
float total = 0;
FOR_TAPS(output_of) {
  const int at = OUTPUT_PIXEL * channels + channel;
  if (taps[at] == tap) total += from(at);
}
store_to(i, total);)");
}

void AddAvgPool(Plan& plan, const ScullPool& pool) {
  AddOverPool(plan, true, pool).Define(kDivisor).Int("count_padding", pool.count_padding).Do(R"(
float total = 0;
FOR_TAPS(input_of) total += from(INPUT_PIXEL * channels + channel);
store_to(i, total / DIVISOR(row, column));)");
}

void AddAvgPoolGrad(Plan& plan, const ScullPool& pool) {
  AddOverPool(plan, false, pool).Define(kDivisor).Int("count_padding", pool.count_padding).Do(R"(
float total = 0;
FOR_TAPS(output_of) total += from(OUTPUT_PIXEL * channels + channel) / DIVISOR(y, x);
store_to(i, total);)");
}

}  // namespace scull::gpu
