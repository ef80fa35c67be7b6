#include "scull/io/data/text/bert_vocabulary.h"

#include "scull/io/data/text/words.h"
#include "scull/tests/io/data/reading.h"

namespace scull {
namespace {

using testing::ElementsAre;

std::vector<int64_t> Ids(const Tokenizer& tokenizer, const std::string& text, int64_t max_length) {
  return IdsOf(tokenizer.Encode(text, {.max_length = max_length}).value());
}

TEST(BertVocabularyTest, SplitsAsBertDoes) {
  const std::vector<std::string> vocabulary = {
      "[PAD]", "[UNK]", "[CLS]",  "[SEP]",  "[MASK]", "un",  "##aff",  "##able",
      "cafe",  "!",     "\u4E2D", "\u6587", "a",      "##a", "\u2014", "\u1112\u1161\u11AB"};
  EXPECT_TRUE(IsLowercase(vocabulary));
  ASSERT_OK_AND_ASSIGN(const Tokenizer uncased, BertTokenizer(vocabulary, true, "bert"));
  EXPECT_THAT(Ids(uncased, "UnAffable\u00A0CAF\u00C9!\u4E2D\u6587", 99),
              ElementsAre(2, 5, 6, 7, 8, 9, 10, 11, 3));
  EXPECT_THAT(Ids(uncased, "a[MASK]unaffx\u2014ca\u200Bfe \uD55C", 99),
              ElementsAre(2, 12, 4, 1, 14, 8, 15, 3));
  EXPECT_THAT(Ids(uncased, "unaffable", 4), ElementsAre(2, 5, 6, 3));
  EXPECT_EQ(Ids(uncased, std::string(100, 'a'), 999).size(), 102);
  EXPECT_THAT(Ids(uncased, std::string(101, 'a'), 999), ElementsAre(2, 1, 3));
  EXPECT_THAT(Ids(BertTokenizer(vocabulary, false, "bert").value(), "Cafe caf\u00E9 cafe", 99),
              ElementsAre(2, 1, 1, 8, 3));
  EXPECT_ERROR(BertTokenizer({"a"}, true, "bert"), "[PAD]");
  EXPECT_THAT(SplitWords("It's E\u0301T\u00C9, \u4E2D\u6587!"),
              ElementsAre("it", "s", "\u00E9t\u00E9", "\u4E2D", "\u6587"));

  Column column{.name = "t",
                .type = ColumnType::kWordPieces,
                .vocabulary = vocabulary,
                .max_length = 40,
                .pads_to_batch = true};
  const RawData rows = RawData::FromRows({{{"t", "a"}}, {{"t", "a a"}}});
  EXPECT_THAT(AllRows(rows, {{column}})->tensors.at(kTokenIdsField).dims(), ElementsAre(2, 16));
  column.max_length = 4;
  EXPECT_THAT(Elements<int64_t>(AllRows(rows, {{column}}).value(), kAttentionMaskField),
              ElementsAre(1, 1, 1, 0, 1, 1, 1, 1));
}

}  // namespace
}  // namespace scull
