// A Target is one value that a job predicts for each row, with the places where a batch holds its
// label and the export's outputs hold its prediction. Every form of label comes down to a list of
// them: a label of classes is one, and several numbers or several yes-or-no labels are one each.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"
#include "scull/io/dataset.h"

namespace scull {

// What one of the config's losses compares.
struct LossBinding {
  std::string type, output, target;
  int64_t ignore_index = -100;
};

// One value in each row of a named tensor.
struct Place {
  std::string name;
  int64_t index = 0;
};

struct Target {
  enum class Kind : uint8_t {
    kClasses,  // The output has a probability for each class.
    kYesOrNo,  // The output is the probability of class 1, of two.
    kNumber,
  };

  // A forecast's rows are the steps of each window's horizon, one window after another.
  int64_t steps() const { return forecast == nullptr ? 1 : forecast->horizon; }
  bool is_number() const { return kind == Kind::kNumber; }
  std::string ClassName(int64_t index) const;

  std::string name;
  Kind kind = Kind::kNumber;
  Place label, output;
  double origin = 0;  // What the Encoder has subtracted from a number label.
  int64_t class_count = 0;
  std::vector<std::string> class_names;  // May be empty.
  int64_t ignore_index = -100;
  const Forecast* forecast = nullptr;

  // What the training rows say, for the baseline. LearnBaselines fills these in.
  std::vector<double> class_shares;
  double mean = 0;
};

// The targets of those losses that predict classes or numbers row by row. One over a sequence or
// the pixels of an image has none. `outputs` are the export's for `batch`, and `labels` are the
// label columns of a table, or empty for tensors.
std::vector<Target> FindTargets(const std::vector<LossBinding>& losses,
                                const std::vector<Column>& labels, const TensorMap& batch,
                                const TensorMap& outputs);

// The one target of a forecast, which has all steps of the horizon. None unless `outputs` predict
// them. `preprocessing` must outlive it.
std::vector<Target> FindForecastTargets(const Preprocessing& preprocessing,
                                        const TensorMap& outputs);

// Takes the shares from `class_counts`, which are by field, where it has them. For the rest it
// reads `train` in that way, or a sample if it is very large.
absl::Status LearnBaselines(const Dataset& train, const BatchOptions& reading,
                            const std::map<std::string, Ints>& class_counts,
                            std::vector<Target>& targets);

// The log loss of a row whose label was given this probability, bounded as scikit-learn does.
double LogLoss(double probability);

// Reads one target in the rows of a batch. Its arguments must outlive it.
class TargetRows {
 public:
  TargetRows(const Target& target, const TensorMap& batch, const TensorMap& outputs);

  int64_t size() const { return labels_.dims()[0] * target_.steps(); }
  // The number or the class. No value if the row does not count.
  std::optional<double> Label(int64_t row) const;
  // The number or the likeliest class.
  double Prediction(int64_t row) const;
  double Probability(int64_t row, int64_t of_class) const;
  // For a forecast, the latest value of the window that is a whole number of seasons earlier. With
  // a season of 1, that is its last value.
  double NaiveForecast(int64_t row, int64_t season) const;
  // The squared error or the log loss; 0 if the row does not count.
  double Loss(int64_t row) const;

 private:
  const Target& target_;
  const Tensor& labels_;
  const Tensor& outputs_;
  const Tensor* history_;  // Null unless it is a forecast.
  int64_t output_width_;
};

}  // namespace scull
