// A Hugging Face model is a pretrained body and a head for some task. A TaskHead chooses the head,
// and FolderTraits say which one the folder brings, and what data it expects.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/columns/column.h"

namespace scull {

// Each task but the first has one output: "sentence_embedding" for embeddings, and else "logits".
enum class Task : uint8_t {
  kFeatures,             // No head: "last_hidden_state" and perhaps "pooler_output".
  kClassification,       // [batch, outputs], for classes, tags, numbers or a score to rank by.
  kTokenClassification,  // [batch, length, outputs].
  kEmbedding,            // [batch, width].
  kSegmentation,         // [batch, outputs, height, width].
  kGeneration,           // [batch, length, vocabulary], which score the next token.
};

// The name in a config, such as "token_classification".
std::string ToString(Task task);
absl::StatusOr<Task> ParseTask(const std::string& name);

inline constexpr char kLogitsOutput[] = "logits";
inline constexpr char kEmbeddingOutput[] = "sentence_embedding";

struct TaskHead {
  Task task = Task::kFeatures;
  // The size of a new last layer. With 0 the folder's own is kept, which must be for this task.
  int64_t new_outputs = 0;
  // The rate before the last layer; by default that of config.json.
  std::optional<double> dropout = {};
  // For embeddings: "mean", "cls", "max", "mean_sqrt_len" or "lasttoken". By default it is the
  // folder's, or else the mean, scaled to length 1.
  std::string pooling = {};
};

struct FolderTraits {
  Task task = Task::kFeatures;  // That of the folder's own head.
  // What each output of that head stands for.
  std::vector<std::string> class_names;
  bool is_multi_label = false;
  bool is_regression = false;
  // The name of the linear layer that ends the model's present head; "" if there is none.
  std::string last_layer;
  int64_t width = 0;  // Of last_hidden_state.
  bool takes_images = false;
  bool generates = false;  // The model's present task is generation.
  // The column that a prediction reads, or the two of a pair.
  std::vector<std::string> text_columns;
  // The length at which the folder says to cut a text. The model may have positions for more.
  int64_t usual_tokens = 0;

  // Each is an error if the folder does not have it, or if Scull cannot follow it. Only raw data
  // needs them.
  absl::StatusOr<TokenizerFile> tokenizer = absl::NotFoundError("it has no tokeniser");
  absl::StatusOr<ImageOptions> image = absl::NotFoundError("it has no settings for images");
};

// The keys of ModelInfo::metadata that start with this hold the folder's settings, for
// ExportHuggingFace.
inline constexpr char kFolderKeys[] = "huggingface.";

}  // namespace scull
