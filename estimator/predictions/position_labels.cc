#include "scull/estimator/predictions/position_labels.h"

#include <algorithm>
#include <cmath>

#include "scull/io/data/images/mask.h"
#include "scull/io/data/text/word_lists.h"

namespace scull {
namespace {

// An export has its logits under that name, and an ONNX file under its own.
absl::StatusOr<Tensor> ScoresIn(const TensorMap& outputs, int rank) {
  if (const auto logits = outputs.find("logits");
      logits != outputs.end() && logits->second.rank() == rank)
    return logits->second.Cast(DType::kFloat32);
  for (const auto& [name, output] : outputs) {
    if (output.rank() == rank && IsFloat(output.dtype())) return output.Cast(DType::kFloat32);
  }
  return InvalidArgument("the model has no output with a score for each class and position");
}

// The two source pixels that a pixel of a scaled axis lies between, and the share of the second.
struct Between {
  int64_t first, second;
  float share;
};

Between PlaceOf(int64_t pixel, int64_t size, int64_t source_size) {
  const double step = static_cast<double>(source_size) / static_cast<double>(size);
  const double place = std::max(0.0, (static_cast<double>(pixel) + 0.5) * step - 0.5);
  const auto first = static_cast<int64_t>(place);
  return {first, std::min(first + 1, source_size - 1),
          static_cast<float>(place - std::floor(place))};
}

// The scores of one image are scaled to this size before their greatest is taken, so that edges
// stay smooth.
Ints LikeliestClasses(const Tensor& scores, int64_t image, int64_t height, int64_t width) {
  const int64_t classes = scores.dims()[1], rows = scores.dims()[2], columns = scores.dims()[3];
  const float* const planes = scores.data<float>().data() + image * classes * rows * columns;
  Ints likeliest(height * width);
  for (int64_t y = 0; y < height; ++y) {
    const Between down = PlaceOf(y, height, rows);
    for (int64_t x = 0; x < width; ++x) {
      const Between across = PlaceOf(x, width, columns);
      float best = -HUGE_VALF;
      for (int64_t label = 0; label < classes; ++label) {
        const auto along = [&](int64_t row) {
          const float* line = planes + (label * rows + row) * columns;
          return line[across.first] + (line[across.second] - line[across.first]) * across.share;
        };
        const float score =
            along(down.first) + (along(down.second) - along(down.first)) * down.share;
        if (score > best) likeliest[y * width + x] = label;
        best = std::max(best, score);
      }
    }
  }
  return likeliest;
}

}  // namespace

const Column* LabelOfType(ColumnType type, const Preprocessing* preprocessing) {
  if (preprocessing == nullptr) return nullptr;
  const auto found = std::ranges::find(preprocessing->labels, type, &Column::type);
  return found == preprocessing->labels.end() ? nullptr : &*found;
}

absl::StatusOr<std::vector<LabelledWord>> LabelWords(const Batch& batch, const TensorMap& outputs,
                                                     int64_t row) {
  if (!batch.kept.contains(kKeptTextKey))
    return InvalidArgument(
        "the model labels words, so a table needs text; for tensors use 'scull run'");
  SCULL_ASSIGN_OR_RETURN(const Tensor scores, ScoresIn(outputs, 3));
  const Tensor& word_of_token = batch.tensors.at(kWordsField);
  const int64_t length = word_of_token.dims()[1], classes = scores.dims()[2];
  if (scores.dims()[1] != length || classes == 0)
    return InvalidArgument("the model gives ", scores, " for ", length, " tokens");
  std::vector<LabelledWord> words;
  for (std::string& word : WordsToLabel(batch.kept.at(kKeptTextKey)[row]))
    words.push_back({std::move(word)});
  for (int64_t token = row * length; token < (row + 1) * length; ++token) {
    const int64_t word = word_of_token.data<int64_t>()[token];
    if (word < 0) continue;
    const std::span<const float> logits = scores.data<float>().subspan(token * classes, classes);
    const auto best = std::ranges::max_element(logits);
    float total = 0;
    for (const float logit : logits) total += std::exp(logit - *best);
    if (std::isnan(total)) continue;
    words[word].label = best - logits.begin();
    words[word].probability = 1 / total;
  }
  return words;
}

absl::StatusOr<std::string> PredictedMask(const Batch& batch, const TensorMap& outputs, int64_t row,
                                          const Column& label) {
  std::vector<MaskValue> values;
  for (size_t place = 0; place < label.vocabulary.size(); ++place) {
    SCULL_ASSIGN_OR_RETURN(values.emplace_back(), ParseMaskCode(label.codes[place]));
  }
  SCULL_ASSIGN_OR_RETURN(const Tensor scores, ScoresIn(outputs, 4));
  if (scores.dims()[1] != std::ssize(values) || scores.size() == 0)
    return InvalidArgument("the model gives ", scores, " for ", values.size(), " classes");
  const std::span<const int64_t> sizes = batch.tensors.at(kImageSizeField).data<int64_t>();
  Mask mask{sizes[2 * row], sizes[2 * row + 1]};
  for (const int64_t place : LikeliestClasses(scores, row, mask.height, mask.width))
    mask.values.push_back(values[place]);
  return EncodeMask(mask);
}

}  // namespace scull
