// This file plans the kernels that take each row by itself: layer norm, RMS norm, softmax and
// cross-entropy.
//
// Several items of one work-group, its lanes, share a row. A kernel from AddOverRows has:
//
//   row, width, start        the row's number and length, and the position of its first element
//   FOR_COLUMNS              a loop over this lane's share of the columns, as `j`
//   SUM(x), LARGEST(x)       combine a float of each lane, and give all lanes the result
//   is_leader                true in one lane, which is to write what the row has one of
//
// A lane reads and writes only its own columns, so a result may replace an input. The last
// work-group may have lanes with no row. They must reach each SUM, and their loops are empty.
#include <bit>

#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {
namespace {

constexpr const char* kAcrossLanes = R"(
float across_lanes(LOCAL_POINTER float* parts, int lanes, int adds, float own) {
  const int id = LOCAL_ID, lane = id % lanes;
  parts[id] = own;
  BARRIER;
  for (int apart = lanes / 2; apart > 0; apart /= 2) {
    if (lane < apart) parts[id] = adds ? parts[id] + parts[id + apart] : fmax(parts[id], parts[id + apart]);
    BARRIER;
  }
  const float all = parts[id - lane];
  BARRIER;
  return all;
}
#define SUM(own) across_lanes(parts, lanes, 1, own)
#define LARGEST(own) across_lanes(parts, lanes, 0, own)
#define FOR_COLUMNS for (int j = lane; j < own_width; j += lanes))";

// Declares `largest`, and `powers`, the row's sum of exp(x - largest).
Kernel& AddOverLogits(Plan& plan, const ScullRows& rows) {
  return AddOverRows(plan, rows.rows, rows.width).Loads("x", plan.Input(0)).Do(R"(
float largest = -INFINITY, powers = 0;
FOR_COLUMNS largest = fmax(largest, x(start + j));
largest = LARGEST(largest);
FOR_COLUMNS powers += exp(x(start + j) - largest);
powers = SUM(powers);)");
}

Kernel& WithLabel(Plan& plan, Kernel& kernel) {
  return kernel.Reads("labels", plan.Input(1), SCULL_INT64).Do(R"(
const long label = labels[row];
const int counts = label >= 0 && label < width;)");
}

}  // namespace

Kernel& AddOverRows(Plan& plan, int64_t rows, int64_t width) {
  constexpr int64_t kColumnsOfALane = 8;
  Count({rows, width});
  const auto wanted = std::bit_ceil(static_cast<uint64_t>(CeilDiv(width, kColumnsOfALane)));
  const int64_t lanes = std::min<int64_t>(wanted, plan.limits().group);
  return plan.Add(Count({rows, lanes}))
      .InWholeGroups()
      .Define(kAcrossLanes)
      .Int("width", width)
      .Int("lanes", lanes)
      .Do(R"(
LOCAL float parts[GROUP];
const int lane = i % lanes, row = min(i, items - 1) / lanes, start = row * width;
const int own_width = i < items ? width : 0, is_leader = i < items && lane == 0;)");
}

void AddRowNorm(Plan& plan, const ScullRows& rows, bool is_centered) {
  AddOverRows(plan, rows.rows, rows.width)
      .Loads("x", plan.Input(0))
      .Reads("weight", plan.Input(1))
      .Reads("bias", plan.Input(2))
      .Stores("y", plan.Output(0))
      .Writes("means", plan.Output(1))
      .Writes("variances", plan.Output(2))
      .Float("epsilon", rows.epsilon)
      .Do("float mean = 0, variance = 0;")
      .Do(is_centered ? "FOR_COLUMNS mean += x(start + j);\nmean = SUM(mean) / width;" : "")
      .Do(R"(
FOR_COLUMNS variance += (x(start + j) - mean) * (x(start + j) - mean);
variance = SUM(variance) / width;
const float inverse = 1 / sqrt(variance + epsilon);
FOR_COLUMNS store_y(start + j, (x(start + j) - mean) * inverse * weight[j] + bias[j]);
if (is_leader) {
  means[row] = mean;
  variances[row] = variance;
})");
}

// The parameters' gradients come first, since dx may replace x or dy.
void AddRowNormGrad(Plan& plan, const ScullRows& rows, bool is_centered) {
  const auto declare = [&](Kernel& kernel) -> Kernel& {
    return kernel.Loads("x", plan.Input(0))
        .Reads("means", plan.Input(2))
        .Reads("variances", plan.Input(3))
        .Loads("dy", plan.Input(4))
        .Float("epsilon", rows.epsilon);
  };
  AddColumnSums(
      plan, rows,
      {{"dy(at) * ((x(at) - means[row]) / sqrt(variances[row] + epsilon))", plan.Output(1)},
       {"dy(at)", plan.Output(2)}},
      declare);
  declare(AddOverRows(plan, rows.rows, rows.width))
      .Reads("weight", plan.Input(1))
      .Stores("dx", plan.Output(0))
      .Do(R"(
const float mean = means[row], inverse = 1 / sqrt(variances[row] + epsilon);
#define NORMALIZED ((x(start + j) - mean) * inverse)
#define WEIGHTED (dy(start + j) * weight[j])
float slope = 0, offset = 0;
FOR_COLUMNS slope += WEIGHTED * NORMALIZED;
slope = SUM(slope) / width;)")
      .Do(is_centered ? "FOR_COLUMNS offset += WEIGHTED;\noffset = SUM(offset) / width;" : "")
      .Do("FOR_COLUMNS store_dx(start + j, (WEIGHTED - (NORMALIZED * slope + offset)) * inverse);");
}

void AddSoftmax(Plan& plan, const ScullRows& rows) {
  AddOverLogits(plan, rows)
      .Stores("y", plan.Output())
      .Do("FOR_COLUMNS store_y(start + j, exp(x(start + j) - largest) / powers);");
}

void AddCrossEntropy(Plan& plan, const ScullRows& rows) {
  WithLabel(plan, AddOverLogits(plan, rows)).Writes("losses", plan.Output()).Do(R"(
if (is_leader) losses[row] = counts ? log(powers) - (x(start + (int)label) - largest) : 0;)");
}

void AddCrossEntropyGrad(Plan& plan, const ScullRows& rows) {
  WithLabel(plan, AddOverLogits(plan, rows))
      .Reads("dlosses", plan.Input(2))
      .Stores("dx", plan.Output())
      .Do(R"(
const float gradient = dlosses[row];
FOR_COLUMNS {
  const float share = exp(x(start + j) - largest) * (gradient / powers);
  store_dx(start + j, !counts ? 0 : j == label ? share - gradient : share);
})");
}

}  // namespace scull::gpu
