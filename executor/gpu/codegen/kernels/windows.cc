// This file plans unfold and fold, and gives the other kernels with sliding windows their index
// code. A gradient gathers at each point of the image, so no two items write the same place.
#include <cstdlib>

#include "scull/executor/gpu/codegen/plan.h"
#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

constexpr const char* kWindow = R"(
typedef struct { int input, output, taps, stride, dilation, before, after; } Window;
// The input that a tap of an output reads, or -1.
int input_of(Window w, int output, int tap) {
  const int input = output * w.stride + tap * w.dilation - w.before;
  return input >= 0 && input < w.input ? input : -1;
}
// The output whose tap reads an input, or -1.
int output_of(Window w, int input, int tap) {
  const int start = input + w.before - tap * w.dilation, output = start / w.stride;
  return start >= 0 && output * w.stride == start && output < w.output ? output : -1;
}
// Loops over the taps that join (row, column) to a point (y, x) on the other side.
#define FOR_TAPS(other_of) \
  for (int down = 0; down < h.taps; ++down) \
    for (int y = other_of(h, row, down), across = 0; y >= 0 && across < w.taps; ++across) \
      for (int x = other_of(w, column, across), tap = down * w.taps + across; x >= 0; x = -1)
#define INPUT_PIXEL ((image * h.input + y) * w.input + x)
#define OUTPUT_PIXEL ((image * h.output + y) * w.output + x))";

void DeclareWindow(Kernel& kernel, const std::string& name, const ScullWindow& window) {
  const auto [input, output, taps, stride, dilation, before, after] = window;
  Narrow(Count({output, stride}) + Count({taps, dilation}) + Narrow(input) +
         std::abs(Narrow(before)) + std::abs(int64_t{Narrow(after)}));
  std::string members;
  const auto member = [&](const char* suffix) {
    members += Text(name, suffix, ", ");
    return name + suffix;
  };
  kernel.Int(member("_input"), input).Int(member("_output"), output);
  kernel.Shape(member("_taps"), taps).Shape(member("_stride"), stride);
  kernel.Shape(member("_dilation"), dilation);
  kernel.Int(member("_before"), before).Int(member("_after"), after);
  kernel.Define(kWindow).Do(Text("const Window ", name, " = {", members, "};"));
}

// Declares the Windows d, h and w, of which the first may have one point.
Kernel& AddOverVolumes(Plan& plan, const ScullUnfold& unfold, bool windows) {
  ScullWindow axes[SCULL_MAX_WINDOW_RANK];
  std::ranges::fill(axes, ScullWindow{1, 1, 1, 1, 1});
  std::copy_backward(unfold.axes, unfold.axes + unfold.rank, std::end(axes));
  const auto& [d, h, w] = axes;
  const int64_t image_count = Count({unfold.planes, d.input, h.input, w.input});
  const int64_t window_count =
      Count({unfold.planes, d.kernel, h.kernel, w.kernel, d.output, h.output, w.output});
  Kernel& kernel = windows ? plan.Add("unfold", window_count) : plan.Add("fold", image_count);
  DeclareWindow(kernel, "d", d);
  DeclareWindow(kernel, "h", h);
  DeclareWindow(kernel, "w", w);
  return kernel;
}

}  // namespace

bool IsPointwise(const ScullWindow& window) {
  return window.kernel == 1 && window.stride == 1 && window.pad_before == 0 &&
         window.input == window.output;
}

Kernel& WithWindows(Kernel& kernel, const ScullWindow& height, const ScullWindow& width) {
  DeclareWindow(kernel, "h", height);
  DeclareWindow(kernel, "w", width);
  return kernel;
}

Kernel& AddOverImages(Plan& plan, const std::string& name, bool output, int64_t batch,
                      const ScullWindow& height, const ScullWindow& width, int64_t channels,
                      int64_t run) {
  const auto side = output ? &ScullWindow::output : &ScullWindow::input;
  const int64_t elements = Count({batch, height.*side, width.*side, channels});
  return WithWindows(plan.Add(name, elements / run).InRuns(run), height, width)
      .Int("channels", channels)
      .Define(output ? "#define SIDE output" : "#define SIDE input")
      .Do(R"(
const int at = i * RUN, pixel = (uint)at / channels, line = (uint)pixel / w.SIDE;
const int image = (uint)line / h.SIDE, row = line - image * h.SIDE;
const int column = pixel - line * w.SIDE, channel = at - pixel * channels;)");
}

void AddUnfold(Plan& plan, const ScullUnfold& unfold) {
  const int32_t bits = BitsOf(unfold.dtype);
  AddOverVolumes(plan, unfold, true)
      .Reads("image", plan.Input(0), bits)
      .Writes("windows", plan.Output(), bits)
      .Constant("fill", bits, unfold.fill_bits)
      .Do(R"(
const int outputs = d.output * h.output * w.output, taps = d.taps * h.taps * w.taps;
const int output = i % outputs, tap = i / outputs % taps, plane = i / outputs / taps;
const int z = input_of(d, output / w.output / h.output, tap / w.taps / h.taps);
const int y = input_of(h, output / w.output % h.output, tap / w.taps % h.taps);
const int x = input_of(w, output % w.output, tap % w.taps);
windows[i] = (z | y | x) < 0 ? fill : image[((plane * d.input + z) * h.input + y) * w.input + x];)");
}

void AddFold(Plan& plan, const ScullUnfold& unfold) {
  AddOverVolumes(plan, unfold, false)
      .Element(unfold.dtype)
      .Reads("windows", plan.Input(0), unfold.dtype)
      .Writes("image", plan.Output(), unfold.dtype)
      .Do(R"(
const int inputs = d.input * h.input * w.input, taps = d.taps * h.taps * w.taps;
const int input = i % inputs, plane = i / inputs;
T total = 0;
for (int tap = 0; tap < taps; ++tap) {
  const int z = output_of(d, input / w.input / h.input, tap / w.taps / h.taps);
  const int y = output_of(h, input / w.input % h.input, tap / w.taps % h.taps);
  const int x = output_of(w, input % w.input, tap % w.taps);
  if ((z | y | x) < 0) continue;
  total = sum(total, windows[(((plane * taps + tap) * d.output + z) * h.output + y) * w.output + x]);
}
image[i] = total;)");
}

}  // namespace scull::gpu
