// What a folder's other files say, and what happens if they are damaged or do not agree.
#include "scull/estimator/predictor.h"
#include "scull/io/data/text/tokenizer.h"
#include "scull/io/formats/huggingface/image_settings.h"
#include "scull/io/formats/huggingface_export.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/safetensors.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using testing::ElementsAre;

class FolderTest : public testing::Test {
 protected:
  absl::StatusOr<ImportedModel> LoadWith(const std::string& patch,
                                         const ImportOptions& options = {}) const {
    PatchJson(CopyOfFixture("bert_body", dir_), "config.json", patch);
    return ImportedModel::Load(folder_, options);
  }

  void ChangeWeights(const std::function<void(TensorMap&)>& change) const {
    TensorMap weights = ReadSafetensors(weights_)->tensors;
    change(weights);
    ASSERT_OK(WriteSafetensors(weights_, weights));
  }

  absl::StatusOr<Ints> IdsOfText(const std::string& text) const {
    SCULL_ASSIGN_OR_RETURN(const ImportedModel model, ImportedModel::Load(folder_));
    SCULL_ASSIGN_OR_RETURN(const TokenizerFile file, model.folder()->tokenizer);
    return IdsOf(*Tokenizer::FromJson(file.json)->Encode(text));
  }

  TempDir dir_;
  const std::string folder_ = CopyOfFixture("bert_body", dir_);
  const std::string weights_ = folder_ + "/model.safetensors";
};

TEST_F(FolderTest, RefusesBySettingWhatWouldChangeTheResult) {
  EXPECT_ERROR(LoadWith(R"({"position_embedding_type": "relative_key"})"), "config.json",
               "'position_embedding_type' is \"relative_key\"");
  EXPECT_ERROR(LoadWith(R"({"is_decoder": true})"), "'is_decoder' is true");
  EXPECT_ERROR(LoadWith(R"({"hidden_act": "mish"})"), "'hidden_act' is \"mish\"");
  EXPECT_ERROR(LoadWith(R"({"pruned_heads": {"0": [1]}})"), "'pruned_heads'");
  EXPECT_ERROR(LoadWith(R"({"quantization_config": {"bits": 4}})"), "'quantization_config'");
  EXPECT_ERROR(LoadWith(R"({"auto_map": {"AutoModel": "a.B"}})"), "remote code");
  EXPECT_ERROR(LoadWith(R"({"num_attention_heads": 5})"), "does not divide");
  EXPECT_ERROR(LoadWith(R"({"num_hidden_layers": 1e9})"), "'num_hidden_layers'");
  EXPECT_ERROR(LoadWith(R"({"rotary": 2})"), "'rotary'", "ignore_settings");
  EXPECT_OK(LoadWith(R"({"rotary": 2})", {.ignored_settings = {"rotary"}}));
  EXPECT_OK(LoadWith(R"({"_note": 1, "gradient_checkpointing": true, "pruned_heads": {}})"));
}

TEST_F(FolderTest, RefusesWeightsThatAreAnotherModels) {
  EXPECT_ERROR(LoadWith(R"({"num_hidden_layers": 3})"),
               "'encoder.layer.2.attention.self.query.weight'", "not stored");
  EXPECT_ERROR(LoadWith(R"({"num_hidden_layers": 1})"), "no place for", "encoder.layer.1.");
  EXPECT_ERROR(LoadWith(R"({"intermediate_size": 11})"), "stored as float32[10, 16]",
               "float32[11, 16]");
  EXPECT_ERROR(LoadWith("{}", {.freeze = {"decoder.*"}}), "'decoder.*' matches no weight");
  PatchJson(CopyOfFixture("bert", dir_), "config.json", R"({"id2label": {"2": null}})");
  EXPECT_ERROR(ImportedModel::Load(folder_), "'classifier.weight' is stored as float32[3, 12]");
}

TEST_F(FolderTest, NamesTheFileThatIsCutShortOrMissing) {
  const std::string weights = FileContents(weights_);
  SetFileContents(weights_, weights.substr(0, weights.size() - 9));
  EXPECT_TRUE(absl::IsDataLoss(ImportedModel::Load(folder_).status()));
  EXPECT_ERROR(ImportedModel::Load(folder_), "model.safetensors");
  SetFileContents(weights_, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  EXPECT_ERROR(ImportedModel::Load(folder_), "git lfs pull");
  std::filesystem::remove(weights_);
  EXPECT_ERROR(ImportedModel::Load(folder_), "has no model.safetensors");
  SetFileContents(folder_ + "/pytorch_model.bin", "PK");
  EXPECT_ERROR(ImportedModel::Load(folder_), "pickled", "pytorch_model.bin");
  SetFileContents(folder_ + "/config.json", R"({"model_type": "be)");
  EXPECT_ERROR(ImportedModel::Load(folder_), "config.json is cut short");
  std::filesystem::remove(folder_ + "/config.json");
  EXPECT_ERROR(ImportedModel::Load(folder_), "has no config.json");
}

TEST_F(FolderTest, NamesTheShardThatIsMissingOrWrong) {
  const std::string index = "model.safetensors.index.json";
  PatchJson(CopyOfFixture("bert", dir_), index, R"({"weight_map": {"x": "model-9.safetensors"}})");
  EXPECT_ERROR(ImportedModel::Load(folder_), "model-9.safetensors, which is missing");
  PatchJson(folder_, index, R"({"weight_map": {"x": "../model.safetensors"}})");
  EXPECT_ERROR(ImportedModel::Load(folder_), "not a .safetensors file beside it");
}

TEST_F(FolderTest, ReadsOldNamesAndLeavesOutAnotherTasksHead) {
  ChangeWeights([](TensorMap& weights) {
    TensorMap old = {{"cls.predictions.bias", weights.begin()->second}};
    for (const auto& [name, weight] : weights)
      old["bert." + (name == "embeddings.LayerNorm.weight" ? "embeddings.LayerNorm.gamma" : name)] =
          weight;
    weights = old;
  });
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(folder_));
  EXPECT_THAT(model.outputs(), ElementsAre("last_hidden_state", "pooler_output"));
  EXPECT_THAT(model.report().notes, ElementsAre("left out: cls.predictions.bias"));
}

TEST_F(FolderTest, APoolerThatIsNotStoredIsNoOutput) {
  ChangeWeights([](TensorMap& weights) {
    std::erase_if(weights, [](const auto& weight) { return weight.first.starts_with("pooler."); });
  });
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(folder_));
  EXPECT_THAT(model.outputs(), ElementsAre("last_hidden_state"));
  EXPECT_OK(model.WithHead({Task::kClassification, 2}));
}

TEST_F(FolderTest, TheTokenisersSettingsApply) {
  EXPECT_THAT(*IdsOfText("Red cats"), ElementsAre(2, 12, 15, 18, 3));
  PatchJson(folder_, "tokenizer_config.json", R"({"do_lower_case": false})");
  EXPECT_THAT(*IdsOfText("Red cats"), ElementsAre(2, 1, 15, 18, 3));
  PatchJson(folder_, "added_tokens.json", R"({"emu": 29})");
  EXPECT_ERROR(IdsOfText("emu"), "has 30 tokens, but the model has 29");
  PatchJson(folder_, "tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})");
  EXPECT_ERROR(IdsOfText("emu"), "'tokenizer_class'");
  std::filesystem::remove(folder_ + "/vocab.txt");
  EXPECT_ERROR(IdsOfText("emu"), "no tokenizer.json and no vocab.txt");
}

TEST_F(FolderTest, PoolsAsSentenceTransformersDescribes) {
  const TensorMap expected = ReadSafetensors(FixtureFolder("bert_body.safetensors"))->tensors;
  TensorMap inputs;
  for (const char* name : {"input_ids", "attention_mask", "token_type_ids"})
    inputs[name] = expected.at(name);
  // The first feature of the tokens of the second row, whose last two of seven are padding.
  std::vector<double> tokens;
  for (int64_t token = 7; token < 12; ++token)
    tokens.push_back(expected.at("output.last_hidden_state").At(token * 16));
  const double sum = std::accumulate(tokens.begin(), tokens.end(), 0.0);
  const std::map<std::string, double> pooled = {{"mean_tokens", sum / 5},
                                                {"cls_token", tokens[0]},
                                                {"max_tokens", std::ranges::max(tokens)},
                                                {"mean_sqrt_len_tokens", sum / std::sqrt(5)},
                                                {"lasttoken", tokens[4]}};
  const std::string modules = R"([{"type": "sentence_transformers.models.Transformer"},
                                  {"type": "sentence_transformers.models.Pooling"})";
  for (const auto& [mode, value] : pooled) {
    SetFileContents(CopyOfFixture("bert_body", dir_) + "/modules.json", modules + "]");
    PatchJson(folder_, "1_Pooling/config.json", Text("{\"pooling_mode_", mode, "\": true}"));
    ASSERT_OK_AND_ASSIGN(const InferenceModel model,
                         ImportedModel::Load(folder_)->ToInferenceModel());
    EXPECT_NEAR(Predictor::Create(model)->Predict(inputs)->at("sentence_embedding").At(16), value,
                1e-5)
        << mode;
  }
  SetFileContents(folder_ + "/modules.json",
                  modules + R"(, {"type": "sentence_transformers.models.Dense"}])");
  EXPECT_ERROR(ImportedModel::Load(folder_), "Dense");
}

TEST_F(FolderTest, AnExportReplacesOnlyAnEarlierExport) {
  ASSERT_OK_AND_ASSIGN(const InferenceModel model,
                       ImportedModel::Load(folder_)->ToInferenceModel());
  EXPECT_ERROR(ExportHuggingFace(folder_, model), "which Scull did not write");
  ASSERT_OK(ExportHuggingFace(dir_.Path("new"), model));
  ASSERT_OK(ExportHuggingFace(dir_.Path("new"), model));
  dir_.Write("new/README.md", "Mine");
  EXPECT_ERROR(ExportHuggingFace(dir_.Path("new"), model), "README.md");
}

absl::StatusOr<ImageOptions> ImagesOf(const std::string& json, const std::string& usual = "ViT") {
  return ReadImageSettings(*ModelSettings::Parse(json, "images.json"), usual, 3);
}

TEST(ImageSettings, FollowEachProcessor) {
  const auto geometry = [](const std::string& json, const std::string& usual) {
    const ImageOptions image = ImagesOf(json, usual).value();
    EXPECT_TRUE(PrepareAlike(image, *ImagesOf(*ImageSettingsText(image)))) << json;
    return Text(image.height, "x", image.width, image.stretch ? " whole " : " middle ",
                image.crop_share, " ", image.filter);
  };
  const std::string levels = R"("image_mean": [0.1, 0.2, 0.3], "image_std": [1, 2, 3])";
  const auto with = [&](const std::string& keys) { return Text("{", levels, ", ", keys, "}"); };
  EXPECT_EQ(geometry(with(R"("size": {"height": 8, "width": 6})"), "ViT"), "8x6 whole 1 bilinear");
  EXPECT_EQ(geometry(with(R"("size": 224, "crop_pct": 0.875)"), "ConvNext"),
            "224x224 middle 0.875 bicubic");
  EXPECT_EQ(geometry(with(R"("size": {"shortest_edge": 384})"), "ConvNext"),
            "384x384 whole 1 bicubic");
  EXPECT_EQ(
      geometry(with(R"("image_processor_type": "BitImageProcessorFast", "size": 448)"), "ViT"),
      "224x224 middle 0.5 bicubic");
  EXPECT_EQ(geometry(with(R"("feature_extractor_type": "DeiTFeatureExtractor")"), "ViT"),
            "224x224 whole 0.875 bicubic");
  const ImageOptions bytes =
      *ImagesOf(R"({"do_rescale": false, "image_mean": 51, "image_std": 255})");
  EXPECT_THAT(bytes.mean, ElementsAre(0.2));
  EXPECT_THAT(bytes.deviation, ElementsAre(1));
}

TEST(ImageSettings, RefuseWhatScullCannotFollow) {
  EXPECT_ERROR(ImagesOf(R"({"resample": 1})"), "'resample' is 1");
  EXPECT_ERROR(ImagesOf(R"({"do_flip_channel_order": true})"), "'do_flip_channel_order'");
  EXPECT_ERROR(ImagesOf(R"({"image_processor_type": "DetrImageProcessor"})"), "DetrImageProcessor");
  EXPECT_ERROR(ImagesOf(R"({"size": {"longest_edge": 9}})"), "'size'");
}

}  // namespace
}  // namespace scull
