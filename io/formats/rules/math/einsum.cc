// This rule imports Einsum, as a chain of batched matrix products.
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// A value with a label for each axis. The axes under an ellipsis are labelled with the character
// codes 1, 2 and so on, from its right end.
struct EinsumTerm {
  Var value;
  std::string labels;
};

bool Has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

// Those of `labels` that are among `others`, or that are not.
std::string Among(std::string labels, const std::string& others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return Has(others, label) != wanted; });
  return labels;
}

// `text` with its ellipsis, if it has one, written out as `count` labels.
absl::StatusOr<std::string> WithoutEllipsis(std::string text, int64_t count) {
  const size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  if (!std::ranges::all_of(text, absl::ascii_isalpha))
    return InvalidArgument("the term '", text, "' has more than letters and one ellipsis");
  for (char label = 1; dots != std::string::npos && label <= count; ++label)
    text.insert(dots, 1, label);
  return text;
}

// Takes the diagonal wherever a label is repeated.
EinsumTerm WithoutRepeats(EinsumTerm term) {
  for (int i = term.value.rank() - 1; i > 0; --i) {
    const auto first = static_cast<int>(term.labels.find(term.labels[i]));
    if (first == i) continue;
    const Var square = InShape(term.value, Resized(term.value, i, term.value.dim(first)),
                               "an input with a repeated label");
    term.value = Squeeze(GatherAlong(square, PositionsAlong(square, first), i), i);
    term.labels.erase(i, 1);
  }
  return term;
}

// The term with just `labels`, in that order, summed over the others.
Var Arranged(const EinsumTerm& term, const std::string& labels) {
  Ints summed, order;
  for (int64_t i = 0; i < std::ssize(term.labels); ++i) {
    if (!Has(labels, term.labels[i])) summed.push_back(i);
  }
  const std::string kept = Among(term.labels, labels);
  for (const char label : labels) order.push_back(static_cast<int64_t>(kept.find(label)));
  const Var sum = summed.empty() ? term.value : ReduceSum(term.value, summed);
  return kept == labels ? sum : Transpose(sum, order);
}

class Contraction {
 public:
  // Gives each label one size. An axis of size 1 that has to broadcast is removed.
  explicit Contraction(std::vector<EinsumTerm> terms) : terms_(std::move(terms)) {
    for (const EinsumTerm& term : terms_) {
      for (int i = 0; i < term.value.rank(); ++i) {
        Dim& size = sizes_.try_emplace(term.labels[i], 1).first->second;
        if (size == 1) size = term.value.dim(i);
      }
    }
    for (EinsumTerm& term : terms_) {
      for (int i = term.value.rank() - 1; i >= 0; --i) {
        if (term.value.dim(i) != 1 || sizes_[term.labels[i]] == 1) continue;
        term.value = Squeeze(term.value, i);
        term.labels.erase(i, 1);
      }
      term.value = InShape(term.value, ShapeOf(term.labels), "an input");
    }
  }

  Var To(const std::string& output) const {
    EinsumTerm product = terms_[0];
    for (size_t i = 1; i < terms_.size(); ++i) {
      std::string needed = output;
      for (size_t later = i + 1; later < terms_.size(); ++later) needed += terms_[later].labels;
      product = Multiplied(product, terms_[i], needed);
    }
    return Arranged(product, output);
  }

 private:
  Shape ShapeOf(const std::string& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  // One matrix product. A label of both terms is summed over unless it is `needed` later, in which
  // case it is a batch axis.
  EinsumTerm Multiplied(const EinsumTerm& a, const EinsumTerm& b, const std::string& needed) const {
    const std::string shared = Among(a.labels, b.labels);
    const std::string batch = Among(shared, needed), inner = Among(shared, needed, false);
    const auto own = [&](const EinsumTerm& t) {
      return Among(Among(t.labels, shared, false), needed);
    };
    const auto matrices = [&](const EinsumTerm& t, const std::string& rows,
                              const std::string& columns) {
      Shape shape = ShapeOf(batch);
      shape.insert(shape.end(), {Product(ShapeOf(rows)), Product(ShapeOf(columns))});
      return Reshape(Arranged(t, batch + rows + columns), shape);
    };
    const Var left = matrices(a, own(a), inner), right = matrices(b, inner, own(b));
    const std::string labels = batch + own(a) + own(b);
    return {Reshape(Matmul(left, right), ShapeOf(labels)), labels};
  }

  std::vector<EinsumTerm> terms_;
  std::map<char, Dim> sizes_;
};

// Without an arrow the output is the ellipsis and then the letters that appear once, in order.
std::string ImplicitOutput(const std::string& inputs) {
  std::string output = "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(inputs, letter) == 1) output += letter;
  }
  return output;
}

RuleResult Einsum(const NodeUse& use) {
  std::string equation = use.String("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const Strings texts = absl::StrSplit(equation.substr(0, arrow), ',');
  if (texts.size() != use.inputs().size())
    return InvalidArgument("'", equation, "' is not for ", use.inputs().size(), " inputs");
  std::vector<EinsumTerm> terms;
  std::string all;
  int64_t widest_ellipsis = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    const int64_t unnamed = use.x(i).rank() - std::ranges::count_if(texts[i], absl::ascii_isalpha);
    SCULL_ASSIGN_OR_RETURN(const std::string labels, WithoutEllipsis(texts[i], unnamed));
    if (!use.x(i) || std::ssize(labels) != use.x(i).rank())
      return InvalidArgument("the term '", texts[i], "' does not fit ", use.x(i).shape());
    widest_ellipsis = std::max(widest_ellipsis, unnamed);
    terms.push_back(WithoutRepeats({use.x(i), labels}));
    all += labels;
  }
  SCULL_RETURN_IF_ERROR(use.builder().status());
  const std::string result =
      arrow == std::string::npos ? ImplicitOutput(equation) : equation.substr(arrow + 2);
  SCULL_ASSIGN_OR_RETURN(const std::string output, WithoutEllipsis(result, widest_ellipsis));
  for (const char label : output) {
    if (!Has(all, label) || std::ranges::count(output, label) > 1)
      return InvalidArgument("the output's label '", label, "' is repeated or is in no input");
  }
  return Vars{Contraction(std::move(terms)).To(output)};
}

}  // namespace

Rules EinsumRules() { return {{"Einsum", 1, kAnyInputs, "equation", Einsum}}; }

}  // namespace scull
