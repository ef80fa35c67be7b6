// Each of these targets replaces one file of a tiny Hugging Face folder.
#include "scull/io/data/images/mask.h"
#include "scull/io/data/text/word_lists.h"
#include "scull/io/formats/huggingface/export/export_record.h"
#include "scull/io/formats/huggingface/model/folder_model.h"
#include "scull/tests/fuzz/memory_files.h"
#include "scull/tests/fuzz/targets.h"

namespace scull {
namespace {

using Texts = std::map<std::string, std::string>;

Texts FilesOf(const std::string& fixture) {
  const std::string folder = SCULL_SOURCE_DIR "/tests/io/formats/huggingface/fixtures/" + fixture;
  Texts texts;
  for (const std::string& name :
       FileSystem::Default().List(folder).value_or(std::vector<std::string>()))
    texts[name] = ReadFile(JoinPath(folder, name), 1 << 20).value();
  return texts;
}

absl::Status RunFolder(const Texts& texts) {
  MemoryFiles files = {};
  for (const auto& [name, text] : texts)
    SCULL_RETURN_IF_ERROR(WriteFileAtomically("/model/" + name, text, files));
  SCULL_ASSIGN_OR_RETURN(Folder read, Folder::Read("/model", {}, files));
  SCULL_ASSIGN_OR_RETURN(const auto model, FolderModel::Of(std::move(read), /*weight_bits=*/0));
  model->StoredInfo();
  const FolderTraits& folder = *model->folder();
  return folder.takes_images ? folder.image.status() : folder.tokenizer.status();
}

FuzzTarget Replacing(const std::string& name, const Texts& texts) {
  const auto run = [name, texts](const std::string& bytes) {
    Texts changed = texts;
    changed[name] = bytes;
    return RunFolder(changed);
  };
  return {run, {texts.at(name)}};
}

FuzzTarget ReplacingConfigOfVit() {
  Texts texts = FilesOf("dinov2");
  texts["preprocessor_config.json"] = R"({"size": 9, "crop_size": 9})";
  return Replacing("config.json", texts);
}

absl::Status RunWords(const std::string& cell) {
  LabelsOfWords(cell);
  if (WordsToLabel(cell).size() >= LabelledWords(cell).size()) return {};
  return absl::InternalError("splitting at punctuation lost a word");
}

}  // namespace

std::map<std::string, FuzzTarget> FolderFuzzTargets() {
  Texts text = FilesOf("bert_body");
  text["tokenizer_config.json"] =
      R"({"do_lower_case": true, "model_max_length": 9, "added_tokens_decoder": {"4": {"content": "[MASK]"}}})";
  text["modules.json"] =
      R"([{"type": "sentence_transformers.Transformer"}, {"type": "sentence_transformers.Pooling"}])";
  text["1_Pooling/config.json"] = R"({"pooling_mode_cls_token": true})";
  const std::string colors = EncodeMask({1, 2, {kColorFlag | 0xFF00, 7}}).value();
  return {
      {"folder_bert", Replacing("config.json", text)},
      {"folder_vit", ReplacingConfigOfVit()},
      {"folder_resnet", Replacing("config.json", FilesOf("resnet"))},
      {"folder_images", Replacing("preprocessor_config.json", FilesOf("resnet"))},
      {"folder_shards", Replacing("model.safetensors.index.json", FilesOf("bert"))},
      {"folder_tokenizer", Replacing("tokenizer_config.json", text)},
      {"folder_modules", Replacing("modules.json", text)},
      {"folder_pooling", Replacing("1_Pooling/config.json", text)},
      {"spare_weight",
       {[](const std::string& bytes) { return WeightFromText(bytes).status(); }, {"1,1:AAAAAA=="}}},
      {"mask",
       {[](const std::string& bytes) { return DecodeMask(bytes).status(); },
        {colors, EncodeMask({2, 1, {300, 0}}).value()}}},
      {"words", {RunWords, {R"(["a b", "\u00e9"])", "[0 1 2]", "(Oslo), \xE6\x9D\xB1 it's."}}}};
}

}  // namespace scull
