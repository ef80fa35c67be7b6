// saved/README.md has the values that were written into these files.
#include "scull/tests/io/data/table_cells.h"

namespace scull {
namespace {

class ParquetTest : public TableCellsTest {
 protected:
  void SetUp() override {
    if (!SCULL_HAS_PARQUET) GTEST_SKIP() << "this build has no Apache Arrow";
  }
  static std::string Saved(const char* name) {
    return FileContents(SavedTable(Text(name, ".parquet")));
  }
};

TEST_F(ParquetTest, EachTypeBecomesItsTextAndAnEmptyRowIsKept) {
  EXPECT_EQ(Read(Saved("types")),
            (TextRows{{"flag", "byte", "big", "single", "double", "money", "day", "moment", "zoned",
                       "clock", "span", "text", "bytes"},
                      {"true", "-128", "18446744073709551615", "0.1", "100000", "-12.50",
                       "2024-02-29", "2024-01-31 13:45:00.25", "2024-01-31 08:15:00-05:30",
                       "13:45:00", "120", "a \"b\",\nc", "ok"},
                      {"false", "7", "0", "1e-07", "0.3333333333333333", "0.05", "1969-12-31",
                       "1969-12-31 23:59:59.999999999", "1969-12-31 18:30:00-05:30", "00:00:01.5",
                       "0.5", "flag", "FF00"},
                      TextRow(13)}));
}

TEST_F(ParquetTest, NestedValuesAreNamedAsInJsonLines) {
  const TextRows rows = Read(Saved("nested"));
  EXPECT_EQ(rows,
            Read(R"({"size": {"width": 1, "deep": {"k": "a"}}, "scores": [1.5], "tags": {"b": 1}}
                          {"scores": [], "tags": {"a": 2, "b": 3}}
                          {"size": {"width": 3}, "scores": [2.5, 3.5]})"));
}

TEST_F(ParquetTest, TheIndexOfPandasIsReadAsItsCsvWouldBe) {
  EXPECT_EQ(Read(Saved("index")), (TextRows{{"id", "x"}, {"a", "1"}, {"b", "2"}}));
}

TEST_F(ParquetTest, DamageAndBombsAreRefused) {
  EXPECT_ERROR(Open(Saved("bomb")), "table unpacks to over 500 times");
  const std::string whole = Saved("sales");
  EXPECT_ERROR(Open(whole.substr(0, 100) + "PAR1"), "table: cannot read it as Parquet");
  EXPECT_ERROR(RawData::Open({dir_.Write("cut.parquet", whole.substr(0, 100))}),
               "cannot read it as Parquet");
  // The first pages are lost, but the list of them at the end is whole.
  EXPECT_ERROR(Open("PAR1" + std::string(100, '\xFF') + whole.substr(104)),
               "cannot read it as Parquet");
}

}  // namespace
}  // namespace scull
