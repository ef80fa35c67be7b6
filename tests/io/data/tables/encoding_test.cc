#include "scull/tests/io/data/table_cells.h"

namespace scull {
namespace {

using testing::HasSubstr;
using EncodingTest = TableCellsTest;

constexpr char kMoscow[] = "\u041C\u043E\u0441\u043A\u0432\u0430";
constexpr char kMoscowIn1251[] = "\xCC\xEE\xF1\xEA\xE2\xE0";

// More than two pieces of rows that are all ASCII.
std::string AsciiTable() {
  std::string text = "x,y\n";
  for (int i = 0; i < 20'000; ++i) text += Text(i, ",a\n");
  return text;
}

TEST_F(EncodingTest, Utf8IsNeverGuessedToBeAnythingElse) {
  for (const std::string& start : {std::string("x,y\n"), AsciiTable()}) {
    for (const std::string word : {"Z\u00FCrich", "\u00E9", "\x1B$B", "~{x~}"}) {
      EXPECT_EQ(Read(Text(start, "1,", word, "\n")).back(), (TextRow{"1", word}));
      EXPECT_EQ(notes_, "");
    }
  }
}

TEST_F(EncodingTest, AnotherEncodingIsDetectedHoweverLateItShows) {
  for (const std::string& start : {std::string("x,y\n"), AsciiTable()}) {
    EXPECT_EQ(Read(Text(start, "1,", kMoscowIn1251)).back(), (TextRow{"1", kMoscow}));
    EXPECT_THAT(notes_, HasSubstr(Text("as WINDOWS-1251, which is a guess; if '", kMoscow)));
  }
}

TEST_F(EncodingTest, BytesThatAreUtf8ByChanceDoNotDecide) {
  const TextRows rows = Read(
      "x,y\n1,a \xA3"
      "5 prize\n2,it\x89\xDB\xAAs fine\n3,a \xA3"
      "9 prize\n");
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[1][1], "a \u00A35 prize");
  EXPECT_EQ(rows[2][1], "it\u2030\u00DB\u00AAs fine");
}

TEST_F(EncodingTest, ALastLetterThatAwaitsAnAccentIsKept) {
  EXPECT_EQ(Read("x,y\n1,Hanoi", {.csv = {.encoding = "WINDOWS-1258"}}).back()[1], "Hanoi");
  EXPECT_EQ(Read("x,y\n1,\xE0\xE1", {.csv = {.encoding = "WINDOWS-1255"}}).back()[1],
            "\u05D0\u05D1");
}

TEST_F(EncodingTest, EncodingsWithAStateAreRightInEveryBlock) {
  // Two bytes become one letter in the first, and escapes choose a character set in the second.
  const std::string words[][3] = {{"WINDOWS-1258", "Ha\xCC", "H\u00E0"},
                                  {"ISO-2022-JP", "\x1B$B$\"$$\x1B(B", "\u3042\u3044"}};
  for (const auto& [encoding, stored, word] : words) {
    std::string text = "x,y\n";
    TextRows expected = {{"x", "y"}};
    for (int i = 0; i < 12'000; ++i) {
      text += Text(i, ",", stored, i, "\n");
      expected.push_back({Text(i), Text(word, i)});
    }
    EXPECT_TRUE(Read(text, {.csv = {.encoding = encoding}}) == expected) << encoding;
  }
}

TEST_F(EncodingTest, Utf16WithNoMarkNeedsItsName) {
  const std::string text(
      "x\0,\0y\0\n\0"
      "1\0,\0a\0",
      14);
  EXPECT_ERROR(Open(text), "set csv.encoding to UTF-16LE");
  EXPECT_EQ(Read(text, {.csv = {.encoding = "UTF-16LE"}}).back(), (TextRow{"1", "a"}));
  EXPECT_ERROR(Open(text + "b", {.csv = {.encoding = "UTF-16LE"}}), "byte 14 is not UTF-16LE");
}

TEST_F(EncodingTest, TheTrainingEncodingAppliesUnlessAFileIsPlainlyUnicode) {
  const RawDataOptions options{.trained = CsvOptions{.encoding = "KOI8-R"}};
  EXPECT_EQ(Read("x,y\n1,\xC4\n", options).back()[1], "\u0434");
  EXPECT_EQ(Read("x,y\n1,\u0434\n", options).back()[1], "\u0434");
  EXPECT_EQ(Read(std::string("\xFF\xFEy\0\n\0\x34\x04", 8), options).back()[0], "\u0434");
  RawDataOptions overridden = options;
  overridden.csv.encoding = "WINDOWS-1251";
  EXPECT_EQ(Read("x,y\n1,\xE4\n", overridden).back()[1], "\u0434");
}

TEST_F(EncodingTest, WhatWasStoredWithoutOptionsMeansWindows1252) {
  ASSERT_OK_AND_ASSIGN(const CsvOptions old, StoredCsvOptions({}));
  EXPECT_EQ(Read("x,y\n1,it\x92s\n", {.trained = old}).back()[1], "it\u2019s");
  const CsvOptions given = {"\t", ",", "KOI8-R", 3, false, {"a", "b"}, "Data"};
  ASSERT_OK_AND_ASSIGN(const CsvOptions stored, StoredCsvOptions({{kSavedAsKey, ToJson(given)}}));
  EXPECT_EQ(ToJson(stored), R"({"decimal":",","delimiter":"\t","encoding":"KOI8-R",)"
                            R"("header":["a","b"],"header_line":3,"quotes":false,"sheet":"Data"})");
  EXPECT_ERROR(StoredCsvOptions({{kSavedAsKey, R"({"header": 1})"}}), "scull.csv");
}

}  // namespace
}  // namespace scull
