// This file plans sums down the columns of a matrix, and batch norm, which is made of them.
#include "scull/executor/gpu/codegen/plan.h"
#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

// Appends a kernel with an item for each element, which is `at` in its `column`.
Kernel& AddOverElements(Plan& plan, const ScullRows& rows) {
  return plan.Add(Count({rows.rows, rows.width}))
      .Int("width", rows.width)
      .Do("const int at = i, column = i % width;");
}

// Declares CENTERED, for the element `at` in its `column`.
Kernel& WithMean(Kernel& kernel, Operand x, Operand mean) {
  return kernel.Loads("x", x).Reads("mean", mean).Do("#define CENTERED (x(at) - mean[column])");
}

}  // namespace

// Each item adds up every `pieces`-th row of one column, so neighbouring items always read
// neighbouring elements. A reduction then adds up the pieces.
void AddColumnSums(Plan& plan, const ScullRows& rows, const std::vector<ColumnSum>& sums,
                   const std::function<void(Kernel&)>& declare) {
  // Many items keep a GPU busy, and a bound on their runs keeps a sum's rounding small.
  constexpr int64_t kEnoughItems = 1 << 18, kShortestRun = 8, kLongestRun = 512;
  Count({rows.rows, rows.width});
  const int64_t pieces = std::clamp(kEnoughItems / rows.width, CeilDiv(rows.rows, kLongestRun),
                                    CeilDiv(rows.rows, kShortestRun));
  const int64_t items = pieces * rows.width;
  const Scratch all_parts(plan, pieces > 1 ? std::ssize(sums) * items : 0);
  const auto parts_of = [&](int64_t sum) {
    return pieces > 1 ? Operand(all_parts).Plus(sum * items) : sums[sum].to;
  };
  Kernel& kernel = plan.Add(items).Int("rows", rows.rows).Int("width", rows.width);
  declare(kernel.Int("pieces", pieces));
  std::string additions, stores;
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    kernel.Writes(Text("parts", i), parts_of(i)).Do(Text("float total", i, " = 0;"));
    additions += Text("  total", i, " += ", sums[i].term, ";\n");
    stores += Text("parts", i, "[i] = total", i, ";\n");
  }
  kernel.Do(R"(
const int column = i % width;
for (int row = i / width; row < rows; row += pieces) {
  const int at = row * width + column;)");
  kernel.Do(Text(additions, "}\n", stores));
  for (int64_t i = 0; pieces > 1 && i < std::ssize(sums); ++i)
    AddReduce(plan, {SCULL_FLOAT32, SCULL_ADD, 0, 1, pieces, rows.width}, parts_of(i), sums[i].to);
}

// The squares are taken about the mean, in a second pass, so that a large mean cannot swamp them.
void AddMoments(Plan& plan, const ScullRows& rows) {
  const Operand x = plan.Input(0), mean = plan.Output(0), variance = plan.Output(1);
  const auto divide_by_rows = [&](Operand sums) {
    plan.Add(rows.width).Writes("sums", sums).Int("rows", rows.rows).Do("sums[i] /= rows;");
  };
  AddColumnSums(plan, rows, {{"x(at)", mean}}, [&](Kernel& kernel) { kernel.Loads("x", x); });
  divide_by_rows(mean);
  AddColumnSums(plan, rows, {{"CENTERED * CENTERED", variance}},
                [&](Kernel& kernel) { WithMean(kernel, x, mean); });
  divide_by_rows(variance);
}

// The gradient works out the activation's input again, so both use fma, which rounds only one way.
void AddNormalize(Plan& plan, const ScullRows& rows) {
  Kernel& kernel = WithActivation(AddOverElements(plan, rows), rows.activation);
  WithMean(kernel, plan.Input(0), plan.Input(1))
      .Reads("scale", plan.Input(2))
      .Reads("shift", plan.Input(3))
      .Stores("y", plan.Output())
      .Do("float total = fma(CENTERED, scale[column], shift[column]);");
  if (rows.has_addend != 0) kernel.Loads("addend", plan.Input(4)).Do("total += addend(at);");
  kernel.Do("store_y(at, activated(total));");
}

void AddNormalizeGrad(Plan& plan, const ScullRows& rows) {
  const Operand dweight = plan.Output(1), dbias = plan.Output(2);
  const auto declare = [&](Kernel& kernel) -> Kernel& {
    WithMean(kernel, plan.Input(0), plan.Input(1))
        .Reads("scale", plan.Input(2))
        .Reads("variance", plan.Input(3))
        .Loads("dy", plan.Input(4))
        .Float("epsilon", rows.epsilon)
        .Do("#define NORMALIZED (CENTERED / sqrt(variance[column] + epsilon))");
    if (rows.activation == SCULL_NO_ACTIVATION) return kernel.Do("#define GRADIENT dy(at)");
    return WithActivation(kernel, rows.activation)
        .Reads("shift", plan.Input(5))
        .Do("#define GRADIENT pulled_back(fma(CENTERED, scale[column], shift[column]), dy(at))");
  };
  AddColumnSums(plan, rows, {{"GRADIENT * NORMALIZED", dweight}, {"GRADIENT", dbias}}, declare);
  declare(AddOverElements(plan, rows))
      .Reads("dweight", dweight)
      .Reads("dbias", dbias)
      .Stores("dx", plan.Output(0))
      .Int("rows", rows.rows)
      .Do(R"(
const float through_moments = (NORMALIZED * dweight[column] + dbias[column]) / rows;
store_dx(at, (GRADIENT - through_moments) * scale[column]);)");
}

}  // namespace scull::gpu
