// The tokeniser here has a token for each byte, and adds <s> to any text. Its end token is also its
// padding token.
#include "scull/io/data/language/token_rows.h"

#include <numeric>

#include "absl/strings/str_replace.h"
#include "scull/io/data/language/token_dataset.h"
#include "scull/tests/io/formats/huggingface/decoders/decoder_fixtures.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

constexpr int64_t kEnd = 3;
constexpr char kChat[] = "<s><|turn|>user\nHi<|end|>\n<|turn|>assistant\n«Yo<|end|>»\n";

class TokenRowsTest : public testing::Test {
 protected:
  void UseTemplate(const std::string& source) {
    language_.chat_template = ChatTemplate::Parse(source, {{"bos_token", "<s>"}});
  }

  absl::StatusOr<TokenRows> Rows(const std::string& contents, const char* name = "rows.jsonl",
                                 const Texts& columns = {}) const {
    SCULL_ASSIGN_OR_RETURN(const RawData data, RawData::Open({dir_.Write(name, contents)},
                                                             {.keeps_nested_values = true}));
    return EncodeTokenRows(data, language_, {.columns = columns});
  }

  // Each row's text, with the trained tokens in «».
  Texts Shown(const absl::StatusOr<TokenRows>& rows) const {
    EXPECT_OK(rows);
    Texts shown;
    for (const TokenRow& row : rows.value_or(TokenRows())) {
      std::string text;
      for (size_t at = 0; at < row.ids.size(); ++at) {
        const std::string piece = language_.tokenizer.Decode(Ints{row.ids[at]}, true).value();
        text += row.trained[at] ? Text("«", piece, "»") : piece;
      }
      shown.push_back(absl::StrReplaceAll(text, {{"»«", ""}}));
    }
    return shown;
  }

  TempDir dir_;
  Language language_{
      Tokenizer::Load(DecoderFolder("llama") + "/tokenizer.json").value(),
      ChatTemplate::Parse(FileContents(DecoderFolder("llama") + "/chat_template.jinja"),
                          {{"bos_token", "<s>"}}),
      {kEnd, 1},
      256};
};

// The template has no generation marks, and writes the start token that the tokeniser would add.
TEST_F(TokenRowsTest, EveryFormOfAChatTrainsItsAnswerAndHasOneStartToken) {
  EXPECT_THAT(Shown(Rows(R"(
{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}], "id": 1}
{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]}
{"prompt": "Hi", "completion": "Yo", "text": "unused"}
{"prompt": [{"role": "user", "content": "Hi"}], "completion": [{"role": "assistant", "content": "Yo"}]}
{"prompt": [{"role": "user", "content": "Hi"}], "completion": "Yo", "messages": null}
)")),
              ElementsAre(kChat, kChat, kChat, kChat, kChat));
}

TEST_F(TokenRowsTest, OtherFormatsHoldListsAsTextOrInColumns) {
  EXPECT_THAT(Shown(Rows("Prompt,Completion\nHi,Yo\n", "a.csv")), ElementsAre(kChat));
  EXPECT_THAT(Shown(Rows("prompt, completion\nHi, Yo\n", "a.csv")), ElementsAre(kChat));
  EXPECT_THAT(Shown(Rows("prompt,completion\nHi, Yo\n", "a.csv")), ElementsAre(HasSubstr("« Yo")));
  EXPECT_THAT(Shown(Rows("q,a\nHi,Yo\n", "a.csv", {"q", "a"})), ElementsAre(kChat));
  EXPECT_THAT(Shown(Rows(R"(id,messages
1,"[{""role"": ""user"", ""content"": ""Hi""}, {""role"": ""assistant"", ""content"": ""Yo""}]"
)",
                         "a.csv")),
              ElementsAre(kChat));
  EXPECT_THAT(Shown(Rows("messages.0.role,messages.0.content,messages.1.role,messages.1.content,"
                         "messages.2.role,messages.2.content\nuser,Hi,assistant,Yo,,\n",
                         "a.csv")),
              ElementsAre(kChat));
}

// As the shards of a Parquet data set do.
TEST_F(TokenRowsTest, ALaterFileMayHaveLongerConversations) {
  const std::string header =
      "messages.0.role,messages.0.content,messages.1.role,messages.1.content";
  const Texts paths = {
      dir_.Write("a.csv", header + "\nuser,Hi,assistant,Yo\n"),
      dir_.Write("b.csv",
                 header + ",messages.2.role,messages.2.content\nsystem,S,user,Hi,assistant,Yo\n")};
  EXPECT_THAT(Shown(EncodeTokenRows(RawData::Open(paths).value(), language_)),
              ElementsAre(kChat, HasSubstr("«Yo<|end|>»")));
}

TEST_F(TokenRowsTest, AnAnswerInThePromptIsNotTrained) {
  EXPECT_THAT(
      Shown(Rows(R"({"system": "S", "completion": "d", "prompt": [)"
                 R"({"role": "user", "content": "a"}, {"role": "assistant", "content": "b"},)"
                 R"({"role": "user", "content": "c"}]})")),
      ElementsAre("<s><|turn|>system\nS<|end|>\n<|turn|>user\na<|end|>\n"
                  "<|turn|>assistant\nb<|end|>\n<|turn|>user\nc<|end|>\n"
                  "<|turn|>assistant\n«d<|end|>»\n"));
}

TEST_F(TokenRowsTest, JsonKeepsItsTypesAndAStringStaysAString) {
  EXPECT_THAT(
      Shown(Rows(R"({"prompt": "a", "completion": "[{\"role\": \"user\", \"content\": \"b\"}]"})")),
      ElementsAre(HasSubstr(R"(«[{"role": "user", "content": "b"}]<|end|>»)")));
  UseTemplate("{{ tools | tojson }}" +
              FileContents(DecoderFolder("llama") + "/chat_template.jinja"));
  const std::string tools = R"([{"a.b": [1, "1", 2.5, null, true, [], {}], "c\"": ":"}])";
  EXPECT_THAT(Shown(Rows(Text(R"({"prompt": "Hi", "completion": "Yo", "tools": )", tools, "}"))),
              ElementsAre(tools + kChat));
}

TEST_F(TokenRowsTest, PlainTextGetsItsStartAndItsEndOnce) {
  EXPECT_THAT(Shown(Rows(R"({"text": "ab"}
{"text": "<s>ab</s>"})")),
              ElementsAre("<s>«ab<|end|>»", "<s>«ab</s>»"));
}

TEST_F(TokenRowsTest, WithoutATemplateACompletionFollowsItsPrompt) {
  language_.chat_template = absl::NotFoundError("it has none");
  EXPECT_THAT(Shown(Rows(R"({"prompt": "1+1=", "completion": "2"})")),
              ElementsAre("<s>1+1=«2<|end|>»"));
  EXPECT_ERROR(Rows(R"({"messages": [{"role": "assistant", "content": "b"}]})"), "rows.jsonl:1",
               "chat template", "it has none");
  language_.chat_template = InvalidArgument("it is broken");
  EXPECT_ERROR(Rows(R"({"prompt": "1+1=", "completion": "2"})"), "it is broken");
}

TEST_F(TokenRowsTest, ACompletionGetsNoSpaceFromATokenizerThatPutsOneBeforeAText) {
  language_.chat_template = absl::NotFoundError("it has none");
  language_.tokenizer = Tokenizer::FromJson(R"({
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first",
                      "split": false},
    "model": {"type": "BPE", "merges": [["▁", "b"]],
              "vocab": {"▁": 0, "a": 1, "b": 2, "</s>": 3, "▁b": 4, "\n": 5}}})")
                            .value();
  ASSERT_OK_AND_ASSIGN(const TokenRows rows, Rows(R"({"prompt": "a ", "completion": "b"})"));
  EXPECT_THAT(rows[0].ids, ElementsAre(0, 1, 0, 2, kEnd));
  EXPECT_THAT(rows[0].trained, ElementsAre(false, false, false, true, true));
}

TEST_F(TokenRowsTest, AlpacasInputFollowsItsInstruction) {
  const std::string rows = R"({"instruction": "Hi", "input": "", "output": "Yo", "text": "all"}
{"instruction": "Say", "input": "it", "output": "Yo"})";
  const auto expected = ElementsAre(kChat, HasSubstr("user\nSay\n\nit<|end|>"));
  EXPECT_THAT(Shown(Rows(rows)), expected);
  EXPECT_THAT(Shown(Rows(rows, "rows.jsonl", {"instruction", "output"})), expected);
}

TEST_F(TokenRowsTest, ToolCallsThatTheTemplateWouldDropAreRefused) {
  for (const char* content : {"null", R"("")", R"("Let me see")"}) {
    EXPECT_ERROR(Rows(Text(R"({"messages": [{"role": "user", "content": "a"}, )"
                           R"({"role": "assistant", "tool_calls": [{"name": "f"}], "content": )",
                           content, "}]}")),
                 "rows.jsonl:1", "tool_calls, which this model's chat template does not write");
  }
}

TEST_F(TokenRowsTest, AnAnswerOfNoWeightIsNotTrained) {
  EXPECT_THAT(
      Shown(Rows(R"({"messages": [{"role": "user", "content": "a"}, )"
                 R"({"role": "assistant", "content": "wrong", "weight": 0}, )"
                 R"({"role": "user", "content": "b"}, )"
                 R"({"role": "assistant", "content": "right", "weight": 1}]})")),
      ElementsAre(testing::AllOf(HasSubstr("\nwrong<|end|>"), HasSubstr("\n«right<|end|>»"))));
}

TEST_F(TokenRowsTest, ABadRowIsNamedByItsLine) {
  const auto second = [&](const char* row) { return Rows(Text(R"({"text": "a"})", "\n\n", row)); };
  EXPECT_ERROR(second(R"({"messages": [{"role": "usr", "content": "a"}]})"), "rows.jsonl:3",
               "message 1", "'usr'");
  EXPECT_ERROR(second(R"({"messages": [{"role": "user", "content": "a"}]})"), "rows.jsonl:3",
               "no message of the assistant");
  EXPECT_ERROR(second(R"({"prompt": "a", "text": "b"})"), "rows.jsonl:3", "but no completion");
  EXPECT_ERROR(second(R"({"messages": []})"), "rows.jsonl:3", "no messages");
  EXPECT_ERROR(second(R"({"messages": "[{'role': 'user'}]"})"), "rows.jsonl:3", "a JSON list");
  EXPECT_ERROR(second(R"({"prompt": "", "completion": "a"})"), "rows.jsonl:3", "no prompt");
  EXPECT_ERROR(Rows(R"({"question": "a", "answer": "b"})"), "'messages'", "question");
}

TEST_F(TokenRowsTest, RowsThatAreCutOrLeftOutAreCountedAndNamed) {
  ASSERT_OK_AND_ASSIGN(const TokenRows rows, Rows(R"({"prompt": "Hi", "completion": "Yo"}
{"prompt": "Hi", "completion": "a long answer"}
{"prompt": "a prompt that fills the row", "completion": "Yo"}
{"prompt": "Hi", "completion": ""})"));
  Texts warnings;
  EXPECT_THAT(Shown(FitTokenRows(rows, 26, warnings)),
              ElementsAre(kChat, "<s><|turn|>user\nHi<|end|>\n<|turn|>assistant\n«a lo»"));
  const std::string place = Text("1 row (", dir_.Path("rows.jsonl"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr(place + ":4) with no text"),
                                    HasSubstr(place + ":3) in which no answer starts"),
                                    HasSubstr(Text("cut ", place, ":2) after 26"))));
  EXPECT_ERROR(FitTokenRows(rows, 22, warnings), "nothing to train", "3 rows", "rows.jsonl:1");
}

TEST_F(TokenRowsTest, ALongTextGoesOnInFurtherRowsAndEachTokenIsTrainedOnce) {
  Texts warnings;
  EXPECT_THAT(Shown(FitTokenRows(Rows(R"({"text": "abcdef"})").value(), 4, warnings)),
              ElementsAre("<s>«abc»", "c«def»", "f«<|end|>»"));
  EXPECT_THAT(warnings, ElementsAre());
}

// Each row is made of its own number, from 10, and ends in kEnd.
std::shared_ptr<const TokenRows> RowsOfLengths(const Ints& lengths) {
  TokenRows rows;
  for (const int64_t length : lengths) {
    const auto id = static_cast<int32_t>(10 + rows.size());
    rows.push_back({std::vector(length, id), std::vector(length, true)});
    rows.back().ids.back() = kEnd;
  }
  return std::make_shared<const TokenRows>(rows);
}

Ints FieldOf(const Dataset& data, const char* name, const BatchOptions& options = {},
             int64_t position = 0) {
  const Tensor field = data.Open(options, position).value()->Next().value()->tensors.at(name);
  return {field.data<int64_t>().begin(), field.data<int64_t>().end()};
}

TEST(TokenDatasetTest, PackedRowsRestartTheirPositionsAndTrainTheirEnds) {
  const DatasetPtr data = PackedTokens(RowsOfLengths({3, 4, 2}), 6);
  EXPECT_THAT(FieldOf(*data, "input_ids"), ElementsAre(11, 11, 11, 3, 12, 3, 10, 10, 3, 0, 0, 0));
  EXPECT_THAT(FieldOf(*data, "position_ids"), ElementsAre(0, 1, 2, 3, 0, 1, 0, 1, 2, 0, 0, 0));
  EXPECT_THAT(FieldOf(*data, "labels"),
              ElementsAre(-100, 11, 11, 3, -100, 3, -100, 10, 3, -100, -100, -100));
  EXPECT_THAT(FieldOf(*data, kTokenCountField), ElementsAre(6, 3));
  EXPECT_THAT(
      FieldOf(*PackedTokens(RowsOfLengths({3, 4, 2}), 6, /*keeps_order=*/true), "input_ids"),
      ElementsAre(10, 10, 3, 0, 0, 0, 11, 11, 11, 3, 12, 3));
}

TEST(TokenDatasetTest, PaddedRowsNeedNoPositionsAndComeInFewLengths) {
  const DatasetPtr data = PaddedTokens(RowsOfLengths({3, 40, 300, 500}));
  EXPECT_THAT(NamesOf(data->fields()), ElementsAre("input_ids", "labels", kTokenCountField));
  for (const auto& [row, length] : {std::pair{0, 32}, {1, 64}, {2, 320}, {3, 500}})
    EXPECT_EQ(FieldOf(*data, "labels", {.batch_size = 1}, row).size(), length);
}

TEST(TokenDatasetTest, EachEpochHasEveryRowOnceInAnOrderOfItsOwn) {
  Ints lengths(40);
  std::iota(lengths.begin(), lengths.end(), 2);
  const DatasetPtr data = PackedTokens(RowsOfLengths(lengths), 64);
  const BatchOptions options{.batch_size = 99, .shuffle = true, .epochs = 2};
  const Ints first = FieldOf(*data, "input_ids", options),
             second = FieldOf(*data, "input_ids", options, *data->row_count());
  EXPECT_NE(first, second);
  for (int row = 0; row < 40; ++row) {
    EXPECT_EQ(std::ranges::count(first, 10 + row), row + 1);
    EXPECT_EQ(std::ranges::count(second, 10 + row), row + 1);
  }
  lengths[0] = 3;
  EXPECT_NE(data->Fingerprint()->checksum,
            PackedTokens(RowsOfLengths(lengths), 64)->Fingerprint()->checksum);
}

TEST(TokenDatasetTest, ThePackedLengthIsShortButLeavesLittleEmpty) {
  EXPECT_EQ(ChoosePackLength(*RowsOfLengths(Ints(400, 16)), 2048), 128);
  EXPECT_EQ(ChoosePackLength(*RowsOfLengths(Ints(400, 80)), 2048), 160);
  EXPECT_EQ(ChoosePackLength(*RowsOfLengths(Ints(400, 80)), 100), 100);
  EXPECT_EQ(ChoosePackLength(*RowsOfLengths({5, 700}), 2048), 736);
}

}  // namespace
}  // namespace scull
