// This file plans activations and their gradients, alone and as the epilogue of a product or a
// convolution.
#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {
namespace {

constexpr const char* kIdentity = R"(
float activated(float x) { return x; }
float pulled_back(float x, float gradient) { return gradient; })";

constexpr const char* kRelu = R"(
float activated(float x) { return x < 0 ? 0 : x; }
float pulled_back(float x, float gradient) { return x > 0 ? gradient : 0; })";

constexpr const char* kRelu6 = R"(
float activated(float x) { return x < 0 ? 0 : x > 6 ? 6 : x; }
float pulled_back(float x, float gradient) { return x <= 0 || x >= 6 ? 0 : gradient; })";

// Each other activation is x times a gate. The function `gate` returns that, and sets its slope.
constexpr const char* kGated = R"(
float activated(float x) {
  float slope;
  return x * gate(x, &slope);
}
float pulled_back(float x, float gradient) {
  float slope;
  const float share = gate(x, &slope);
  return gradient * (x * slope + share);
})";

constexpr const char* kHardSwishGate = R"(
float gate(float x, float* slope) {
  const float line = fma(x, 1.0f / 6, 0.5f);
  *slope = line <= 0 || line >= 1 ? 0 : 1.0f / 6;
  return line < 0 ? 0 : line > 1 ? 1 : line;
})";

// The power never overflows, and the smaller tail keeps its digits.
constexpr const char* kSigmoid = R"(
float sigmoid(float x, float* slope) {
  const float power = exp(-fabs(x)), larger = 1 / (1 + power), smaller = power * larger;
  *slope = larger * smaller;
  return x < 0 ? smaller : larger;
})";

constexpr const char* kSwishGate = "#define gate sigmoid";

// The constants are 1 / sqrt(2 pi) and 1 / sqrt(2).
constexpr const char* kGeluGate = R"(
float gate(float x, float* slope) {
  *slope = 0.3989422804f * exp(-0.5f * x * x);
  return 0.5f * erfc(-0.7071067812f * x);
})";

// (1 + tanh(u)) / 2 is the sigmoid of 2u. The first constant is 2 sqrt(2 / pi).
constexpr const char* kTanhGeluGate = R"(
float gate(float x, float* slope) {
  const float linear = 1.5957691216f, cubic = 0.044715f * linear;
  const float share = sigmoid(x * (linear + cubic * x * x), slope);
  *slope *= linear + 3 * cubic * x * x;
  return share;
})";

}  // namespace

Kernel& WithActivation(Kernel& kernel, int32_t activation) {
  switch (activation) {
    case SCULL_NO_ACTIVATION:
      return kernel.Define(kIdentity);
    case SCULL_RELU:
      return kernel.Define(kRelu);
    case SCULL_RELU6:
      return kernel.Define(kRelu6);
    case SCULL_HARD_SWISH:
      return kernel.Define(kHardSwishGate).Define(kGated);
    case SCULL_SWISH:
      return kernel.Define(kSigmoid).Define(kSwishGate).Define(kGated);
    case SCULL_GELU:
      return kernel.Define(kGeluGate).Define(kGated);
    case SCULL_TANH_GELU:
      return kernel.Define(kSigmoid).Define(kTanhGeluGate).Define(kGated);
    default:
      throw Declined("the activation is unknown");
  }
}

void AddActivate(Plan& plan, const ScullRows& rows, bool is_gradient) {
  Kernel& kernel = plan.AddOverRuns("activate", 1, Count({rows.rows, rows.width}));
  WithActivation(kernel, rows.activation)
      .LoadsRuns("x", plan.Input(0))
      .StoresRuns("result", plan.Output())
      .Do("Floats values = x(at);");
  if (is_gradient) {
    kernel.LoadsRuns("dy", plan.Input(1)).Do(R"(
const Floats gradients = dy(at);
FOR_RUN values.of[e] = pulled_back(values.of[e], gradients.of[e]);)");
  } else {
    kernel.Do("FOR_RUN values.of[e] = activated(values.of[e]);");
  }
  kernel.Do("store_result(at, values);");
}

void AddGated(Plan& plan, const ScullRows& rows, bool is_gradient) {
  Kernel& kernel =
      plan.AddOverRuns(is_gradient ? "gated_grad" : "gated", 1, Count({rows.rows, rows.width}));
  WithActivation(kernel, rows.activation)
      .LoadsRuns("gate_input", plan.Input(0))
      .LoadsRuns("x", plan.Input(1))
      .StoresRuns("result", plan.Output(0))
      .Do("const Floats gates = gate_input(at);\nFloats values = x(at);");
  if (is_gradient) {
    kernel.LoadsRuns("dy", plan.Input(2)).StoresRuns("dx", plan.Output(1)).Do(R"(
Floats gradients = dy(at);
FOR_RUN {
  values.of[e] = pulled_back(gates.of[e], gradients.of[e] * values.of[e]);
  gradients.of[e] *= activated(gates.of[e]);
}
store_dx(at, gradients);)");
  } else {
    kernel.Do("FOR_RUN values.of[e] *= activated(gates.of[e]);");
  }
  kernel.Do("store_result(at, values);");
}

void AddWithEpilogue(Plan& plan, int64_t rows, int64_t width,
                     const std::function<void(Operand sums)>& add_sums) {
  const auto [has_bias, has_addend, activation, pulls_back] = plan.epilogue();
  const Operand result = plan.Output();
  if (has_bias == 0 && has_addend == 0 && activation == SCULL_NO_ACTIVATION)
    return add_sums(result);
  // The sums wait in the result, unless that would round them when the call does not allow it.
  const bool waits_apart = result.is_narrow && !plan.rounds();
  const Scratch apart(plan, waits_apart ? Count({rows, width}) : 0);
  const Operand sums = waits_apart ? apart : result;
  add_sums(sums);

  Kernel& kernel = WithActivation(plan.AddOverRuns("epilogue", rows, width), activation)
                       .LoadsRuns("sums", sums)
                       .StoresRuns("result", result)
                       .Do("Floats totals = sums(at);");
  if (has_bias != 0) {
    kernel.LoadsRuns("bias", plan.Input(2)).Int("width", width).Do(R"(
const Floats biases = bias(at % width);
FOR_RUN totals.of[e] += biases.of[e];)");
  }
  if (has_addend != 0)
    kernel.LoadsRuns("addend", plan.Input(3)).Do("const Floats addends = addend(at);");
  if (pulls_back != 0) {
    kernel.Do("FOR_RUN totals.of[e] = pulled_back(addends.of[e], totals.of[e]);");
  } else {
    if (has_addend != 0) kernel.Do("FOR_RUN totals.of[e] += addends.of[e];");
    kernel.Do("FOR_RUN totals.of[e] = activated(totals.of[e]);");
  }
  kernel.Do("store_result(at, totals);");
}

}  // namespace scull::gpu
