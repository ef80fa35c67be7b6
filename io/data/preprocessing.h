// Preprocessing says how the columns of raw data become a model's inputs. Fit (fit.h) makes it from
// the training rows, it travels in the model's metadata as JSON, and an Encoder applies it to data.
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
  kDate,        // A place in kNumbersField too, as days since 1970.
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

// This field is float32, with a place for each feature that is a number or a date. It holds the
// values as they stand in the data, and the model standardises them.
inline constexpr char kNumbersField[] = "numbers";
inline constexpr char kTokenIdsField[] = "input_ids";
inline constexpr char kAttentionMaskField[] = "attention_mask";
inline constexpr char kTokenTypesField[] = "token_type_ids";
// The key of ModelInfo::metadata that holds ToJson(preprocessing).
inline constexpr char kPreprocessingKey[] = "scull.preprocessing";
// The key of ModelInfo::metadata for a model that has an output for each label. Each line of its
// value is an output (empty for the main one), a tab and the label's field.
inline constexpr char kOutputLabelsKey[] = "scull.output_labels";

struct ImageOptions {
  int64_t height = 224;
  int64_t width = 224;
  int64_t channels = 3;  // Or 1.
  // Whether the whole image is scaled to this size. Otherwise the largest part in its middle that
  // has the right proportions is taken.
  bool stretch = false;
  // The model computes (byte / 255 - mean) / deviation. One value, or one for each channel.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};
  // Augmentation, which applies in training only.
  bool random_crop = false;
  bool random_flip = false;
  // Whether the model, once it has normalised, puts blue first, and the channels on the last axis.
  bool bgr = false;
  bool channels_last = false;
};

// What the user says about a column before it is fitted. What is left out is inferred.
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

// A fitted column. Only the members that its type needs are set.
struct Column {
  std::string name;  // In the data.
  ColumnType type = ColumnType::kNumber;
  std::string field;  // The field of a batch that it fills.

  // The statistics of a number or a date.
  double mean = 0;
  double deviation = 1;
  bool was_missing = false;  // In some training row.
  // If false, a feature reaches the model in its own units, and `mean` only fills empty cells. All
  // features have the same setting.
  bool standardised = true;
  // Whether a label's classes are numbers, in which case a cell such as NA means that the row has
  // no label.
  bool holds_numbers = false;

  std::vector<std::string> vocabulary;
  int64_t buckets = 0;
  int64_t max_length = 0;
  // These three are for word pieces. With `pads_to_batch`, rows are only about as long as the
  // longest of their batch.
  bool lowercase = true;
  bool pads_to_batch = false;
  std::string special_tokens = "bert";  // Or "mpnet".
  ImageOptions image;
};

struct Preprocessing {
  std::vector<Column> features;
  // Each label fills a field of its own name. A number is a float32. A category is an int64: the
  // place of its class in the vocabulary, from 0.
  std::vector<Column> labels;
  // The columns that are carried to the predictions as they stand.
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

  // A dataset that streams the rows of `data`. If `fields` is given, only those are filled, and the
  // data needs only their columns. Rows with no label are left out of training and evaluation.
  // `notes`, if given, gets sentences that count those rows, and the texts that are cut.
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
