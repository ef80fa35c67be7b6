#include "scull/io/data/text/text_stream.h"

#include <random>

#include "scull/io/data/text/unicode.h"
#include "scull/tests/io/data/chat/cases.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using chat_cases::Json, chat_cases::TokenizerNamed;
using testing::ElementsAre;

// What each id gives, and then what Finish does.
std::vector<std::string> Pieces(TextStream& stream, const std::vector<int64_t>& ids) {
  std::vector<std::string> pieces;
  for (const int64_t id : ids) pieces.push_back(stream.Add(id).value());
  pieces.push_back(stream.Finish().value());
  return pieces;
}

std::vector<std::string> PiecesOfTokens(const std::string& kind,
                                        const std::vector<std::string>& tokens) {
  const Tokenizer tokenizer = TokenizerNamed(kind);
  std::vector<int64_t> ids;
  for (const std::string& token : tokens) ids.push_back(tokenizer.IdOf(token).value());
  TextStream stream(tokenizer);
  return Pieces(stream, ids);
}

// The ids of real text, with a random one, which may be special or unknown, now and then.
std::vector<int64_t> RandomIds(const Tokenizer& tokenizer, std::mt19937& random) {
  const char* const words[] = {" ",  "  ", "the",  " rower", "'s",     ".",
                               "\n", "é",  "東京", "👩",     "\uFFFD", "<s>"};
  std::string text;
  for (int i = 0; i < 8; ++i) text += words[random() % std::size(words)];
  std::vector<int64_t> ids;
  for (const Token& token : tokenizer.Encode(text).value_or(std::vector<Token>())) {
    while (random() % 6 == 0)
      ids.push_back(static_cast<int64_t>(random() % (tokenizer.size() + 9)));
    ids.push_back(token.id);
  }
  return ids;
}

TEST(TextStreamTest, ThePiecesAreWholeCharactersAndAddUpToDecode) {
  Json kinds = Json::parse(std::ifstream(SCULL_SOURCE_DIR "/tests/io/data/text/cases.json"));
  for (const Json& kind : chat_cases::Section("tokenizers")) kinds.push_back(kind);
  ASSERT_EQ(kinds.size(), 9);
  std::mt19937 random(1);
  for (const Json& kind : kinds) {
    SCOPED_TRACE(kind["name"].dump());
    ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Tokenizer::FromJson(kind["file"].dump()));
    for (const bool keeps_special_tokens : {false, true}) {
      TextStream stream(tokenizer, keeps_special_tokens);
      for (int run = 0; run < 100; ++run) {
        const std::vector<int64_t> ids = RandomIds(tokenizer, random);
        std::string joined;
        for (const std::string& piece : Pieces(stream, ids)) {
          ASSERT_EQ(ValidUtf8Length(piece), piece.size());
          joined += piece;
        }
        ASSERT_EQ(joined, tokenizer.Decode(ids, keeps_special_tokens).value()) << ToString(ids);
      }
    }
  }
}

TEST(TextStreamTest, GivesACharacterWithItsLastByte) {
  // These spell the bytes of 東, and then its first two again.
  EXPECT_THAT(PiecesOfTokens("byte level", {"a", "æ", "Ŀ", "±", "æ", "Ŀ"}),
              ElementsAre("a", "", "", "東", "", "", "\uFFFD"));
}

TEST(TextStreamTest, GivesARunOfByteTokensWhenItEnds) {
  EXPECT_THAT(PiecesOfTokens("metaspace", {"<0xC3>", "<0xA9>", "a", "<0x0A>", "</s>", "<0xFF>"}),
              ElementsAre("", "", "éa", "", "", "", "\uFFFD\uFFFD"));
}

TEST(TextStreamTest, DropsOnlyTheFirstSpaceEvenAfterManySpecialTokens) {
  EXPECT_THAT(PiecesOfTokens("metaspace", {"<s>", "▁", "a", "<s>", "<s>", "<s>", "<s>", "▁", "a"}),
              ElementsAre("", "", "a", "", "", "", "", " ", "a", ""));
}

// Decoding all that is unsettled again for each id would take minutes here.
TEST(TextStreamTest, LongRunsOfBadBytesTakeLinearTime) {
  constexpr size_t kCount = 50'000;
  EXPECT_EQ(PiecesOfTokens("byte level", std::vector<std::string>(kCount, "æ"))[kCount - 1],
            "\uFFFD");
  EXPECT_EQ(PiecesOfTokens("metaspace", std::vector<std::string>(kCount, "<0xE6>")).back().size(),
            kCount * std::string("\uFFFD").size());
}

TEST(TextStreamTest, RefusesADecoderThatRewritesWhatWasGiven) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Tokenizer::FromJson(R"({
      "model": {"vocab": {"a": 0, "b": 1}, "merges": []},
      "decoder": {"type": "Sequence", "decoders": [
          {"type": "Fuse"}, {"type": "Replace", "pattern": {"String": "ab"}, "content": "c"}]}})"));
  TextStream stream(tokenizer);
  EXPECT_EQ(stream.Add(0).value(), "a");
  EXPECT_ERROR(stream.Add(1), "changes earlier text");
}

}  // namespace
}  // namespace scull
