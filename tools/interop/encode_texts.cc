// Runs a tokeniser, for tokenizer_checks.py: encode_texts TOKENIZER_JSON REQUESTS_JSON
//
// A request has "texts", of one or two, and may have "max_length". This prints their tokens, what
// those decode to, and the processor's seconds that encoding them all takes.
#include <cstdio>
#include <ctime>
#include <fstream>

#include "nlohmann/json.hpp"
#include "scull/io/data/text/tokenizer.h"

namespace scull {
namespace {

using Json = nlohmann::json;

absl::StatusOr<std::vector<Token>> Answer(const Tokenizer& tokenizer, const Json& request) {
  EncodeOptions options;
  if (request.contains("max_length")) options.max_length = request["max_length"];
  const std::vector<std::string> texts = request["texts"];
  return texts.size() == 1 ? tokenizer.Encode(texts[0], options)
                           : tokenizer.EncodePair(texts[0], texts[1], options);
}

absl::Status EncodeTexts(const std::vector<std::string>& words) {
  if (words.size() != 2) return InvalidArgument("usage: encode_texts TOKENIZER_JSON REQUESTS_JSON");
  SCULL_ASSIGN_OR_RETURN(const Tokenizer tokenizer, Tokenizer::Load(words[0]));
  const Json requests = Json::parse(std::ifstream(words[1]));
  std::vector<std::vector<Token>> encoded;
  const std::clock_t start = std::clock();
  for (const Json& request : requests) {
    SCULL_ASSIGN_OR_RETURN(encoded.emplace_back(), Answer(tokenizer, request));
  }
  Json report = {{"seconds", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC}};
  for (const std::vector<Token>& tokens : encoded) {
    SCULL_ASSIGN_OR_RETURN(const std::string decoded, tokenizer.Decode(IdsOf(tokens)));
    Json answer = {{"decoded", decoded}, {"tokens", Json::array()}};
    for (const Token& token : tokens)
      answer["tokens"].push_back({token.id, token.type_id, token.word, token.begin, token.end});
    report["answers"].push_back(std::move(answer));
  }
  std::puts(report.dump().c_str());
  return {};
}

}  // namespace
}  // namespace scull

int main(int count, char** words) {
  const absl::Status status = scull::EncodeTexts({words + 1, words + count});
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
