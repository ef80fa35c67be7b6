// The windows that a forecast's Encoder makes, and the times that it predicts for.
#include <cmath>

#include "absl/time/civil_time.h"
#include "scull/tests/io/data/table_text.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using Names = std::vector<std::string>;

class WindowsTest : public FittedTableTest {
 protected:
  absl::StatusOr<FittedData> FitSeries(const std::string& table, ForecastOptions forecast,
                                       double validation = 0) {
    return FitText(table, {.validation = validation, .forecast = std::move(forecast)});
  }

  static absl::StatusOr<Batch> Windows(const FittedData& fitted, const RawData& rows, DataUse use) {
    // What is stored must be all that the windows need.
    SCULL_ASSIGN_OR_RETURN(const Preprocessing stored,
                           ParsePreprocessing(ToJson(fitted.preprocessing)));
    SCULL_ASSIGN_OR_RETURN(const Encoder encoder,
                           Encoder::Create(stored, 1, {.history = fitted.train}));
    SCULL_ASSIGN_OR_RETURN(const DatasetPtr windows, encoder.Encode(rows, use));
    SCULL_ASSIGN_OR_RETURN(const auto batches, windows->Open({.batch_size = 1 << 20}));
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
    return batch.value_or(Batch());
  }

  absl::StatusOr<Batch> Latest(const FittedData& fitted, const std::string& table) {
    SCULL_ASSIGN_OR_RETURN(const RawData rows, RawData::Open({dir_.Write("later.csv", table)}));
    return Windows(fitted, rows, DataUse::kPrediction);
  }

  // The next three times after 40 rows with these times.
  std::string NextTimes(const std::function<std::string(int)>& time,
                        const std::string& header = "when") {
    const std::string table =
        TableText(header + ",y", 40, [&](int i, double a) { return Text(time(i), ",", a); });
    const absl::StatusOr<FittedData> fitted = FitSeries(table, {.horizon = 3});
    const absl::StatusOr<Batch> batch = fitted.ok() ? Latest(*fitted, table) : fitted.status();
    return batch.ok() ? batch->kept.at(kForecastTimesKey)[0] : Text(batch.status().message());
  }
};

// Each value is its shop's thousand plus its day, and the rows are in no order.
std::string TwoShops() {
  return TableText("day,shop,y", 100, [](int i, double) {
    const int row = i * 37 % 100, shop = 1 + row % 2, day = row / 2;
    return Text(Day(day), ",", shop, ",", 1000 * shop + day);
  });
}

TEST_F(WindowsTest, NoWindowCrossesSeriesOrSeesTheHeldOutPeriod) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitSeries(TwoShops(), {.horizon = 2, .window = 12}, 0.2));
  EXPECT_THAT(fitted.preprocessing.forecast->series, ElementsAre("shop"));
  EXPECT_DOUBLE_EQ(fitted.preprocessing.labels[0].mean, 1519.5);
  for (const bool is_training : {true, false}) {
    ASSERT_OK_AND_ASSIGN(const Batch batch,
                         is_training ? Windows(fitted, fitted.train, DataUse::kTraining)
                                     : Windows(fitted, *fitted.held_out, DataUse::kHeldOut));
    ASSERT_EQ(batch.size(), is_training ? 2 * (40 - 12) : 2 * 10);
    const std::vector<float> history = Elements<float>(batch, "history");
    const std::vector<float> labels = Elements<float>(batch, "y");
    for (int64_t row = 0; row < batch.size(); ++row) {
      const float first = history[row * 12];
      for (int step = 0; step < 12; ++step) EXPECT_EQ(history[row * 12 + step], first + step);
      EXPECT_EQ(labels[row * 2], first + 12);
      const int day = static_cast<int>(first + 12) % 1000;
      EXPECT_EQ(day < 40, is_training);
      if (day == 39 || day == 49) {
        EXPECT_THAT(labels[row * 2 + 1], IsNan());
      } else {
        EXPECT_EQ(labels[row * 2 + 1], first + 13);
      }
    }
  }
}

TEST_F(WindowsTest, AGapRepeatsTheValueBeforeItAndIsNoTarget) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitSeries("t,x,y\n1,.5,10\n2,.25,20\n4,.5,40\n5,.75,\n6,.25,60\n7,.5,70\n",
                                 {.horizon = 2, .window = 3}));
  EXPECT_THAT(fitted.notes, Contains(HasSubstr("the 2 steps that have no value")));
  ASSERT_OK_AND_ASSIGN(const Batch batch, Windows(fitted, fitted.train, DataUse::kTraining));
  EXPECT_THAT(Elements<float>(batch, "history"), ElementsAre(20, 20, 40, 40, 40, 60));
  EXPECT_THAT(Elements<float>(batch, "past"), ElementsAre(.25, IsNan(), .5, .5, IsNan(), .25));
  EXPECT_THAT(Elements<float>(batch, "y"), ElementsAre(IsNan(), 60, 70, IsNan()));

  ASSERT_OK_AND_ASSIGN(const Batch brief, Latest(fitted, "t,x,y\n8,1,80\n9,1,90\n10,1,\n"));
  EXPECT_THAT(Elements<float>(brief, "history"), ElementsAre(80, 80, 90));
  EXPECT_THAT(brief.kept.at(kForecastTimesKey), ElementsAre("10,11"));
}

TEST_F(WindowsTest, OnlyKnownColumnsComeFromTheFuture) {
  const std::string table = TableText("day,price,rain,area,y", 30, [](int i, double a) {
    return Text(Day(i), ",", i + 0.5, ",", i + 0.25, ",80,", a);
  });
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitSeries(table, {.horizon = 2, .window = 2, .known = {"price"}}));
  EXPECT_THAT(fitted.preprocessing.forecast->past, ElementsAre("rain"));
  const std::string next = table + Day(30) + ",7,99,,\n";
  EXPECT_ERROR(Latest(fitted, next), "no row for 2024-02-01", "price");
  EXPECT_ERROR(Latest(fitted, next + Day(31) + ",,99,,\n"), ":33: column 'price' is empty");
  ASSERT_OK_AND_ASSIGN(const Batch batch, Latest(fitted, next + Day(31) + ",8,99,,\n"));
  EXPECT_THAT(Elements<float>(batch, "future.numbers"), ElementsAre(7, 8));
  EXPECT_THAT(Elements<float>(batch, "past"), ElementsAre(28.25, 29.25));
  EXPECT_THAT(Elements<float>(batch, "numbers"), ElementsAre(29.25, 80));
}

TEST_F(WindowsTest, TimesGoOnInTheirOwnSteps) {
  const auto month = [](int i) { return absl::CivilMonth(2020, 9) + i; };
  EXPECT_EQ(NextTimes([&](int i) { return absl::FormatCivilTime(month(i)); }),
            "2024-01-01,2024-02-01,2024-03-01");
  EXPECT_EQ(
      NextTimes([&](int i) { return absl::FormatCivilTime(absl::CivilDay(month(i + 1)) - 1); }),
      "2024-01-31,2024-02-29,2024-03-31");
  EXPECT_EQ(NextTimes([&](int i) { return absl::FormatCivilTime(month(3 * i)); }),
            "2030-09-01,2030-12-01,2031-03-01");
  // Business days from a Thursday to a Thursday, with a holiday.
  const auto business_day = [](int i) { return Day(i / 5 * 7 + i % 5); };
  EXPECT_EQ(NextTimes([&](int i) { return business_day(i + (i < 20 ? 3 : 4)); }),
            "2024-03-01,2024-03-04,2024-03-05");
  EXPECT_EQ(NextTimes([](int i) { return Day(28 * i); }), "2027-01-25,2027-02-22,2027-03-22");
  EXPECT_EQ(NextTimes([](int i) { return Text(Day(i / 20), "T", 4 + i % 20, ":00:00+02:00"); }),
            "2024-01-03 00:00:00+02:00,2024-01-03 01:00:00+02:00,2024-01-03 02:00:00+02:00");
  EXPECT_EQ(NextTimes([](int i) { return Text("2023,12,", 30 + i / 24, ",", i % 24); },
                      "year,month,day,hour"),
            "2023-12-31 16:00:00,2023-12-31 17:00:00,2023-12-31 18:00:00");
  EXPECT_EQ(NextTimes([](int i) { return Text(i / 10.0); }, "t"), "4,4.1,4.2");
  EXPECT_EQ(NextTimes([](int i) { return Text(i % 3); }, "x"), "40,41,42");
}

TEST_F(WindowsTest, ADayOfTheMonthOutlastsFebruary) {
  const auto on_day = [](int day) {
    return [day](int i) {
      const absl::CivilMonth month = absl::CivilMonth(2019, 11) + i;
      return absl::FormatCivilTime(
          std::min(absl::CivilDay(month) + (day - 1), absl::CivilDay(month + 1) - 1));
    };
  };
  EXPECT_EQ(NextTimes(on_day(28)), "2023-03-28,2023-04-28,2023-05-28");
  EXPECT_EQ(NextTimes(on_day(30)), "2023-03-30,2023-04-30,2023-05-30");
  EXPECT_EQ(NextTimes(on_day(31)), "2023-03-31,2023-04-30,2023-05-31");
}

TEST_F(WindowsTest, QuartersAreTimesHoweverTheyAreWritten) {
  const std::string next = "2020-01-01,2020-04-01,2020-07-01";
  EXPECT_EQ(NextTimes([](int i) { return Text(2010 + i / 4, ",", 1 + i % 4); }, "Year,Quarter"),
            next);
  EXPECT_EQ(NextTimes([](int i) { return Text(2010 + i / 4, ",Q", 1 + i % 4); }, "year,qtr"), next);
  EXPECT_EQ(NextTimes([](int i) { return Text(2019 - i / 4, "Q", 4 - i % 4); }), next);
  EXPECT_EQ(NextTimes([](int i) { return Text("Q", 4 - i % 4, " ", 2019 - i / 4); }), next);
}

TEST_F(WindowsTest, APartOfTheTimeNamesNoSeries) {
  EXPECT_EQ(NextTimes([](int i) { return Text("2020,", 14 + i); }, "year,week"),
            "2021-01-04,2021-01-11,2021-01-18");
  const auto named_month = [](int i) {
    const absl::Time time = absl::FromCivil(absl::CivilMonth(2020, 9) + i, absl::UTCTimeZone());
    return absl::FormatTime("%Y,%b", time, absl::UTCTimeZone());
  };
  EXPECT_EQ(NextTimes(named_month, "Year,Month"), "2024-01-01,2024-02-01,2024-03-01");
  EXPECT_EQ(NextTimes([](int i) { return Text(Day(i / 4), ",", 6 * (i % 4), ":00"); }, "Date,Time"),
            "2024-01-11 00:00:00,2024-01-11 06:00:00,2024-01-11 12:00:00");
  EXPECT_THAT(NextTimes([](int i) { return Text(i / 4, ",", 6 * (i % 4)); }, "day,hour"),
              HasSubstr("'hour' tells apart the rows of one 'day'"));
}

TEST_F(WindowsTest, TimesThatMakeNoSeriesAreRefused) {
  EXPECT_THAT(NextTimes([](int i) { return Day(i == 9 ? 8 : i); }),
              testing::ContainsRegex(":10 and .*:11 have the same time"));
  EXPECT_THAT(NextTimes([](int i) { return i == 9 ? "2024-13-45" : Day(i); }),
              HasSubstr("'2024-13-45' is not a date"));
  EXPECT_THAT(NextTimes([](int i) { return Text(i == 9 ? 9.5 : i); }, "t"),
              HasSubstr("needs even steps"));
  EXPECT_THAT(
      NextTimes([](int i) { return Text(2020 + i / 12, i % 12 < 9 ? "0" : "", 1 + i % 12); },
                "period"),
      HasSubstr("only 40 of 304 steps"));
}

TEST_F(WindowsTest, SeriesThatShareNoTimesAreNotTakenForOne) {
  const std::string table = TableText("day,Sensor ID,y", 100, [](int i, double a) {
    return Text(Day(i), ",", "ab"[i % 2], ",", a);
  });
  EXPECT_ERROR(FitSeries(table, {.horizon = 2}), "'Sensor ID' may name 2 series");
  ASSERT_OK_AND_ASSIGN(const FittedData two,
                       FitSeries(table, {.horizon = 2, .series = Names{"Sensor ID"}}));
  EXPECT_EQ(two.preprocessing.forecast->step.size, 2);
  ASSERT_OK_AND_ASSIGN(const FittedData one, FitSeries(table, {.horizon = 2, .series = Names()}));
  EXPECT_EQ(one.preprocessing.forecast->step.size, 1);
}

TEST_F(WindowsTest, TwoColumnsMayNameTheSeries) {
  const std::string table = TableText("day,rain,shop,item,y", 360, [](int i, double a) {
    return Text(Day(i % 60), ",", a, ",", i / 180, ",", "abc"[i / 60 % 3], ",", a);
  });
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitSeries(table, {.horizon = 3}));
  const Forecast& forecast = *fitted.preprocessing.forecast;
  EXPECT_THAT(forecast.series, ElementsAre("shop", "item"));
  EXPECT_EQ(forecast.season, 7);
  EXPECT_EQ(forecast.window, 14);
  EXPECT_THAT(forecast.calendar, ElementsAre("weekday"));
  EXPECT_ERROR(FitSeries(table, {.horizon = 3, .series = Names{"shop"}}), "data.forecast.series");
  EXPECT_ERROR(FitSeries(table, {.horizon = 3, .window = 5, .season = 7}), "cover the season");
  EXPECT_ERROR(FitSeries(table, {.horizon = 3, .known = {"y"}}), "may not list the label");
  EXPECT_ERROR(FitSeries(table, {}), "horizon");
  ASSERT_OK_AND_ASSIGN(const FittedData wide, FitSeries(table, {.horizon = 3, .window = 60}));
  EXPECT_ERROR(Windows(wide, wide.train, DataUse::kTraining), "a smaller data.forecast.window");
}

}  // namespace
}  // namespace scull
