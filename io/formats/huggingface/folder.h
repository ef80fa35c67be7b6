// A Folder is all that has been read from a Hugging Face model's folder, whatever head it will get.
#pragma once

#include <string>
#include <vector>

#include "scull/io/formats/huggingface/architecture.h"
#include "scull/io/formats/huggingface/folder_files.h"
#include "scull/io/formats/task_head.h"

namespace scull {

// A decoder's last layer, unless that shares the embeddings of its tokens.
inline constexpr char kHeadWeight[] = "lm_head.weight";

struct Folder {
  static absl::StatusOr<Folder> Read(const std::string& path, const ImportOptions& options,
                                     FileSystem& files);

  // Whether a pattern of `freeze` matches. One may be written with the body's name or without.
  bool Freezes(const std::string& weight, bool is_of_body) const;

  FolderFiles files;
  Architecture architecture;
  FolderTraits traits;
  // The standard deviation of a new layer's first weights.
  double initial_deviation = 0.02;

  // The body's are named without Architecture::body_name. Floats are float32, but for the frozen
  // matrices that ImportOptions::keeps_stored_types describes.
  TensorMap body_weights, head_weights;
  bool is_stored_in_bfloat16 = false;
  std::vector<std::string> freeze;  // As in ImportOptions.
};

// The name of the class with which transformers loads a model for this task; "" if it has none.
std::string ClassFor(Task task, const Architecture& architecture);

}  // namespace scull
