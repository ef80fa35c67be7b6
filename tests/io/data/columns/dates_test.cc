#include "scull/io/data/columns/dates.h"

#include "absl/time/time.h"
#include "scull/tests/io/data/table_text.h"

namespace scull {
namespace {

using testing::ElementsAre;

constexpr double kLastOfJanuary2024 = 19753;

double DaysOf(const char* cell, DateOrder order = DateOrder::kUnsure) {
  return ParseDate(cell, order).value_or(Date{-1}).days;
}

// The day that many after Saturday, 1 January 2022, as absl writes it.
std::string FormattedDay(const char* format, double days) {
  return absl::FormatTime(format, absl::FromUnixSeconds(1640995200) + absl::Hours(24 * days),
                          absl::UTCTimeZone());
}

TEST(DatesTest, ReadsTheUsualSpellingsOfADay) {
  for (const char* cell : {"2024-01-31", "2024/1/31", "2024.01.31", "20240131", "31/01/2024",
                           "1/31/2024", "1/31/24", "31.01.2024", "31.1.2024", "31.01.24",
                           "31-01-2024", "31-Jan-24", "31JAN2024", " 31 Jan 2024", "Jan 31, 2024",
                           "Jan. 31 2024", "January 31st, 2024", "Wednesday, 31 January 2024"})
    EXPECT_EQ(DaysOf(cell), kLastOfJanuary2024) << cell;
  for (const char* cell : {"2024-01", "Jan 2024", "01/2024"})
    EXPECT_EQ(DaysOf(cell), kLastOfJanuary2024 - 30) << cell;
  EXPECT_EQ(DaysOf("2/1/70", DateOrder::kDayFirst), 1);
  EXPECT_EQ(DaysOf("2/1/70", DateOrder::kMonthFirst), 31);
}

TEST(DatesTest, ReadsTimesAndZones) {
  for (const char* cell :
       {"2024-01-31T18:00:00Z", "2024-01-31 18:00", "2024-01-31 18:00:00.000 UTC",
        "1/31/24 6:00 PM", "Jan 31, 2024 at 6\u202Fpm", "2024-01-31T19:00:00+01:00",
        "2024-01-31 23:30:00+0530", "2024-02-01T03:00:00+09", "Wed, 31 Jan 2024 13:00:00 EST",
        "31/Jan/2024:10:00:00 -0800", "2024-01-31 19:00:00 +0100 CET", "31.01.2024, 20:00 GMT+2"})
    EXPECT_EQ(DaysOf(cell), kLastOfJanuary2024 + 0.75) << cell;
  EXPECT_EQ(DaysOf("1/31/24 12:00 AM"), kLastOfJanuary2024);
  EXPECT_EQ(DaysOf("1970-01-01 00:00:00.5"), 0.5 / 86400);
  EXPECT_EQ(ParseDate("2024-02-01T03:00:00+09", DateOrder::kUnsure)->written,
            absl::CivilSecond(2024, 2, 1, 3));
}

TEST(DatesTest, ReadsNothingElse) {
  for (const char* cell :
       {"", "2023-02-30", "01/02/2024", "13/13/2024", "1.2.13", "10.0.10.1", "12 Main St", "2024",
        "May", "2024-01-31 25:00", "2024-01-31 7", "1/31-24", "2024-01-31 10:00 XYZ", "555-12-3456",
        "99999999999999-1-1", "2024.10"})
    EXPECT_EQ(DaysOf(cell), -1) << cell;
}

using DateColumnTest = FittedTableTest;

TEST_F(DateColumnTest, EachSpellingGivesTheTrendAndTheCalendar) {
  for (const char* format : {"%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y"}) {
    ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                         FitCells(700, [&](int i, double) { return FormattedDay(format, i); }));
    ASSERT_OK_AND_ASSIGN(const Batch rows, Predicting(fitted, {FormattedDay(format, 32)}));
    // Wednesday, 2 February.
    EXPECT_THAT(Elements<float>(rows, "numbers"), ElementsAre(18993 + 32, 2, 2, 33)) << format;
  }
}

TEST_F(DateColumnTest, TimesGiveTheHourAndAShortSpanGivesNoDayOfYear) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitCells(480, [](int i, double) {
                         return FormattedDay("%Y-%m-%d %H:%M:%S UTC", i / 24.0);
                       }));
  EXPECT_EQ(Describe(fitted.preprocessing.features[0]), "a date, as its trend, weekday, hour");
  ASSERT_OK_AND_ASSIGN(const Batch rows, Predicting(fitted, {"2022-01-03 13:30+01:30"}));
  EXPECT_THAT(Elements<float>(rows, "numbers"), ElementsAre(18995.5, 0, 13.5));
}

TEST_F(DateColumnTest, TheColumnShowsWhereAYearOfTwoDigitsStands) {
  for (const char* format : {"%y/%m/%d", "%y-%m-%d", "%d/%m/%y", "%d.%m.%y", "%m/%d/%y"}) {
    // The rows are in order with a step of 1, and scattered over two years with the other.
    for (const int step : {1, 263}) {
      for (const int rows : {20, 90}) {
        const auto cell = [&](int i, double) { return FormattedDay(format, i * step % 700); };
        ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitCells(rows, cell));
        ASSERT_OK_AND_ASSIGN(const Batch read, Predicting(fitted, {FormattedDay(format, 33)}));
        EXPECT_EQ(Elements<float>(read, "numbers")[0], 18993 + 33) << format << " " << step;
      }
    }
  }
}

TEST_F(DateColumnTest, AYearThatMayStandAtEitherEndIsAskedFor) {
  const auto cell = [](int i, double) { return Text(13 + i % 11, "/03/", 13 + i * 5 % 11); };
  EXPECT_ERROR(FitCells(30, cell), "data.columns.x.order", "year_first");
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(30, cell, {.columns = {{"x", {.date_order = "year_first"}}}}));
  EXPECT_EQ(Elements<float>(Predicting(fitted, {"24/01/31"}).value(), "numbers")[0],
            kLastOfJanuary2024);
}

TEST_F(DateColumnTest, AnImpossibleDayDoesNotTurnTheColumnAround) {
  const auto cell = [](int i, double) {
    return i == 40 ? "31/02/22" : FormattedDay("%d/%m/%y", i);
  };
  EXPECT_ERROR(FitCells(90, cell), "'31/02/22'", "day_first");
}

TEST_F(DateColumnTest, EvenStepsShowTheOrderOfMonthlyDates) {
  for (const char* format : {"%m/1/%Y", "1/%m/%Y", "%m/01/%y", "01/%m/%y", "%y/%m/01"}) {
    const auto cell = [&](int i, double) { return FormattedDay(format, 14 + 30.44 * i); };
    ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitCells(13, cell));
    ASSERT_OK_AND_ASSIGN(const Batch read, Predicting(fitted, {cell(1, 0)}));
    EXPECT_EQ(Elements<float>(read, "numbers")[0], 18993 + 31) << format;
  }
}

TEST_F(DateColumnTest, AnOrderThatNoCellShowsIsAskedFor) {
  const auto cell = [](int i, double) { return Text("01/", 1 + i % 12, "/2024"); };
  EXPECT_ERROR(FitCells(24, cell), "'01/2/2024'", "data.columns.x.order");
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitCells(24, cell, {.columns = {{"x", {.date_order = "day_first"}}}}));
  EXPECT_EQ(Elements<float>(Predicting(fitted, {"01/02/2024"}).value(), "numbers")[0],
            kLastOfJanuary2024 + 1);
  EXPECT_ERROR(Predicting(fitted, {"01/31/2024"}), "row 1", "day_first");
}

}  // namespace
}  // namespace scull
