// LoRA on Hugging Face models against what PEFT gave, and the folders that come of it.
#include "scull/io/formats/huggingface_export.h"
#include "scull/tests/io/formats/huggingface/trained/adapter_fixtures.h"

namespace scull {
namespace {

using Json = nlohmann::json;
using testing::Contains;
using testing::Key;
using testing::Not;

const ImportOptions kFrozen = {.freeze = {"*"}, .keeps_stored_types = true};

TensorMap WeightsIn(const std::string& path) { return ReadSafetensors(path).value().tensors; }
Json JsonIn(const std::string& path) { return Json::parse(FileContents(path)); }

class AdapterTest : public testing::TestWithParam<const char*> {
 protected:
  // What the fixture's adapter_config.json says.
  LoraOptions Options() const {
    if (name_ == "mistral") return {.rank = 4, .alpha = 6};
    if (name_ == "qwen2") return {.rank = 2, .alpha = 3, .targets = {"q_proj", "*.v_proj"}};
    return {.rank = 2, .alpha = 3};
  }

  ImportedModel Base() const {
    const ImportedModel base = ImportedModel::Load(BaseFolder(name_), kFrozen).value();
    return name_ == kEncoder ? base.WithHead({Task::kClassification, 3}).value() : base;
  }

  // A new adapter on the base, set to the fixture's.
  absl::StatusOr<Trainer> NewTrainer() const {
    SCULL_ASSIGN_OR_RETURN(Trainer trainer, TrainerOf(Base(), Options(), batch_));
    TensorMap weights;
    for (const auto& [name, weight] :
         WeightsIn(AdapterFolder(name_) + "/adapter_model.safetensors"))
      weights[name.substr(std::string("base_model.model.").size())] = weight;
    EXPECT_EQ(NamesOf(*trainer.GetWeights()), NamesOf(weights));
    SCULL_RETURN_IF_ERROR(trainer.SetWeights(weights));
    return trainer;
  }

  ModelInfo Info() const {
    ModelInfo info = Base().StoredInfo();
    if (name_ == kEncoder) info.class_names = {"a", "b", "c"};
    RecordLora(Options(), BaseFolder(name_), info);
    return info;
  }

  void ExpectLosses(Trainer& trainer) const {
    for (const float loss : expected_.at("losses").data<float>())
      EXPECT_NEAR(trainer.Step(batch_).value(), loss, 2e-5);
  }

  const std::string name_ = GetParam();
  const TensorMap expected_ = ExpectedOf(name_), batch_ = BatchOf(name_);
  const TempDir dir_;
};

TEST_P(AdapterTest, APeftFolderGivesPeftsLogitsAndTrainsOnAsPeftDoes) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(AdapterFolder(name_)));
  EXPECT_TRUE(GivesLogits(model, batch_, expected_.at("logits")));
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerOf(model, std::nullopt, batch_));
  ExpectLosses(trainer);
}

TEST_P(AdapterTest, ANewAdapterHasPeftsParametersAndLosses) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, NewTrainer());
  EXPECT_TRUE(IsClose(trainer.Predict(batch_)->at("logits"), expected_.at("logits"), 2e-5));
  ExpectLosses(trainer);
}

TEST_P(AdapterTest, EveryFormOfATrainedModelGivesItsLogits) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, NewTrainer());
  ASSERT_OK(trainer.Step(batch_));
  const Tensor logits = trainer.Predict(batch_)->at("logits");
  ASSERT_FALSE(IsClose(logits, expected_.at("logits"), 1e-3));
  EXPECT_TRUE(
      GivesLogits(Base().WithTrained(trainer.ToCheckpoint()->tensors, Options()), batch_, logits));

  ASSERT_OK_AND_ASSIGN(const InferenceModel model, trainer.ToInferenceModel(Info()));
  ASSERT_OK(ExportHuggingFace(dir_.Path("merged"), model));
  EXPECT_TRUE(GivesLogits(ImportedModel::Load(dir_.Path("merged")), batch_, logits));
  ASSERT_OK(ExportPeft(dir_.Path("peft"), model));
  EXPECT_TRUE(GivesLogits(ImportedModel::Load(dir_.Path("peft")), batch_, logits));
  EXPECT_EQ(NamesOf(WeightsIn(dir_.Path("peft/adapter_model.safetensors"))),
            NamesOf(WeightsIn(AdapterFolder(name_) + "/adapter_model.safetensors")));
  const Json written = JsonIn(dir_.Path("peft/adapter_config.json"));
  const Json pefts = JsonIn(AdapterFolder(name_) + "/adapter_config.json");
  for (const char* key : {"r", "task_type", "fan_in_fan_out"}) EXPECT_EQ(written[key], pefts[key]);

  ASSERT_OK(SaveInferenceModel(dir_.Path("export"), model));
  if (name_ == kEncoder) {
    EXPECT_ERROR(LoadLanguageModel(dir_.Path("export")), "does not generate text");
    EXPECT_EQ(ImportedModel::Load(dir_.Path("peft"))->folder()->class_names, Info().class_names);
    // This one is made from a vocab.txt, and Hugging Face's library needs every field.
    const Json tokenizer = JsonIn(dir_.Path("peft/tokenizer.json"));
    EXPECT_EQ(tokenizer.at("added_tokens").at(0).at("normalized"), false);
    EXPECT_EQ(tokenizer.at("model").at("continuing_subword_prefix"), "##");
  } else {
    EXPECT_TRUE(GivesLogits(LoadLanguageModel(dir_.Path("export")), batch_, logits));
  }
}

INSTANTIATE_TEST_SUITE_P(Families, AdapterTest,
                         testing::Values("llama", "mistral", "qwen2", "qwen3", "gemma3", "gpt2",
                                         kEncoder),
                         [](const auto& info) { return info.param; });

TEST(MergedFolderTest, TiedEmbeddingsStayTiedAndUnchangedAndTheLanguageComesAlong) {
  const TempDir dir;
  ASSERT_OK_AND_ASSIGN(const InferenceModel model,
                       LoadLanguageModel(AdapterFolder("llama"))->ToInferenceModel());
  ASSERT_OK(ExportHuggingFace(dir.Path("merged"), model));
  const TensorMap merged = WeightsIn(dir.Path("merged/model.safetensors"));
  const TensorMap base = WeightsIn(DecoderFolder("llama") + "/model.safetensors");
  ASSERT_EQ(NamesOf(merged), NamesOf(base));
  for (const auto& [name, weight] : base) {
    EXPECT_EQ(merged.at(name).dtype(), DType::kFloat32);
    EXPECT_EQ(merged.at(name) == *weight.Cast(DType::kFloat32), !name.ends_with("_proj.weight"))
        << name;
  }
  const Json config = JsonIn(dir.Path("merged/config.json"));
  EXPECT_EQ(config["tie_word_embeddings"], true);
  EXPECT_EQ(config["dtype"], "float32");
  for (const char* file :
       {"chat_template.jinja", "generation_config.json", "tokenizer_config.json"})
    EXPECT_EQ(FileContents(dir.Path("merged/") + file),
              FileContents(JoinPath(DecoderFolder("llama"), file)));
  EXPECT_EQ(JsonIn(dir.Path("merged/tokenizer.json")),
            JsonIn(DecoderFolder("llama") + "/tokenizer.json"));

  ASSERT_OK(ExportHuggingFace(dir.Path("merged"), model, FileSystem::Default(), DType::kBFloat16));
  EXPECT_EQ(WeightsIn(dir.Path("merged/model.safetensors")).at("model.embed_tokens.weight"),
            base.at("model.embed_tokens.weight"));
  EXPECT_EQ(JsonIn(dir.Path("merged/config.json"))["dtype"], "bfloat16");
}

TEST(ClassifierTest, AKeptOneTrainsWholeThoughItIsFrozenAndIsSavedWithTheAdapter) {
  const TempDir dir;
  ASSERT_OK_AND_ASSIGN(const ImportedModel model,
                       ImportedModel::Load(FixtureFolder("roberta"), kFrozen));
  const TensorMap batch = {{"input_ids", BatchOf(kEncoder).at("input_ids")},
                           {"labels", Floats({2, 1}, {-1, 2})}};
  const LoraOptions lora = {.rank = 2, .targets = {"dense"}};
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerOf(model, lora, batch));
  for (const std::string& name : NamesOf(*trainer.GetWeights()))
    EXPECT_NE(name.starts_with("classifier."), IsLoraWeight(name)) << name;
  EXPECT_THAT(*trainer.GetWeights(), Contains(Key("classifier.dense.weight")));
  EXPECT_THAT(*trainer.GetWeights(), Contains(Key("classifier.out_proj.bias")));

  ASSERT_OK(trainer.Step(batch));
  ModelInfo info = model.StoredInfo();
  info.class_names = {"score"};
  RecordLora(lora, FixtureFolder("roberta"), info);
  ASSERT_OK(ExportPeft(dir.Path("peft"), *trainer.ToInferenceModel(info)));
  const auto loaded = ImportedModel::Load(dir.Path("peft"));
  EXPECT_TRUE(GivesLogits(loaded, batch, trainer.Predict(batch)->at("logits")));
  EXPECT_EQ(loaded->folder()->class_names[0], "score");
  EXPECT_EQ(JsonIn(dir.Path("peft/adapter_config.json"))["modules_to_save"],
            Json::array({"classifier"}));
}

TEST(PeftFolderTest, ModulesThatTransformersHasRenamedAreReadAndWrittenUnderItsNames) {
  for (const char* name : {"vit", "dinov2"}) {
    const TempDir dir;
    const TensorMap expected = ExpectedOf(name);
    ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(AdapterFolder(name)));
    EXPECT_TRUE(GivesLogits(model, expected, expected.at("logits")));
    ASSERT_OK(ExportPeft(dir.path(), *model.ToInferenceModel(expected)));
    EXPECT_EQ(WeightsIn(dir.Path("adapter_model.safetensors")),
              WeightsIn(AdapterFolder(name) + "/adapter_model.safetensors"));
    const Json config = JsonIn(dir.Path("adapter_config.json"));
    EXPECT_EQ(config["target_modules"],
              Json::array({"fc1", "fc2", "k_proj", "o_proj", "q_proj", "v_proj"}));
    EXPECT_FALSE(config.contains("task_type"));
  }
}

TEST(PeftFolderTest, LoraOnAnAdaptedModelGoesOnWithThatAdapter) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model,
                       ImportedModel::Load(AdapterFolder("llama"), kFrozen));
  const TensorMap batch = BatchOf("llama"), expected = ExpectedOf("llama");
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerOf(model, {{.rank = 2, .alpha = 3}}, batch));
  for (const float loss : expected.at("losses").data<float>())
    EXPECT_NEAR(trainer.Step(batch).value(), loss, 2e-5);
  EXPECT_ERROR(TrainerOf(model, LoraOptions(), batch), "adapter already", "rank 2 and alpha 3");

  ModelInfo info = model.StoredInfo();
  RecordLora({.rank = 2, .alpha = 3}, AdapterFolder("llama"), info);
  EXPECT_TRUE(
      std::filesystem::equivalent(RecordedLora(info).value()->base, DecoderFolder("llama")));
}

TEST(PeftFolderTest, TheHeadOfADecoderNeverGetsAnAdapter) {
  for (const char* name : {"llama", "qwen2"}) {  // The first is tied, and the second is not.
    ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(BaseFolder(name), kFrozen));
    EXPECT_ERROR(TrainerOf(model, {{.targets = {"q_proj", "lm_head"}}}, BatchOf(name)),
                 "'lm_head'");
    EXPECT_ERROR(TrainerOf(model, {{.targets = {"embed_tokens"}}}, BatchOf(name)),
                 "'embed_tokens'");
    ASSERT_OK_AND_ASSIGN(const Trainer trainer,
                         TrainerOf(model, {{.targets = {"*"}}}, BatchOf(name)));
    EXPECT_EQ(trainer.GetWeights()->size(), 2 * 7 * 2);
  }
}

class ChangedAdapterTest : public testing::Test {
 protected:
  // A copy of the fixture for Llama, with its config patched.
  std::string Copy(const std::string& patch = "{}") const {
    std::filesystem::remove_all(folder_);
    std::filesystem::copy(AdapterFolder("llama"), folder_);
    PatchJson(folder_, "adapter_config.json",
              Json{{"base_model_name_or_path", DecoderFolder("llama")}}.dump());
    PatchJson(folder_, "adapter_config.json", patch);
    return folder_;
  }

  absl::Status LoadWith(const std::string& name, const std::optional<Ints>& dims) const {
    const std::string path = Copy() + "/adapter_model.safetensors";
    TensorMap weights = WeightsIn(path);
    weights.erase("base_model.model." + name);
    if (dims) weights["base_model.model." + name] = RandomTensor(*dims, 1);
    SCULL_RETURN_IF_ERROR(WriteSafetensors(path, weights));
    return ImportedModel::Load(folder_).status();
  }

  const TempDir dir_;
  const std::string folder_ = dir_.Path("adapter");
};

TEST_F(ChangedAdapterTest, SettingsThatWouldBeMisreadAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"use_dora": true})", "DoRA"},
      {R"({"peft_type": "IA3"})", "IA3"},
      {R"({"bias": "all"})", "'bias'"},
      {R"({"lora_bias": true})", "'lora_bias'"},
      {R"({"alpha_pattern": {"q_proj": 9}})", "'alpha_pattern'"},
      {R"({"init_lora_weights": "pissa"})", "pissa"},
      {R"({"layer_replication": [[0, 2]]})", "'layer_replication'"},
      {R"({"next_years_variant": {"on": 1}})", "'next_years_variant'"},
      {R"({"task_type": "SEQ_2_SEQ_LM"})", "SEQ_2_SEQ_LM"},
      {R"({"r": 3})", "its rank"},
      {R"({"lora_alpha": -1})", "alpha"},
      {R"({"base_model_name_or_path": "/no/such/model"})", "/no/such/model"}};
  for (const auto& [patch, cause] : cases) EXPECT_ERROR(ImportedModel::Load(Copy(patch)), cause);
  EXPECT_OK(ImportedModel::Load(Copy(R"({"next_years_variant": false})")));
  EXPECT_ERROR(
      ImportedModel::Load(Copy(Json{{"base_model_name_or_path", DecoderFolder("qwen2")}}.dump())),
      "its rank and its layer");
}

TEST_F(ChangedAdapterTest, WeightsThatWouldBeLostAreRefused) {
  EXPECT_ERROR(LoadWith("model.layers.1.mlp.up_proj.lora_B.weight", std::nullopt),
               "up_proj.lora_B.weight");
  EXPECT_ERROR(LoadWith("lm_head.lora_A.weight", Ints{2, 32}), "lm_head");
  EXPECT_ERROR(LoadWith("model.embed_tokens.lora_embedding_A", Ints{2, 260}), "lora_embedding_A");
  EXPECT_ERROR(LoadWith("lm_head.weight", Ints{260, 32}), "ties");
  EXPECT_ERROR(LoadWith("model.layers.7.norm.weight", Ints{32}), "layers.7.norm.weight");
}

TEST_F(ChangedAdapterTest, WritersRefuseWhatTheyCannotHoldOrMustNotReplace) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel base, LoadLanguageModel(DecoderFolder("llama")));
  EXPECT_ERROR(ExportPeft(dir_.Path("out"), *base.ToInferenceModel()), "no adapter");
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, LoadLanguageModel(Copy())->ToInferenceModel());
  EXPECT_ERROR(ExportPeft(folder_, model), "which Scull did not write");
  ASSERT_OK(ExportPeft(dir_.Path("out"), model));
  EXPECT_OK(ExportPeft(dir_.Path("out"), model));
  EXPECT_ERROR(ExportHuggingFace(dir_.Path("out"), model), "which Scull did not write");

  EXPECT_ERROR(base.WithTrained(model.weights, std::nullopt), "rank and alpha");
  EXPECT_ERROR(base.WithTrained(base.ToInferenceModel()->weights, LoraOptions()), "adapter");
  EXPECT_ERROR(base.WithTrained({{"other.weight", RandomTensor({2}, 1)}}, std::nullopt), "none of");
}

TEST(PeftFolderTest, ABaseOnTheHubIsWrittenAsPeftNamesIt) {
  const TempDir dir;
  ASSERT_OK_AND_ASSIGN(const ImportedModel base, LoadLanguageModel(DecoderFolder("qwen2")));
  const LoraOptions lora = {.dropout = 0.25, .targets = {"q_proj", "layers.1.mlp.up_proj"}};
  ModelInfo info = base.StoredInfo();
  RecordLora(lora, "hf:owner/name@v2", info);
  ASSERT_OK(
      ExportPeft(dir.path(), *TrainerOf(base, lora, BatchOf("qwen2"))->ToInferenceModel(info)));
  const Json config = JsonIn(dir.Path("adapter_config.json"));
  EXPECT_EQ(config["base_model_name_or_path"], "owner/name");
  EXPECT_EQ(config["revision"], "v2");
  EXPECT_EQ(config["lora_alpha"], 32);
  EXPECT_EQ(config["lora_dropout"], 0.25);
  EXPECT_EQ(config["target_modules"], Json::array({"model.layers.1.mlp.up_proj", "q_proj"}));
  EXPECT_THAT(*FileSystem::Default().List(dir.path()), Not(Contains("config.json")));
}

}  // namespace
}  // namespace scull
