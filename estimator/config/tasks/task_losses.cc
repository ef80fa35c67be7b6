#include "scull/estimator/config/tasks/task_losses.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace scull {
namespace {

bool IsRankingMetric(const std::string& type) {
  return type == "mrr" || type == "ndcg" || type == "precision_at_k" || type == "concordance";
}

bool HasType(const ConfigNode& section, bool (*is_wanted)(const std::string&)) {
  const auto is_so = [&](const ConfigNode& item) {
    return is_wanted(absl::AsciiStrToLower(item.TypeName()));
  };
  return section.is_list() ? std::ranges::any_of(section.children, is_so) : is_so(section);
}

}  // namespace

bool IsRankingLoss(const std::string& type) { return type == "pairwise" || type == "listwise"; }

bool IsEmbeddingLoss(const std::string& type) {
  return type == "in_batch" || type == "triplet" || type == "cosine";
}

bool NeedsNoTarget(const std::string& type) {
  return type == "in_batch" || type == "triplet" || type == "match_accuracy";
}

bool HasLoss(const ConfigNode& config, bool (*is_wanted)(const std::string&)) {
  return HasType(config["loss"], is_wanted);
}

bool RanksRows(const ConfigNode& config) {
  return HasLoss(config, IsRankingLoss) || HasType(config["metrics"], IsRankingMetric) ||
         HasType(config["export"]["best"]["metric"], IsRankingMetric);
}

}  // namespace scull
