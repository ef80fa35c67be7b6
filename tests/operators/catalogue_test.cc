// Compares every catalogue entry with PyTorch; fixtures/make_fixtures.py says how to add one.
#include <cctype>
#include <cmath>

#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tests/executor/cpu/kernels/harness.h"
#include "scull/tests/operators/fixture_row.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

// PyTorch's float64 results are stored as float32.
constexpr double kStoredRounding = 1e-7;

// The tensors whose names start with `prefix`, with `replacement` in its place.
TensorMap Under(const TensorMap& tensors, const std::string& prefix,
                const std::string& replacement) {
  TensorMap chosen;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) chosen[replacement + name.substr(prefix.size())] = tensor;
  }
  return chosen;
}

TensorMap TrainingResults(const TensorMap& tensors) {
  TensorMap results;
  for (const char* prefix : {"y", "d.", "next."}) results.merge(Under(tensors, prefix, prefix));
  return results;
}

void ExpectEverywhere(const Program& program, const TensorMap& values, const TensorMap& expected) {
  cpu::ForEachTarget([&] {
    for (const Executor* executor : {&FastExecutor(), &LoweringExecutor()}) {
      SCOPED_TRACE(executor == &FastExecutor() ? "fast kernels on" : "fast kernels off");
      ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(*executor, program, values));
      EXPECT_EQ(Under(results, "y", "").size(), Under(expected, "y", "").size());
      ExpectClose(results, expected, kStoredRounding);
    }
  });
}

// A rank of a job may be given no rows, and must not poison the others' sums.
void ExpectFiniteWithNoRows(const Program& program, TensorMap values) {
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) {
    const Shape shape = Substitute(input.type.shape, {{"n", 0}});
    if (shape == input.type.shape || !values.contains(input.name)) continue;
    Ints dims = values.at(input.name).dims();
    for (size_t i = 0; i < dims.size(); ++i) {
      if (shape[i].is_constant()) dims[i] = shape[i].value();
    }
    values[input.name] = *Tensor::Zeros(input.type.dtype, dims);
  }
  ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(FastExecutor(), program, values));
  for (const auto& [name, result] : results) {
    EXPECT_TRUE(std::ranges::all_of(DoublesOf(result), [](double x) { return std::isfinite(x); }))
        << name << " with no rows";
  }
}

void CheckLayer(const FixtureRow& row, DType floats) {
  Builder builder(StandardOps());
  Vars inputs;
  for (const Shape& shape : row.shapes) {
    const std::string name = Text("x", inputs.size());
    const DType dtype = row.tensors.at(name).dtype();
    inputs.push_back(builder.Input(name, IsFloat(dtype) ? floats : dtype, shape));
  }
  ASSERT_OK_AND_ASSIGN(const auto layer, row.AsLayer());
  const Vars outputs = layer({builder, "layer", inputs});
  ASSERT_OK(builder.status());
  std::vector<std::string> parameters;
  for (const Var& parameter : builder.Parameters()) parameters.push_back(parameter.name());
  ASSERT_THAT(parameters, testing::UnorderedElementsAreArray(row.parameters));
  for (const std::string& name : row.state) ASSERT_TRUE(builder.Find(name)) << name;

  NamedVars sources;
  for (const auto& [name, unused] : Under(row.tensors, "d.", ""))
    sources[name] = builder.Find(name);
  AddResults(builder, outputs, sources);
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  ASSERT_OK_AND_ASSIGN(const TensorMap first_state, FirstState(builder));
  TensorMap values = row.tensors;
  values.insert(first_state.begin(), first_state.end());

  if (row.tensors.contains("y0")) {
    ExpectEverywhere(programs.main, values, TrainingResults(row.tensors));
    if (row.smooth && floats == DType::kFloat64) ExpectFiniteDifferences(programs.main, values);
  }
  ExpectFiniteWithNoRows(programs.main, values);

  SCOPED_TRACE("the test form");
  ASSERT_OK_AND_ASSIGN(const Program test, CloneForTest(programs.main));
  ExpectEverywhere(test, values,
                   Under(row.tensors, row.tensors.contains("test.y0") ? "test.y" : "y", "y"));
}

Tensor AtStep(const Tensor& path, int64_t step) {
  return *path.Rows(step, step + 1)->Reshape({path.dims().begin() + 1, path.dims().end()});
}

void CheckOptimizer(const FixtureRow& row, DType floats) {
  Builder builder(StandardOps());
  Var loss = builder.Scalar(0, floats);
  Vars weights;
  for (const auto& [number, first] : Under(row.tensors, "w", "")) {
    weights.push_back(builder.Parameter("w" + number, first.dims(), TensorInit(first), floats));
    const Var target = builder.Input("x" + number, floats, weights.back().shape());
    loss = loss + ReduceSum(Square(weights.back() - target)) / 2;
  }
  AddResults(builder, weights);
  ASSERT_OK_AND_ASSIGN(const Optimizer optimizer, row.AsOptimizer());
  Minimize(loss, optimizer);
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  ASSERT_OK_AND_ASSIGN(const Program test, CloneForTest(programs.main));

  cpu::ForEachTarget([&] {
    ASSERT_OK_AND_ASSIGN(TensorMap values, FirstState(builder));
    for (int64_t step = 0; step < row.tensors.at("x0").dims()[0]; ++step) {
      SCOPED_TRACE(Text("step ", step + 1));
      for (const auto& [name, path] : Under(row.tensors, "x", "x"))
        values[name] = AtStep(path, step);
      ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(FastExecutor(), programs.main, values));
      values = Under(results, "next.", "");
      for (const auto& [name, path] : Under(row.tensors, "next.", "")) {
        ExpectClose(values, {{name, AtStep(path, step)}}, kStoredRounding);
      }
      if (testing::Test::HasFailure()) return;
    }
    ASSERT_OK_AND_ASSIGN(const TensorMap evaluated, Results(FastExecutor(), test, values));
    ExpectClose(evaluated, Under(row.tensors, "test.", ""), kStoredRounding);
  });
}

void CheckSchedule(const FixtureRow& row) {
  Builder builder(StandardOps());
  ASSERT_OK_AND_ASSIGN(const Schedule schedule, row.AsSchedule());
  AddResults(builder, {schedule(builder.Input("step", DType::kFloat64, {}))});
  const Tensor& rates = row.tensors.at("y0");
  for (int64_t step = 0; step < rates.size(); ++step) {
    SCOPED_TRACE(Text("after ", step, " updates"));
    ASSERT_OK_AND_ASSIGN(const TensorMap results,
                         Results(builder, {{"step", Tensor::Scalar(step)}}));
    ExpectClose(results, {{"y0", AtStep(rates, step)}});
  }
}

// "layer_conv2d" and so on.
std::vector<std::string> Entries() {
  std::vector<std::string> entries;
  const auto add = [&](const char* kind, const auto& table) {
    for (const auto& [name, entry] : table.entries()) entries.push_back(Text(kind, "_", name));
  };
  add("layer", StandardCatalogue().layers);
  add("loss", StandardCatalogue().losses);
  add("optimizer", StandardCatalogue().optimizers);
  add("schedule", StandardCatalogue().schedules);
  add("initializer", StandardCatalogue().initializers);
  return entries;
}

// RandomSelectStatistics for "layer_random_select"; XavierInitStatistics for "initializer_xavier".
std::string StatisticsSuite(const std::string& entry) {
  std::string suite;
  for (size_t i = entry.find('_') + 1; i < entry.size(); ++i) {
    if (entry[i] == '_') continue;
    suite += entry[i - 1] == '_' ? static_cast<char>(std::toupper(entry[i])) : entry[i];
  }
  return suite + (entry.starts_with("initializer_") ? "InitStatistics" : "Statistics");
}

bool HasSuite(const std::string& name) {
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    if (all.GetTestSuite(i)->name() == name) return true;
  }
  return false;
}

const absl::StatusOr<std::vector<FixtureRow>>& Rows() {
  static const auto rows = ReadFixtureRows();
  return rows;
}

using CatalogueTest = testing::TestWithParam<std::string>;

TEST_P(CatalogueTest, MatchesPyTorch) {
  ASSERT_OK(Rows());
  bool covered = HasSuite(StatisticsSuite(GetParam()));
  for (const FixtureRow& row : *Rows()) {
    if (Text(row.kind, "_", row.name) != GetParam()) continue;
    SCOPED_TRACE(row.options);
    covered = covered || !TrainingResults(row.tensors).empty();
    if (row.kind == "schedule") {
      CheckSchedule(row);
      continue;
    }
    for (const DType floats : {DType::kFloat32, DType::kFloat64}) {
      SCOPED_TRACE(DTypeName(floats));
      (row.kind == "optimizer" ? CheckOptimizer : CheckLayer)(row, floats);
    }
  }
  EXPECT_TRUE(covered) << "add a row (see fixtures/make_fixtures.py) or, if the entry is random, "
                       << "the test suite " << StatisticsSuite(GetParam());
}

INSTANTIATE_TEST_SUITE_P(Every, CatalogueTest, testing::ValuesIn(Entries()),
                         [](const auto& entry) { return entry.param; });

TEST(FixturesTest, EveryRowNamesAnEntry) {
  ASSERT_OK(Rows());
  const std::vector<std::string> entries = Entries();
  for (const FixtureRow& row : *Rows()) {
    EXPECT_THAT(entries, testing::Contains(Text(row.kind, "_", row.name)));
  }
}

}  // namespace
}  // namespace scull
