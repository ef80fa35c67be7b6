// A CellSurvey reads every cell before any is used. A bad cell so stops the work before it starts,
// and the user learns what the model will not see: the ends of long texts, and cells that are empty
// or unknown more often than they were in training.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/encoding/row_encoding.h"

namespace scull {

class CellSurvey {
 public:
  // Opens no image, since that would take too long. `encoding` must outlive the survey.
  static absl::StatusOr<CellSurvey> Of(const RowEncoding& encoding);

  // Refuses a column that training mostly knew, if here it is all empty, or has several values and
  // none that is known. A few rows prove nothing, and one new value may be a new shop or month.
  absl::Status CheckNoColumnChanged() const;
  // Each note completes "using ...".
  void NoteCutTexts(std::vector<std::string>& notes) const;
  // An error if a list of words is cut, since a score would then leave out its later labels.
  absl::Status CheckNoWordIsCut() const;
  void NoteLostCells(std::vector<std::string>& notes) const;

 private:
  // The cells of a column that are in one state.
  struct Cells {
    void Add(const RowView& row, size_t cell);

    int64_t count = 0;
    std::string first, first_place;
    bool differ = false;
  };
  struct OfColumn {
    const Column* column = nullptr;
    Cells empty, unknown, cut;
  };

  int64_t rows_ = 0;
  std::vector<OfColumn> columns_;
};

}  // namespace scull
