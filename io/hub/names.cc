#include "scull/io/hub/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/io/hub/hub.h"

namespace scull {
namespace {

constexpr std::string_view kPrefix = "hf:";

bool Has(std::string_view text, std::string_view piece) {
  return text.find(piece) != std::string_view::npos;
}

bool IsHex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// The hub's rule for an owner or a name. The cache joins the two with "--", so neither may have it.
bool IsWord(std::string_view word) {
  constexpr size_t kLongest = 96;
  const auto may_end = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  const auto may_occur = [&](char c) { return may_end(c) || c == '-' || c == '.'; };
  return !word.empty() && word.size() <= kLongest && may_end(word.front()) &&
         may_end(word.back()) && std::ranges::all_of(word, may_occur) && !Has(word, "--") &&
         !Has(word, "..");
}

bool IsRepository(std::string_view text) {
  if (text.ends_with(".git")) return false;
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return IsWord(text);
  return IsWord(text.substr(0, slash)) && IsWord(text.substr(slash + 1));
}

}  // namespace

bool IsHubName(std::string_view name) { return name.starts_with(kPrefix); }

namespace hub {

absl::StatusOr<ModelName> ParseModelName(std::string_view name) {
  const auto malformed = [](std::string_view rule) {
    return InvalidArgument("the name is malformed: write hf:OWNER/NAME or hf:OWNER/NAME@REVISION",
                           rule);
  };
  if (!IsHubName(name)) return malformed("");
  name.remove_prefix(kPrefix.size());
  const size_t at = name.find('@');
  const std::string_view repository = name.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? "main" : name.substr(at + 1);
  if (!IsRepository(repository)) {
    return malformed(", where OWNER and NAME are letters, digits and _, joined by single - or .");
  }
  if (!IsSafePath(revision) || Has(revision, " ")) {
    return malformed(", where REVISION is a branch, a tag or a commit");
  }
  return ModelName{std::string(repository), std::string(revision)};
}

bool IsSha1(std::string_view text) { return text.size() == 40 && IsHex(text); }
bool IsSha256(std::string_view text) { return text.size() == 64 && IsHex(text); }

bool IsSafePath(std::string_view path) {
  constexpr size_t kLongest = 255;
  const auto is_odd = [](char c) { return absl::ascii_iscntrl(c) || c == '\\'; };
  // Between slashes, the first and last parts look like any other.
  const std::string parts = Text('/', path, '/');
  return path.size() <= kLongest && std::ranges::none_of(path, is_odd) && !Has(parts, "//") &&
         !Has(parts, "/./") && !Has(parts, "/../");
}

}  // namespace hub
}  // namespace scull
