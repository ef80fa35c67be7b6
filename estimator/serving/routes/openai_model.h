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
  if (!name.empty()) return call.Admit(name);
  std::vector<std::string> names;
  for (const auto& model : call.models()) names.push_back(model->name());
  if (names.size() == 1) return call.Admit(names[0]);
  return InvalidArgument("'model' is required, since the server has several: ", NameList(names));
}

}  // namespace scull::serving
