// What stands around the rows of a CSV file, and what a model remembers of it.
#include "scull/tests/io/data/table_cells.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using LayoutTest = TableCellsTest;

constexpr char kPlainRows[] = "1,Oslo,a\n2,Rome,b\n3,Oslo,a\n";
const std::string kTable = Text("x,city,y\n", kPlainRows);
const TextRows kCells = {
    {"x", "city", "y"}, {"1", "Oslo", "a"}, {"2", "Rome", "b"}, {"3", "Oslo", "a"}};

TEST_F(LayoutTest, NotesBelowTheRowsAreLeftOutAndCounted) {
  for (const char* notes :
       {"Source: the office.", "Source: the office,,\n", "\n* estimated, roughly\n1 See above\n",
        "Source: the office, Oslo, 2024\n", "(3 rows)\n", ",,\nMade by hand,,\nThanks,,\n",
        "Counted in May, June, July, August\n"}) {
    EXPECT_EQ(Read(kTable + notes), kCells) << notes;
    EXPECT_THAT(notes_, HasSubstr("without the notes from line")) << notes;
  }
}

TEST_F(LayoutTest, NotesAreFoundBelowAnyNumberOfBlocks) {
  // With two columns a block has 4,096 rows, so these notes would start a block of their own.
  std::string text = "x,y\n";
  for (int i = 0; i < 2 * 4096; ++i) text += Text(i, ",a\n");
  ASSERT_OK_AND_ASSIGN(const RawData data, Open(text + "Source: here\nand there\n"));
  EXPECT_THAT(data.row_set().sources[0]->block_rows, ElementsAre(4096, 4096));
  EXPECT_EQ(CellsOf(data)->back(), (TextRow{"8191", "a"}));
}

TEST_F(LayoutTest, ARowIsNotTakenForANote) {
  EXPECT_EQ(Read("text,y\none good film,a\na bad one too,\n").size(), 3);
  EXPECT_EQ(Read("city,y\nOslo,a\nNew York,\n").size(), 3);
  EXPECT_EQ(Read("y\nfine\nNote: also a row\n").size(), 3);
  EXPECT_EQ(Read(Text(kTable, "Source: mid,,\n", kPlainRows)).size(), 8);
  EXPECT_ERROR(Open(Text(kTable, "Source: mid\n", kPlainRows)), "table:5", "has 1 cells");
  EXPECT_ERROR(Open(kTable + "4,Ro"), "table:5", "has 2 cells");
  for (const char* cut : {"Mary Ann,3", "Mary Ann", "Mary Ann Smith", "Vincent van Gogh,Paris"})
    EXPECT_ERROR(Open(Text("name,age,y\nBob,1,a\nEve,2,b\n", cut)), "table:4", "the header has 3");
}

TEST_F(LayoutTest, UnitsAndRulesUnderTheHeaderAreLeftOut) {
  for (const char* line : {"kg,,\n", "(kg),(name),-\n", "---,---,---\nkg,,\n"}) {
    EXPECT_EQ(Read(Text("x,city,y\n", line, kPlainRows)), kCells) << line;
    EXPECT_THAT(notes_, HasSubstr("holds units"));
  }
  for (const char* row : {"unknown,,\n", "kg,Oslo,a\n", "ten,Lima,c\n", "NA,,c\n", "5 kg,,\n"})
    EXPECT_EQ(Read(Text("x,city,y\n", row, kPlainRows)).size(), 5) << row;
}

TEST_F(LayoutTest, AFirstRowOfWordsIsNotTakenForUnits) {
  const std::string rows = "1,2,pass\n3,4,pass\n5,6,pass\n";
  for (const char* row : {"absent,absent,fail\n", "ill,excused,fail\n", "absent,absent,\n"})
    EXPECT_EQ(Read(Text("a,b,y\n", row, rows)).size(), 5) << row;
  EXPECT_EQ(Read("a,b,y\nYears,mg/dl,grade\n" + rows).size(), 4);
}

TEST_F(LayoutTest, ATablePastedFromMarkdownIsRead) {
  EXPECT_EQ(Read(Text("Here it is:\n\n```csv\n", kTable, "```\nAnything else?\n")), kCells);
  EXPECT_EQ(Read("|x|city|y|\n|---|:---|---|\n|1|Oslo|a|\n|2|Rome|b|\n|3|Oslo|a|\n"), kCells);
  EXPECT_EQ(Read("```\ny\na\n```\n"), (TextRows{{"y"}, {"a"}}));
  EXPECT_EQ(Read(Text("```json\n", AsJsonLines(kCells), "```\n")), kCells);
}

TEST_F(LayoutTest, JsonLinesMayHaveTheBareWordsThatPythonWrites) {
  const std::string line = R"({"a": NaN, "b": [Infinity, -Infinity], "y": "\" NaN"})";
  EXPECT_EQ(Read(line).back(), (TextRow{"", "inf", "-inf", "\" NaN"}));
}

TEST_F(LayoutTest, CellsUnderColumnsWithNoNameAreLeftOutButTheirRowIsKept) {
  EXPECT_EQ(Read("x,city,y,,\n1,Oslo,a,,\n2,Rome,b,check,this\n3,Oslo,a\n"), kCells);
  EXPECT_THAT(notes_, HasSubstr("in 1 of its rows, such as line 3"));
  // Here the row is longer than the header, so its cells have moved.
  EXPECT_ERROR(Open("x,city,y,\n1,Oslo,a,\n2,5,Rome,b,\n"), "table:3", "needs quotes");
}

TEST_F(LayoutTest, ARepeatedNameGetsANumberUnlessItIsTheLabels) {
  EXPECT_EQ(Read("s,s,s_2,s,y\n1,2,3,4,a\n")[0], (TextRow{"s", "s_3", "s_2", "s_4", "y"}));
  EXPECT_THAT(notes_, HasSubstr("'s_3', 's_4'"));
  EXPECT_ERROR(Open("x,y,y\n1,a,a\n"), "table:1", "two columns are named 'y'");
}

TEST_F(LayoutTest, AKeyNamesTheColumnsOfAFileWithNoHeader) {
  const CsvOptions named = {.header = kCells[0]};
  EXPECT_EQ(Read(kPlainRows, {named}), kCells);
  EXPECT_EQ(Read(kTable, {named}), kCells);
  EXPECT_EQ(Read(Text("A title\n", kPlainRows), {named}), kCells);
  EXPECT_EQ(Read(Text("a,b,c\n", kPlainRows), {{.header_line = 1, .header = kCells[0]}}), kCells);
  EXPECT_ERROR(Open("1,a\n2,b\n", {named}), "table:1", "has 2 cells, but csv.header names 3");
}

TEST_F(LayoutTest, AFileWithNoHeaderNamesTheKey) {
  EXPECT_ERROR(ColumnNamed(Open(kPlainRows).value(), "y"), "no column 'y'", "csv.header");
  EXPECT_ERROR(Open(kPlainRows, {.known_column = "a"}), "table:1", "looks like a row",
               "csv.header");
  // A header may well have numbers, or a name that is also a class.
  EXPECT_EQ(Read("2019,2020,y\n1,2,a\n3,4,b\n").size(), 3);
  EXPECT_EQ(Read("0,1\n5,1\n6,0\n", {.known_column = "1"}).size(), 3);
  EXPECT_EQ(Read("text,spam\nhello,ham\nwin,spam\n", {.known_column = "spam"}).size(), 3);
}

TEST_F(LayoutTest, StrayQuotationMarksInATsvSwallowNoRow) {
  TextRows rows = {{"text", "y"}};
  for (int i = 0; i < 9000; ++i) rows.push_back({Text("sentence ", i), Text(i % 2)});
  rows[10][0].insert(0, "\"");
  rows[14][0] += "\"";
  rows[20] = {"\"a", "b\""};
  rows[30][0].insert(0, "\"");  // This one closes in another block.
  rows[8000][0] += "\"";
  rows[8990][0].insert(0, "\"");
  EXPECT_TRUE(Read(AsCsv(rows, "\t")) == rows);
  EXPECT_EQ(Read("text\ty\n\"two\nlines\"\t\"a\tb\"\n"),
            (TextRows{{"text", "y"}, {"two\nlines", "a\tb"}}));
}

TEST_F(LayoutTest, HowTrainingWasSavedDecidesOnlyWhatAFileLeavesOpen) {
  const RawDataOptions german{.trained = Open("x;y\n0,5;a\n").value().saved_as()};
  EXPECT_EQ(FirstNumber("x;y\n1.234;a\n", german).value(), 1234);
  EXPECT_EQ(FirstNumber("x;y\n1.5;a\n", german).value(), 1.5);
  EXPECT_EQ(FirstNumber("x,y\n1.234,a\n", german).value(), 1.234);
  EXPECT_ERROR(FirstNumber("x;z;y\n1.234;0.5;a\n", german), "csv.decimal");

  const RawDataOptions odd{.trained =
                               CsvOptions{.delimiter = ":", .header_line = 2, .quotes = false}};
  EXPECT_EQ(Read("y:y\nx:y\n\"1:a\n", odd), (TextRows{{"x", "y"}, {"\"1", "a"}}));
  EXPECT_EQ(Read("x,y\n\"1\",a\n", odd), (TextRows{{"x", "y"}, {"1", "a"}}));
}

TEST_F(LayoutTest, TrainedNamesFitAFileWithOrWithoutItsLabelOrAHeader) {
  const RawDataOptions options{
      .known_column = "x", .trained = CsvOptions{.header = kCells[0]}, .optional_columns = {"y"}};
  EXPECT_EQ(Read(kPlainRows, options), kCells);
  EXPECT_EQ(Read("1,Oslo\n", options), (TextRows{{"x", "city"}, {"1", "Oslo"}}));
  EXPECT_EQ(Read("city,x\nOslo,1\n", options), (TextRows{{"city", "x"}, {"Oslo", "1"}}));
}

TEST_F(LayoutTest, MessagesAreShortAndNameTheCause) {
  std::string wide, titles;
  for (int i = 0; i <= 100'000; ++i) wide += Text("c", i, ",");
  EXPECT_EQ(Open(wide + "y\n").status().message(),
            dir_.Path("table") + ":1: a row has more than 100000 cells");
  for (int i = 0; i < 150; ++i) titles += "title\n";
  EXPECT_ERROR(Open(titles + kTable), "set csv.header_line");
  EXPECT_EQ(Read(titles + kTable, {{.header_line = 151}}), kCells);
  EXPECT_EQ(ColumnNamed(Open("years\n3\n").value(), "age").status().message(),
            dir_.Path("table") + " has no column 'age'; it has 'years'");
  EXPECT_EQ(DidYouMean("y", {"a", "b", "c", "d", "e", "f", "g", "h", "y1"}), "");
  EXPECT_EQ(DidYouMean("rate", {"name"}), "; there is only 'name'");
  EXPECT_EQ(DidYouMean("RAET", {"name", "rate"}), "; did you mean 'rate'?");
}

}  // namespace
}  // namespace scull
