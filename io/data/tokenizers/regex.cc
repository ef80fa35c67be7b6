// Regular expressions, by way of Oniguruma, whose syntax a tokenizer.json uses.
//
// The library is loaded privately and not linked. Debian's defines its own regcomp and regexec,
// which would replace the C library's in every program that links Scull.
#include <dlfcn.h>
#include <oniguruma.h>

#include <memory>
#include <mutex>

#include "scull/io/data/tokenizers/pattern.h"

namespace scull::tokenizers {
namespace {

struct Oniguruma {
  template <typename Symbol>
  Symbol* Find(const char* name) const {
    void* symbol = handle == nullptr ? nullptr : dlsym(handle, name);
    if (symbol == nullptr)
      Refuse("a regular expression needs Oniguruma (Debian's libonig5): ", dlerror());
    return reinterpret_cast<Symbol*>(symbol);
  }

#define SCULL_FIND(member, symbol) decltype(symbol)* const member = Find<decltype(symbol)>(#symbol)
  void* const handle = dlopen("libonig.so.5", RTLD_NOW | RTLD_LOCAL);
  SCULL_FIND(initialize, onig_initialize);
  SCULL_FIND(compile, onig_new);
  SCULL_FIND(free, onig_free);
  SCULL_FIND(search, onig_search);
  SCULL_FIND(new_region, onig_region_new);
  SCULL_FIND(free_region, onig_region_free);
  SCULL_FIND(describe, onig_error_code_to_str);
  SCULL_FIND(utf8, OnigEncodingUTF8);
  SCULL_FIND(syntax, OnigSyntaxOniguruma);
#undef SCULL_FIND
};

const Oniguruma& Library() {
  static const Oniguruma library;
  return library;
}

[[noreturn]] void RefuseRegex(int code, OnigErrorInfo* details) {
  OnigUChar message[ONIG_MAX_ERROR_MESSAGE_LEN];
  Library().describe(message, code, details);
  Refuse("a regular expression failed: ", reinterpret_cast<const char*>(message));
}

const OnigUChar* BytesOf(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.data());
}

std::vector<Span> MatchesOf(OnigRegex regex, std::string_view text) {
  const auto free_region = [](OnigRegion* unused) { Library().free_region(unused, 1); };
  const std::unique_ptr<OnigRegion, decltype(free_region)> region(Library().new_region());
  const OnigUChar *start = BytesOf(text), *end = start + text.size();
  std::vector<Span> matches;
  for (size_t at = 0; at <= text.size();) {
    const int code =
        Library().search(regex, start, end, start + at, end, region.get(), ONIG_OPTION_NONE);
    if (code == ONIG_MISMATCH) break;
    OnigErrorInfo no_details{};
    if (code < 0) RefuseRegex(code, &no_details);
    const Span match{static_cast<size_t>(region->beg[0]), static_cast<size_t>(region->end[0])};
    // An empty match just after another match does not count, and the search then moves on.
    if (match.begin == match.end && !matches.empty() && matches.back().end == match.end) {
      at += at < text.size() ? FirstCharacter(text.substr(at)).bytes : 1;
    } else {
      at = matches.emplace_back(match).end;
    }
  }
  return matches;
}

}  // namespace

Pattern RegexPattern(const std::string& expression) {
  // Oniguruma compiles on only one thread at a time, but any number may search.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  OnigEncoding encodings[] = {Library().utf8};
  Library().initialize(encodings, 1);
  OnigRegex compiled = nullptr;
  OnigErrorInfo details{};
  const int code =
      Library().compile(&compiled, BytesOf(expression), BytesOf(expression) + expression.size(),
                        ONIG_OPTION_NONE, Library().utf8, Library().syntax, &details);
  if (code != ONIG_NORMAL) RefuseRegex(code, &details);
  const std::shared_ptr<OnigRegexType> regex(compiled, Library().free);
  return [regex](std::string_view text) { return MatchesOf(regex.get(), text); };
}

}  // namespace scull::tokenizers
