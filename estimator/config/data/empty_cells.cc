#include "scull/estimator/config/data/empty_cells.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "scull/executor/executor.h"
#include "scull/framework/transforms.h"
#include "scull/operators/standard_ops.h"

namespace scull {
namespace {

// A value is tested for NaN by comparing it with itself.
bool TestsForNan(const Program& program, const OpDesc& op) {
  return op.inputs.size() == 2 && op.inputs[0] == op.inputs[1] && op.outputs.size() == 1 &&
         program.FindVar(op.outputs[0])->type.dtype == DType::kBool;
}

// The values that come from `input` through no layer, and are tested for NaN.
std::vector<std::string> TestedValues(const Program& program, const std::string& input) {
  std::set<std::string> cells = {input};
  const auto holds_cells = [&](const std::string& name) { return cells.contains(name); };
  std::vector<std::string> tested;
  for (const OpDesc& op : program.ops()) {
    if (op.type == "matmul" || op.type == "conv" || std::ranges::none_of(op.inputs, holds_cells))
      continue;
    if (TestsForNan(program, op)) tested.push_back(op.inputs[0]);
    cells.insert(op.outputs.begin(), op.outputs.end());
  }
  return tested;
}

bool HasNan(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (std::isnan(tensor.At(i))) return true;
  }
  return false;
}

}  // namespace

// A model may send only some columns to its imputer, and pick them in many ways. Running it with
// one empty cell at a time shows which they are.
absl::StatusOr<Ints> ColumnsTestedForNan(const ImportedModel& model, const std::string& input,
                                         const std::string& value, int64_t columns) {
  Builder builder(StandardOps());
  const Var row = builder.Input(input, DType::kFloat32, {1, columns});
  model.Build({{input, row}}, {value});
  // Building the job's own model names such a fault.
  if (!builder.status().ok()) return Ints();
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  SCULL_ASSIGN_OR_RETURN(const Program program, CloneForTest(programs.main));
  const std::vector<std::string> tested = TestedValues(program, row.name());
  if (tested.empty()) return Ints();

  const Executor executor({.threads = 1});
  Scope state;
  SCULL_RETURN_IF_ERROR(executor.Run(programs.startup, {}, {}, state).status());
  Ints found;
  for (int64_t column = 0; column < columns; ++column) {
    std::vector<float> cells(columns, 1);
    cells[column] = std::numeric_limits<float>::quiet_NaN();
    SCULL_ASSIGN_OR_RETURN(const Tensor feed, Tensor::FromValues({1, columns}, cells));
    SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> values,
                           executor.Run(program, {{row.name(), feed}}, tested, state));
    if (std::ranges::any_of(values, HasNan)) found.push_back(column);
  }
  return found;
}

}  // namespace scull
