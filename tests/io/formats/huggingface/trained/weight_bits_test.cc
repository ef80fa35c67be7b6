// Frozen weights in blocks, and the checkpoints of a run that trains only an adapter.
#include "scull/io/formats/huggingface_export.h"
#include "scull/io/weight_references.h"
#include "scull/tests/io/formats/huggingface/trained/adapter_fixtures.h"

namespace scull {
namespace {

TEST(WeightBitsTest, OnlyTheFrozenMatricesOfLinearLayersAreInBlocks) {
  ASSERT_OK_AND_ASSIGN(
      const InferenceModel model,
      ImportedModel::Load(DecoderFolder("llama"),
                          {.freeze = {"*embed*", "*.layers.0.*"}, .weight_bits = 4})
          ->ToInferenceModel());
  const auto type_of = [&](const char* name) { return ToString(model.weights.at(name)); };
  EXPECT_EQ(type_of("model.layers.0.mlp.down_proj.weight.codes"), "uint8[32, 32]");
  EXPECT_EQ(type_of("model.layers.0.mlp.down_proj.weight.scales"), "bfloat16[32, 2]");
  EXPECT_EQ(type_of("model.layers.1.mlp.down_proj.weight"), "float32[32, 64]");
  EXPECT_EQ(type_of("model.embed_tokens.weight"), "bfloat16[260, 32]");

  // Its rows have 16 elements, or 12.
  ASSERT_OK_AND_ASSIGN(
      const InferenceModel narrow,
      LoadLanguageModel(DecoderFolder("qwen2"), {.weight_bits = 8})->ToInferenceModel());
  EXPECT_EQ(narrow.weights.at("model.layers.0.mlp.up_proj.weight").dtype(), DType::kBFloat16);
  EXPECT_ERROR(ImportedModel::Load(DecoderFolder("llama"), {.weight_bits = 8}), "none is frozen");
  EXPECT_ERROR(LoadLanguageModel(DecoderFolder("llama"), {.weight_bits = 3}), "8 or 4");
}

TEST(WeightBitsTest, EightBitsChangeTheLogitsLittle) {
  const auto logits =
      LogitsOn(LoadLanguageModel(AdapterFolder("llama"), {.weight_bits = 8}), BatchOf("llama"));
  ASSERT_OK(logits);
  EXPECT_TRUE(IsClose(*logits, ExpectedOf("llama").at("logits"), 0.05));
  EXPECT_FALSE(IsClose(*logits, ExpectedOf("llama").at("logits"), 1e-4));
}

// The tiny Llama with one wide layer, whose matrices are large enough to be mapped even as scales.
class WideModelTest : public testing::TestWithParam<int> {
 protected:
  static constexpr int64_t kWidth = 1024;

  void SetUp() override {
    PatchJson(folder_, "config.json",
              R"({"hidden_size": 1024, "intermediate_size": 1024, "num_hidden_layers": 1,
                  "num_key_value_heads": 4, "head_dim": 256, "tie_word_embeddings": false})");
    WriteWeights(0);
  }

  void WriteWeights(uint32_t seed) const {
    TensorMap weights;
    const auto add = [&](const std::string& name, const Ints& dims) {
      Tensor weight = RandomTensor(dims, ++seed);
      for (float& value : weight.mutable_data<float>()) value /= dims.size() == 2 ? 32 : 1;
      weights[name + ".weight"] = *weight.Cast(DType::kBFloat16);
    };
    for (const char* name : {"model.embed_tokens", "lm_head"}) add(name, {260, kWidth});
    for (const char* name :
         {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"})
      add(Text("model.", name), {kWidth});
    for (const char* name : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate",
                             "mlp.up", "mlp.down"})
      add(Text("model.layers.0.", name, "_proj"), {kWidth, kWidth});
    ASSERT_OK(WriteSafetensors(folder_ + "/model.safetensors", weights));
  }

  ImportedModel Model() const {
    return ImportedModel::Load(folder_, {.freeze = {"*"}, .weight_bits = GetParam()}).value();
  }

  const TempDir dir_;
  const std::string folder_ = CopyOfDecoder("llama", dir_);
  const LoraOptions lora_ = {.rank = 2, .dropout = 0.1};
  const TensorMap batch_ = BatchOf("llama");
};

TEST_P(WideModelTest, ACheckpointIsTheSizeOfTheAdapterAndResumesToTheSameBits) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerOf(Model(), lora_, batch_));
  ASSERT_OK(trainer.Step(batch_));
  ASSERT_OK(trainer.Save(dir_.Path("saved")));
  const std::string path = CheckpointPath(dir_.Path("saved"), 1);
  constexpr int64_t kAdapterBytes = kWidth * 7 * 2 * 2 * sizeof(float);
  EXPECT_LT(std::filesystem::file_size(path), 3 * kAdapterBytes + (32 << 10));
  // With no model at hand, the reader makes the blocks again from the imported file.
  EXPECT_EQ(ReadCheckpoint(path).value().tensors, trainer.ToCheckpoint()->tensors);

  ASSERT_OK_AND_ASSIGN(Trainer resumed, TrainerOf(Model(), lora_, batch_));
  ASSERT_OK(resumed.Restore(dir_.Path("saved")));
  EXPECT_EQ(resumed.Step(batch_).value(), trainer.Step(batch_).value());
  EXPECT_EQ(resumed.ToCheckpoint()->tensors, trainer.ToCheckpoint()->tensors);
  ASSERT_OK(resumed.Save(dir_.Path("saved")));
  EXPECT_LT(std::filesystem::file_size(CheckpointPath(dir_.Path("saved"), 2)),
            3 * kAdapterBytes + (32 << 10));

  WriteWeights(100);
  EXPECT_ERROR(ReadCheckpoint(path), "model.safetensors has changed");
}

TEST_P(WideModelTest, ItsExportAndItsMergedFolderGiveItsLogits) {
  const ImportedModel model = Model();
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerOf(model, lora_, batch_));
  ASSERT_OK(trainer.Step(batch_));
  const Tensor logits = trainer.Predict(batch_)->at("logits");
  ModelInfo info = model.StoredInfo();
  RecordLora(lora_, folder_, info);
  ASSERT_OK_AND_ASSIGN(const InferenceModel whole, trainer.ToInferenceModel(info));
  EXPECT_EQ(whole.weights.at("lm_head.weight").dtype(), DType::kBFloat16);
  ASSERT_OK(SaveInferenceModel(dir_.Path("export"), whole));
  EXPECT_TRUE(GivesLogits(LoadLanguageModel(dir_.Path("export")), batch_, logits));
  ASSERT_OK(ExportHuggingFace(dir_.Path("merged"), whole));
  EXPECT_TRUE(GivesLogits(LoadLanguageModel(dir_.Path("merged")), batch_, logits));
  EXPECT_OK(ExportPeft(dir_.Path("peft"), whole));
}

INSTANTIATE_TEST_SUITE_P(Bits, WideModelTest, testing::Values(0, 8, 4),
                         testing::PrintToStringParamName());

TEST(SmallWeightsTest, ACheckpointRefersToThemAndTheirBlocks) {
  const TempDir dir;
  ASSERT_OK_AND_ASSIGN(const ImportedModel model,
                       LoadLanguageModel(DecoderFolder("llama"), {.weight_bits = 8}));
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, TrainerOf(model, LoraOptions(), BatchOf("llama")));
  Checkpoint checkpoint;
  for (const Tensor& weight : ImportedWeightsOf(trainer.startup_program()))
    checkpoint.tensors[Text(checkpoint.tensors.size())] = weight;
  // The table, and in each layer the codes of all but the key and the value, which have 512 bytes.
  ASSERT_EQ(checkpoint.tensors.size(), 1 + 2 * 5);
  ASSERT_OK(SaveCheckpoint(dir.path(), checkpoint));
  const std::string path = CheckpointPath(dir.path(), 0);
  EXPECT_THAT(ReadSafetensors(path)->tensors, testing::IsEmpty());
  EXPECT_EQ(ReadCheckpoint(path).value().tensors, checkpoint.tensors);

  // As if a release had changed how it chooses scales.
  ASSERT_OK_AND_ASSIGN(WeightReferences references, ReadReferences(path));
  references.at("1").source.blocks_checksum = "0";
  EXPECT_ERROR(FollowReferences(path, references), "other blocks");
}

}  // namespace
}  // namespace scull
