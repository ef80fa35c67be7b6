// Lists of tags and yes-or-no labels: how cells are read, and when a column is taken to hold them.
#include "absl/strings/str_replace.h"
#include "scull/io/data/columns/tag_lists.h"
#include "scull/tests/io/data/table_text.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Texts = std::vector<std::string>;

TEST(TagListsTest, EachWayToWriteAListGivesTheSameTags) {
  for (const char* cell : {"cat;big dog", " cat ; big  dog;", "cat\uFF1Bbig dog",
                           R"(["cat","big\u0020dog"])", "['cat', 'big dog']", "['cat' 'big dog']",
                           "('cat', 'big dog')", R"({cat,"big dog"})", "[cat, big dog]"})
    EXPECT_THAT(SplitTags(cell, ";"), ElementsAre("cat", "big dog")) << cell;
  for (const char* cell : {"", " ", "NA", "[]", ";"}) EXPECT_THAT(SplitTags(cell, ";"), IsEmpty());
  EXPECT_THAT(SplitTags(R"(["a,b", 'it\'s', "it's"])", ""), ElementsAre("a,b", "it's", "it's"));
  EXPECT_THAT(SplitTags("[wip] a;b [x]", ";"), ElementsAre("[wip] a", "b [x]"));
  for (const char* cell : {"[[1], [2]]", R"({"a": 1})", "['a]", "[", "(0, 10]"})
    EXPECT_EQ(ParseList(cell), std::nullopt) << cell;
}

TEST(TagListsTest, TagsThatHoldTheSeparatorAreWrittenAsJson) {
  EXPECT_EQ(JoinTags({"a", "b c"}, "|"), "a|b c");
  EXPECT_EQ(JoinTags({"a", "b c"}, " "), R"(["a","b c"])");
  EXPECT_EQ(JoinTags({"none"}, ";"), R"(["none"])");
  EXPECT_EQ(JoinTags({}, ";"), "");
  EXPECT_EQ(JoinTags({}, ""), "[]");
}

// Every subset of four tags but the empty one, in the order of their bits.
Texts Subsets(const std::string& separator, const Texts& tags = {"ant", "bee", "cat", "dog"}) {
  Texts cells;
  for (int bits = 1; bits < 16; ++bits) {
    std::string& cell = cells.emplace_back();
    for (int i = 0; i < 4; ++i) {
      if ((bits >> i & 1) != 0) cell += (cell.empty() ? "" : separator) + tags[i];
    }
  }
  return cells;
}

class TagsTest : public FittedTableTest {
 protected:
  // The column "t" goes through the cells ten times. It is the label unless `options` has another.
  absl::StatusOr<FittedData> FitTags(const Texts& cells, FitOptions options = {}) {
    if (options.labels.empty()) options.labels = {"t"};
    const auto row = [&](int i, double a) {
      return Text('"', absl::StrReplaceAll(cells[i % cells.size()], {{"\"", "\"\""}}), "\",", a);
    };
    return FitText(TableText("t,y", 10 * static_cast<int>(cells.size()), row), options);
  }

  // The type, or the error.
  std::string LabelType(const Texts& cells, const FitOptions& options = {}) {
    const absl::StatusOr<FittedData> fitted = FitTags(cells, options);
    return fitted.ok() ? Text(fitted->preprocessing.labels[0].type)
                       : Text(fitted.status().message());
  }
  std::string FeatureType(const Texts& cells) {
    return Text(FitTags(cells, {.labels = {"y"}}).value().preprocessing.features[0].type);
  }

  static std::vector<float> Encoded(const FittedData& fitted, const Texts& cells) {
    std::vector<RawRow> rows;
    for (const std::string& cell : cells) rows.push_back({{"t", cell}, {"y", "1"}});
    return Elements<float>(AllRows(RawData::FromRows(rows), fitted.preprocessing).value(), "t");
  }
};

TEST_F(TagsTest, PartsThatCombineFreelyAreTags) {
  for (const char* separator : {";", "|", ",", ", ", " "}) {
    ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitTags(Subsets(separator)));
    EXPECT_THAT(fitted.preprocessing.labels[0].vocabulary, ElementsAre("ant", "bee", "cat", "dog"))
        << separator;
  }
  EXPECT_EQ(LabelType({"cat", "dog", "cat;dog"}), "tags");
  EXPECT_EQ(LabelType({"['cat']", "['cat', 'dog']"}), "tags");
  // One of a kind comes with any of the others, and few tags are ever alone.
  EXPECT_EQ(LabelType({"clear forest", "arable clear forest", "clear forest river", "cloudy",
                       "arable forest haze", "forest haze", "forest haze river", "clear river",
                       "arable clear river"}),
            "tags");
  EXPECT_THAT(FitTags(Subsets(" ", {"10", "2", "0", "27"}))->preprocessing.labels[0].vocabulary,
              ElementsAre("0", "2", "10", "27"));
  EXPECT_THAT(FitTags(Subsets(",", {"sci fi", "film noir", "war", "drama"}))
                  ->preprocessing.labels[0]
                  .vocabulary,
              ElementsAre("drama", "film noir", "sci fi", "war"));
}

TEST_F(TagsTest, NamesOfSeveralPartsStayClasses) {
  for (const Texts& cells :
       std::vector<Texts>{{"New York", "New Jersey", "York", "Boston", "San Jose", "San Diego"},
                          {"Smith, John", "Smith, Ann", "Jones, John", "Jones, Ann", "Lee, Ann"},
                          {"sci-fi/fantasy", "drama", "action/adventure"},
                          {"very bad", "bad", "neutral", "good", "very good"},
                          {"strongly agree", "agree", "neither agree nor disagree", "disagree"},
                          {"red", "blue", "dark red", "dark blue", "light red", "light blue"},
                          {"card lost", "new card", "lost pin", "change pin", "card not working"},
                          {"[0, 10]", "[10, 20]", "[20, 30]"},
                          {"low; watch", "high; act", "other"},
                          {"spam", "not spam"}})
    EXPECT_EQ(LabelType(cells), "category") << cells[0];
  EXPECT_EQ(LabelType({"1,5", "5,1", "2,5", "1,2", "5,2", "1", "2", "5"}), "number");
  EXPECT_EQ(LabelType(Subsets(";"), {.label_type = ColumnType::kCategory}), "category");
  EXPECT_EQ(LabelType(Subsets(";"), {.plain = true}), "category");
}

TEST_F(TagsTest, ADoubtfulLabelIsRefusedUntilItHasAType) {
  for (const Texts& cells : std::vector<Texts>{
           {"sci-fi", "fantasy", "sci-fi/fantasy"},
           {"cat", "dog", "cat dog"},
           {"clear forest", "clear farm forest", "farm forest haze", "forest haze", "clear river",
            "cloudy", "clear farm river", "clear forest river", "forest haze river"},
           {"a;b", "a;c", "b;c"},
           {"[1, 0, 0]", "[0, 1, 0]", "[0, 0, 1]"}}) {
    EXPECT_THAT(LabelType(cells), HasSubstr("set data.columns.t to category or tags")) << cells[0];
    EXPECT_EQ(LabelType(cells, {.columns = {{"t", {.type = ColumnType::kCategory}}}}), "category");
  }
  const auto tags_of = [&](const ColumnOptions& options) {
    return FitTags({"sci fi", "war", "sci fi/war"}, {.columns = {{"t", options}}})
        .value()
        .preprocessing.labels[0]
        .vocabulary;
  };
  EXPECT_THAT(tags_of({.type = ColumnType::kTags}), ElementsAre("sci fi", "war"));
  EXPECT_THAT(tags_of({.type = ColumnType::kTags, .separator = " "}),
              ElementsAre("fi", "fi/war", "sci", "war"));
}

TEST_F(TagsTest, AFeatureIsTagsOnlyWhereThatIsPlain) {
  EXPECT_EQ(FeatureType(Subsets("|")), "tags");
  EXPECT_EQ(FeatureType({"[]", "['wifi']", "['wifi', 'pool']"}), "tags");
  EXPECT_EQ(FeatureType(Subsets(" ")), "category");
  EXPECT_EQ(FeatureType({"Paris, France", "Lyon, France", "Paris, Texas", "Austin, Texas"}),
            "category");
  EXPECT_EQ(FeatureType({"[0.5, 1.5]", "[1.5, 2.5]", "[0.5, 2.5]"}), "category");
  ASSERT_OK_AND_ASSIGN(const FittedData text, FitCells(100, [](int i, double) {
                         return Text("well, item ", i, " came late; sadly, it broke in week ", i);
                       }));
  EXPECT_EQ(text.preprocessing.features[0].type, ColumnType::kWords);
}

TEST_F(TagsTest, CellsBecomeOnesAndZerosAlsoAfterStoring) {
  Texts cells = Subsets(";");
  cells.insert(cells.end(), {"", "Cat;DOG"});
  ASSERT_OK_AND_ASSIGN(FittedData fitted, FitTags(cells));
  EXPECT_EQ(fitted.train.row_count(), 170);
  ASSERT_OK_AND_ASSIGN(fitted.preprocessing, ParsePreprocessing(ToJson(fitted.preprocessing)));
  EXPECT_THAT(Encoded(fitted, {"dog; ANT;dog", "", "emu;bee", "['cat']"}),
              ElementsAre(1, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0));
}

TEST_F(TagsTest, ATagOfHeldOutRowsAloneHasAnOutput) {
  const std::string table =
      TableText("x,y", 40, [](int i, double a) { return Text(a, ",common;rare", i); });
  ASSERT_OK_AND_ASSIGN(
      const FittedData fitted,
      FitText(table, {.columns = {{"y", {.type = ColumnType::kTags}}}, .validation = 0.25}));
  EXPECT_EQ(fitted.preprocessing.labels[0].vocabulary.size(), 41);
  ASSERT_OK_AND_ASSIGN(const Batch held_out, AllRows(*fitted.held_out, fitted.preprocessing));
  EXPECT_EQ(std::ranges::count(Elements<float>(held_out, "y"), 1), 20);
}

TEST_F(TagsTest, AJsonListIsOneColumnWhereTheJobNamesIt) {
  const std::string path = dir_.Write("rows.jsonl", R"({"has": ["a"], "t": ["dog", "cat"]}
{"has": [], "t": []}
{"has": ["b", "a"], "t": ["dog"]})");
  ASSERT_OK_AND_ASSIGN(
      const FittedData fitted,
      FitFile(path, {.labels = {"t"}, .columns = {{"has", {.type = ColumnType::kTags}}}}));
  EXPECT_THAT(NamesOf(fitted.preprocessing.features), ElementsAre("has"));
  ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(fitted.train, fitted.preprocessing));
  EXPECT_THAT(Elements<float>(rows, "t"), ElementsAre(1, 1, 0, 0, 0, 1));
  EXPECT_THAT(Elements<float>(rows, "has"), ElementsAre(1, 0, 0, 0, 1, 1));
}

TEST_F(TagsTest, LabelsAreYesOrNoOnlyIfAllOfThemAre) {
  const std::string table = "x,a,b,c,count\n.1,1,No,x,0\n.2,0.0,TRUE,,2\n.3,,yes,,1\n.4,1,n,X,1\n";
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitText(table, {.labels = {"a", "b", "c"},
                                                                .label_type = ColumnType::kYesNo}));
  ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(fitted.train, fitted.preprocessing));
  // The empty cell of "a" is unknown, as that column has noes. Those of "c" are its noes.
  EXPECT_THAT(Elements<float>(rows, "a"), ElementsAre(1, 0, 1));
  EXPECT_THAT(Elements<float>(rows, "b"), ElementsAre(0, 1, 0));
  EXPECT_THAT(Elements<float>(rows, "c"), ElementsAre(1, 0, 1));

  ASSERT_OK_AND_ASSIGN(const FittedData mixed, FitText(table, {.labels = {"a", "count"},
                                                               .label_type = ColumnType::kYesNo}));
  for (const Column& label : mixed.preprocessing.labels) EXPECT_EQ(label.type, ColumnType::kNumber);
  EXPECT_ERROR(FitText(table, {.labels = {"count"}, .columns = {{"count", {ColumnType::kYesNo}}}}),
               ".csv:3", "'2' is not yes or no");
}

}  // namespace
}  // namespace scull
