// How the vectors of a text's tokens become one embedding, as sentence-transformers describes it.
#pragma once

#include <map>
#include <string>

#include "scull/framework/var.h"
#include "scull/io/formats/huggingface/folder_files.h"

namespace scull {

struct SentencePooling {
  // From modules.json and the pooling's config.json. A folder that has neither gets the defaults.
  static absl::StatusOr<SentencePooling> Read(const FolderFiles& files);

  absl::Status CheckMode() const;
  // `tokens` is [batch, length, width]. `attention_mask` may be absent.
  Var operator()(const Var& tokens, const Var& attention_mask) const;
  // The text of those two files, by name, for a model of this width.
  std::map<std::string, std::string> Files(int64_t width) const;

  std::string mode = "mean";  // As TaskHead::pooling.
  bool normalizes = true;
};

}  // namespace scull
