// A ColumnProfile counts what a column's cells look like, in bounded memory. It decides nothing:
// each ColumnKind judges from it whether the column is of its type.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/columns/cells.h"
#include "scull/io/data/columns/dates.h"

namespace scull {

// How often each of the first few different texts was seen.
struct Tally {
  void Add(const std::string& text);

  std::map<std::string, int64_t> counts;
};

// Estimates how many different values there are, from those with the least hashes.
class DistinctValues {
 public:
  // Returns whether the value is surely new. That is so for each of the first 256, and for ever
  // fewer of the rest.
  bool Add(std::string_view bytes);
  // Exact up to 255, and otherwise within about a tenth.
  double Count() const;
  // The share of the different values that were seen only once.
  double ShareSeenOnce() const;

 private:
  struct Entry {
    uint64_t hash;
    int64_t count;
  };
  std::vector<Entry> least_;  // In rising order.
};

// The cells that are numbers with no unit.
struct NumberProfile {
  void Add(double value, std::string_view text, bool keeps_histogram);
  bool are_whole() const { return wholes == count; }

  int64_t count = 0, wholes = 0;
  int64_t zero_padded = 0;  // Such as 00123.
  int64_t fullwidth = 0;
  double least = std::numeric_limits<double>::infinity();
  double greatest = -std::numeric_limits<double>::infinity();
  size_t shortest_text = std::numeric_limits<size_t>::max(), longest_text = 0;
  // How often each value was seen. Only a label has it, and only for its first few thousand.
  std::map<double, int64_t> histogram;
};

struct ColumnProfile {
  // An empty cell is not counted.
  void Add(std::string_view cell, DecimalMark mark, bool is_label);

  // Whether `count` cells are nearly all of those that are filled, leaving `ignored` aside: nine in
  // ten, or all but two, and in any case most.
  bool IsUsual(int64_t count, int64_t ignored = 0) const;
  // Whether nearly every cell differs from all others.
  bool IsUnique() const;
  // Whether the cells only tell the rows apart. They are then unique, and either they count the
  // rows, or they are neither numbers nor readings such as 120/80, or the column has a name such as
  // "id".
  bool LooksLikeId(const std::string& name) const;
  // Whether the numbers are codes, such as postcodes, as their leading zeros show.
  bool HoldsCodes() const;
  // The words that stand for an empty cell if the column holds numbers or dates, with their counts.
  // They are those such as "unknown", and any that repeat, if those are few.
  std::map<std::string, int64_t> MissingWords() const;

  int64_t filled = 0;
  int64_t words = 0;  // Roughly, in all cells together.
  DistinctValues distinct;
  std::vector<std::string> first_cells;  // A few.
  // A sample that has no cell twice, and no long one. A feature's has no numbers.
  std::vector<std::string> different_cells;
  NumberProfile numbers;
  // The rest is about the cells that are not numbers.
  int64_t dates = 0;
  DateOrderEvidence date_order;
  int64_t times_of_day = 0;
  int64_t seasons = 0;      // Such as 2012-13. Some, such as 2011-12, are dates too.
  int64_t image_names = 0;  // Those that end as an image file's name does.
  Tally spellings;
  // The spellings that may stand for an empty cell. Dates and quantities cannot crowd these out.
  Tally plain_words;
  Tally units;  // Of cells such as "450 kg".
  // The cells that have digits, with a 0 for each number: "about 0" for "about 105.90".
  Tally patterns;
};

// The sum of a tally's counts, or of those of MissingWords.
int64_t TotalOf(const std::map<std::string, int64_t>& counts);

}  // namespace scull
