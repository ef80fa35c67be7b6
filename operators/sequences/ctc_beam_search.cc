#include "scull/operators/sequences/ctc_beam_search.h"

#include <cmath>
#include <map>

namespace scull {
namespace {

double LogAdd(double a, double b) {
  const double larger = std::max(a, b);
  return std::isinf(larger) ? larger : larger + std::log1p(std::exp(std::min(a, b) - larger));
}

// A spelling is the one before it with one more label. The first of the list is the empty one.
struct Prefix {
  int64_t parent = -1, label = -1;

  auto operator<=>(const Prefix&) const = default;
};

// The logarithms of a spelling's probability, by how its choices end.
struct Chances {
  double total() const { return LogAdd(in_blank, in_label); }

  double in_blank = -HUGE_VAL, in_label = -HUGE_VAL;
};

class Search {
 public:
  explicit Search(const CtcBeamOptions& options) : options_(options) {}

  void Advance(const std::vector<double>& log_probabilities) {
    std::map<Prefix, Chances> next;
    for (const auto& [id, chances] : beams_) {
      const int64_t last = prefixes_[id].label;
      Chances& same = next[prefixes_[id]];
      same.in_blank = chances.total() + log_probabilities[options_.blank];
      if (last >= 0)
        same.in_label = LogAdd(same.in_label, chances.in_label + log_probabilities[last]);
      for (int64_t label = 0; label < std::ssize(log_probabilities); ++label) {
        if (label == options_.blank) continue;
        // A label counts twice only with a blank between.
        const double before = label == last ? chances.in_blank : chances.total();
        double& longer = next[{id, label}].in_label;
        longer = LogAdd(longer, before + log_probabilities[label]);
      }
    }
    std::vector<std::pair<Prefix, Chances>> ranked(next.begin(), next.end());
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const auto& one) { return one.second.total(); });
    beams_.clear();
    for (const auto& [prefix, chances] : ranked) {
      if (std::ssize(beams_) == options_.beams || std::isinf(chances.total())) break;
      const auto [known, is_new] = ids_.try_emplace(prefix, std::ssize(prefixes_));
      if (is_new) prefixes_.push_back(prefix);
      beams_.emplace_back(known->second, chances);
    }
  }

  std::vector<CtcSpelling> Spellings() const {
    std::vector<CtcSpelling> spellings;
    for (const auto& [id, chances] : beams_) {
      CtcSpelling& spelling = spellings.emplace_back(CtcSpelling{{}, chances.total()});
      for (int64_t at = id; at > 0; at = prefixes_[at].parent)
        spelling.labels.push_back(prefixes_[at].label);
      std::ranges::reverse(spelling.labels);
    }
    return spellings;
  }

 private:
  const CtcBeamOptions options_;
  std::vector<Prefix> prefixes_ = {{}};
  std::map<Prefix, int64_t> ids_ = {{{}, 0}};
  std::vector<std::pair<int64_t, Chances>> beams_ = {{0, {.in_blank = 0}}};
};

}  // namespace

absl::StatusOr<std::vector<CtcSpelling>> CtcBeamSearch(const Tensor& logits,
                                                       const CtcBeamOptions& options) {
  constexpr int64_t kMostBeams = 100'000;
  const bool is_one_row = logits.rank() == 2 || (logits.rank() == 3 && logits.dims()[0] == 1);
  if (!is_one_row || !IsFloat(logits.dtype()))
    return InvalidArgument("the logits are ", logits, ", expected floats of [length, classes]");
  const int64_t classes = logits.dims().back();
  if (options.blank < 0 || options.blank >= classes)
    return InvalidArgument("blank is ", options.blank, ", expected 0 to ", classes - 1);
  if (options.beams < 1 || options.beams > kMostBeams)
    return InvalidArgument("beams is ", options.beams, ", expected 1 to ", kMostBeams);

  Search search(options);
  std::vector<double> scores(classes);
  for (int64_t position = 0; position < logits.size() / classes; ++position) {
    double total = -HUGE_VAL;
    for (int64_t i = 0; i < classes; ++i) {
      scores[i] = logits.At(position * classes + i);
      if (std::isnan(scores[i])) return InvalidArgument("position ", position, " has a NaN logit");
      total = LogAdd(total, scores[i]);
    }
    if (std::isinf(total))
      return InvalidArgument("the logits of position ", position, " are infinite");
    for (double& score : scores) score -= total;
    search.Advance(scores);
  }
  return search.Spellings();
}

}  // namespace scull
