// `scull convert` on a language model with an adapter.
#include <filesystem>

#include "gmock/gmock.h"
#include "scull/tests/support/temp_dir.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;

constexpr char kAdapter[] = SCULL_SOURCE_DIR "/tests/io/formats/huggingface/trained/fixtures/llama";

class ConvertAdapterTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "built without the importers";
  }

  // Gives the path of what was written.
  std::string Convert(const std::string& source, const std::string& name, Words flags = {}) const {
    flags.insert(flags.begin(), {"convert", source, dir_.Path(name)});
    const Outcome outcome = Scull(flags);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return dir_.Path(name);
  }

  const TempDir dir_;
};

TEST_F(ConvertAdapterTest, EachKindOfSourceGivesTheSameFiles) {
  const std::string file = FileContents(Convert(kAdapter, "chat.gguf"));
  const std::string exported = Convert(kAdapter, "run/export/final");
  for (const std::string& source :
       {exported, dir_.Path("run"), Convert(dir_.Path("run"), "peft", {"--format=peft"}),
        Convert(exported, "merged", {"--format=huggingface"})})
    EXPECT_TRUE(FileContents(Convert(source, "chat.gguf")) == file) << source;
  EXPECT_TRUE(std::filesystem::exists(dir_.Path("peft/adapter_model.safetensors")));
  EXPECT_TRUE(std::filesystem::exists(dir_.Path("merged/model.safetensors")));
}

TEST_F(ConvertAdapterTest, TheFlagsChooseHowGgufHoldsTheWeights) {
  uintmax_t smaller = 0;
  for (const char* flag :
       {"--weight-bits=4", "--weight-bits=8", "--precision=bfloat16", "--precision=float32"}) {
    const uintmax_t size = std::filesystem::file_size(Convert(kAdapter, "chat.gguf", {flag}));
    EXPECT_GT(size, smaller) << flag;
    smaller = size;
  }
}

TEST_F(ConvertAdapterTest, FlagsThatWouldDoNothingAreRefused) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"out.gguf", "--weight-bits=5"}, "weight-bits"},
      {{"out.gguf", "--opset=17"}, "--opset"},
      {{"out.gguf", "--format=peft"}, "writes a folder"},
      {{"out.gguf", "--weight-bits=8", "--precision=float32"}, "either"},
      {{"out.onnx", "--weight-bits=8"}, "--weight-bits"},
      {{"out", "--format=huggingface", "--weight-bits=8"}, "--weight-bits"},
      {{"out", "--format=peft", "--precision=bfloat16"}, "--precision"},
      {{"out", "--format=lora"}, "huggingface or peft"}};
  for (auto [words, cause] : cases) {
    words[0] = dir_.Path(words[0]);
    words.insert(words.begin(), {"convert", kAdapter});
    const Outcome outcome = Scull(words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_FALSE(std::filesystem::exists(words[2]));
  }
}

}  // namespace
}  // namespace scull
