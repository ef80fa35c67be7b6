// Writes the tensors that a config's evaluation rows become: encode_rows CONFIG OUT [key=value ...]
#include <cstdio>

#include "scull/estimator/config/job.h"
#include "scull/io/safetensors.h"

namespace scull {
namespace {

absl::Status Encode(const std::vector<std::string>& words) {
  if (words.size() < 2) return InvalidArgument("usage: encode_rows CONFIG OUT [key=value ...]");
  SCULL_ASSIGN_OR_RETURN(const Job job,
                         LoadJob(words[0], {.overrides = {words.begin() + 2, words.end()}}));
  if (job.eval == nullptr) return InvalidArgument("the config has no evaluation rows");
  SCULL_ASSIGN_OR_RETURN(const auto batches,
                         job.eval->Open({.batch_size = job.eval->row_count().value_or(1)}));
  SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
  return WriteSafetensors(words[1], batch.value_or(Batch()).tensors);
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  const absl::Status status = scull::Encode({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
