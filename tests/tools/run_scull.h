// Runs the real command.
#pragma once

#include "nlohmann/json.hpp"
#include "scull/tests/tools/process.h"

namespace scull {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

inline Outcome Scull(Words words) {
  words.insert(words.begin(), SCULL_COMMAND);
  return Process(words).Wait();
}

// With one more variable in its environment, as NAME=VALUE.
inline Outcome ScullWith(const std::string& variable, Words words) {
  words.insert(words.begin(), {"/usr/bin/env", variable, SCULL_COMMAND});
  return Process(words).Wait();
}

inline Json ScullJson(Words words) {
  words.emplace_back("--json");
  const Outcome outcome = Scull(words);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return Json::parse(outcome.out);
}

}  // namespace scull
