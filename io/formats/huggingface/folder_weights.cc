#include "scull/io/formats/huggingface/folder_weights.h"

#include <set>

#include "absl/strings/str_replace.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/formats/huggingface/folder_files.h"
#include "scull/io/formats/huggingface/json_file.h"
#include "scull/io/safetensors.h"
#include "scull/io/tensor_file.h"

namespace scull {
namespace {

constexpr char kIndexFile[] = "model.safetensors.index.json";
constexpr uint64_t kMostIndexBytes = 32 << 20;

absl::Status NoWeights(const std::string& folder, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  for (const std::string& name : names) {
    if (!name.ends_with(".bin") && !name.ends_with(".pt") && !name.ends_with(".pth")) continue;
    if (name == "training_args.bin" || name == "optimizer.pt") continue;
    return absl::UnimplementedError(
        Text(folder, " has only pickled weights, ", name, ", which can run code when they are ",
             "read; get the model's model.safetensors, or save it again with transformers"));
  }
  return absl::NotFoundError(Text(folder, " has no ", kFolderWeightsFile, " and no ", kIndexFile));
}

// A clone that was made without Git LFS has a short note in place of each large file.
absl::Status CheckIsNoPointer(const std::string& path, FileSystem& files) {
  constexpr uint64_t kLongestPointer = 1024;
  if (!ReadFile(path, kLongestPointer, files).value_or("").starts_with("version https://git-lfs"))
    return {};
  return Damaged(path, " is a Git LFS pointer, and not the weights; run 'git lfs pull' there");
}

class WeightReader {
 public:
  explicit WeightReader(FileSystem& files) : files_(files) {}

  absl::Status Add(const std::string& path) {
    SCULL_RETURN_IF_ERROR(CheckIsNoPointer(path, files_));
    SCULL_ASSIGN_OR_RETURN(const Safetensors file, ReadSafetensors(path, Checksums::kIfPresent,
                                                                   files_, Holding::kImported));
    for (const auto& [name, stored] : file.tensors) {
      if (IsFloat(stored.dtype()))
        bfloat16_majority_ += stored.dtype() == DType::kBFloat16 ? stored.size() : -stored.size();
      const std::string today = absl::StrReplaceAll(
          name, {{"LayerNorm.gamma", "LayerNorm.weight"}, {"LayerNorm.beta", "LayerNorm.bias"}});
      if (!tensors_.emplace(today, stored).second)
        return Damaged(path, ": the weight '", today, "' is stored twice");
      names_.insert(name);
    }
    return {};
  }

  bool HasRead(const std::string& name) const { return names_.contains(name); }
  FolderWeights Finish() && { return {std::move(tensors_), bfloat16_majority_ > 0}; }

 private:
  FileSystem& files_;
  TensorMap tensors_;
  std::set<std::string> names_;    // As they are stored.
  int64_t bfloat16_majority_ = 0;  // How many more of the floats are bfloat16 than are not.
};

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> ParseShardIndex(const std::string& json,
                                                                   const std::string& name) {
  SCULL_ASSIGN_OR_RETURN(const nlohmann::json index, ParseJsonFile(json, name));
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    return Damaged(name, " has no 'weight_map'");
  std::map<std::string, std::string> shards;
  for (const auto& [weight, shard] : index["weight_map"].items()) {
    const std::string file = shard.is_string() ? shard.get<std::string>() : "";
    if (!file.ends_with(".safetensors") || file.find_first_of(std::string("/\0", 2)) != file.npos)
      return Damaged(name, ": the shard of '", weight, "' is not a .safetensors file beside it");
    shards[weight] = file;
  }
  return shards;
}

absl::StatusOr<Tensor> AsFloat32(const Tensor& stored, WeightStore& store) {
  if (stored.dtype() == DType::kFloat64) return stored.Cast(DType::kFloat32);
  SCULL_ASSIGN_OR_RETURN(const Tensor widened, WidenHalves(stored));
  const WeightSource* source = SourceOf(stored);
  stored.Evict();
  if (widened.dtype() == stored.dtype()) return stored;
  return store.Hold(widened, source == nullptr ? std::nullopt : std::optional(*source));
}

absl::StatusOr<FolderWeights> ReadFolderWeights(const std::string& folder, FileSystem& files) {
  WeightReader reader(files);
  if (const std::string whole = JoinPath(folder, kFolderWeightsFile); files.Stat(whole).ok()) {
    SCULL_RETURN_IF_ERROR(reader.Add(whole));
    return std::move(reader).Finish();
  }
  const std::string index_path = JoinPath(folder, kIndexFile);
  if (!files.Stat(index_path).ok()) return NoWeights(folder, files);
  SCULL_ASSIGN_OR_RETURN(const std::string index, ReadFile(index_path, kMostIndexBytes, files));
  SCULL_ASSIGN_OR_RETURN(const auto shard_of_weight, ParseShardIndex(index, index_path));
  std::set<std::string> shards;
  for (const auto& [weight, shard] : shard_of_weight) {
    if (shards.insert(shard).second && !files.Stat(JoinPath(folder, shard)).ok())
      return absl::NotFoundError(
          Text(index_path, " lists the shard ", shard, ", which is missing"));
  }
  for (const std::string& shard : shards)
    SCULL_RETURN_IF_ERROR(reader.Add(JoinPath(folder, shard)));
  for (const auto& [weight, shard] : shard_of_weight) {
    if (!reader.HasRead(weight))
      return Damaged(index_path, " puts '", weight, "' in ", shard, ", which does not have it");
  }
  return std::move(reader).Finish();
}

}  // namespace scull
