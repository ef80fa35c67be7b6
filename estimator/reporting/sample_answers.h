// At each evaluation of a language model, report.html shows what it answers to a few prompts.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace scull {

struct SampleAnswer {
  std::string prompt, expected, answer;
  bool has_ended = false;  // The model stopped by itself.
};

// A section of the report, with a table for each step. It is empty if there is none.
std::string ToHtml(const std::map<int64_t, std::vector<SampleAnswer>>& answers_by_step);

}  // namespace scull
