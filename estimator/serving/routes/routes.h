// Each function here answers one kind of request, and is defined in the file that it names.
//
// One that takes a Call parses it and queues its work, and the answer is sent later. If it gives an
// error, it has sent nothing and queued nothing.
#pragma once

#include <map>

#include "scull/estimator/serving/routes/call.h"

namespace scull::serving {

// tensors.cc has the Open Inference Protocol. The call has been admitted.
absl::Status InferTensors(Call& call);
absl::StatusOr<HttpResponse> DescribeTensors(const std::string& name, const Version& version);
// The same in the form of Triton's model configuration, which some of its clients ask for.
absl::StatusOr<HttpResponse> DescribeTensorsAsConfig(const std::string& name,
                                                     const Version& version);

// rows.cc has raw rows, texts and images. The call has been admitted.
absl::Status PredictRows(Call& call);

// completions.cc and embeddings.cc have OpenAI's routes. These admit the call, since its body names
// the model.
absl::Status CompleteChat(Call& call);
absl::Status CompleteText(Call& call);
absl::Status Embed(Call& call);

// metrics.cc has the page for Prometheus. `responses` counts all that were sent, by status.
HttpResponse ShowMetrics(const Models& models, const std::map<int, int64_t>& responses);

}  // namespace scull::serving
