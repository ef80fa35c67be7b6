// `scull generate` on the tiny decoders, against what transformers generated from them.
#include <poll.h>

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "scull/tests/estimator/generation/greedy_cases.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;
using testing::Not;
using Ids = std::vector<int64_t>;

// The command's words, with these flags after those that make it give the greedy cases.
Words Generate(const Words& flags, const std::string& model = DecoderFolder("llama")) {
  Words words = {"generate", model, "--precision=float32", Text("--max-tokens=", kGreedyTokens)};
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

// Runs the command with its standard streams redirected, as in `<"$0"`, to or from `path`.
Outcome Redirected(const std::string& redirection, const std::string& path, Words words) {
  words.insert(words.begin(), {"/bin/sh", "-c", "exec \"$@\" " + redirection, path, SCULL_COMMAND});
  return Process(words).Wait();
}

std::vector<Json> JsonLines(const std::string& text) {
  std::vector<Json> objects;
  for (const auto line : absl::StrSplit(text, '\n', absl::SkipEmpty()))
    objects.push_back(Json::parse(line));
  return objects;
}

// A pseudo-terminal, whose `path` a command can read and write.
class Terminal {
 public:
  Terminal() {
    EXPECT_TRUE(grantpt(own_end_) == 0 && unlockpt(own_end_) == 0);
    path = ptsname(own_end_);
    kept_open_ = open(path.c_str(), O_RDWR | O_NOCTTY);
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() {
    close(kept_open_);
    close(own_end_);
  }

  void Type(const std::string& keys) const {
    EXPECT_EQ(write(own_end_, keys.data(), keys.size()), keys.size());
  }
  std::string Screen() const {
    std::string screen;
    pollfd ready{own_end_, POLLIN};
    for (char byte = 0; poll(&ready, 1, 200) > 0 && read(own_end_, &byte, 1) == 1;) screen += byte;
    return screen;
  }

  std::string path;

 private:
  int own_end_ = posix_openpt(O_RDWR | O_NOCTTY), kept_open_ = -1;
};

class GenerateTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "this build has no importers";
  }

  const TempDir dir_;
  const std::string prompt_ = Text("--prompt=", kGreedyText);
  const std::string system_ = Text("--system=", kGreedySystem);
};

TEST_F(GenerateTest, AnswersThroughTheTemplateUnlessRaw) {
  EXPECT_EQ(Scull(Generate({prompt_, system_})).out, Greedy("chat").text + "\n");
  const Json raw = ScullJson(Generate({prompt_, "--raw"}));
  EXPECT_EQ(raw["text"], Greedy("raw").text);
  EXPECT_EQ(raw["token_ids"], Greedy("raw").ids);
  EXPECT_EQ(raw["stop_reason"], "max_tokens");
  EXPECT_GT(raw["prompt_tokens_per_s"], 0);
  EXPECT_GT(raw["tokens_per_s"], 0);
  EXPECT_EQ(Redirected("<\"$0\"", dir_.Write("prompt", kGreedyText), Generate({"--raw"})).out,
            Greedy("raw").text + "\n");
}

TEST_F(GenerateTest, StopsAtEachStopText) {
  const Json answer = ScullJson(Generate({prompt_, system_, "--stop=4a", "--stop=a,b"}));
  EXPECT_EQ(answer["text"], "\uFFFD\uFFFD\uFFFD#A");
  EXPECT_EQ(answer["stop_reason"], "stop_text");
}

TEST_F(GenerateTest, SamplesByItsFlags) {
  const auto ids = [&](const std::string& flag, const std::string& other = "--threads=1") {
    return Ids(
        ScullJson(Generate({prompt_, "--raw", "--temperature=3", flag, other}))["token_ids"]);
  };
  EXPECT_EQ(ids("--seed=4"), ids("--seed=4", "--threads=2"));
  EXPECT_NE(ids("--seed=4"), ids("--seed=5"));
  EXPECT_EQ(ids("--top-k=1"), Greedy("raw").ids);
  EXPECT_EQ(ids("--top-p=0"), Greedy("raw").ids);
  EXPECT_NE(ids("--top-k=1", "--weight-bits=4"), Greedy("raw").ids);
}

TEST_F(GenerateTest, AnswersTheLinesOfAFileInTheirOrder) {
  Json messages = {{{"role", "system"}, {"content", kGreedySystem}},
                   {{"role", "user"}, {"content", kGreedyText}}};
  std::string lines = Text(Json{{"prompt", std::string(200, 'a')}}.dump(), "\n\n",
                           Json{{"messages", messages}}.dump(), "\r\n");
  messages.push_back({{"role", "assistant"}, {"content", "This is left out."}});
  lines += Json{{"messages", messages}}.dump();
  const Outcome outcome = Scull(Generate({"--input=" + dir_.Write("in", lines), "--sequences=2"}));
  const std::vector<Json> answers = JsonLines(outcome.out);
  ASSERT_EQ(answers.size(), 3) << outcome.err;
  EXPECT_GT(answers[0]["prompt_tokens"], 200);
  EXPECT_EQ(answers[1]["token_ids"], Greedy("chat").ids);
  EXPECT_EQ(answers[2]["token_ids"], Greedy("chat").ids);

  const std::string seeded =
      dir_.Write("seeded", "{\"prompt\": \"a\"}\n{\"prompt\": \"a\", \"seed\": 3}\n");
  const std::vector<Json> drawn =
      JsonLines(Scull(Generate({"--input=" + seeded, "--top-k=0"})).out);
  EXPECT_NE(drawn.at(0)["token_ids"], drawn.at(1)["token_ids"]);
}

TEST_F(GenerateTest, ALineIsTheConversationThatTrainingMakesOfIt) {
  const Json asked = {{{"role", "user"}, {"content", kGreedyText}}};
  std::string lines;
  for (const Json& prompt : {Json{{"prompt", kGreedyText}}, Json{{"prompt", asked}},
                             Json{{"instruction", kGreedyText}, {"input", ""}}}) {
    Json row = prompt;
    row["system"] = kGreedySystem;
    lines += row.dump() + "\n";
  }
  const Outcome outcome = Scull(Generate({"--input=" + dir_.Write("in", lines)}));
  const std::vector<Json> answers = JsonLines(outcome.out);
  ASSERT_EQ(answers.size(), 3) << outcome.err;
  for (const Json& answer : answers) EXPECT_EQ(answer["token_ids"], Greedy("chat").ids);
}

TEST_F(GenerateTest, ABadLineIsNamedBeforeAnythingIsAnswered) {
  for (const auto& [line, cause] : std::map<std::string, std::string>{
           {"[", "not a JSON object"},
           {R"({"question": "a"})", "needs \"messages\""},
           {R"({"messages": [{"content": "a"}]})", "role"},
           {Json{{"prompt", std::string(300, 'a')}}.dump(), "context holds 256"}}) {
    const Outcome outcome =
        Scull(Generate({"--input=" + dir_.Write("in", "{\"prompt\": \"a\"}\n\n" + line)}));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("line 3"), HasSubstr(cause)));
  }
}

TEST_F(GenerateTest, ChatsOnATerminalAndReusesEarlierTurns) {
  const Terminal terminal;
  terminal.Type(
      Text(kGreedyText, "\n", std::string(300, 'a'), "\nAnd?\n/new\n", kGreedyText, "\n\x04"));
  const Outcome outcome = Redirected("<\"$0\"", terminal.path, Generate({system_, "--json"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("or type /new"));
  const std::vector<Json> answers = JsonLines(outcome.out);
  ASSERT_EQ(answers.size(), 3) << outcome.err;
  EXPECT_EQ(answers[0]["token_ids"], Greedy("chat").ids);
  EXPECT_GE(answers[1]["reused_tokens"], answers[0]["prompt_tokens"]);
  EXPECT_EQ(answers[2]["token_ids"], Greedy("chat").ids);
}

TEST_F(GenerateTest, ATerminalGetsNoControlCharacterOfTheModels) {
  const Terminal terminal;
  ASSERT_THAT(Greedy("chat").text, HasSubstr("\b\x10"));
  Redirected(">\"$0\"", terminal.path, Generate({prompt_, system_}));
  EXPECT_THAT(terminal.Screen(), testing::AllOf(HasSubstr("A\\x08\\x10"), Not(HasSubstr("\b"))));

  const std::string folder = CopyOfDecoder("llama", dir_);
  SetFileContents(folder + "/chat_template.jinja", "{{ raise_exception('\x1b[2J\u009b2J é') }}");
  EXPECT_THAT(Scull(Generate({prompt_}, folder)).err, HasSubstr("\\x1b[2J\\x9b2J é"));
}

TEST_F(GenerateTest, ContinuesTheTextIfTheModelHasNoTemplate) {
  const std::string folder = CopyOfDecoder("llama", dir_);
  std::filesystem::remove(folder + "/chat_template.jinja");
  const Outcome outcome = Scull(Generate({prompt_}, folder));
  EXPECT_EQ(outcome.out, Greedy("raw").text + "\n");
  EXPECT_THAT(outcome.err, HasSubstr("using --raw"));
  EXPECT_EQ(Scull(Generate({prompt_, system_}, folder)).status, 2);
}

TEST_F(GenerateTest, ProfilesAPromptAndAStep) {
  const std::vector<Json> lines = JsonLines(Scull(Generate({prompt_, "--profile", "--json"})).out);
  ASSERT_EQ(lines.size(), 3);
  EXPECT_EQ(lines[1]["new_tokens"], lines[0]["prompt_tokens"]);
  EXPECT_THAT(lines[2]["kernel_totals"].dump(), HasSubstr("attention_with_cache"));
}

TEST_F(GenerateTest, RefusesTheModelsSettingsThatItDoesNotApply) {
  const std::string folder = CopyOfDecoder("llama", dir_);
  SetFileContents(folder + "/generation_config.json",
                  R"({"suppress_tokens": [5], "forced_eos_token_id": 0, "min_new_tokens": 0,
                      "num_beams": 1, "bad_words_ids": [], "use_cache": true})");
  const Outcome refused = Scull(Generate({prompt_}, folder));
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("sets 'forced_eos_token_id', 'suppress_tokens', which"));
  const Words ignoring = {prompt_, "--ignore-settings=suppress_tokens",
                          "--ignore-settings=forced_eos_token_id"};
  EXPECT_EQ(Scull(Generate(ignoring, folder)).status, 0);
}

TEST_F(GenerateTest, RefusesBadUsage) {
  for (const char* flag :
       {"--temperature=-1", "--top-p=2", "--top-k=-1", "--max-tokens=0", "--weight-bits=5",
        "--input=x", "--precision=int8", "--device=nowhere", "--prompt=another"}) {
    EXPECT_EQ(Scull(Generate({prompt_, flag})).status, 2) << flag;
  }
  EXPECT_EQ(Scull(Generate({prompt_, system_, "--raw"})).status, 2);
  EXPECT_EQ(Redirected("<\"$0\"", "/dev/null", Generate({})).status, 2);
}

}  // namespace
}  // namespace scull
