// A Folder is all that has been read from a Hugging Face model's folder, whatever head it will get.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "scull/io/adapters.h"
#include "scull/io/formats/huggingface/architecture.h"
#include "scull/io/formats/huggingface/folder_files.h"
#include "scull/io/formats/huggingface/folder_weights.h"
#include "scull/io/formats/task_head.h"
#include "scull/io/tensors/blocks.h"

namespace scull {

// A decoder's last layer, unless that shares the embeddings of its tokens.
inline constexpr char kHeadWeight[] = "lm_head.weight";

struct Folder {
  static absl::StatusOr<Folder> Read(const std::string& path, const ImportOptions& options,
                                     FileSystem& files);
  // As Read, from texts that are at hand. `weights` is called once they have been understood.
  static absl::StatusOr<Folder> From(FolderFiles files, const ImportOptions& options,
                                     const std::function<absl::StatusOr<FolderWeights>()>& weights);

  // Whether a pattern of `freeze` matches. One may be written with the body's name or without.
  bool Freezes(const std::string& weight, bool is_of_body) const;

  FolderFiles files;
  Architecture architecture;
  FolderTraits traits;
  // Those of config.json, even if the folder has no classifier. An adapter may bring one.
  std::vector<std::string> labels;
  // The standard deviation of a new layer's first weights.
  double initial_deviation = 0.02;

  // The body's are named without Architecture::body_name. Floats are float32, but for the frozen
  // matrices that ImportOptions::keeps_stored_types describes.
  TensorMap body_weights, head_weights;
  std::map<std::string, Blocks> blocks;  // The body's matrices that are not in body_weights.
  bool is_stored_in_bfloat16 = false;
  std::vector<std::string> freeze;  // As in ImportOptions.

  // An adapter, and its A and B matrices, which are named as the weights are.
  std::optional<LoraRecord> lora;
  TensorMap body_adapter, head_adapter;
  // Whether those train. If so, the weights that were saved with them do too, frozen or not.
  bool trains_adapter = false;
  std::set<std::string> saved_with_adapter;
};

// The path itself, or for "hf:NAME" the folder that it is downloaded to.
absl::StatusOr<std::string> LocalPathOf(const std::string& path, const ImportOptions& options);

// The name of the class with which transformers loads a model for this task; "" if it has none.
std::string ClassFor(Task task, const Architecture& architecture);

}  // namespace scull
