// This file plans the kernels that take each row by itself: layer norm, RMS norm, softmax and
// cross-entropy.
//
// Several items of one work-group, its lanes, share a row. A kernel from AddOverRows has:
//
//   row, width, start        the row's number and length, and the position of its first element
//   FOR_COLUMNS              a loop over this lane's share of the row, whose runs start at column
//   `j` SUM(x), LARGEST(x)       combine a float of each lane, and give all lanes the result
//   is_leader                true in one lane, which is to write what the row has one of
//
// A lane reads and writes only its own columns, so a result may replace an input. The last
// work-group may have lanes with no row. They must reach each SUM, and their loops are empty.
#include <bit>

#include "scull/executor/gpu/codegen/column_totals.h"

namespace scull::gpu {
namespace {

constexpr const char* kAcrossLanes = R"(
float combined(int adds, float a, float b) { return adds ? a + b : fmax(a, b); }
float across_lanes(LOCAL_POINTER float* parts, int lanes, int adds, float own) {
  int step = 1;  // Between the lanes whose values are still to be combined.
#ifdef WARP
  for (; step < min(lanes, WARP); step *= 2) own = combined(adds, own, FROM_LANE_APART(own, step));
  if (step == lanes) return own;
#endif
  const int id = LOCAL_ID, lane = id % lanes;
  parts[id] = own;
  BARRIER;
  for (int apart = lanes / 2; apart >= step; apart /= 2) {
    if (lane < apart) parts[id] = combined(adds, parts[id], parts[id + apart]);
    BARRIER;
  }
  const float all = parts[id - lane];
  BARRIER;
  return all;
}
#define SUM(own) across_lanes(parts, lanes, 1, own)
#define LARGEST(own) across_lanes(parts, lanes, 0, own)
#define FOR_COLUMNS for (int j = lane * RUN; j < own_width; j += lanes * RUN))";

Kernel& AddOverRows(Plan& plan, const char* name, const ScullRows& rows) {
  return AddOverRows(plan, name, rows.rows, rows.width, plan.RunFor(rows.rows, rows.width))
      .LoadsRuns("x", plan.Input(0));
}

// Declares `largest`, and `powers`, the row's sum of exp(x - largest). It takes one pass, since a
// row of logits may be too long to stay in the cache.
Kernel& AddOverLogits(Plan& plan, const char* name, const ScullRows& rows) {
  return AddOverRows(plan, name, rows).Do(R"(
float own_largest = -3.402823466e38f, powers = 0;  // It is finite, as -inf minus itself is NaN.
FOR_COLUMNS {
  const Floats values = x(start + j);
  const float before = own_largest;
  FOR_RUN own_largest = fmax(own_largest, values.of[e]);
  if (own_largest > before) powers *= exp(before - own_largest);
  FOR_RUN powers += exp(values.of[e] - own_largest);
}
const float largest = LARGEST(own_largest);
powers = SUM(powers * exp(own_largest - largest));)");
}

Kernel& WithLabel(Plan& plan, Kernel& kernel) {
  return kernel.Reads("labels", plan.Input(1), SCULL_INT64).Do(R"(
const long label = labels[row];
const int counts = label >= 0 && label < width;)");
}

}  // namespace

Kernel& AddOverRows(Plan& plan, const std::string& name, int64_t rows, int64_t width, int64_t run) {
  // Up to a warp of lanes read adjacent memory at once, and combine their values cheaply.
  constexpr uint64_t kWarp = 32, kRunsOfALane = 8;
  Count({rows, width});
  const auto runs = static_cast<uint64_t>(width / run);
  const uint64_t wanted = std::bit_ceil(std::max(runs / kRunsOfALane, std::min(runs, kWarp)));
  const int64_t lanes = std::min<int64_t>(wanted, plan.limits().group);
  return plan.Add(name, Count({rows, lanes}))
      .InWholeGroups()
      .InRuns(run)
      .Define(kAcrossLanes)
      .Int("width", width)
      .Shape("lanes", lanes)
      .Do(R"(
LOCAL float parts[GROUP];
const int lane = i % lanes, row = min(i, items - 1) / lanes, start = row * width;
const int own_width = i < items ? width : 0, is_leader = i < items && lane == 0;)");
}

void AddRowNorm(Plan& plan, const ScullRows& rows, bool is_centered) {
  constexpr const char* kFindMean = R"(
FOR_COLUMNS {
  const Floats values = x(start + j);
  FOR_RUN mean += values.of[e];
}
mean = SUM(mean) / width;)";
  AddOverRows(plan, "row_norm", rows)
      .LoadsRuns("weight", plan.Input(1))
      .LoadsRuns("bias", plan.Input(2))
      .StoresRuns("y", plan.Output(0))
      .Writes("means", plan.Output(1))
      .Writes("variances", plan.Output(2))
      .Float("epsilon", rows.epsilon)
      .Do("float mean = 0, variance = 0;")
      .Do(is_centered ? kFindMean : "")
      .Do(R"(
FOR_COLUMNS {
  const Floats values = x(start + j);
  FOR_RUN variance += (values.of[e] - mean) * (values.of[e] - mean);
}
variance = SUM(variance) / width;
const float inverse = 1 / sqrt(variance + epsilon);
FOR_COLUMNS {
  Floats values = x(start + j), weights = weight(j), biases = bias(j);
  FOR_RUN values.of[e] = (values.of[e] - mean) * inverse * weights.of[e] + biases.of[e];
  store_y(start + j, values);
}
if (is_leader) {
  means[row] = mean;
  variances[row] = variance;
})");
}

// The parameters' gradients come first, since dx may replace x or dy.
void AddRowNormGrad(Plan& plan, const ScullRows& rows, bool is_centered) {
  const auto declare = [&](Kernel& kernel) -> Kernel& {
    return kernel.Reads("means", plan.Input(2))
        .Reads("variances", plan.Input(3))
        .LoadsRuns("dy", plan.Input(4))
        .Float("epsilon", rows.epsilon);
  };
  const std::string of_row =
      "const float mean = means[row], inverse = 1 / sqrt(variances[row] + epsilon);";
  const auto finish = [&](Kernel& kernel) {
    kernel.Writes("dweight", plan.Output(1))
        .Writes("dbias", plan.Output(2))
        .Do("dweight[column] = total[0];\ndbias[column] = total[1];");
  };
  AddColumnTotals(plan,
                  {.name = "row_norm_grad_sums",
                   .rows = rows.rows,
                   .width = rows.width,
                   .run = plan.RunFor(rows.rows, rows.width),
                   .count = 2,
                   .start = [&](Kernel& kernel) { declare(kernel).LoadsRuns("x", plan.Input(0)); },
                   .for_each_row = of_row + R"(
const Floats values = x(at), gradients = dy(at);
FOR_RUN {
  totals[0].of[e] += gradients.of[e] * ((values.of[e] - mean) * inverse);
  totals[1].of[e] += gradients.of[e];
})",
                   .finish = finish});
  declare(AddOverRows(plan, "row_norm_grad", rows))
      .LoadsRuns("weight", plan.Input(1))
      .StoresRuns("dx", plan.Output(0))
      .Do(of_row)
      .Do(R"(
#define READ_RUN Floats values = x(start + j), gradients = dy(start + j), weights = weight(j)
#define NORMALIZED ((values.of[e] - mean) * inverse)
#define WEIGHTED (gradients.of[e] * weights.of[e])
float slope = 0, offset = 0;
FOR_COLUMNS {
  READ_RUN;
  FOR_RUN slope += WEIGHTED * NORMALIZED;
  FOR_RUN offset += WEIGHTED;
}
slope = SUM(slope) / width;)")
      .Do(is_centered ? "offset = SUM(offset) / width;" : "offset = 0;")
      .Do(R"(
FOR_COLUMNS {
  READ_RUN;
  FOR_RUN gradients.of[e] = (WEIGHTED - (NORMALIZED * slope + offset)) * inverse;
  store_dx(start + j, gradients);
})");
}

void AddSoftmax(Plan& plan, const ScullRows& rows) {
  AddOverLogits(plan, "softmax", rows).StoresRuns("y", plan.Output()).Do(R"(
FOR_COLUMNS {
  Floats values = x(start + j);
  FOR_RUN values.of[e] = exp(values.of[e] - largest) / powers;
  store_y(start + j, values);
})");
}

void AddCrossEntropy(Plan& plan, const ScullRows& rows) {
  WithLabel(plan, AddOverLogits(plan, "cross_entropy", rows))
      .Loads("logit", plan.Input(0))
      .Writes("losses", plan.Output())
      .Do(R"(
if (is_leader) losses[row] = counts ? log(powers) - (logit(start + (int)label) - largest) : 0;)");
}

void AddCrossEntropyGrad(Plan& plan, const ScullRows& rows) {
  WithLabel(plan, AddOverLogits(plan, "cross_entropy_grad", rows))
      .Reads("dlosses", plan.Input(2))
      .StoresRuns("dx", plan.Output())
      .Do(R"(
const float gradient = dlosses[row], factor = gradient / powers;
FOR_COLUMNS {
  Floats values = x(start + j);
  FOR_RUN {
    const float share = exp(values.of[e] - largest) * factor;
    values.of[e] = !counts ? 0 : j + e == (int)label ? share - gradient : share;
  }
  store_dx(start + j, values);
})");
}

}  // namespace scull::gpu
