// Exports every op and every layer, on the cases that tests/operators checks them with.
#include <algorithm>

#include "scull/operators/operators.h"
#include "scull/tests/io/formats/export/round_trip.h"
#include "scull/tests/operators/fixture_row.h"
#include "scull/tests/support/matchers.h"
#include "scull/tools/conform/op_trial.h"

namespace scull {
namespace {

class ExportOpTest : public testing::Test {
 public:
  explicit ExportOpTest(OpRecord record) : record_(std::move(record)) {
    record_.derivative = kNoGradient;
  }

  void TestBody() override {
    using enum DType;
    for (size_t i = 0; i < record_.cases.size(); ++i) {
      for (const DType dtype : {kFloat32, kFloat64, kBool, kUInt8, kInt32, kInt64, kUInt64}) {
        // The long lists of cases vary a window's geometry, which no type changes.
        const bool repeats =
            i >= 8 && dtype != kFloat32 && record_.cases[i].attrs.values().contains("stride");
        if (Includes(record_.takes, dtype) && !repeats) Check(i, dtype);
      }
    }
  }

 private:
  void Check(size_t index, DType dtype) const {
    const OpCase& op_case = record_.cases[index];
    ASSERT_OK_AND_ASSIGN(const auto small, OpTrial(record_, op_case, dtype).Build(Form::kSymbolic));
    ASSERT_OK_AND_ASSIGN(const auto large,
                         OpTrial(record_, op_case, dtype, 5).Build(Form::kSymbolic));
    ASSERT_OK_AND_ASSIGN(const InferenceModel model, ModelOf(small.program, small.values));
    ExpectRoundTrip(Text("op-", record_.type, "-", index, "-", dtype), model,
                    {small.values, large.values});
  }

  OpRecord record_;
};

const std::vector<FixtureRow>& Rows() {
  static const std::vector<FixtureRow> rows = ReadFixtureRows().value();
  return rows;
}

void CheckRow(const std::string& name, const FixtureRow& row) {
  SCOPED_TRACE(row.options);
  Builder builder(StandardOps());
  Vars inputs;
  TensorMap one_row = row.tensors;
  for (const Shape& shape : row.shapes) {
    const std::string input = Text("x", inputs.size());
    const Tensor& value = row.tensors.at(input);
    inputs.push_back(builder.Input(input, value.dtype(), shape));
    if (!shape.empty() && shape[0] == "n") one_row[input] = *value.Rows(0, 1);
  }
  ASSERT_OK_AND_ASSIGN(const auto layer, row.AsLayer());
  AddResults(builder, layer({builder, "layer", inputs}));
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, ModelOf(builder, row.tensors));
  ExpectRoundTrip(name, model, {row.tensors, one_row});
}

std::vector<std::string> LayerNames() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : StandardCatalogue().layers.entries()) names.push_back(name);
  std::erase(names, "random_tensor");  // It has no fixture; see ExportTest.KeepsRandomValues.
  return names;
}

using ExportLayerTest = testing::TestWithParam<std::string>;

TEST_P(ExportLayerTest, ComesBackTheSame) {
  int count = 0;
  for (const FixtureRow& row : Rows()) {
    if (row.kind != "layer" || row.name != GetParam()) continue;
    CheckRow(Text("layer-", row.name, "-", count++), row);
  }
  EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(Every, ExportLayerTest, testing::ValuesIn(LayerNames()),
                         [](const auto& layer) { return layer.param; });

const bool kRegistered = [] {
  for (const OpRecord& record : OpRecords()) {
    if (StandardOps().Find(record.type)->writes_state()) continue;
    testing::RegisterTest("ExportOpTest", record.type.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [record] { return new ExportOpTest(record); });
  }
  return true;
}();

}  // namespace
}  // namespace scull
