// CoNLL files, in the forms that public data sets have.
#include <sstream>

#include "absl/strings/str_replace.h"
#include "scull/tests/io/data/table_cells.h"

namespace scull {
namespace {

using testing::ElementsAre;

class ConllTest : public TableCellsTest {
 protected:
  absl::StatusOr<TextRows> ReadAs(const std::string& name, const std::string& bytes) {
    SCULL_ASSIGN_OR_RETURN(const RawData data, RawData::Open({dir_.Write(name, bytes)}));
    return CellsOf(data);
  }
};

constexpr char kTwoColumns[] = "Z\u00FCrich B-LOC\nsleeps O\n\nAnn B-PER\nLee I-PER\n\n";
const TextRows kTwoSentences = {{"tokens", "tags"},
                                {"[\"Z\u00FCrich\",\"sleeps\"]", R"(["B-LOC","O"])"},
                                {R"(["Ann","Lee"])", R"(["B-PER","I-PER"])"}};

std::string Replaced(const std::string& text, const char* from, const char* to) {
  return absl::StrReplaceAll(text, {{from, to}});
}

TEST_F(ConllTest, ReadsTheSharedTasksWithTheirDocumentsAndPunctuation) {
  EXPECT_EQ(
      Read("-DOCSTART- -X- -X- O\n\nEU NNP B-NP B-ORG\n\" \" O O\n\\ SYM O O\n\n"
           "# # B-NP O\n1,5 CD I-NP O\n# # I-NP O\n-DOCSTART- -DOCSTART- O\n#tag NN B-NP O\n"),
      (TextRows{{"tokens", "column_2", "column_3", "tags"},
                {R"(["EU","\"","\\"])", R"(["NNP","\"","SYM"])", R"(["B-NP","O","O"])",
                 R"(["B-ORG","O","O"])"},
                {R"(["#","1,5","#"])", R"(["#","CD","#"])", R"(["B-NP","I-NP","I-NP"])",
                 R"(["O","O","O"])"},
                {R"(["#tag"])", R"(["NN"])", R"(["B-NP"])", R"(["O"])"}}));
}

TEST_F(ConllTest, TheWayThatAFileIsSavedDoesNotMatter) {
  const std::string text = kTwoColumns, latin = Replaced(text, "\u00FC", "\xFC");
  std::string utf16 = "\xFF\xFE";
  for (const char c : latin) utf16 += {c, '\0'};
  for (const std::string& bytes :
       {text, Replaced(text, " ", "\t"), Replaced(text, " ", "  \t "), Replaced(text, " ", "\t\t"),
        Replaced(text, "Ann ", "Ann\t"), Replaced(text, "\n", "\r\n"), Replaced(text, "\n", "\r"),
        Replaced(text, "\n", "\r\r\n"), Replaced(text, "\n", " \t\n"),
        "\n\n" + Replaced(text, "\n\n", "\n\n\n"), text.substr(0, text.size() - 1),
        text.substr(0, text.size() - 2), "\xEF\xBB\xBF" + text, utf16, Gzip(text)}) {
    SCOPED_TRACE(testing::PrintToString(bytes));
    EXPECT_EQ(Read(bytes), kTwoSentences);
    EXPECT_EQ(ReadAs("a.conll", bytes).value_or(TextRows()), kTwoSentences);
  }
  const RawDataOptions options = {.csv = {.encoding = "ISO-8859-1"}};
  EXPECT_EQ(Read(latin, options), kTwoSentences);
  EXPECT_EQ(Open(latin, options).value().saved_as().encoding, "ISO-8859-1");
  std::istringstream stream(text);
  EXPECT_EQ(CellsOf(RawData::FromStream(stream, "a pipe").value()).value(), kTwoSentences);
}

TEST_F(ConllTest, TheEndingOfTheNameAllowsAnyTagsOrNone) {
  for (const char* name : {"a.conll", "a.CoNLL", "a.conllu", "a.iob", "a.iob2", "a.bio"}) {
    EXPECT_EQ(ReadAs(name, "dogs NOUN\nbark VERB").value(),
              (TextRows{{"tokens", "tags"}, {R"(["dogs","bark"])", R"(["NOUN","VERB"])"}}));
  }
  const std::string words = "{\n\"\n\n#\n1\n";
  const TextRows sentences = {{"tokens"}, {R"(["{","\""])"}, {R"(["#","1"])"}};
  EXPECT_EQ(ReadAs("new.conll", words).value(), sentences);
  EXPECT_EQ(ReadAs("new.conll.gz", Gzip(words)).value(), sentences);
  EXPECT_ERROR(ReadAs("a.conll", "-DOCSTART- O\n\n"), "has no rows");
  EXPECT_ERROR(ReadAs("a.conll", ""), "has no rows");
}

TEST_F(ConllTest, BetweenTabsAWordMayHoldSpaces) {
  EXPECT_THAT(Read("New York\tB-LOC\nis\tO\n\nHa Noi\tB-LOC\n"),
              ElementsAre(ElementsAre("tokens", "tags"),
                          ElementsAre(R"(["New York","is"])", R"(["B-LOC","O"])"),
                          ElementsAre(R"(["Ha Noi"])", R"(["B-LOC"])")));
}

TEST_F(ConllTest, ReadsConllU) {
  const std::string text =
      "# newdoc\n# text = del 10 000\n1-2\tdel\t_\t_\t_\t_\t_\t_\t_\t_\n"
      "1\tde\tde\tADP\t_\t_\t3\tcase\t_\t_\n2\tel\tel\tDET\tD\tA=b|C=d\t3\tdet\t_\t_\n"
      "2.1\tes\tser\tAUX\t_\t_\t_\t_\t3:cop\t_\n3\t10 000\t10 000\tNUM\t_\t_\t0\troot\t_\tX=y\n\n"
      "# sent_id = 2\n1\t#\t#\tSYM\t_\t_\t0\troot\t_\t_\n\n";
  const TextRows rows = {
      {"tokens", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"},
      {R"(["de","el","10 000"])", R"(["de","el","10 000"])", R"(["ADP","DET","NUM"])",
       R"(["_","D","_"])", R"(["_","A=b|C=d","_"])", R"(["3","3","0"])", R"(["case","det","root"])",
       R"(["_","_","_"])", R"(["_","_","X=y"])"},
      {R"(["#"])", R"(["#"])", R"(["SYM"])", R"(["_"])", R"(["_"])", R"(["0"])", R"(["root"])",
       R"(["_"])", R"(["_"])"}};
  EXPECT_EQ(ReadAs("a.conllu", text).value(), rows);
  EXPECT_EQ(Read(text), rows);
}

TEST_F(ConllTest, CommentsAndTheNumbersOfWordsAreLeftOut) {
  EXPECT_EQ(
      Read("# id 7\tdomain=en\nAnn _ _ B-PER\n\n# sent_id = 8\n# a long remark on it\nhi _ _ O"),
      (TextRows{{"tokens", "column_2", "column_3", "tags"},
                {R"(["Ann"])", R"(["_"])", R"(["_"])", R"(["B-PER"])"},
                {R"(["hi"])", R"(["_"])", R"(["_"])", R"(["O"])"}}));
  EXPECT_EQ(Read("#\tsource\n1\tAnn\tB-PER\tO\n2\t7\tO\tO\n\n1\tBonn\tB-ORG\tB-LOC\n"),
            (TextRows{{"tokens", "column_3", "tags"},
                      {R"(["Ann","7"])", R"(["B-PER","O"])", R"(["O","O"])"},
                      {R"(["Bonn"])", R"(["B-ORG"])", R"(["B-LOC"])"}}));
  EXPECT_EQ(ReadAs("a.conll", "1 CD O\ndog NN O\n").value()[1][0], R"(["1","dog"])");
}

TEST_F(ConllTest, TablesStayTables) {
  const std::string tagged = "Ann\tB-PER\nsleeps\tO\n\nBonn\tB-LOC\n";
  std::string many;
  for (int i = 0; i < 50; ++i) many += tagged;
  EXPECT_THAT(Read("word\ty\n" + many)[0], ElementsAre("word", "y"));
  EXPECT_THAT(Read("# word\ty\n" + many, {.known_column = "y"})[0], ElementsAre("# word", "y"));
  EXPECT_THAT(Read(Replaced("word\ty\n" + many, "\t", ","))[0], ElementsAre("word", "y"));
  EXPECT_THAT(Read(many, {.csv = {.header = {"word", "y"}}})[1], ElementsAre("Ann", "B-PER"));
  EXPECT_THAT(Read(many, {.trained = CsvOptions{.header = {"word", "y"}}})[1],
              ElementsAre("Ann", "B-PER"));
  EXPECT_THAT(Read("y\tM\n1\tS\n\n2\tL\n")[0], ElementsAre("y", "M"));
  EXPECT_THAT(Read("y\tB\n1\tB\n\n2\tO\n")[0], ElementsAre("y", "B"));
}

TEST_F(ConllTest, AFaultyLineIsNamed) {
  EXPECT_ERROR(ReadAs("a.conll", "a O\n\nb\nc O\n"), "a.conll:3: ", "1 field,", "have 2");
  EXPECT_ERROR(ReadAs("a.conll", "a b O\nb O\nc O\n"), "a.conll:1: ", "3 fields", "have 2");
  std::string text, numbered;
  for (int i = 0; i < 10; ++i) {
    text += kTwoColumns;
    numbered += "1 a O\n";
  }
  EXPECT_ERROR(ReadAs("train.txt", text + "New York B-LOC\n"), "train.txt:61: ", "3 fields");
  EXPECT_ERROR(ReadAs("a.conll", numbered + "b b O\n"), "a.conll:11: ", "their number");
}

TEST_F(ConllTest, ALargeFileIsReadInBlocksThatKnowTheirLines) {
  // Sentences of many lengths put every kind of place at the end of some piece. One is longer than
  // a piece.
  TextRows expected = {{"tokens", "tags"}};
  std::vector<int64_t> first_lines;
  std::string text;
  int64_t line = 1;
  for (int sentence = 0; sentence < 6000; ++sentence) {
    text += "# text = words\r\n";
    first_lines.push_back(++line);
    std::vector<std::string> words(sentence == 900 ? 9000 : 1 + sentence % 11, Text("w", sentence));
    for (const std::string& word : words) text += word + " B-X\r\n";
    text += "\r\n";
    line += std::ssize(words) + 1;
    const std::vector<std::string> tags(words.size(), "B-X");
    expected.push_back({Text("[\"", absl::StrJoin(words, "\",\""), "\"]"),
                        Text("[\"", absl::StrJoin(tags, "\",\""), "\"]")});
  }
  ASSERT_OK_AND_ASSIGN(const RawData data, Open(text));
  EXPECT_TRUE(CellsOf(data).value() == expected);
  const RowSource& source = *data.row_set().sources[0];
  EXPECT_GT(source.block_rows.size(), 4);
  std::vector<int64_t> lines;
  for (size_t block = 0; block < source.block_rows.size(); ++block) {
    ASSERT_OK(source.read(block, [&](int64_t first_line, Cells) {
      lines.push_back(first_line);
      return absl::OkStatus();
    }));
  }
  EXPECT_TRUE(lines == first_lines);
}

}  // namespace
}  // namespace scull
