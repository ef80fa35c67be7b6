// A model function describes a model once, for training, evaluation and prediction. It gets the
// data's fields as Features, builds ops on them, and returns a ModelSpec that says which values are
// the predictions, the loss and the metrics.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "scull/estimator/metrics.h"
#include "scull/estimator/metrics/chunk_metrics.h"      // IWYU pragma: export
#include "scull/estimator/metrics/retrieval_metrics.h"  // IWYU pragma: export
#include "scull/io/dataset.h"
#include "scull/operators/operators.h"  // IWYU pragma: export

namespace scull {

enum class Mode : uint8_t { kTrain, kEval, kPredict };

// The data's fields as a model's inputs. A field becomes an input when it is first asked for.
class Features {
 public:
  // A field's name, and the line that asked for it.
  struct Name {
    template <std::convertible_to<std::string> T>
    // NOLINTNEXTLINE(google-explicit-constructor): converting at the call is its purpose.
    Name(const T& name, std::source_location where = std::source_location::current())
        : text(name), caller(where) {}
    std::string text;
    std::source_location caller;
  };

  Features(Builder builder, std::vector<Field> fields);

  // The field as a value of shape [batch, the field's row...]; a 16-bit float comes as float32. An
  // unknown name is an error in the builder.
  Var operator[](const Name& name) const;
  bool contains(const std::string& name) const;
  const std::vector<Field>& fields() const { return fields_; }
  Builder builder() const { return builder_; }

  // A copy in which that field, new or not, is what `make` gives when it is first asked for.
  Features With(const Field& field, std::function<Var()> make) const;
  // The same for many fields, with one copy.
  struct Derived {
    Field field;
    std::function<Var()> make;
  };
  Features With(std::vector<Derived> derived) const;

 private:
  Builder builder_;
  std::vector<Field> fields_;
  // Copies share these, so that each is built once.
  struct Source {
    std::function<Var()> make;  // Empty for an input.
    Var value;
  };
  std::map<std::string, std::shared_ptr<Source>> sources_;
};

// Whether this error is that of a model which asked for a field that the data lacks.
bool IsMissingField(const absl::Status& error);

// The fields of an example batch, whose tensors have their rows along the first axis.
absl::StatusOr<std::vector<Field>> FieldsOf(const TensorMap& batch);

struct ModelSpec {
  // Read in kPredict; they become the signature kDefaultSignature.
  std::map<std::string, Var> predictions = {};
  // A float scalar. Needed in kTrain, optional in kEval.
  Var loss = {};
  // Read in kEval.
  std::map<std::string, Metric> metrics = {};
  // Read in kPredict: more named sets of outputs.
  std::map<std::string, std::map<std::string, Var>> signatures = {};
  // Read in kTrain: summaries, which are computed and logged every RunConfig::log_steps.
  std::map<std::string, Var> scalars = {};
  std::map<std::string, Var> histograms = {};
};

// Called once for each mode, with a new builder; state of one name is the same state in all. In
// kTrain it must update state, as Minimize does.
using ModelFunction = std::function<ModelSpec(const Features& in, Mode mode)>;

}  // namespace scull
