// How raw rows become a model's inputs. It is fitted on the training rows, and travels in the
// model.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/raw_data.h"
#include "scull/io/dataset.h"

namespace scull {

// Each comment gives the field that such a feature fills.
enum class ColumnType : uint8_t {
  kNumber,      // A place in kNumbersField; NaN if the cell is missing.
  kDate,        // Likewise, in days since 1970.
  kCategory,    // An int64: its place in the vocabulary, from 1; 0 if it has none.
  kHash,        // An int64 below `buckets`: its XXH3 modulo that.
  kWords,       // int64[max_length]: places in the vocabulary from 2; 1 if none, and 0 as padding.
  kWordPieces,  // BERT's input_ids, attention_mask and token_type_ids.
  kImage,       // uint8[channels, height, width], from the file that the cell names.
};

inline bool IsNumeric(ColumnType type) {
  return type == ColumnType::kNumber || type == ColumnType::kDate;
}

// The most classes that a label may have.
inline constexpr size_t kMaxClasses = 100'000;

// "number", "date", "category", "hash", "text", "wordpiece" or "image".
std::string ToString(ColumnType type);
absl::StatusOr<ColumnType> ParseColumnType(const std::string& name);

// float32[numbers and dates], as they stand in the data; the model standardises them.
inline constexpr char kNumbersField[] = "numbers";
inline constexpr char kTokenIdsField[] = "input_ids";
inline constexpr char kAttentionMaskField[] = "attention_mask";
inline constexpr char kTokenTypesField[] = "token_type_ids";
// The key of ModelInfo::metadata that holds ToJson(preprocessing).
inline constexpr char kPreprocessingKey[] = "scull.preprocessing";
// Likewise, of a model with an output for each label: lines of the output (empty for the main one),
// a tab and the label's field.
inline constexpr char kOutputLabelsKey[] = "scull.output_labels";

struct ImageOptions {
  int64_t height = 224;
  int64_t width = 224;
  int64_t channels = 3;  // Or 1.
  // Off: the largest part in the middle that has the right proportions.
  bool stretch = false;
  // The model computes (byte / 255 - mean) / deviation. One value, or one for each channel.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};
  // In training only.
  bool random_crop = false;
  bool random_flip = false;
  // Whether the model, once it has normalised, puts blue first, and the channels on the last axis.
  bool bgr = false;
  bool channels_last = false;
};

// What is left out is inferred.
struct ColumnOptions {
  std::optional<ColumnType> type;
  // The most categories or words to keep, or the number of hash buckets.
  std::optional<int64_t> size;
  std::optional<int64_t> max_length;
  // For word pieces.
  std::vector<std::string> vocabulary;
  std::optional<bool> lowercase;
  bool pads_to_batch = false;
  std::optional<std::string> special_tokens;
  // Without max_length, texts are cut only beyond this many pieces.
  int64_t most_pieces = 512;
};

struct Column {
  std::string name;
  ColumnType type = ColumnType::kNumber;
  std::string field;

  // Of a number or date.
  double mean = 0;
  double deviation = 1;
  bool was_missing = false;  // In some training row.
  // Off, a feature reaches the model in its own units, and `mean` only fills empty cells. It is
  // the same for all features.
  bool standardised = true;
  // Of a label's classes: they are numbers, so NA and the like mean that there is none.
  bool holds_numbers = false;

  std::vector<std::string> vocabulary;
  int64_t buckets = 0;
  int64_t max_length = 0;
  // Of word pieces. With `pads_to_batch`, rows are only about as long as their batch's longest.
  bool lowercase = true;
  bool pads_to_batch = false;
  std::string special_tokens = "bert";  // Or "mpnet".
  ImageOptions image;
};

struct Preprocessing {
  std::vector<Column> features;
  // Each is a field of its own name: a float32 for a number or, for a category, an int64 that is
  // its place among the classes in its vocabulary, from 0.
  std::vector<Column> labels;
  // Carried to the predictions as they stand.
  std::vector<std::string> kept;
};

std::string ToJson(const Preprocessing& preprocessing);
// Refuses what a newer release wrote.
absl::StatusOr<Preprocessing> ParsePreprocessing(const std::string& json);

enum class DataUse : uint8_t {
  kTraining,    // Has labels, and images are augmented.
  kEvaluation,  // Has labels.
  kPrediction,  // Has the kept columns that the data does, in Batch::kept.
};

// Turns raw data into datasets. Immutable, cheap to copy and thread-safe.
class Encoder {
 public:
  // Images are decoded on `threads` threads; 0 is one for each CPU.
  static absl::StatusOr<Encoder> Create(Preprocessing preprocessing, int threads = 0);

  // Streams the rows. With `fields`, only their columns are needed. Rows with no label are left
  // out of training and evaluation. `notes`, if given, counts those, and the texts that are cut.
  absl::StatusOr<std::shared_ptr<const Dataset>> Encode(
      const RawData& data, DataUse use, const std::optional<std::vector<std::string>>& fields = {},
      std::vector<std::string>* notes = nullptr) const;

  const Preprocessing& preprocessing() const;

  struct Impl;

 private:
  explicit Encoder(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace scull
