// Each family of decoders against what transformers gave for the same folder.
#include "scull/estimator/predictor.h"
#include "scull/estimator/trainer.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/language.h"
#include "scull/io/safetensors.h"
#include "scull/operators/operators.h"
#include "scull/tests/io/formats/huggingface/decoders/decoder_fixtures.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

// Compares the positions that `mask` shows, or else all.
void ExpectLogits(const Tensor& actual, const Tensor& expected, const Tensor* mask = nullptr) {
  ASSERT_EQ(actual.dims(), expected.dims());
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (mask != nullptr && mask->At(i / actual.dims()[2]) == 0) continue;
    ASSERT_NEAR(actual.At(i), expected.At(i), 5e-5) << "element " << i;
  }
}

// The logits, with those inputs of DecoderInputs that `feeds` has.
absl::StatusOr<Tensor> LogitsFor(const ImportedModel& model, const TensorMap& feeds) {
  Builder builder(StandardOps());
  const auto input = [&](const char* name) {
    return feeds.contains(name) ? builder.Input(name, DType::kInt64, {"batch", "length"}) : Var();
  };
  const auto [hidden, weight] =
      model.BuildDecoder({input("input_ids"), input("attention_mask"), input("position_ids")});
  const Var logits = Matmul(hidden, weight, {.transpose_b = true});
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  Scope scope;
  const Executor executor;
  SCULL_RETURN_IF_ERROR(executor.Run(programs.startup, {}, {}, scope).status());
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                         executor.Run(programs.main, feeds, {logits.name()}, scope));
  return results[0];
}

class DecoderTest : public testing::TestWithParam<const char*> {
 protected:
  TensorMap Batch(const std::vector<std::string>& names) const {
    TensorMap batch;
    for (const std::string& name : names) batch[name] = expected_.at(name);
    return batch;
  }

  const std::string folder_ = DecoderFolder(GetParam());
  const TensorMap expected_ = ReadSafetensors(folder_ + ".safetensors").value().tensors;
};

TEST_P(DecoderTest, GivesTheSameLogitsWhetherItsWeightsAreWidenedOrNot) {
  const TensorMap batch = Batch({"input_ids", "attention_mask"});
  for (const ImportOptions& options : {ImportOptions(), ImportOptions{.freeze = {"*"}}}) {
    ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(folder_, options));
    ASSERT_OK_AND_ASSIGN(const InferenceModel whole, model.ToInferenceModel());
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs, Predictor::Create(whole)->Predict(batch));
    ExpectLogits(outputs.at("logits"), expected_.at("logits"), &batch.at("attention_mask"));
  }
}

TEST_P(DecoderTest, PackedSequencesDoNotAttendToEachOther) {
  const TensorMap feeds = {{"input_ids", *expected_.at("input_ids").Rows(0, 1)},
                           {"position_ids", expected_.at("packed_positions")}};
  ASSERT_OK_AND_ASSIGN(const Tensor logits, LogitsFor(ImportedModel::Load(folder_).value(), feeds));
  ExpectLogits(logits, expected_.at("packed_logits"));
}

TEST_P(DecoderTest, GivesTheSameFirstLosses) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(folder_));
  const auto function = [&](const Features& in, Mode mode) {
    const auto [hidden, weight] = model.BuildDecoder({in["input_ids"], in["attention_mask"]});
    if (mode == Mode::kPredict) return ModelSpec{.predictions = {{"hidden", hidden}}};
    const Var loss = NextTokenLoss(hidden, weight, in["labels"]);
    if (mode == Mode::kTrain) Minimize(loss, AdamW({.learning_rate = 0.01, .epsilon = 1e-3}));
    return ModelSpec{.loss = loss};
  };
  const TensorMap batch = Batch({"input_ids", "attention_mask", "labels"});
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(function, batch));
  for (const float loss : expected_.at("losses").data<float>())
    EXPECT_NEAR(trainer.Step(batch).value(), loss, 2e-5);
}

INSTANTIATE_TEST_SUITE_P(Families, DecoderTest, testing::ValuesIn(kDecoderFixtures),
                         [](const auto& info) { return info.param; });

absl::Status LoadChanged(const std::string& name, const std::string& patch) {
  const TempDir dir;
  const std::string folder = CopyOfDecoder(name, dir);
  PatchJson(folder, "config.json", patch);
  return ImportedModel::Load(folder).status();
}

TEST(DecoderSettingsTest, RotarySettingsThatWouldBeMisreadAreRefused) {
  EXPECT_ERROR(LoadChanged("llama", R"({"rope_parameters": {"rope_type": "longrope"}})"),
               "'rope_type'", "longrope");
  EXPECT_ERROR(LoadChanged("llama", R"({"rope_parameters": {"rope_theta": null, "theta": 50}})"),
               "rotary settings", "'theta'");
  EXPECT_ERROR(LoadChanged("llama", R"({"rope_parameters": {"rope_theta": "50"}})"),
               "'rope_theta'");
  EXPECT_ERROR(LoadChanged("llama", R"({"partial_rotary_factor": 0.5})"),
               "'partial_rotary_factor'");
  EXPECT_ERROR(LoadChanged("llama", R"({"rotary_emb_base": 50})"), "'rotary_emb_base'");
  EXPECT_ERROR(LoadChanged("gemma3", R"({"rope_parameters": {"rope_theta": 50}})"),
               "full_attention");
  EXPECT_ERROR(LoadChanged("llama3", R"({"rope_scaling": {"factor": null}})"), "'factor'");
}

TEST(DecoderSettingsTest, OtherSettingsThatScullLacksAreRefused) {
  EXPECT_ERROR(LoadChanged("gemma3", R"({"final_logit_softcapping": 30})"),
               "'final_logit_softcapping'");
  EXPECT_ERROR(LoadChanged("qwen3", R"({"layer_types": ["chunked_attention", "full_attention"]})"),
               "'layer_types'");
  EXPECT_ERROR(LoadChanged("llama", R"({"num_key_value_heads": 3})"), "does not divide");
  EXPECT_ERROR(LoadChanged("llama", R"({"tie_word_embeddings": false})"), "'lm_head.weight'");
  EXPECT_ERROR(ImportedModel::Load(DecoderFolder("qwen2"))->WithHead({Task::kClassification, 2}),
               "a decoder cannot");
}

TEST(DecoderSettingsTest, ATextLongerThanTheModelsPositionsIsRefused) {
  const Tensor ids = *Tensor::FromValues({1, 65}, std::vector<int64_t>(65, 1));
  EXPECT_ERROR(LogitsFor(ImportedModel::Load(DecoderFolder("qwen2")).value(), {{"input_ids", ids}}),
               "64 positions");
}

TEST(DecoderSettingsTest, OnlyFrozenMatricesKeepTheirStoredType) {
  ASSERT_OK_AND_ASSIGN(const InferenceModel whole,
                       ImportedModel::Load(DecoderFolder("qwen2"), {.freeze = {"model.layers.0.*"}})
                           ->ToInferenceModel());
  EXPECT_EQ(whole.weights.at("model.layers.0.mlp.up_proj.weight").dtype(), DType::kBFloat16);
  EXPECT_EQ(whole.weights.at("model.layers.0.input_layernorm.weight").dtype(), DType::kFloat32);
  EXPECT_EQ(whole.weights.at("model.layers.1.mlp.up_proj.weight").dtype(), DType::kFloat32);
}

TEST(DecoderSettingsTest, TheLanguageHasTheTemplateAndEveryStopToken) {
  ASSERT_OK_AND_ASSIGN(const Language language,
                       ImportedModel::Load(DecoderFolder("llama"))->ReadLanguage());
  EXPECT_THAT(language.stop_ids, testing::ElementsAre(3, 1));
  ASSERT_OK(language.chat_template);
  EXPECT_EQ(language.chat_template->Render(*Conversation::FromMessages({{"user", "Hi"}})).value(),
            "<s><|turn|>user\nHi<|end|>\n");
  EXPECT_ERROR(ImportedModel::Load(FixtureFolder("bert"))->ReadLanguage(),
               "does not generate text");
}

TEST(Gemma3, EachKindOfLayerHasItsOwnRotarySettingsInTheNewSpelling) {
  const TempDir dir;
  const std::string folder = CopyOfDecoder("gemma3_old", dir);
  nlohmann::json config = nlohmann::json::parse(FileContents(folder + "/config.json"));
  for (const char* key : {"rope_theta", "rope_local_base_freq", "rope_scaling"}) config.erase(key);
  config["rope_parameters"] = {
      {"full_attention", {{"rope_type", "linear"}, {"factor", 2}, {"rope_theta", 70}}},
      {"sliding_attention", {{"rope_type", "default"}, {"rope_theta", 7}}}};
  SetFileContents(folder + "/config.json", config.dump());
  const TensorMap expected =
      ReadSafetensors(DecoderFolder("gemma3_old") + ".safetensors").value().tensors;
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(folder));
  ASSERT_OK_AND_ASSIGN(const Tensor logits, LogitsFor(model, {*expected.find("input_ids"),
                                                              *expected.find("attention_mask")}));
  ExpectLogits(logits, expected.at("logits"), &expected.at("attention_mask"));
}

}  // namespace
}  // namespace scull
