#include <algorithm>
#include <clocale>
#include <cmath>
#include <numeric>

#include "absl/strings/str_replace.h"
#include "scull/io/data/columns/cells.h"
#include "scull/tests/io/data/reading.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

constexpr char kClean[] =
    "size,home city,y\n1234.5,Z\u00FCrich,a\n-2,\"Rome, \"\"the\"\" old\",b\n0.25,Z\u00FCrich,a\n";

std::string Changed(
    std::initializer_list<std::pair<absl::string_view, absl::string_view>> changes) {
  return absl::StrReplaceAll(kClean, changes);
}

// For text within Latin-1.
std::string Utf16(const std::string& latin, bool big_endian) {
  std::string wide;
  for (const char c : latin) wide += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return wide;
}

class TableTest : public testing::Test {
 protected:
  absl::StatusOr<FittedData> FitText(const std::string& text, FitOptions options = {},
                                     const CsvOptions& csv = {}) const {
    if (options.labels.empty()) options.labels = {"y"};
    return FitFile(dir_.Write("t.csv", text), options, csv);
  }

  void ExpectCleanResult(const std::string& text) const {
    SCOPED_TRACE(text);
    ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText(text));
    ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(fitted.train, fitted.preprocessing));
    EXPECT_THAT(Elements<float>(rows, "numbers"), ElementsAre(1234.5, -2, 0.25));
    EXPECT_THAT(Elements<int64_t>(rows, "home_city"), ElementsAre(2, 1, 2));
    EXPECT_THAT(Elements<int64_t>(rows, "y"), ElementsAre(0, 1, 0));
    EXPECT_THAT(fitted.preprocessing.features[1].vocabulary,
                ElementsAre("Rome, \"the\" old", "Z\u00FCrich"));
  }

  TempDir dir_;
};

TEST_F(TableTest, ReadsTheSameTableHoweverItIsSaved) {
  const std::string clean = kClean, latin = Changed({{"\u00FC", "\xFC"}});
  const std::string german = Changed({{", ", ", "}, {",", ";"}, {"1234.5", "1.234,5"}, {".", ","}});
  for (const std::string& text :
       {clean,
        "\uFEFF" + clean,
        Changed({{"\n", "\r\n"}}),
        Changed({{"\n", "\r"}}),
        clean.substr(0, clean.size() - 1),
        german,
        "sep=;\r\n" + german,
        latin,
        "\xFF\xFE" + Utf16(latin, false),
        "\xFE\xFF" + Utf16(latin, true),
        Changed({{", ", ", "}, {",", "\t"}}),
        Changed({{", ", ", "}, {",", "|"}}),
        Changed({{", ", ", "}, {",", " , "}}),
        Changed({{"\n", "\n\n,,\n"}}),
        Changed({{"\n", ",,\n"}}),
        "Sales, by city\nExported,2024,\n\n" + clean,
        Changed({{"size,home city,y", " SIZE ,Home-City,Y"}}),
        Changed({{"Rome, ", "Rome,\r\n"}}),
        Changed({{"\u00FC", "u\u0308"}}),
        Changed({{"1234.5", "\"$1,234.50\""}, {"-2", "(2)"}, {"0.25", "25%"}}),
        Changed({{"1234.5", "1\u202F234.5"}, {"-2", "\u22122e0"}, {"0.25", "+.25"}}),
        Changed({{"0.25", "size,home city,y\n0.25"}}),
        clean + "1232.75,Total,\n",
        Changed({{"size", ",size"}, {"\n1", "\n0,1"}, {"\n-", "\n1,-"}, {"\n0", "\n2,0"}}),
        std::string(R"({"size": 1234.5, "home city": "Z\u00fcrich", "y": "a"})"
                    "\r\n\n"
                    R"({"y": "b", "size": "-2", "home city": "Rome, \"the\" old"})"
                    "\n"
                    R"({"size": 2.5e-1, "home city": "Z\u00fcrich", "y": "a", "note": null})")})
    ExpectCleanResult(text);
}

TEST_F(TableTest, TheProcessLocaleChangesNothing) {
  // Made here, since a machine may have no locale with a decimal comma.
  const std::string source = dir_.Write(
      "comma",
      "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n");
  if (std::system(
          Text("localedef -c -i ", source, " ", dir_.Path("xx"), " >/dev/null 2>&1").c_str()) < 0)
    FAIL();
  setenv("LOCPATH", dir_.path().c_str(), 1);
  if (std::setlocale(LC_NUMERIC, "xx") == nullptr) GTEST_SKIP() << "localedef cannot make a locale";
  EXPECT_STREQ(std::localeconv()->decimal_point, ",");
  ExpectCleanResult(kClean);
  const absl::StatusOr<FittedData> json =
      FitText("{\"x\": 1.5, \"y\": 1}\n{\"x\": 2.25, \"y\": 0}");
  const absl::StatusOr<Preprocessing> stored =
      ParsePreprocessing(json.ok() ? ToJson(json->preprocessing) : "");
  std::setlocale(LC_NUMERIC, "C");
  ASSERT_OK(stored);
  EXPECT_EQ(stored->features[0].mean, 1.875);
}

TEST_F(TableTest, AFaultNamesItsFileLineAndCause) {
  const std::pair<std::string, std::vector<std::string>> rows[] = {
      {"x,y\n1,a\n2,\"b\nc\"\n3O,a\n4,b\n", {"t.csv:5: column 'x'", "'3O' is not a number"}},
      {"x,y\n1,a\n1e39,b\n", {"t.csv:3", "too large"}},
      {"x,y\n1,a\n2,b\nlots,b\n", {"t.csv:4", "'lots' is not a number", "data.missing"}},
      {"x;y\n1.234;a\n2;b\n", {"t.csv:2", "'1.234'", "csv.decimal"}},
      {"x\ty\n1,234\ta\n2\tb\n", {"t.csv:2", "'1,234'", "csv.decimal"}},
      {"x;y\n1,5;a\n2,5;b\n3.5;a\n", {"t.csv:4", "'3.5' is not a number with a decimal comma"}},
      {"x,z,y\n1,2,a\n3,4,b\n5,6", {"t.csv:4", "has 2 cells, but the header has 3"}},
      {"x,y\n1,a\n2,b\n3,c,d\n", {"t.csv:4", "needs quotes"}},
      {"x,y\n1,a\n2,\"b\n3,a\n", {"t.csv:3", "never closed"}},
      {"x,y\n1,\"a\"b\n", {"t.csv:2", "closes before the cell ends"}},
      {"1,2\n3,4\n", {"no column 'y'", "csv.header"}},
      {"x,y\n1,\u00FC\n2,\xFC\n", {"byte 11 is not UTF-8", "'2,'"}},
      {std::string("x,y\n1,a\n\0\n", 10), {"not text"}},
      {"", {"t.csv is empty"}},
      {"x,y\n", {"no rows"}},
      {"x,y\n1,\n", {"t.csv:2", "no row has a label"}},
      {"x,y\n1,a\n2,a\n", {"only one class"}},
      {"{\"x\": 1, \"y\": 2}\n{\"x\": 1,}\n", {"t.csv:2", "bad JSON"}},
      {"[{\"x\": 1, \"y\": 2}]", {"t.csv:1", "one object on each line"}},
      {"{\"y\": 1, \"y\": 2}", {"t.csv:1", "'y' is given twice"}},
      {"{\"y\": " + std::string(100'000, '['), {"nests deeper than 32"}},
      {"y" + std::string(200'000, ','), {"t.csv:1", "more than 100000 cells"}},
      {"x,y\n" + std::string(200'000, ','), {"t.csv:2", "more than 100000 cells"}}};
  for (const auto& [text, pieces] : rows)
    EXPECT_TRUE(IsErrorWith(FitText(text).status(), pieces)) << text.substr(0, 80);
}

TEST_F(TableTest, OptionsSettleWhatIsAmbiguous) {
  const auto mean = [&](const std::string& text, const CsvOptions& csv) {
    return FitText(text, {}, csv).value().preprocessing.features[0].mean;
  };
  EXPECT_EQ(mean("x;y\n1.234;a\n2;b\n", {.decimal = ","}), 618);
  EXPECT_EQ(mean("x;y\n1.250;a\n2;b\n", {.decimal = "."}), 1.625);
  EXPECT_EQ(mean("x;z;y\n1.234;0,5;a\n2;1;b\n", {}), 618);  // Its neighbour shows the mark.
  EXPECT_EQ(mean("y:y2\nx:y\n1:\"a\n3:b\n", {.delimiter = ":", .header_line = 2, .quotes = false}),
            2);
  EXPECT_THAT(FitText("x,y\n1,\x82\xA0\n2,b\n", {}, {.encoding = "SHIFT_JIS"})
                  ->preprocessing.labels[0]
                  .vocabulary,
              ElementsAre("b", "\u3042"));
  EXPECT_ERROR(FitText(kClean, {}, {.encoding = "klingon"}), "unknown encoding 'klingon'");
}

TEST(CellsTest, ReadsNumbersAndNothingElse) {
  for (const char* text :
       {"1,23", "1,2345.6", "0,123", "--1", "1-", "0x10", "1 2", "e5", ".", "$", "5%%", "nan"})
    EXPECT_EQ(ParseNumber(text, DecimalMark::kPoint), std::nullopt) << text;
  EXPECT_EQ(ParseNumber("-1'234'567,5 \u20AC", DecimalMark::kComma), -1234567.5);
}

TEST_F(TableTest, InfersTypesLeavesOutIdsAndTakesOverrides) {
  std::string text = "code,n,when,note,kind,serial,nothing,y\n";
  for (int i = 0; i < 40; ++i) {
    text += Text("00", 100 + i, ",", i * 7 % 11, ",2024-01-", 10 + i % 20, ",a note on item ", i,
                 ",", i % 2 ? "NA" : "EU", ",", i, ",,", i % 3, "\n");
  }
  const auto types = [](const FittedData& fitted) {
    std::string all;
    for (const Column& column : fitted.preprocessing.features)
      all += Text(column.name, ":", column.type, " ");
    return Text(all, fitted.preprocessing.labels[0].type);
  };
  ASSERT_OK_AND_ASSIGN(const FittedData inferred, FitText(text));
  EXPECT_EQ(types(inferred), "n:number when:date note:text kind:category category");
  EXPECT_THAT(NamesOf(inferred.preprocessing.left_out), ElementsAre("code", "serial", "nothing"));
  EXPECT_THAT(inferred.warnings,
              ElementsAre(HasSubstr("are empty, and so are left out: 'nothing'")));
  ASSERT_OK_AND_ASSIGN(const FittedData given,
                       FitText(text, {.label_type = ColumnType::kNumber,
                                      .keep = {"Code"},
                                      .ignore = {"serial", "nothing", "note", "when"},
                                      .columns = {{"n", {ColumnType::kHash, 5}}}}));
  EXPECT_EQ(types(given), "n:hash kind:category number");
  EXPECT_THAT(given.warnings, ElementsAre());
  ASSERT_OK_AND_ASSIGN(const Batch rows,
                       AllRows(given.train, given.preprocessing, DataUse::kPrediction));
  EXPECT_EQ(rows.kept.at("Code")[23], "00123");
  EXPECT_EQ(rows.tensors.size(), 2);
  EXPECT_THAT(Elements<int64_t>(rows, "n"), testing::Each(testing::Lt(5)));
}

TEST_F(TableTest, AClassThatMayMeanNoLabelMustBeConfirmed) {
  const std::string text = "x,y\n1,EU\n2,NA\n";
  EXPECT_ERROR(FitText(text), "'NA'", "leave the cells empty", "type category");
  EXPECT_OK(FitText(text, {.labels = {"y"}, .columns = {{"y", {ColumnType::kCategory}}}}));
  EXPECT_OK(FitText("x,y\n1,some\n2,none\n"));
}

TEST_F(TableTest, ATableOfOneColumnKeepsItsEmptyCells) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText("x,y\n1,a\n2,b\n"));
  ASSERT_OK_AND_ASSIGN(const RawData later,
                       RawData::Open({dir_.Write("new.csv", "x\n1\n\"\"\n3\n\n")}));
  ASSERT_OK_AND_ASSIGN(const Batch rows,
                       AllRows(later, fitted.preprocessing, DataUse::kPrediction));
  EXPECT_THAT(Elements<float>(rows, "numbers"), ElementsAre(1, IsNan(), 3));
}

TEST_F(TableTest, EmptyAndUnseenCellsAndReorderedColumnsHaveTheirDefaults) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitText("x,kind,t,y\n1,cat,The cat sat.,1.0\nNA,,the dog,0\n3,dog,A CAT,1\n",
                               {.columns = {{"t", {ColumnType::kWords}}}}));
  ASSERT_OK_AND_ASSIGN(const Preprocessing stored,
                       ParsePreprocessing(ToJson(fitted.preprocessing)));
  EXPECT_EQ(stored.features[0].mean, 2);
  EXPECT_EQ(stored.features[0].deviation, 1);
  EXPECT_TRUE(stored.features[0].was_missing);
  EXPECT_THAT(stored.labels[0].vocabulary, ElementsAre("0", "1"));
  ASSERT_OK_AND_ASSIGN(const RawData later,
                       RawData::Open({dir_.Write(
                           "new.csv", "T,extra,Kind,X\nthe fox,0,fox,\ncat,0,DOG,7\n,0,,8\n")}));
  ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(later, stored, DataUse::kPrediction));
  EXPECT_THAT(Elements<float>(rows, "numbers"), ElementsAre(IsNan(), 7, 8));
  EXPECT_THAT(Elements<int64_t>(rows, "kind"), ElementsAre(0, 3, 1));
  EXPECT_THAT(Elements<int64_t>(rows, "t"), ElementsAre(6, 1, 0, 3, 0, 0, 0, 0, 0));
  EXPECT_ERROR(AllRows(RawData::FromRows({{{"x", "1"}, {"t", ""}}}), stored, DataUse::kPrediction),
               "no column 'kind'");
  EXPECT_ERROR(
      AllRows(RawData::FromRows({{{"x", "1"}, {"t", ""}, {"kind", ""}, {"y", "2"}}}), stored),
      "row 1", "the class '2' is not in the training data");
  EXPECT_ERROR(ParsePreprocessing(R"({"version": 6})"), "version 6");
}

TEST_F(TableTest, TheSplitIsStratifiedAndOnlyTrainingRowsAreFitted) {
  std::string text = "x,y\n0,rare\n";
  for (int i = 1; i <= 1000; ++i) text += Text(i * i, ",", i % 100 < 3 ? "yes" : "no", "\n");
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText(text, {.validation = 0.2}));
  EXPECT_THAT(fitted.class_counts.at("y"), ElementsAre(776, 1, 24));
  ASSERT_OK_AND_ASSIGN(const Batch train, AllRows(fitted.train, fitted.preprocessing));
  ASSERT_OK_AND_ASSIGN(const Batch held_out,
                       AllRows(fitted.held_out.value(), fitted.preprocessing));
  Ints all = train.source_rows;
  all.insert(all.end(), held_out.source_rows.begin(), held_out.source_rows.end());
  std::ranges::sort(all);
  EXPECT_EQ(all.size(), 1001);
  EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
  const std::vector<float> x = Elements<float>(train, "numbers");
  EXPECT_NEAR(fitted.preprocessing.features[0].mean, std::accumulate(x.begin(), x.end(), 0.0) / 801,
              1e-6);

  EXPECT_THAT(FitText("x,y\n1,a\n2,b\n", {.positive = "A"})->preprocessing.labels[0].vocabulary,
              ElementsAre("b", "a"));
  EXPECT_ERROR(FitText(text, {.positive = "yes"}), "needs two classes");
  EXPECT_ERROR(FitText(text, {.positive = "yep"}), "did you mean 'yes'");
}

// Checkpoints depend on the order of the rows.
struct RowOrder {
  bool is_old = false;
  Ints first_rows;
};
void PrintTo(const RowOrder& order, std::ostream* out) { *out << (order.is_old ? "Old" : "Now"); }
class RowOrderTest : public TableTest, public testing::WithParamInterface<RowOrder> {};
INSTANTIATE_TEST_SUITE_P(Each, RowOrderTest,
                         testing::Values(RowOrder{true, {6481, 3648, 4578}},
                                         RowOrder{false, {4871, 6380, 6323}}),
                         testing::PrintToStringParamName());

TEST_P(RowOrderTest, StreamsSeveralFilesInWindowsAndResumesAnywhere) {
  constexpr int64_t kRows = 12'000;  // Of 1 kB, which makes two windows.
  const std::string filler =
      "\"" + std::string(500, 'a') + "\r\n\xFC" + std::string(500, 'b') + "\"";
  std::string first = "x,pad,y\r\n", second = "Y;X;Pad\n";
  for (int64_t i = 0; i < kRows - 1000; ++i) first += Text(i, ",", filler, ",", i % 2, "\r\n");
  for (int64_t i = kRows - 1000; i < kRows; ++i) second += Text(i % 2, ";", i, ";", filler, "\n");
  dir_.Write("part-1.csv", first);
  dir_.Write("part-2.csv", "\xFF\xFE" + Utf16(second, false));
  dir_.Write(".part-3.csv", "hidden");
  ASSERT_OK_AND_ASSIGN(
      const RawData files,
      RawData::Open({dir_.Path("*.csv")}, {.continues_old_run = GetParam().is_old}));
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, Fit(files, {.labels = {"y"}, .ignore = {"pad"}}));
  ASSERT_OK_AND_ASSIGN(const auto data,
                       Encoder::Create(fitted.preprocessing, 0, {.most_kept_bytes = 0})
                           ->Encode(fitted.train, DataUse::kTraining));
  const auto read_from = [&](int64_t position, int64_t batch_size) {
    const auto batches =
        data->Open({batch_size, /*shuffle=*/true, /*seed=*/3, /*epochs=*/2}, position).value();
    Ints order;
    while (const std::optional<Batch> batch = batches->Next().value()) {
      EXPECT_TRUE(std::ranges::equal(Elements<float>(*batch, "numbers"), batch->source_rows));
      order.insert(order.end(), batch->source_rows.begin(), batch->source_rows.end());
    }
    return order;
  };
  const Ints order = read_from(0, 500);
  Ints epoch(order.begin(), order.begin() + kRows), rows(kRows);
  EXPECT_FALSE(std::equal(epoch.begin(), epoch.begin() + 10, order.begin() + kRows));
  EXPECT_GT(*std::max_element(epoch.begin(), epoch.begin() + 50), kRows / 2);
  EXPECT_EQ(Ints(epoch.begin(), epoch.begin() + 3), GetParam().first_rows);
  std::ranges::sort(epoch);
  std::iota(rows.begin(), rows.end(), 0);
  EXPECT_EQ(epoch, rows);
  for (const int64_t position : {int64_t{7001}, kRows + 11'999})
    EXPECT_EQ(read_from(position, 333), Ints(order.begin() + position, order.end()));
  EXPECT_ERROR(RawData::Open({dir_.Path("*.tsv")}), "no file matches");
}

TEST_F(TableTest, AFileThatIsEditedWhileInUseIsRefused) {
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText("x,y\n1,a\n5,b\n"));
  for (const char* edited : {"x,y\n1,a\n6,b\n", "x,y\n"}) {
    dir_.Write("t.csv", edited);
    EXPECT_ERROR(AllRows(fitted.train, fitted.preprocessing), "t.csv has changed");
  }
}

TEST_F(TableTest, JsonArraysAndObjectsBecomeColumns) {
  ASSERT_OK_AND_ASSIGN(
      const FittedData fitted,
      FitText("{\"v\": [1, 2], \"o\": {\"k\": true}, \"y\": 0.5}\n{\"v\": [3], \"y\": 1.5}\n"));
  EXPECT_THAT(fitted.train.columns(), ElementsAre("v.0", "v.1", "o.k", "y"));
  ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(fitted.train, fitted.preprocessing));
  EXPECT_THAT(Elements<float>(rows, "numbers"), ElementsAre(1, 2, 3, IsNan()));
  EXPECT_THAT(fitted.preprocessing.features[2].vocabulary, Contains("true"));
}

}  // namespace
}  // namespace scull
