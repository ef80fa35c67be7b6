// What all of OpenAI's routes do first.
#pragma once

#include "scull/estimator/serving/routes/call.h"
#include "scull/estimator/serving/routes/json_body.h"

namespace scull::serving {

// Admits the call to the model that the request names. A server with one model needs no name.
inline absl::Status AdmitToNamedModel(Members& request, Call& call) {
  const std::string name = request.String("model").value_or("");
  request.Any("user");
  SCULL_RETURN_IF_ERROR(request.status());
  return call.Admit(name.empty() && call.models().size() == 1 ? call.models()[0]->name() : name);
}

}  // namespace scull::serving
