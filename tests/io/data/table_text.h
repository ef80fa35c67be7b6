// Tables that a test writes row by row, and fits.
#pragma once

#include <functional>
#include <random>
#include <string>

#include "absl/time/civil_time.h"
#include "scull/tests/io/data/reading.h"

namespace scull {

// `row` gives a row's line from its number and a seeded, standard normal value.
inline std::string TableText(const std::string& header, int rows,
                             const std::function<std::string(int number, double normal)>& row) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  std::string text = header + "\n";
  for (int number = 0; number < rows; ++number) text += row(number, normal(random)) + "\n";
  return text;
}

// The date that is `number` days after 2024-01-01.
inline std::string Day(int number) {
  return absl::FormatCivilTime(absl::CivilDay(2024, 1, 1) + number);
}

class FittedTableTest : public testing::Test {
 protected:
  // The label is "y" unless `options` names another.
  absl::StatusOr<FittedData> FitText(const std::string& text, FitOptions options = {}) {
    if (options.labels.empty()) options.labels = {"y"};
    return FitFile(dir_.Write(Text("table", ++tables_, ".csv"), text), options);
  }

  // Fits a table whose only feature is "x", with these cells.
  absl::StatusOr<FittedData> FitCells(int rows, const std::function<std::string(int, double)>& cell,
                                      const FitOptions& options = {}) {
    const auto row = [&](int i, double a) { return Text('"', cell(i, a), "\",", i % 2); };
    return FitText(TableText("x,y", rows, row), options);
  }

  static absl::StatusOr<Batch> Predicting(const FittedData& fitted,
                                          const std::vector<std::string>& cells_of_x) {
    std::vector<RawRow> rows;
    for (const std::string& cell : cells_of_x) rows.push_back({{"x", cell}});
    return AllRows(RawData::FromRows(rows), fitted.preprocessing, DataUse::kPrediction);
  }

  TempDir dir_;

 private:
  int tables_ = 0;
};

}  // namespace scull
