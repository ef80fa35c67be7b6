// Which rows a fit holds out.
#include <set>

#include "absl/time/civil_time.h"
#include "scull/tests/io/data/table_cells.h"
#include "scull/tests/io/data/table_text.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using SortedCells = std::multiset<std::string>;

// The cells of one column, in rising order.
SortedCells CellsIn(const RawData& rows, size_t column) {
  SortedCells cells;
  const TextRows all = *CellsOf(rows);
  for (size_t row = 1; row < all.size(); ++row) cells.insert(all[row][column]);
  return cells;
}

class SplitsTest : public FittedTableTest {
 protected:
  // A table of 200 rows whose first column has these cells, and whose label is a number.
  absl::StatusOr<FittedData> FitDated(const std::function<std::string(int)>& first,
                                      FitOptions options = {}, const std::string& name = "when") {
    options.validation = 0.2;
    const auto row = [&](int i, double a) { return Text(first(i), ",", a, ",", 2 * a); };
    return FitText(TableText(name + ",x,y", 200, row), options);
  }

  static void ExpectHeldOutFrom(const absl::StatusOr<FittedData>& fitted, const std::string& first,
                                int64_t rows) {
    ASSERT_OK(fitted);
    EXPECT_EQ(fitted->preprocessing.split.by, SplitBy::kTime);
    EXPECT_EQ(fitted->held_out->row_count(), rows);
    EXPECT_EQ(*CellsIn(*fitted->held_out, 0).begin(), first);
    EXPECT_LT(*CellsIn(fitted->train, 0).rbegin(), first);
  }

  static void ExpectWholeGroups(const FittedData& fitted, size_t column = 0) {
    const SortedCells trained = CellsIn(fitted.train, column);
    for (const std::string& group : CellsIn(*fitted.held_out, column))
      EXPECT_FALSE(trained.contains(group)) << group;
  }
};

TEST_F(SplitsTest, RowsInTheOrderOfADateHoldOutTheLatest) {
  const auto rising = FitDated(Day);
  ExpectHeldOutFrom(rising, Day(160), 40);
  EXPECT_THAT(rising->notes, Contains(HasSubstr("data.split: random")));
  ExpectHeldOutFrom(FitDated([](int i) { return Day(199 - i); }), Day(160), 40);
  ExpectHeldOutFrom(FitDated([](int i) { return Day(i % 20); }), Day(16), 40);  // Ten series.
  ExpectHeldOutFrom(FitDated(Day, {.ignore = {"when"}}), Day(160), 40);
}

TEST_F(SplitsTest, DaysInOrderAreEnoughWhateverTheirHours) {
  const auto row = [](int i) { return Text(Day(i / 10), ",", i * 11 % 24); };
  ExpectHeldOutFrom(FitDated(row, {}, "when,hour"), Day(16), 40);
}

TEST_F(SplitsTest, EveryWeekOfAYearHasItsTime) {
  const auto row = [](int i) { return Text(2020 + i / 40, ",", 1 + i % 40); };
  ExpectHeldOutFrom(FitDated(row, {.time = std::vector<std::string>{"year", "week"}}, "year,week"),
                    "2024", 40);
}

TEST_F(SplitsTest, ATimestampIsNeverCut) {
  ExpectHeldOutFrom(FitDated([](int i) { return Day(i / 30); }), Day(5), 50);
}

TEST_F(SplitsTest, OtherRowsAreSplitAtRandom) {
  std::mt19937 random(2);
  const auto shuffled = [&](int) { return Day(static_cast<int>(random() % 300)); };
  for (const auto& fitted :
       {FitDated(shuffled), FitDated(Day, {}, "BirthDate"), FitDated(Day, {.plain = true}),
        FitDated(Day, {.split = SplitBy::kRandom}),
        FitDated([](int i) { return Day(std::min(i, 2)); })}) {
    ASSERT_OK(fitted);
    EXPECT_EQ(fitted->preprocessing.split.by, SplitBy::kRandom);
    EXPECT_EQ(fitted->held_out->row_count(), 40);
    EXPECT_GT(*CellsIn(fitted->train, 0).rbegin(),
              std::min(*CellsIn(*fitted->held_out, 0).begin(), Day(1)));
  }
}

TEST_F(SplitsTest, ANamedTimeNeedsNoOrder) {
  const FitOptions named = {.time = {{"when"}}};
  ExpectHeldOutFrom(FitDated([](int i) { return Text(1000 + i * 77 % 200); }, named), "1160", 40);
  const auto scattered = [](int i) { return Day(i * 77 % 200); };
  ExpectHeldOutFrom(FitDated(scattered, {.split = SplitBy::kTime}), Day(160), 40);
  EXPECT_ERROR(FitDated([](int) { return Day(0); }, named), "two different times");
  EXPECT_ERROR(FitDated([](int) { return "soon"; }, named), "neither dates nor numbers");
  EXPECT_ERROR(FitDated([](int) { return "a"; }, {.split = SplitBy::kTime}), "data.time");
}

TEST_F(SplitsTest, RowsWithNoTimeAreTrainedOn) {
  ExpectHeldOutFrom(FitDated([](int i) { return i % 10 == 9 ? "" : Day(i); }), Day(155), 40);
}

TEST_F(SplitsTest, NewClassesAreTrainedOnAndNewCategoriesAreNoError) {
  const std::string table = TableText("when,season,y", 200, [](int i, double) {
    return Text(Day(i), ",", i < 160 ? "old" : "new", ",", i >= 197 ? 'c' : "ab"[i % 2]);
  });
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText(table, {.validation = 0.2}));
  EXPECT_EQ(fitted.class_counts.at("y"), (Ints{80, 80, 3}));
  EXPECT_THAT(fitted.warnings, ElementsAre(HasSubstr("class 'c'")));
  EXPECT_OK(AllRows(*fitted.held_out, fitted.preprocessing, DataUse::kHeldOut));
}

TEST_F(SplitsTest, AFileInTheOrderOfItsClassesIsSplitAtRandom) {
  const std::string table =
      TableText("when,y", 200, [](int i, double) { return Text(Day(i), ",", "ab"[i / 100]); });
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText(table, {.validation = 0.2}));
  EXPECT_EQ(CellsIn(*fitted.held_out, 1).count("a"), 20);
}

TEST_F(SplitsTest, GroupsStayWholeAndEachClassGivesItsShare) {
  // Groups have from 1 to 7 rows and one class, and a fifth of them are of the rare one.
  std::string table = "patient,x,y\n";
  for (int visit = 0; visit < 7; ++visit) {
    for (int group = 0; group < 100; ++group) {
      if (visit <= group % 7) table += Text("p", group, ",", visit, ",", group % 5 == 0, "\n");
    }
  }
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitText(table, {.validation = 0.25, .group = "Patient"}));
  ExpectWholeGroups(fitted);
  EXPECT_THAT(NamesOf(fitted.preprocessing.features), ElementsAre("x"));
  const SortedCells held = CellsIn(*fitted.held_out, 2), trained = CellsIn(fitted.train, 2);
  for (const std::string& name : std::set(trained.begin(), trained.end()))
    EXPECT_NEAR(held.count(name), 0.25 * (held.count(name) + trained.count(name)), 1) << name;
}

TEST_F(SplitsTest, OfFewGroupsThoseNearestTheShareAreHeldOut) {
  const auto site = [](int i) { return i < 70 ? "a" : i < 160 ? "b" : i < 175 ? "c" : "d"; };
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitDated(site, {.columns = {{"when", {}}}, .group = "when"}));
  ExpectWholeGroups(fitted);
  EXPECT_EQ(fitted.held_out->row_count(), 40);
  EXPECT_THAT(NamesOf(fitted.preprocessing.features), ElementsAre("when", "x"));

  ASSERT_OK_AND_ASSIGN(const FittedData halves,
                       FitDated([](int i) { return i < 90 ? "a" : "b"; }, {.group = "when"}));
  EXPECT_EQ(halves.held_out->row_count(), 90);
  EXPECT_THAT(halves.warnings, ElementsAre(HasSubstr("90 of 200")));
  EXPECT_ERROR(FitDated([](int) { return "a"; }, {.group = "when"}), "there is only one");
  EXPECT_ERROR(FitText("g,x,y\na,1,p\na,2,p\nb,3,q\nb,1,q\n", {.validation = 0.5, .group = "g"}),
               "a class that no other has");
}

TEST_F(SplitsTest, GroupsWithATimeAreHeldOutByTheirStart) {
  const std::string table = TableText("order,when,y", 200, [](int i, double a) {
    return Text("o", 100 + i % 50, ",", Day(i % 50 + i / 50 * 7), ",", a);
  });
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitText(table, {.validation = 0.2, .time = {{"when"}}, .group = "order"}));
  ExpectHeldOutFrom(fitted, "o140", 40);
}

TEST_F(SplitsTest, StoredPreprocessingHoldsOutTheSameRows) {
  const std::string path = dir_.Write("rows.csv", TableText("when,g,y", 200, [](int i, double a) {
                                        return Text(Day(i), ",g", i % 17, ",", a);
                                      }));
  for (const char* group : {"", "g"}) {
    ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                         FitFile(path, {.labels = {"y"}, .validation = 0.2, .group = group}));
    ASSERT_OK_AND_ASSIGN(const Preprocessing stored,
                         ParsePreprocessing(ToJson(fitted.preprocessing)));
    ASSERT_OK_AND_ASSIGN(const FittedData again,
                         SplitWith(*RawData::Open({path}), stored, 0.2, true));
    EXPECT_EQ(CellsIn(*again.held_out, 0), CellsIn(*fitted.held_out, 0));
  }
}

}  // namespace
}  // namespace scull
