// What a model sees of a table's columns.
#include "scull/estimator/preprocessed.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "scull/executor/executor.h"
#include "scull/tests/io/data/table_text.h"

namespace scull {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using Values = std::vector<double>;

class PreprocessedTest : public FittedTableTest {
 protected:
  // The value that `make` builds from the prepared fields, for these rows.
  static Values Computed(const FittedData& fitted, const Batch& rows,
                         const std::function<Var(const Features&)>& make) {
    Builder builder(StandardOps());
    const Features raw(builder, FieldsOf(rows.tensors).value());
    const Var value = make(Preprocessed(raw, fitted.preprocessing));
    TensorMap feeds;
    for (const Var& input : builder.Inputs()) feeds[input.name()] = rows.tensors.at(input.name());
    const ProgramPair programs = builder.Build().value();
    const Executor executor({.threads = 1});
    Scope scope;
    EXPECT_OK(executor.Run(programs.startup, {}, {}, scope));
    const Tensor result = executor.Run(programs.main, feeds, {value.name()}, scope).value()[0];
    Values values;
    for (int64_t i = 0; i < result.size(); ++i) values.push_back(result.At(i));
    return values;
  }

  static Values Seen(const FittedData& fitted, const std::vector<std::string>& cells) {
    return Computed(fitted, Predicting(fitted, cells).value(),
                    [](const Features& in) { return in["numbers"]; });
  }
};

TEST_F(PreprocessedTest, OutliersLeaveOrdinaryValuesSpreadAndLinear) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitCells(2000, [](int i, double a) {
                         return i % 50 == 0 ? "-9999" : Text(a);
                       }));
  const Values seen = Seen(fitted, {"-3e38", "-9999", "-10", "-3", "0", "3", "10", "3e38", ""});
  EXPECT_TRUE(std::is_sorted(seen.begin(), seen.end() - 1, std::less_equal()));
  EXPECT_EQ(seen[0], -8);
  EXPECT_THAT(Values(seen.begin() + 3, seen.begin() + 6), Pointwise(DoubleNear(0.25), {-3, 0, 3}));
  EXPECT_NEAR(seen[5] - seen[4], seen[4] - seen[3], 1e-5);
  EXPECT_EQ(seen[7], 8);
  EXPECT_EQ(seen[8], 0);
}

TEST_F(PreprocessedTest, SkewedValuesComeOutAsTheirLogarithms) {
  for (const double sign : {1, -1}) {
    const auto amount = [&](double a) { return Text(sign * std::exp(5 + 2.5 * sign * a)); };
    ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                         FitCells(4000, [&](int, double a) { return amount(a); }));
    EXPECT_EQ(Describe(fitted.preprocessing.features[0]), "a number, on a logarithmic scale");
    EXPECT_THAT(Seen(fitted, {amount(-1.5), amount(0), amount(0.5), amount(1.5)}),
                Pointwise(DoubleNear(0.15), {-1.5, 0.0, 0.5, 1.5}));
  }
}

TEST_F(PreprocessedTest, RanksRiseInEqualStepsFromValueToValue) {
  const std::vector<std::string> amounts = {"0", "1", "2", "10", "50"};
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(100, [&](int i, double) { return amounts[i % 5]; }));
  const Batch rows = Predicting(fitted, {"-5", "0", "1", "2", "10", "50", "900"}).value();
  EXPECT_THAT(Computed(fitted, rows, [](const Features& in) { return in[kRanksField]; }),
              Pointwise(DoubleNear(1e-4), {0.0, 0.0, 0.25, 0.5, 0.75, 1.0, 1.0}));
}

TEST_F(PreprocessedTest, MostlyConstantColumnsKeepAUsableScale) {
  const auto mostly_zero = [&](const char* other) {
    return FitCells(100, [&](int i, double) { return i % 20 == 0 ? other : "0"; }).value();
  };
  EXPECT_THAT(Seen(mostly_zero("1"), {"0", "1"}), ElementsAre(0, 1));
  EXPECT_THAT(Seen(mostly_zero("5000"), {"0", "2500"}), ElementsAre(0, 0.5));
  EXPECT_THAT(Seen(mostly_zero("0"), {"0", "2"}), ElementsAre(0, 2));
}

TEST_F(PreprocessedTest, LargeValuesKeepTheirSmallDifferences) {
  for (const std::vector<std::string>& pair :
       std::vector<std::vector<std::string>>{{"100000001", "100000002"},
                                             {"1700000000001", "1700000000500"},
                                             {"2024-01-01T12:00:01", "2024-01-01T12:00:02"}}) {
    ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                         FitCells(40, [&](int i, double) { return pair[i % 2]; }));
    const Values seen = Seen(fitted, pair);
    EXPECT_NEAR(seen[1] - seen[0], 1.349, 1e-3) << pair[0];
  }
}

TEST_F(PreprocessedTest, ALargeLabelIsRestoredWithItsSmallDifferences) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitText("x,y\n1,1700000000001.5\n2,1700000000003.5\n"));
  ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(fitted.train, fitted.preprocessing));
  EXPECT_THAT(Computed(fitted, rows, [](const Features& in) { return in["y"]; }),
              ElementsAre(-1, 1));
  EXPECT_THAT(
      Computed(fitted, rows,
               [&](const Features& in) { return Restored(in["y"], fitted.preprocessing, "y"); }),
      ElementsAre(1700000000001.5, 1700000000003.5));
}

TEST_F(PreprocessedTest, KnotsAreAllOfAFewValuesInTheModelsUnits) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(330, [](int i, double) { return Text(1L << (i % 11)); }));
  std::vector<std::string> cells;
  for (int i = 0; i < 11; ++i) cells.push_back(Text(1L << i));
  EXPECT_THAT(KnotsOf(fitted.preprocessing).at(0), Pointwise(FloatNear(1e-5), Seen(fitted, cells)));
}

TEST_F(PreprocessedTest, KnotsSpanAColumnThatIsMostlyZero) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(5000, [](int i, double) { return Text(i % 25 < 2 ? i : 0); }));
  const std::vector<float> knots = KnotsOf(fitted.preprocessing).at(0);
  EXPECT_GE(knots.size(), 17);
  EXPECT_LE(knots.size(), 33);
  EXPECT_TRUE(std::ranges::is_sorted(knots, std::less_equal()));
  EXPECT_THAT((std::vector{knots.front(), knots.back()}),
              Pointwise(FloatNear(1e-5), Seen(fitted, {"0", "4976"})));
}

TEST_F(PreprocessedTest, ManyCategoriesShareAFieldAndAFewOps) {
  const auto fit = [&](int columns) {
    std::string header = "wide,";
    for (int column = 0; column < columns; ++column) header += Text("c", column, ",");
    return FitText(TableText(header + "y", 140,
                             [&](int i, double) {
                               std::string row = Text("w", i % 70, ",");
                               for (int column = 0; column < columns; ++column)
                                 row += Text("ACG"[(i + column) % 3], ",");
                               return Text(row, i % 2);
                             }))
        .value();
  };
  const auto op_count = [](const FittedData& fitted) {
    Builder builder(StandardOps());
    const Features raw(builder,
                       FieldsOf(AllRows(fitted.train, fitted.preprocessing)->tensors).value());
    Preprocessed(raw, fitted.preprocessing)["features"];
    return builder.Build()->main.ops().size();
  };
  const FittedData fitted = fit(101);
  EXPECT_EQ(op_count(fit(202)), op_count(fitted));

  RawRow row = {{"wide", "new"}};
  Values wanted;
  for (int column = 0; column < 101; ++column) {
    row[Text("c", column)] = std::string(1, "?ACG"[column % 4]);
    for (int id = 0; id < 4; ++id) wanted.push_back(id > 0 && id == column % 4 ? 1 : 0);
  }
  wanted.resize(wanted.size() + 16);  // The embedding of an unknown category.
  ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(RawData::FromRows({row}), fitted.preprocessing,
                                                 DataUse::kPrediction));
  EXPECT_THAT(NamesOf(rows.tensors), ElementsAre("categories"));
  EXPECT_EQ(Computed(fitted, rows, [](const Features& in) { return in["features"]; }), wanted);
  EXPECT_THAT(Computed(fitted, rows, [](const Features& in) { return in["c6"]; }), ElementsAre(2));
}

TEST_F(PreprocessedTest, AnEarlierVersionMeansItsMeanAndDeviationAndIsWrittenBackUnchanged) {
  const std::string stored =
      R"({"features":[{"deviation":2.0,"field":"numbers","mean":10.0,"name":"x","type":"number",)"
      R"("was_missing":true}],"kept":[],"labels":[],"version":1})";
  ASSERT_OK_AND_ASSIGN(const Preprocessing preprocessing, ParsePreprocessing(stored));
  EXPECT_THAT(Seen({preprocessing, RawData::FromRows({})}, {"1010", ""}), ElementsAre(500, 0));
  EXPECT_EQ(ToJson(preprocessing), stored);
}

TEST_F(PreprocessedTest, DamagedTransformsAreRefused) {
  ASSERT_OK_AND_ASSIGN(FittedData fitted, FitCells(10, [](int, double a) { return Text(a); }));
  std::vector<NumberValue>& values = fitted.preprocessing.features[0].values;
  values[0].transforms = {{"soft_clip", 0, 4}, {"log", 0, 1}};
  EXPECT_ERROR(Encoder::Create(fitted.preprocessing), "'x'", "'log'");
  values[0].transforms = {{"log", 0, 0}};
  EXPECT_ERROR(Encoder::Create(fitted.preprocessing), "scale is 0");
  values.clear();
  EXPECT_ERROR(Encoder::Create(fitted.preprocessing), "number of values is 0");
}

}  // namespace
}  // namespace scull
