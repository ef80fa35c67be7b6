// This file plans reductions, running sums and sorts along the middle axis of [outer, length,
// inner]. A long axis is cut into pieces, whose results a further kernel combines.
#include <bit>

#include "scull/executor/gpu/codegen/column_totals.h"
#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

// Neighbouring items read up to this many neighbouring elements.
constexpr int64_t kMostLaneStep = 32;
// An item combines at least about this many elements before its work-group combines the items.
constexpr int64_t kLeastRun = 8;

int64_t CountOf(const ScullAxis& axis) { return Count({axis.outer, axis.length, axis.inner}); }

// The items of a work-group that share a result are `lane_step` apart, so that neighbouring items
// read neighbouring elements whether `inner` is narrow or wide.
int64_t LaneStep(const Plan& plan, const ScullAxis& axis) {
  return std::min({PowerOfTwoFrom(axis.inner), kMostLaneStep, plan.limits().group});
}

// The number of items that share a result.
int64_t Lanes(const Plan& plan, const ScullAxis& axis, int64_t span) {
  return std::min(PowerOfTwoFrom(CeilDiv(span, kLeastRun)),
                  plan.limits().group / LaneStep(plan, axis));
}

// Reduces each `span` of the axis, to [outer, pieces, inner].
void AddReducePieces(Plan& plan, const ScullAxis& axis, int64_t span, Operand x, Operand y) {
  const int64_t pieces = CeilDiv(axis.length, span), lanes = Lanes(plan, axis, span);
  const int64_t results = axis.outer * pieces * axis.inner;
  plan.Add("reduce", Count({results, lanes}))
      .InWholeGroups()
      .Element(axis.dtype)
      .Define(Text("T combine(T a, T b) { return ", Compute(axis.op, axis.dtype, "a", "b"), "; }"))
      .Define(axis.op == SCULL_ADD ? "#define START 0" : "#define START x(start)")
      .Loads("x", x, axis.dtype)
      .Stores("y", y, axis.dtype)
      .Int("results", results)
      .Int("length", axis.length)
      .Int("inner", axis.inner)
      .Int("span", span)
      .Int("pieces", pieces)
      .Int("lanes", lanes)
      .Int("lane_step", LaneStep(plan, axis))
      .Do(R"(
LOCAL T parts[GROUP];
const int id = LOCAL_ID, lane = id / lane_step % lanes;
const int result = i / (lane_step * lanes) * lane_step + id % lane_step;
T total = 0;
if (result < results) {
  const int line = result / inner, first = line % pieces * span, count = min(span, length - first);
  const int start = (line / pieces * length + first) * inner + result % inner;
  total = START;
  _Pragma("unroll 8")
  for (int j = lane; j < count; j += lanes) total = combine(total, x(start + j * inner));
}
parts[id] = total;
BARRIER;
for (int apart = lanes / 2; apart > 0; apart /= 2) {
  if (lane < apart) parts[id] = combine(parts[id], parts[id + apart * lane_step]);
  BARRIER;
}
if (lane == 0 && result < results) store_y(result, parts[id]);)");
}

// Adds up the rows of float32 [rows, width].
void AddSumOfRows(Plan& plan, int64_t rows, int64_t width, Operand x, Operand y) {
  AddColumnTotals(
      plan,
      {.name = "column_sums",
       .rows = rows,
       .width = width,
       .run = plan.RunFor(rows, width),
       .start = [&](Kernel& kernel) { kernel.LoadsRuns("x", x); },
       .for_each_row = "const Floats values = x(at);\nFOR_RUN totals[0].of[e] += values.of[e];",
       .finish = [&](Kernel& kernel) { kernel.Stores("y", y).Do("store_y(column, total[0]);"); }});
}

}  // namespace

void AddReduce(Plan& plan, const ScullAxis& axis, Operand x, Operand y) {
  if (axis.dtype == SCULL_FLOAT32 && axis.op == SCULL_ADD && axis.outer == 1 && axis.inner > 1)
    return AddSumOfRows(plan, axis.length, axis.inner, x, y);
  // Short runs keep a GPU busy when results are few, and any bound keeps a sum's rounding small.
  constexpr int64_t kEnoughItems = 1 << 16, kShortRun = 32, kLongRun = 512;
  const int64_t results = CountOf(axis) / axis.length, lanes = Lanes(plan, axis, axis.length);
  const int64_t span = lanes * (results * lanes < kEnoughItems ? kShortRun : kLongRun);
  if (axis.length <= span) return AddReducePieces(plan, axis, axis.length, x, y);
  ScullAxis rest = axis;
  rest.length = CeilDiv(axis.length, span);
  const Scratch parts(plan, CountOf(rest), axis.dtype);
  AddReducePieces(plan, axis, span, x, parts);
  AddReduce(plan, rest, parts, y);
}

// Each item runs along one piece, from the sum of the pieces before it.
void AddCumSum(Plan& plan, const ScullAxis& axis, Operand x, Operand y) {
  constexpr int64_t kSpan = 64;
  CountOf(axis);  // Declines an axis that is too large.
  const int64_t pieces = CeilDiv(axis.length, kSpan);
  const ScullAxis coarse{axis.dtype, SCULL_ADD, 0, axis.outer, pieces, axis.inner};
  const Scratch sums(plan, pieces > 1 ? CountOf(coarse) : 0, axis.dtype);
  if (pieces > 1) {
    const Scratch totals(plan, CountOf(coarse), axis.dtype);
    ScullAxis added = axis;
    added.op = SCULL_ADD;
    AddReducePieces(plan, added, kSpan, x, totals);
    AddCumSum(plan, coarse, totals, sums);
  }
  plan.Add("cumsum", CountOf(coarse))
      .Element(axis.dtype)
      .Reads("x", x, axis.dtype)
      .Reads("sums", pieces > 1 ? sums : x, axis.dtype)
      .Writes("y", y, axis.dtype)
      .Int("length", axis.length)
      .Int("inner", axis.inner)
      .Int("span", kSpan)
      .Int("pieces", pieces)
      .Do(R"(
const int line = i / inner, first = line % pieces * span;
const int start = line / pieces * length * inner + i % inner;
T total = 0;
if (first > 0) total = sums[i - inner];
for (int j = first; j < min(first + span, length); ++j) {
  y[start + j * inner] = total = sum(total, x[start + j * inner]);
})");
}

// A merge sort. In each pass, every position finds its place by searching the neighbouring run.
void AddArgSort(Plan& plan, const ScullAxis& axis, Operand x, Operand positions) {
  const int passes = std::max<int>(1, std::bit_width(static_cast<uint64_t>(axis.length - 1)));
  const Scratch spare(plan, passes > 1 ? CountOf(axis) : 0, SCULL_INT64);
  Operand from = x;  // The first pass reads no positions.
  for (int pass = 0; pass < passes; ++pass) {
    // The passes alternate between the two buffers, and the last one writes `positions`.
    const Operand to = (passes - pass) % 2 == 1 ? positions : spare;
    plan.Add("argsort", CountOf(axis))
        .Element(axis.dtype)
        .Define(Text("bool is_less(T a, T b) { return a < b",
                     IsFloat(axis.dtype) ? " || (b != b && a == a)" : "", "; }"))
        .Reads("x", x, axis.dtype)
        .Reads("from", from, SCULL_INT64)
        .Writes("to", to, SCULL_INT64)
        .Int("length", axis.length)
        .Int("inner", axis.inner)
        .Int("descending", axis.descending != 0)
        .Int("run", int64_t{1} << pass)
        .Do(R"(
const int j = i / inner % length, start = i - j * inner;
const int position = run == 1 ? j : (int)from[i];
const T own = x[start + position * inner];
const int is_second = (j & run) != 0, other = min((j ^ run) & -run, length);
int low = 0, high = min(run, length - other);
while (low < high) {
  const int middle = low + (high - low) / 2, at = other + middle;
  const T rival = x[start + (run == 1 ? at : (int)from[start + at * inner]) * inner];
  // Of equal values, that of the first run goes first.
  const bool is_strict = is_second != descending ? is_less(own, rival) : is_less(rival, own);
  if (is_strict != is_second) low = middle + 1; else high = middle;
}
to[start + ((j & ~run) + low) * inner] = position;)");
    from = to;
  }
}

}  // namespace scull::gpu
