// A Column is what was fitted to one column of raw data. It is plain data: all that depends on its
// type is done by that type's ColumnKind (column_kind.h).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

// Each type of column, with the function that gives its ColumnKind. A column whose type is not
// given gets the first in this list that suits it. Each type has a file in column_types/.
#define SCULL_COLUMN_TYPES(TYPE)    \
  TYPE(kMask, MaskKind)             \
  TYPE(kImage, ImageKind)           \
  TYPE(kYesNo, YesNoKind)           \
  TYPE(kTags, TagsKind)             \
  TYPE(kNumber, NumberKind)         \
  TYPE(kDate, DateKind)             \
  TYPE(kWords, WordsKind)           \
  TYPE(kCategory, CategoryKind)     \
  TYPE(kHash, HashKind)             \
  TYPE(kWordPieces, WordPiecesKind) \
  TYPE(kWordLabels, WordLabelsKind)

#define SCULL_ENUMERATOR(type, kind) type,
enum class ColumnType : uint8_t { SCULL_COLUMN_TYPES(SCULL_ENUMERATOR) };
#undef SCULL_ENUMERATOR

// The name that configs and stored preprocessing use, such as "number".
std::string ToString(ColumnType type);
absl::StatusOr<ColumnType> ParseColumnType(const std::string& name);

// The most classes or tags that a label may have.
inline constexpr size_t kMaxClasses = 100'000;

// This field is float32, with a place for each NumberValue of the features, in their order.
inline constexpr char kNumbersField[] = "numbers";
// In a table with very many categories, this int64 field has a place for each, in their order.
inline constexpr char kCategoriesField[] = "categories";
inline constexpr char kTokenIdsField[] = "input_ids";
inline constexpr char kAttentionMaskField[] = "attention_mask";
inline constexpr char kTokenTypesField[] = "token_type_ids";
// For a text that is kAsWords, each token's word, counted from 0, if it is that word's first token.
// All others have -1.
inline constexpr char kWordsField[] = "word_ids";
// An int64 that rows share if they are of one group; see Preprocessing::group.
inline constexpr char kGroupField[] = "group_id";
// The height and the width that each image had before it was scaled.
inline constexpr char kImageSizeField[] = "image_size";
// The label of a token or a pixel that does not count.
inline constexpr int64_t kNoLabel = -100;
// Preprocessed (estimator/preprocessed.h) derives this field for the model.
// Every feature but images, as one float32 vector: the numbers, a flag for each that was missing in
// training, small categories one-hot, and learned embeddings of the rest.
inline constexpr char kFeaturesField[] = "features";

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
  // The part of the image that `stretch` chooses is cut down to its middle, which has this share of
  // its height and of its width.
  double crop_share = 1;
  std::string filter = "bilinear";  // Or "bicubic".
  // Whether the column also fills kImageSizeField. An Encoder sets this if the label is a mask.
  bool reports_size = false;
};

// How a column of word pieces lays out its texts. Stored preprocessing has these names.
inline constexpr char kOneSequence[] = "";      // One text, or with a partner a pair.
inline constexpr char kTextsApart[] = "apart";  // Each partner has fields of its own.
inline constexpr char kAsWords[] = "words";     // The text is a list of words, which have labels.

// A tokenizer.json, which a column of word pieces may have in place of a vocabulary.
struct TokenizerFile {
  std::string json;
  int64_t size = 0;  // As Tokenizer::size gives it.
  int64_t padding_id = 0;
};

// What the user says about a column before it is fitted. What is left out is inferred.
struct ColumnOptions {
  std::optional<ColumnType> type = {};
  // The most categories, tags or words to keep, or the number of hash buckets.
  std::optional<int64_t> size = {};
  std::optional<int64_t> max_length = {};
  // For word pieces.
  std::vector<std::string> vocabulary = {};
  std::optional<bool> lowercase = {};
  bool pads_to_batch = false;
  std::optional<std::string> special_tokens = {};
  TokenizerFile tokenizer = {};
  // Without max_length, texts are cut only beyond this many pieces.
  int64_t most_pieces = 512;
  // Whether categories that differ only in spelling, such as Yes and YES, stay apart.
  bool exact = false;
  // For dates such as 01/02/24: "day_first", "month_first" or "year_first".
  std::string date_order = {};
  // What stands between a cell's tags.
  std::string separator = {};
  // Where the images are, from the table's own folder.
  std::string folder = {};
  // As in Column.
  std::vector<std::string> partners = {};
  std::string text_layout = kOneSequence;
  bool groups_by_length = false;
};

// One step that the model applies to a number. numbers/transforms.h gives the formulas.
struct Transform {
  std::string name;  // "log", "standardise" or "soft_clip".
  double offset = 0;
  double scale = 1;
};

// One number that a column gives the model. A number column has one, and a date has several.
struct NumberValue {
  // For a date: "days", "weekday", "day_of_month", "day_of_year" or "hour". Otherwise empty.
  std::string part;
  // The Encoder subtracts this in double. It is 0 unless float32 would lose the differences.
  double origin = 0;
  // The model then applies these in turn.
  std::vector<Transform> transforms;
  // Rising training values that span the column, in its own units. KnotsOf (preprocessing.h) gives
  // them in the model's.
  std::vector<double> knots;
};

// A fitted column. Only the members that its type needs are set.
struct Column {
  std::string name;  // In the data.
  ColumnType type = ColumnType::kNumber;
  std::string field;  // The field of a batch that it fills.
  // If `field` is kCategoriesField, the name by which a model can still ask for this column alone.
  std::string own_field;

  // Other columns of the data that are read with this one, such as the second text of a pair.
  std::vector<std::string> partners;

  // The cells that count as empty besides the usual ones, in lower case.
  std::vector<std::string> missing;
  // The share of training rows whose cell was neither empty nor unknown; 0 if it was not recorded.
  double known_share = 0;

  // The statistics of a number, or of a date's days.
  double mean = 0;
  double deviation = 1;
  bool was_missing = false;  // In some training row.
  // If false, a feature has no transforms, and `mean` fills its empty cells. All features have the
  // same setting.
  bool standardised = true;
  std::vector<NumberValue> values;
  std::string unit;        // What may follow a number, such as "kg".
  std::string date_order;  // As in ColumnOptions; empty if no training cell needed it.

  std::vector<std::string> vocabulary;
  // For the labels of words or pixels, what the data calls each class of the vocabulary, such as 3
  // or #ff0000. A mask may have one more, last, for the pixels that do not count.
  std::vector<std::string> codes;
  // Whether a label's classes are numbers, in which case a cell such as NA means that the row has
  // no label.
  bool holds_numbers = false;
  // Whether equivalent spellings are one category. spellings.h says which those are.
  bool merges_spellings = false;
  std::string separator;        // Between tags; empty if they are lists in brackets.
  bool empty_means_no = false;  // For a yes-or-no label.
  int64_t buckets = 0;
  int64_t max_length = 0;
  // These four are for word pieces. With `pads_to_batch`, rows are only about as long as the
  // longest of their batch.
  bool lowercase = true;
  bool pads_to_batch = false;
  std::string special_tokens = "bert";  // Or "mpnet".
  TokenizerFile tokenizer;
  std::string text_layout = kOneSequence;
  // Whether a shuffled batch gets texts of about one length, which then need little padding.
  bool groups_by_length = false;

  ImageOptions image;
  std::string folder;     // Where training found its images, from the table's own folder.
  int64_t white = 65535;  // The value in a 16-bit image that becomes 255.
};

// Whether the label has a class for each word of a text, or for each pixel of an image.
inline bool LabelsPositions(const Column& label) {
  return label.type == ColumnType::kWordLabels || label.type == ColumnType::kMask;
}

// The field `name`, such as kTokenIdsField, of one of the texts that are kTextsApart. They count
// from 0, and the first has the usual fields.
std::string FieldOfText(const std::string& name, size_t text);

// How the column was understood, as a phrase such as "a number in kg, on a logarithmic scale".
std::string Describe(const Column& column);

}  // namespace scull
