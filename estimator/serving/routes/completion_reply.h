// Sends the answers of a language model in OpenAI's form: as one object, or as a stream of
// server-sent events.
#pragma once

#include <memory>
#include <vector>

#include "scull/estimator/serving/routes/call.h"

namespace scull::serving {

struct CompletionForm {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
  // How many answers each prompt gets. Their requests follow one another.
  int64_t choices = 1;
  int64_t seed = 0;
};

// The writing that answers the call with these requests.
Writing WritingFor(Call& call, const CompletionForm& form, std::vector<GenerationRequest> requests);

}  // namespace scull::serving
