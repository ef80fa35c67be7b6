// What a fit makes of columns as people really write them.
#include <cmath>
#include <filesystem>

#include "scull/tests/io/data/table_text.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;
using Cell = std::function<std::string(int, double)>;

std::string Amount(double normal) { return Text(std::lround(5000 + 1000 * normal)); }

class InferenceTest : public FittedTableTest {
 protected:
  // Its type, "id" if it is left out as one, or the error.
  std::string FeatureType(const std::string& name, const Cell& cell, int rows = 400) {
    const auto row = [&](int i, double a) { return Text(cell(i, a), ",", a, ",", i % 2); };
    const absl::StatusOr<FittedData> fitted = FitText(TableText(name + ",other,y", rows, row));
    if (!fitted.ok()) return Text(fitted.status().message());
    return fitted->preprocessing.left_out.empty() ? Text(fitted->preprocessing.features[0].type)
                                                  : "id";
  }

  std::string LabelType(const std::string& name, const Cell& cell) {
    const auto row = [&](int i, double a) { return Text(a, ",", cell(i, a)); };
    const absl::StatusOr<FittedData> fitted =
        FitText(TableText("x," + name, 1040, row), {.labels = {name}});
    return fitted.ok() ? Text(fitted->preprocessing.labels[0].type)
                       : Text(fitted.status().message());
  }

  static std::vector<float> NumbersOf(const FittedData& fitted,
                                      const std::vector<std::string>& cells) {
    return Elements<float>(Predicting(fitted, cells).value(), "numbers");
  }
};

TEST_F(InferenceTest, LeadingZerosMakeCodesOnlyIfTheyAreNoSlip) {
  EXPECT_EQ(FeatureType("v", [](int i, double a) { return i == 5 ? "0950" : Amount(a); }),
            "number");
  EXPECT_EQ(FeatureType("v", [](int i, double) { return Text(i % 10, "12", i % 40 + 10); }),
            "category");
}

TEST_F(InferenceTest, AFullStopOrFullwidthLettersMakeNoNewCategory) {
  const std::vector<std::string> cells = {"cat", "dog",      "cat", "cat.",
                                          "dog", "\uFF44og", "v1",  "v1."};
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(80, [&](int i, double) { return cells[i % cells.size()]; }));
  EXPECT_THAT(fitted.preprocessing.features[0].vocabulary, ElementsAre("cat", "dog", "v1", "v1."));
  EXPECT_THAT(Elements<int64_t>(Predicting(fitted, {"Dog.", "\uFF43at"}).value(), "x"),
              ElementsAre(2, 1));
}

TEST_F(InferenceTest, ASpreadsheetsDayNumberAmongDatesIsNamed) {
  const auto cell = [](int i, double) { return i == 7 ? "45294" : Text("2024-01-", 10 + i % 20); };
  EXPECT_ERROR(FitCells(100, cell), ".csv:9", "a spreadsheet's number");
}

TEST_F(InferenceTest, AUnitIsDroppedAndAnotherIsRefused) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(100, [](int, double a) { return Amount(a) + " kg"; }));
  EXPECT_EQ(Describe(fitted.preprocessing.features[0]), "a number in kg");
  EXPECT_THAT(NumbersOf(fitted, {"450 kg", "4.5kg", "7"}), ElementsAre(450, 4.5, 7));
  EXPECT_ERROR(Predicting(fitted, {"3 lb"}), "'3 lb' is not a number in kg");
  EXPECT_ERROR(FitCells(100, [](int i, double a) { return Amount(a) + (i % 3 ? " kg" : " lb"); }),
               ".csv:2", "not a number in kg");
  EXPECT_ERROR(FitCells(100, [](int i, double a) { return Amount(a) + (i % 3 ? "" : "k"); }),
               ".csv:2", "not a number");
}

TEST_F(InferenceTest, AUnitMayHaveAPlural) {
  ASSERT_OK_AND_ASSIGN(const FittedData days, FitCells(80, [](int i, double) {
                         return Text(i % 40 + 1, i % 40 == 0 ? " day" : " days");
                       }));
  EXPECT_DOUBLE_EQ(days.preprocessing.features[0].mean, 20.5);
  ASSERT_OK_AND_ASSIGN(const FittedData lengths,
                       FitCells(41, [](int i, double) { return Text(i, ".5 m"); }));
  EXPECT_DOUBLE_EQ(lengths.preprocessing.features[0].mean, 20.5);
  EXPECT_ERROR(Predicting(lengths, {"3 ms"}), "not a number in m");
}

TEST_F(InferenceTest, AnUnexpectedDecimalMarkBeforeAUnitNamesTheKey) {
  EXPECT_ERROR(FitCells(40, [](int i, double) { return Text(i, ",5 m"); }), "csv.decimal");
}

TEST_F(InferenceTest, AWordForNoDateIsFoundBelowManyDates) {
  for (const char* word : {"pending", "unknown", "0000-00-00"}) {
    ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitCells(100, [&](int i, double) {
                           return i < 80 ? Text(1900 + i, "-01-01") : word;
                         }));
    EXPECT_EQ(fitted.preprocessing.features[0].type, ColumnType::kDate) << word;
    EXPECT_EQ(fitted.preprocessing.features[0].known_share, 0.8) << word;
  }
}

TEST_F(InferenceTest, LetteredSizesAndCodesAmongNumbersAreACategory) {
  const Cell size = [](int i, double) { return i % 2 ? Text("SML"[i % 3]) : Text(28 + i % 50); };
  EXPECT_EQ(FeatureType("v", size), "category");
  for (const int every : {5, 50}) {
    const Cell code = [&](int i, double) { return Text(i % every ? "" : "V", 250 + i % 60); };
    EXPECT_EQ(FeatureType("v", code), "category") << every;
  }
}

TEST_F(InferenceTest, ARepeatedWordAmongNumbersIsEmptyAndCounted) {
  for (const auto& [word, every] :
       {std::pair{"unknown", 8}, {"No Data", 50}, {"inf", 400}, {"refused", 2}}) {
    const Cell cell = [word = word, every = every](int i, double a) {
      return i % every == 0 ? word : Amount(a);
    };
    for (const FitOptions& options : {FitOptions(), {.columns = {{"x", {ColumnType::kNumber}}}}}) {
      ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitCells(400, cell, options));
      EXPECT_THAT(NumbersOf(fitted, {word, "12"}), ElementsAre(IsNan(), 12));
      EXPECT_THAT(fitted.notes, Contains(HasSubstr(Text("'x' (", 400 / every, " of 400"))));
    }
  }
}

TEST_F(InferenceTest, AStrayCellIsRefusedUnlessItIsListedAsMissing) {
  const Cell cell = [](int i, double a) {
    if (i == 7) return std::string("about 105.90");
    return i == 9 ? "-9999" : Amount(a);
  };
  EXPECT_ERROR(FitCells(100, cell), ".csv:9", "'about 105.90'", "data.missing");
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(100, cell, {.missing = {"About 105.90", "-9999"}}));
  EXPECT_THAT(NumbersOf(fitted, {"about 105.90", "-9999.0"}), ElementsAre(IsNan(), IsNan()));
  EXPECT_ERROR(FitCells(100, [](int i, double a) { return (i % 3 ? "" : "about ") + Amount(a); }),
               "'about ", "not a number");
}

TEST_F(InferenceTest, FullwidthDigitsAreRead) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitCells(30, [](int i, double) {
                         return i % 2 ? "\uFF11\uFF12" : "\uFF0D\uFF13\uFF0E\uFF15";
                       }));
  EXPECT_EQ(fitted.preprocessing.features[0].mean, (12 - 3.5) / 2);
}

TEST_F(InferenceTest, AFewNumbersBesideOtherValuesAreACategory) {
  for (const std::vector<std::string>& values : std::vector<std::vector<std::string>>{
           {"0", "0", "0", "0", "0", "1", "1", "1", "2", "2", "2", "3+"},
           {"7", "8", "9", "10", "J", "Q"},
           {"1st", "2nd", "3rd"}}) {
    EXPECT_EQ(FeatureType("v", [&](int i, double) { return values[i % values.size()]; }),
              "category")
        << values.back();
  }
}

TEST_F(InferenceTest, SpellingsOfOneValueAreMergedUnlessTheJobKeepsThemApart) {
  const std::vector<std::string> flags = {"TRUE", "true", "1", "1", "0", "False"};
  const std::vector<std::string> answers = {"Yes", "no", "yes", "Yes", "YES ", "no"};
  const std::string text =
      TableText("x,y", 60, [&](int i, double) { return Text(flags[i % 6], ",", answers[i % 6]); });
  ASSERT_OK_AND_ASSIGN(const FittedData merged, FitText(text));
  EXPECT_THAT(merged.preprocessing.labels[0].vocabulary, ElementsAre("no", "Yes"));
  EXPECT_THAT(merged.class_counts.at("y"), ElementsAre(20, 40));
  ASSERT_OK_AND_ASSIGN(const Batch rows, Predicting(merged, flags));
  EXPECT_THAT(Elements<int64_t>(rows, "x"), ElementsAre(2, 2, 2, 2, 1, 1));
  ASSERT_OK_AND_ASSIGN(const FittedData apart,
                       FitText(text, {.columns = {{"y", {.exact = true}}}}));
  EXPECT_THAT(apart.preprocessing.labels[0].vocabulary, ElementsAre("YES", "Yes", "no", "yes"));
}

TEST_F(InferenceTest, IdsAndCountersAreLeftOut) {
  EXPECT_EQ(FeatureType("n", [](int i, double) { return Text(i); }), "id");
  EXPECT_EQ(FeatureType("n", [](int i, double) { return Text(1000 + i * 3 / 2); }), "id");
  EXPECT_EQ(FeatureType("n", [](int i, double) { return Text(i * 7 % 400); }), "id");
  EXPECT_EQ(FeatureType("orderId", [](int i, double) { return Text(i * 7919); }), "id");
  EXPECT_EQ(FeatureType("ticket", [](int i, double) { return Text("T-", i * 7919); }), "id");
}

TEST_F(InferenceTest, SortedMeasurementsYearsDatesAndRepeatedKeysAreNoIds) {
  EXPECT_EQ(FeatureType("v", [](int i, double) { return Text(i * i); }), "number");
  EXPECT_EQ(FeatureType("v", [](int i, double) { return Text(i * 0.5); }), "number");
  EXPECT_EQ(FeatureType("v", [](int i, double) { return Text(1950 + i); }, 70), "number");
  EXPECT_EQ(FeatureType("age", [](int i, double) { return Text(i); }, 90), "number");
  EXPECT_EQ(FeatureType("v", [](int i, double) { return Text(1700 + i, "-01-01"); }), "date");
  EXPECT_EQ(
      FeatureType("shop_id", [](int i, double) { return Text("S", i % 500); }, 1500), "category");
}

TEST_F(InferenceTest, AnIdIsAFeatureIfListedAndIsRefusedAsTheOnlyOne) {
  const std::string text =
      TableText("row,y", 50, [](int i, double) { return Text(i, ",", i / 25); });
  EXPECT_ERROR(FitText(text), "'row'", "like an id", "data.columns");
  ASSERT_OK_AND_ASSIGN(const FittedData listed,
                       FitText(text, {.columns = {{"row", {ColumnType::kNumber}}}}));
  EXPECT_THAT(NamesOf(listed.preprocessing.features), ElementsAre("row"));
}

TEST_F(InferenceTest, ClassIdsAreClassesAndQuantitiesAreNumbers) {
  std::mt19937 random(2);
  const Cell any_of_26 = [&](int, double) { return Text(random() % 26); };
  EXPECT_EQ(LabelType("class_id", any_of_26), "category");
  EXPECT_EQ(LabelType("label", any_of_26), "category");
  EXPECT_EQ(LabelType("y", [](int i, double) { return Text(i % 26); }), "category");
  EXPECT_EQ(LabelType("itemCount", any_of_26), "number");
  EXPECT_EQ(LabelType("y", [&](int, double) { return Text(18 + random() % 60); }), "number");
  EXPECT_EQ(LabelType("y", [](int, double a) { return Text(std::lround(10 * std::abs(a))); }),
            "number");
  EXPECT_EQ(LabelType("y", [](int, double a) { return Amount(a); }), "number");
  EXPECT_THAT(LabelType("y", any_of_26), HasSubstr("set data.columns.y to category or number"));
}

TEST_F(InferenceTest, SummaryRowsAreLeftOutAndCounted) {
  // The rows are 1 to 30 and ten times that, in three groups.
  const auto table = [](bool has_subtotals) {
    return TableText("item,v,y", 30, [&](int i, double) {
      const std::string row = Text("abc"[i / 10], ",", i + 1, ",", 10 * (i + 1));
      if (!has_subtotals || i % 10 != 9) return row;
      return Text(row, "\n", "abc"[i / 10], " Total,", 10 * i - 35, ",", 100 * i - 350);
    });
  };
  const std::pair<std::string, int> cases[] = {
      {table(false) + "Total,465,4650\n", 1},
      {table(false) + "SUM:,9999,4650\n", 1},
      {"item,v,y\nTotal,465,4650" + table(false).substr(8) + "Average,15.5,155\n", 2},
      {table(false) + ",465,4650\n", 1},
      {table(false) + "\u5408\u8A08,465,4650\n", 1},
      {table(false) + ",Total,4650\nAverage,15.5,155\n", 2},
      {table(true) + "Grand Total,465,4650\n", 4}};
  for (const auto& [text, count] : cases) {
    ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText(text));
    EXPECT_EQ(fitted.train.row_count(), 30);
    EXPECT_DOUBLE_EQ(fitted.preprocessing.labels[0].mean, 155);
    EXPECT_THAT(fitted.notes, Contains(HasSubstr(Text("not the ", count, " summary row"))));
    ASSERT_OK_AND_ASSIGN(const RawData again, RawData::Open({dir_.Write("again.csv", text)}));
    EXPECT_EQ(AllRows(again, fitted.preprocessing).value().size(), 30);
    EXPECT_EQ(AllRows(again, fitted.preprocessing, DataUse::kPrediction).value().size(),
              30 + count);
  }
}

TEST_F(InferenceTest, ALoneTotalThatSumsNothingIsKeptOrRefused) {
  const auto table = [](int place, const char* row) {
    return TableText("item,v,y", 30, [&](int i, double) {
      return i == place ? row : Text("abc"[i % 3], ",", i + 1, ",", 10 * (i + 1));
    });
  };
  for (const int place : {0, 27, 29}) {
    for (const char* row : {"Total,7,31", "Average,7,31"}) {
      ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText(table(place, row)));
      EXPECT_EQ(fitted.train.row_count(), 30) << place << row;
    }
    EXPECT_ERROR(FitText(table(place, "Total,9999,99999")), "'Total'", "is not their sum");
  }
}

TEST_F(InferenceTest, TimesOfDayAreHours) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(40, [](int i, double) { return Text(i % 24, ":", 10 + i); }));
  EXPECT_THAT(NumbersOf(fitted, {"13:45", "1:30 PM", "00:15:00", ""}),
              ElementsAre(13.75, 13.5, 0.25, IsNan()));
}

TEST_F(InferenceTest, ReadingsAndScalesThatNeverRepeatAreNoIds) {
  EXPECT_EQ(FeatureType(
                "bp", [](int i, double) { return Text(100 + i, "/", 60 + i % 30); }, 60),
            "category");
  const auto from = [](int first) { return [=](int i, double) { return Text(first + i); }; };
  EXPECT_EQ(FeatureType("woche", from(10), 40), "number");
  EXPECT_EQ(FeatureType("celsius", from(-20), 60), "number");
  EXPECT_EQ(FeatureType("n", from(1), 40), "id");
  EXPECT_EQ(FeatureType("n", from(5001), 40), "id");
  EXPECT_EQ(FeatureType("Kundennummer", from(317), 40), "id");
}

TEST_F(InferenceTest, NamesThatStartWithANumberAreNoMeasurements) {
  const Cell house = [](int i, double) { return Text(1 + i % 90, i % 25 ? "" : "b"); };
  const Cell length = [](int i, double) {
    return i % 4 ? Text(60 + i % 70, " min") : Text(2 + i % 5, " Seasons");
  };
  const Cell season = [](int i, double) { return Text(2009 + i / 130, "-", 10 + i / 130); };
  const Cell address = [](int i, double) {
    return Text(1 + i % 45, i % 2 ? " Broadway" : " Strand");
  };
  for (const Cell& cell : {house, length, season, address})
    EXPECT_EQ(FeatureType("v", cell), "category") << cell(0, 0);
  EXPECT_THAT(FeatureType("v", [](int i, double) { return Text(i % 90, i % 4 ? " kg" : " g"); }),
              HasSubstr("not a number in kg"));
}

TEST_F(InferenceTest, ACategoryCalledAverageOrTotalIsNoSummary) {
  const std::vector<std::string> names = {"Good", "Average", "Total", "Total Recall"};
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitText(TableText("kind,year,y", 200, [&](int i, double a) {
                         return Text(names[i % 4], ",2024,", Amount(a));
                       })));
  EXPECT_EQ(fitted.train.row_count(), 200);
  EXPECT_THAT(fitted.notes, IsEmpty());
}

TEST_F(InferenceTest, ARowIsNoTotalForSharingANumberWithTheOneAbove) {
  EXPECT_EQ(FitText("film,year,y\nGhost,1990,7.1\nTotal Recall,1990,7.5\nGhost,1990,6.2\n")
                ->train.row_count(),
            3);
}

TEST_F(InferenceTest, FeaturesKeepTheOrderOfTheFile) {
  const std::string text = "lag2,lag10,lag1,y\n1,2,3,a\n4,5,6,b\n";
  EXPECT_THAT(NamesOf(FitText(text)->preprocessing.features), ElementsAre("lag2", "lag10", "lag1"));
}

TEST_F(InferenceTest, RowNumbersNameImagesOnlyIfTheyReachTheLast) {
  std::filesystem::create_directories(dir_.Path("plots"));
  for (int i = 0; i < 30; ++i) dir_.Write(Text("plots/0", 100 + i, ".png"), "");
  const Cell padded = [](int i, double) { return Text("0", 100 + i); };
  EXPECT_EQ(FeatureType("id", padded, 30), "image");
  EXPECT_EQ(FeatureType("id", padded, 400), "id");
}

TEST_F(InferenceTest, ImagesAreFoundWithNoFolderOrEnding) {
  const auto write_images = [&](const std::string& folder) {
    std::filesystem::create_directories(dir_.Path(folder));
    for (int i = 0; i < 6; ++i) dir_.Write(Text(folder, "/p", i, i % 2 ? ".png" : ".JPG"), Text(i));
  };
  const auto checksum = [](const FittedData& fitted) {
    const auto rows =
        Encoder::Create(fitted.preprocessing)->Encode(fitted.train, DataUse::kTraining);
    return rows.value()->Fingerprint().value().checksum;
  };
  write_images("data/images");
  const Cell bare = [](int i, double) { return Text("p", i); };
  const Cell named = [](int i, double) { return Text("p", i, i % 2 ? ".png" : ".JPG"); };
  ASSERT_OK_AND_ASSIGN(const FittedData whole,
                       FitCells(6, [&](int i, double a) { return "data/images/" + named(i, a); }));
  for (const Cell& cell : {bare, named}) {
    ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitCells(6, cell));
    EXPECT_EQ(fitted.preprocessing.features[0].folder, "data/images");
    EXPECT_EQ(checksum(fitted), checksum(whole));
  }
  write_images("masks");
  EXPECT_ERROR(FitCells(6, bare), "masks", "data.columns.x.folder");
  ASSERT_OK_AND_ASSIGN(const FittedData told,
                       FitCells(6, bare, {.columns = {{"x", {.folder = "masks"}}}}));
  EXPECT_EQ(checksum(told), checksum(whole));
}

}  // namespace
}  // namespace scull
