// Makes the tokeniser that transformers would load from a folder.
#pragma once

#include "scull/io/data/columns/column.h"
#include "scull/io/formats/huggingface/architecture.h"
#include "scull/io/formats/huggingface/folder_files.h"

namespace scull {

// It is the folder's tokenizer.json, or one that is made from its vocab.txt, with the changes that
// tokenizer_config.json and sentence_bert_config.json ask for.
absl::StatusOr<TokenizerFile> ReadFolderTokenizer(const FolderFiles& files,
                                                  const Architecture& architecture);

// The most tokens in a text: the model's positions, unless those files give a lower limit.
absl::StatusOr<int64_t> ReadMostTokens(const FolderFiles& files, const Architecture& architecture,
                                       bool is_for_embeddings);

}  // namespace scull
