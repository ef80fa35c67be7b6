// A model's way into a GGUF file: its adapter is merged, and its type is chosen.
#include "scull/io/formats/gguf_export.h"
#include "scull/io/formats/imported_model.h"
#include "scull/tests/io/formats/gguf/read_gguf.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

InferenceModel Fixture(const std::string& path) {
  const std::string folder = SCULL_SOURCE_DIR "/tests/io/formats/huggingface/" + path;
  return ImportedModel::Load(folder, {.freeze = {"*"}})->ToInferenceModel().value();
}

GgufContents Exported(const InferenceModel& model, std::optional<GgufType> type = {}) {
  const TempDir dir;
  EXPECT_OK(ExportGguf(dir.Path("model.gguf"), model, {type}));
  return ReadGguf(FileContents(dir.Path("model.gguf")));
}

TEST(GgufExportTest, AnAdapterIsMergedAndTiedEmbeddingsStayAsTheyAre) {
  const InferenceModel adapted = Fixture("trained/fixtures/llama");
  const GgufContents base = Exported(Fixture("decoders/fixtures/llama"));
  const GgufContents merged = Exported(adapted, GgufType::kFloat32);
  EXPECT_EQ(NamesOf(merged.tensors), NamesOf(base.tensors));
  EXPECT_FALSE(merged.tensors.contains("output.weight"));
  EXPECT_EQ(merged.tensors.at("token_embd.weight").values,
            base.tensors.at("token_embd.weight").values);
  EXPECT_TRUE(merged.keys.contains("tokenizer.chat_template"));

  const Tensor& a = adapted.weights.at("model.layers.1.mlp.up_proj.lora_A.weight");
  const Tensor& b = adapted.weights.at("model.layers.1.mlp.up_proj.lora_B.weight");
  const std::vector<float>& before = base.tensors.at("blk.1.ffn_up.weight").values;
  const std::vector<float>& after = merged.tensors.at("blk.1.ffn_up.weight").values;
  ASSERT_EQ(after.size(), 64 * 32);
  for (int64_t i = 0; i < std::ssize(after); ++i) {
    const int64_t row = i / 32, column = i % 32;
    const double change = b.At(2 * row) * a.At(column) + b.At(2 * row + 1) * a.At(32 + column);
    ASSERT_NEAR(after[i], before[i] + 1.5 * change, 1e-6);
  }
}

TEST(GgufExportTest, TheTypeIsBFloat16OnlyIfThatRoundsNothing) {
  const auto type_of = [](const char* path) {
    return Exported(Fixture(path)).tensors.at("blk.0.attn_q.weight").type;
  };
  EXPECT_EQ(type_of("decoders/fixtures/llama"), "BF16");
  EXPECT_EQ(type_of("trained/fixtures/llama"), "F16");
  const TempDir dir;
  EXPECT_ERROR(ExportGguf(dir.Path("bert.gguf"), Fixture("fixtures/bert")), "generates text");
}

}  // namespace
}  // namespace scull
