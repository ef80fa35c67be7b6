// Preprocessing says how the columns of raw data become a model's inputs. Fit (fit.h) makes it from
// the training rows, it travels in the model's metadata as JSON, and an Encoder applies it to data.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/columns/column.h"
#include "scull/io/data/forecast/forecast.h"
#include "scull/io/data/raw_data.h"
#include "scull/io/data/splits/split.h"
#include "scull/io/dataset.h"

namespace scull {

// The key of ModelInfo::metadata that holds ToJson(preprocessing).
inline constexpr char kPreprocessingKey[] = "scull.preprocessing";
// In place of that, an imported model may have the reason why it takes no raw data under this key.
inline constexpr char kNoRawDataKey[] = "scull.no_raw_data";
// The key of ModelInfo::metadata for a model that has an output for each label. Each line of its
// value is an output (empty for the main one), a tab and the label's field.
inline constexpr char kOutputLabelsKey[] = "scull.output_labels";

// In a prediction for a text that is kAsWords, Batch::kept has the text's cell under this key.
inline constexpr char kKeptTextKey[] = "scull.text";

struct LeftOutColumn {
  std::string name;
  std::string reason;  // Such as "it looks like an id".
};

struct Preprocessing {
  std::vector<Column> features;
  // Each label fills a field of its own name. A number is a float32. A category is an int64: the
  // place of its class in the vocabulary, from 0. A yes or no is a float32 1 or 0, and tags are one
  // of those for each in the vocabulary.
  std::vector<Column> labels;
  // The columns that are carried to the predictions as they stand.
  std::vector<std::string> kept;
  // The columns of the training data that are none of the above.
  std::vector<LeftOutColumn> left_out;
  // Whether rows such as a table's total are left out of training and evaluation.
  bool skips_summary_rows = false;
  // How the training data was split.
  RowSplit split;
  // If set, an example is a window of rows, with the fields that forecast.h describes.
  std::optional<Forecast> forecast;
  // If set, this column fills kGroupField except in prediction, and the rows of each of its values
  // follow one another in every epoch.
  std::string group;
};

// For each place of kNumbersField, 1 to 33 strictly rising values in the units that the model sees
// after the transforms, from the least training value to the greatest. Where none were stored, as
// in plain preprocessing, they are spread over three deviations on each side of the mean.
std::vector<std::vector<float>> KnotsOf(const Preprocessing& preprocessing);

// Writes the oldest version that can hold it, so what an earlier release stored is written back as
// the same text. Checkpoints hold a checksum of that text.
std::string ToJson(const Preprocessing& preprocessing);
// Refuses what a newer release wrote.
absl::StatusOr<Preprocessing> ParsePreprocessing(const std::string& json);

enum class DataUse : uint8_t {
  kTraining,    // Has labels, and images are augmented.
  kEvaluation,  // Has labels.
  kPrediction,  // Has the kept columns that the data does, in Batch::kept.
  kHeldOut,     // As kEvaluation, for rows of the training data, whose columns cannot have changed.
};

struct EncoderOptions {
  // Labelled rows that take at most this many bytes as tensors are encoded once, and kept. Images,
  // and texts that are padded to their batch, never are.
  int64_t most_kept_bytes = int64_t{256} << 20;
  // Whether a column that has plainly changed since training is only noted, and not refused.
  bool allow_changed_columns = false;
  // For a forecast, earlier rows, such as those of training. They fill the first windows of rows
  // that are held out or evaluated.
  std::optional<RawData> history = {};
};

// Turns raw data into datasets. Immutable, cheap to copy and thread-safe.
class Encoder {
 public:
  // Images are decoded on `threads` threads; 0 is one for each CPU.
  static absl::StatusOr<Encoder> Create(Preprocessing preprocessing, int threads = 0,
                                        const EncoderOptions& options = {});

  // A dataset of the rows of `data`. If `fields` is given, only those are filled, and the
  // data needs only their columns. Rows with no label are left out of training and evaluation.
  // `notes`, if given, gets phrases that count those rows, the texts that are cut, and the cells
  // that are empty or unknown more often than in training. A column that training knew, and in
  // which no cell of ten or more rows is known, is an error.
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
