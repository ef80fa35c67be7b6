#include "scull/estimator/loop/token_counts.h"

#include "scull/io/data/columns/column.h"
#include "scull/io/data/language/token_dataset.h"
#include "scull/io/formats/decoder.h"

namespace scull {

TokenCounts CountTokens(const TensorMap& batch) {
  const auto ids = batch.find(kTokenIdsField);
  if (ids == batch.end() || ids->second.rank() != 2) return {};
  const Ints& dims = ids->second.dims();
  const auto field = [&](const char* name, const Ints& wanted) -> const Tensor* {
    const auto found = batch.find(name);
    return found != batch.end() && found->second.dims() == wanted ? &found->second : nullptr;
  };
  const Tensor *mask = field(kAttentionMaskField, dims), *labels = field(kTokenLabelsField, dims),
               *positions = field(kPositionsInput, dims),
               *lengths = field(kTokenCountField, {dims[0]});
  const auto is_real = [&](int64_t at) {
    return (mask == nullptr || mask->At(at) != 0) &&
           (lengths == nullptr || at % dims[1] < static_cast<int64_t>(lengths->At(at / dims[1])));
  };
  TokenCounts counts;
  for (int64_t at = 0; at < ids->second.size(); ++at) {
    if (!is_real(at)) continue;
    ++counts.read;
    const bool is_first = at % dims[1] == 0 || (positions != nullptr && positions->At(at) == 0);
    if (!is_first && is_real(at - 1) && (labels == nullptr || labels->At(at) >= 0))
      ++counts.trained;
  }
  return counts;
}

}  // namespace scull
