#include "scull/io/data/column_types/tag_evidence.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "scull/io/data/columns/tag_lists.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using enum TagVerdict;
using Parts = std::vector<std::string>;

// With fewer different lists than this, only a semicolon or a bar shows plainly that they are tags.
constexpr int64_t kEnoughLists = 3;

// Where one part stands in the cells that have it.
struct Places {
  void Add(size_t place, size_t length) {
    ++cells;
    if (length == 1) {
      is_alone = true;
      return;
    }
    (place == 0 ? is_first : is_after_first) = true;
    (place + 1 == length ? is_last : is_before_last) = true;
  }
  bool is_free() const {
    return is_alone || (is_first && is_after_first) || (is_last && is_before_last);
  }

  int64_t cells = 0;
  bool is_alone = false;
  bool is_first = false, is_after_first = false;
  bool is_last = false, is_before_last = false;
};

// How the parts of a column's different cells combine, when those are split in one way.
struct Combinations {
  bool is_most_lists(int64_t count) const { return lists > 0 && 2 * count >= lists; }

  int64_t cells = 0, parts = 0;  // Different ones.
  int64_t lists = 0;             // The cells with several parts. The next three count among them.
  int64_t free_lists = 0;        // Those in which at least two parts are free.
  int64_t sharing_lists = 0;     // Those that share a part with another cell.
  int64_t vectors = 0;           // Those that repeat a part, or have a number that is not whole.
  bool lengths_vary = false;
  std::string example;
};

bool IsFraction(const std::string& part) {
  const std::optional<double> number = ParseNumber(part, DecimalMark::kPoint);
  return number && *number != std::floor(*number);
}

Combinations CombinationsOf(const std::vector<std::string>& cells, const std::string& separator) {
  Combinations found;
  std::set<Parts> different;
  for (const std::string& cell : cells) {
    const Parts& parts = *different.insert(SplitTags(Lowercase(cell), separator)).first;
    if (parts.size() > 1 && found.example.empty()) found.example = cell;
  }
  std::map<std::string, Places> places;
  for (const Parts& parts : different) {
    for (size_t i = 0; i < parts.size(); ++i) places[parts[i]].Add(i, parts.size());
  }
  found.cells = std::ssize(different);
  found.parts = std::ssize(places);
  const auto is_free = [&](const std::string& part) { return places.at(part).is_free(); };
  const auto is_shared = [&](const std::string& part) { return places.at(part).cells > 1; };
  for (const Parts& parts : different) {
    found.lengths_vary |= parts.size() != different.begin()->size();
    if (parts.size() < 2) continue;
    ++found.lists;
    found.free_lists += std::ranges::count_if(parts, is_free) >= 2;
    found.sharing_lists += std::ranges::any_of(parts, is_shared);
    const bool repeats = std::set(parts.begin(), parts.end()).size() < parts.size();
    found.vectors += repeats || std::ranges::any_of(parts, IsFraction);
  }
  return found;
}

// Lists in brackets are tags, unless they are vectors such as [0, 1, 0] or ranges such as [0, 10].
TagVerdict VerdictOnLists(const Combinations& found, const std::string& first_cell) {
  if (found.is_most_lists(found.vectors)) return kDoubtful;
  const bool is_quoted = first_cell.find_first_of("'\"") != std::string::npos;
  if (is_quoted || found.lengths_vary) return kTags;
  return found.cells > found.parts ? kDoubtful : kNames;
}

TagVerdict VerdictOn(const Combinations& found, const std::string& separator,
                     const ColumnProfile& profile) {
  if (found.cells <= 2 || found.is_most_lists(found.vectors)) return kNames;
  const bool combine_freely = found.is_most_lists(found.free_lists);
  if (separator == ";" || separator == "|") {  // Names seldom have these.
    if (combine_freely) return kTags;
    return found.is_most_lists(found.sharing_lists) ? kDoubtful : kNames;
  }
  if (!combine_freely) return kNames;
  const bool outnumber_parts = found.cells > found.parts;
  const bool are_enough = found.lists >= kEnoughLists;
  if (separator == ",")
    return outnumber_parts || (are_enough && found.lengths_vary) ? kTags : kDoubtful;
  // Phrases such as "card lost" and "new card" also move their words about. As classes, they are
  // fewer than their words, and each has several rows.
  if (!outnumber_parts && profile.distinct.ShareSeenOnce() < 0.5) return kNames;
  const bool is_plain = outnumber_parts && are_enough && 4 * found.free_lists >= 3 * found.lists;
  return is_plain && separator == " " ? kTags : kDoubtful;
}

}  // namespace

TagEvidence JudgeTags(const ColumnProfile& profile, bool is_label) {
  const std::vector<std::string>& cells = profile.different_cells;
  const auto is_list = [](const std::string& cell) { return ParseList(cell).has_value(); };
  if (2 * std::ranges::count_if(cells, is_list) > std::ssize(cells)) {
    const Combinations found = CombinationsOf(cells, "");
    return {VerdictOnLists(found, cells[0]), "", found.example};
  }
  std::optional<TagEvidence> best;
  for (const std::string separator : {";", "|", ",", " ", "/"}) {
    const auto has_it = [&](const std::string& cell) {
      return cell.find(separator) != std::string::npos;
    };
    if (std::ranges::none_of(cells, has_it)) continue;
    const Combinations found = CombinationsOf(cells, separator);
    TagVerdict verdict = VerdictOn(found, separator, profile);
    // Among numbers a comma is part of a number, and a feature with spaces is text.
    if (separator == "," && profile.IsUsual(profile.numbers.count)) verdict = kNames;
    if (!is_label && (separator == " " || found.lists < kEnoughLists)) verdict = kNames;
    // Tags such as "sci fi" may have spaces of their own.
    if (best && best->verdict == kDoubtful && separator == " ") continue;
    if (!best || verdict > best->verdict) best = {verdict, separator, found.example};
  }
  return best.value_or(TagEvidence{.separator = ";"});
}

}  // namespace scull
