// This file plans batch norm: the moments of each column, the normalisation, and its gradient.
#include "scull/executor/gpu/codegen/column_totals.h"

namespace scull::gpu {
namespace {

// The three totals are a count, a mean, and the sum of the squares about that mean.
constexpr const char* kMergeMoments = R"(
const float count = total[0] + other[0], share = other[0] / count, apart = other[1] - total[1];
total[2] += other[2] + apart * (apart * (total[0] * share));
total[1] += apart * share;
total[0] = count;)";

// Declares `means`, `scales` and any `shifts`, for the run at `column`.
Kernel& WithChannels(Kernel& kernel, const Plan& plan, std::optional<int> shift_input) {
  kernel.LoadsRuns("x", plan.Input(0))
      .LoadsRuns("mean", plan.Input(1))
      .LoadsRuns("scale", plan.Input(2))
      .Do("const Floats means = mean(column), scales = scale(column);");
  if (!shift_input) return kernel;
  return kernel.LoadsRuns("shift", plan.Input(*shift_input))
      .Do("const Floats shifts = shift(column);");
}

Kernel& AddOverElements(Plan& plan, const char* name, const ScullRows& rows) {
  return plan.AddOverRuns(name, rows.rows, rows.width)
      .Int("width", rows.width)
      .Do("const int column = at % width;");
}

}  // namespace

// It takes one pass. Each item measures from its own first value, so that a large mean cannot swamp
// the squares.
void AddMoments(Plan& plan, const ScullRows& rows) {
  AddColumnTotals(plan, {.name = "moments",
                         .rows = rows.rows,
                         .width = rows.width,
                         .run = plan.RunFor(rows.rows, rows.width),
                         .count = 3,
                         .start =
                             [&](Kernel& kernel) {
                               kernel.LoadsRuns("x", plan.Input(0)).Do(R"(
const Floats origins = x(first_row * width + column);
float count = 0;)");
                             },
                         .for_each_row = R"(
const Floats values = x(at);
count += 1;
FOR_RUN {
  const float apart = values.of[e] - origins.of[e];
  totals[1].of[e] += apart;
  totals[2].of[e] = fma(apart, apart, totals[2].of[e]);
})",
                         .after_rows = R"(
FOR_RUN {
  const float apart = totals[1].of[e] / count, squares = totals[2].of[e] - apart * totals[1].of[e];
  totals[0].of[e] = count;
  totals[1].of[e] = origins.of[e] + apart;
  totals[2].of[e] = squares < 0 ? 0 : squares;
})",
                         .merge = kMergeMoments,
                         .finish =
                             [&](Kernel& kernel) {
                               kernel.Writes("means", plan.Output(0))
                                   .Writes("variances", plan.Output(1))
                                   .Do("means[column] = total[1];")
                                   .Do("variances[column] = total[2] / total[0];");
                             }});
}

// The gradient works out the activation's input again, so both use fma, which rounds only one way.
void AddNormalize(Plan& plan, const ScullRows& rows) {
  constexpr int kShift = 3, kAddend = 4;
  Kernel& kernel = WithActivation(AddOverElements(plan, "normalize", rows), rows.activation);
  WithChannels(kernel, plan, kShift).StoresRuns("y", plan.Output()).Do(R"(
Floats values = x(at);
FOR_RUN values.of[e] = fma(values.of[e] - means.of[e], scales.of[e], shifts.of[e]);)");
  if (rows.has_addend != 0) {
    kernel.LoadsRuns("addend", plan.Input(kAddend)).Do(R"(
const Floats addends = addend(at);
FOR_RUN values.of[e] += addends.of[e];)");
  }
  kernel.Do("FOR_RUN values.of[e] = activated(values.of[e]);\nstore_y(at, values);");
}

// What reaches x through the moments is a line in x, whose slope and height each column has one of.
void AddNormalizeGrad(Plan& plan, const ScullRows& rows) {
  constexpr int kVariance = 3, kDy = 4, kShift = 5;
  const bool activates = rows.activation != SCULL_NO_ACTIVATION;
  const auto declare = [&](Kernel& kernel) -> Kernel& {
    WithChannels(kernel, plan, activates ? std::optional(kShift) : std::nullopt);
    return WithActivation(kernel, rows.activation).LoadsRuns("dy", plan.Input(kDy));
  };
  std::string read = R"(
Floats centered = x(at), gradients = dy(at);
FOR_RUN centered.of[e] -= means.of[e];)";
  if (activates) {
    read += R"(
FOR_RUN gradients.of[e] = pulled_back(fma(centered.of[e], scales.of[e], shifts.of[e]), gradients.of[e]);)";
  }
  const Scratch slopes(plan, rows.width), heights(plan, rows.width);
  const auto finish = [&](Kernel& kernel) {
    kernel.Reads("variances", plan.Input(kVariance))
        .Writes("dweight", plan.Output(1))
        .Writes("dbias", plan.Output(2))
        .Writes("slopes", slopes)
        .Writes("heights", heights)
        .Float("epsilon", rows.epsilon)
        .Int("all_rows", rows.rows)
        .Do(R"(
const float variance = variances[column] + epsilon;
dweight[column] = total[0] / sqrt(variance);
dbias[column] = total[1];
slopes[column] = total[0] / variance / all_rows;
heights[column] = total[1] / all_rows;)");
  };
  AddColumnTotals(plan, {.name = "normalize_grad_sums",
                         .rows = rows.rows,
                         .width = rows.width,
                         .run = plan.RunFor(rows.rows, rows.width),
                         .count = 2,
                         .start = declare,
                         .for_each_row = read + R"(
FOR_RUN {
  totals[0].of[e] = fma(gradients.of[e], centered.of[e], totals[0].of[e]);
  totals[1].of[e] += gradients.of[e];
})",
                         .finish = finish});
  declare(AddOverElements(plan, "normalize_grad", rows))
      .LoadsRuns("slope", slopes)
      .LoadsRuns("height", heights)
      .StoresRuns("dx", plan.Output(0))
      .Do(read)
      .Do(R"(
const Floats slopes = slope(column), heights = height(column);
FOR_RUN gradients.of[e] -= fma(centered.of[e], slopes.of[e], heights.of[e]);
FOR_RUN gradients.of[e] *= scales.of[e];
store_dx(at, gradients);)");
}

}  // namespace scull::gpu
