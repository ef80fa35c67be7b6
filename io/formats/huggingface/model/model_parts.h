// What a FolderModel is built from: a Hugging Face folder, and the head that is put on its body.
#pragma once

#include <memory>
#include <string>

#include "scull/io/formats/huggingface/folder.h"
#include "scull/io/formats/huggingface/model/sentence_pooling.h"
#include "scull/io/formats/task_head.h"

namespace scull {

inline constexpr char kPixelsInput[] = "pixel_values";
inline constexpr char kHiddenOutput[] = "last_hidden_state";
inline constexpr char kPoolerOutput[] = "pooler_output";
// What a classifier's last layer reads.
inline constexpr char kSummaryValue[] = "summary";

struct ModelParts {
  bool has_logits() const { return head.task != Task::kFeatures && head.task != Task::kEmbedding; }
  // What the names of the body's weights start with.
  std::string BodyPrefix() const {
    return has_logits() ? folder->architecture.body_name + "." : "";
  }
  // Whether this head leaves out the folder's own weight of that name, which is not the body's.
  bool Replaces(const std::string& name) const;
  // The folder's adapter for this head, under the names that its matrices have in the model.
  TensorMap Adapter() const;

  std::shared_ptr<const Folder> folder;
  TaskHead head;
  FolderTraits traits;  // The folder's traits, as this head changes them.
  SentencePooling pooling;
};

}  // namespace scull
