// This file plans convolutions with narrow groups as plain loops. Each
// item computes one element of the result, and neighbouring items take neighbouring channels.
#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {
namespace {

// `ins` and `outs` are the channels of one group.
Kernel& WithGroups(Kernel& kernel, const ScullConv& conv) {
  return kernel.Int("groups", conv.groups)
      .Int("ins", conv.in_channels / conv.groups)
      .Int("outs", conv.out_channels / conv.groups)
      .Do("const int taps = h.taps * w.taps;");
}

void AddDirectForward(Plan& plan, const ScullConv& conv, Operand result) {
  WithGroups(
      AddOverImages(plan, "conv", true, conv.batch, conv.height, conv.width, conv.out_channels),
      conv)
      .Loads("from", plan.Input(0))
      .Reads("filter", plan.Input(1))
      .Stores("to", result)
      .Do(R"(
float total = 0;
FOR_TAPS(input_of) {
  const int first = (INPUT_PIXEL * groups + channel / outs) * ins;
  for (int j = 0; j < ins; ++j) total += from(first + j) * filter[(channel * ins + j) * taps + tap];
}
store_to(i, total);)");
}

void AddDirectInputGrad(Plan& plan, const ScullConv& conv, Operand result) {
  WithGroups(AddOverImages(plan, "conv_input_grad", false, conv.batch, conv.height, conv.width,
                           conv.in_channels),
             conv)
      .Loads("dy", plan.Input(0))
      .Reads("filter", plan.Input(1))
      .Stores("dx", result)
      .Do(R"(
const int first = channel / ins * outs;
float total = 0;
FOR_TAPS(output_of) {
  for (int j = first; j < first + outs; ++j) {
    total += dy(OUTPUT_PIXEL * groups * outs + j) * filter[(j * ins + channel % ins) * taps + tap];
  }
}
store_dx(i, total);)");
}

// Each item adds up one weight's gradient over one piece of the output's pixels.
void AddDirectFilterGrad(Plan& plan, const ScullConv& conv, Operand result) {
  const int64_t pixels = conv.batch * conv.height.output * conv.width.output;
  const int64_t weights =
      conv.out_channels * conv.in_channels / conv.groups * conv.height.kernel * conv.width.kernel;
  const int64_t most_pieces = std::max<int64_t>(1, plan.budget_bytes() / 4 / weights);
  constexpr int64_t kLeastSpan = 128;
  const int64_t span = std::max(kLeastSpan, CeilDiv(pixels, most_pieces));
  const int64_t pieces = CeilDiv(pixels, span);
  const Scratch parts(plan, pieces * weights);
  WithGroups(WithWindows(plan.Add("conv_filter_grad", pieces * weights), conv.height, conv.width),
             conv)
      .Loads("from", plan.Input(0))
      .Loads("dy", plan.Input(1))
      .Writes("parts", parts)
      .Int("pixels", pixels)
      .Int("span", span)
      .Do(R"(
const int channels = groups * outs, channel = i % channels, j = i / channels % ins;
const int tap = i / channels / ins % taps, piece = i / channels / ins / taps;
const int first = piece * span, end = first + min(span, pixels - first);
int column = first % w.output, row = first / w.output % h.output;
int image = first / w.output / h.output;
float total = 0;
for (int pixel = first; pixel < end; ++pixel) {
  const int y = input_of(h, row, tap / w.taps), x = input_of(w, column, tap % w.taps);
  if ((y | x) >= 0) {
    total += from((INPUT_PIXEL * groups + channel / outs) * ins + j) * dy(pixel * channels + channel);
  }
  if (++column < w.output) continue;
  column = 0;
  if (++row < h.output) continue;
  row = 0;
  ++image;
}
parts[((piece * channels + channel) * ins + j) * taps + tap] = total;)");
  AddReduce(plan, {SCULL_FLOAT32, SCULL_ADD, 0, 1, pieces, weights}, parts, result);
}

}  // namespace

void AddDirectConv(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result) {
  if (kernel == SCULL_CONV) return AddDirectForward(plan, conv, result);
  (kernel == SCULL_CONV_INPUT_GRAD ? AddDirectInputGrad : AddDirectFilterGrad)(plan, conv, result);
}

}  // namespace scull::gpu
