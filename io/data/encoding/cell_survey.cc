#include "scull/io/data/encoding/cell_survey.h"

#include <cmath>

namespace scull {
namespace {

// With fewer rows, no column counts as changed.
constexpr int64_t kRowsToShowChange = 10;
// Training must have known this share of a column for it to count as changed when it is unknown,
// and when it is empty.
constexpr double kMostlyKnown = 0.5, kNearlyAlwaysKnown = 0.9;
// A share of lost cells that is within this of training's is not worth a note.
constexpr double kUsualDifference = 0.05;
constexpr size_t kMostNotes = 10;

// Whether rows that are like training's could well have this many empty cells, as one of three
// rows may. It uses Chernoff's bound on the binomial distribution's tail.
bool CouldBeChance(int64_t empty, int64_t rows, double usual_share) {
  constexpr double kLeastChance = 1e-3;
  const double share = static_cast<double>(empty) / static_cast<double>(rows);
  if (share <= usual_share) return true;
  double divergence = share * std::log(share / usual_share);
  if (empty < rows) divergence += (1 - share) * std::log((1 - share) / (1 - usual_share));
  return std::exp(-static_cast<double>(rows) * divergence) > kLeastChance;
}

}  // namespace

void CellSurvey::Cells::Add(const RowView& row, size_t cell) {
  if (count++ == 0) {
    first = row.cells[cell];
    first_place = row.Where(cell);
  }
  differ |= row.cells[cell] != first;
}

absl::StatusOr<CellSurvey> CellSurvey::Of(const RowEncoding& encoding) {
  CellSurvey survey;
  survey.rows_ = encoding.reader.data().row_count();
  for (const ColumnEncoder* encoder : encoding.encoders)
    survey.columns_.push_back({&encoder->column()});
  SCULL_RETURN_IF_ERROR(encoding.reader.ReadAll([&](const RowView& row) -> absl::Status {
    for (size_t i = 0; i < encoding.encoders.size(); ++i) {
      const size_t cell = encoding.first_cells[i];
      SCULL_ASSIGN_OR_RETURN(const CellState state, encoding.encoders[i]->Check(row, cell));
      OfColumn& column = survey.columns_[i];
      if (state == CellState::kEmpty) column.empty.Add(row, cell);
      if (state == CellState::kUnknown) column.unknown.Add(row, cell);
      if (state == CellState::kCut) column.cut.Add(row, cell);
    }
    return {};
  }));
  return survey;
}

absl::Status CellSurvey::CheckNoColumnChanged() const {
  if (rows_ < kRowsToShowChange) return {};
  for (const auto& [column, empty, unknown, cut] : columns_) {
    if (empty.count + unknown.count < rows_) continue;
    constexpr char kAdvice[] =
        "; mend the column, or set data.allow_changed_columns (to predict, "
        "--allow-changed-columns)";
    if (unknown.differ && column->known_share >= kMostlyKnown) {
      return InvalidArgument(unknown.first_place, " has no value that training saw, in ", rows_,
                             " rows: it has such as ", Quoted(unknown.first), ", and training had ",
                             Describe(*column), kAdvice);
    }
    if (unknown.count == 0 && column->known_share >= kNearlyAlwaysKnown) {
      return InvalidArgument("the column ", Quoted(column->name), " is empty in all ", rows_,
                             " rows, but was filled in training", kAdvice);
    }
  }
  return {};
}

absl::Status CellSurvey::CheckNoWordIsCut() const {
  for (const auto& [column, empty, unknown, cut] : columns_) {
    if (cut.count == 0 || column->text_layout != kAsWords) continue;
    return InvalidArgument(cut.first_place, " has more than ", column->max_length, " tokens (",
                           cut.count, " of ", rows_,
                           " rows do), so its last words could not be labelled; split such rows, "
                           "or raise data.text.max_length");
  }
  return {};
}

void CellSurvey::NoteCutTexts(std::vector<std::string>& notes) const {
  for (const auto& [column, empty, unknown, cut] : columns_) {
    if (cut.count == 0) continue;
    notes.push_back(Text("only the start of each text that is longer than max_length, ",
                         column->max_length, " tokens (", cut.count, " of ", rows_,
                         " rows), such as ", cut.first_place,
                         column->text_layout == kAsWords ? "; the later words get no label" : ""));
  }
}

void CellSurvey::NoteLostCells(std::vector<std::string>& notes) const {
  size_t noted = 0;
  for (const auto& [column, empty, unknown, cut] : columns_) {
    const int64_t lost = empty.count + unknown.count;
    const double known_share = 1 - static_cast<double>(lost) / static_cast<double>(rows_);
    bool is_unusual = known_share < column->known_share - kUsualDifference;
    if (column->known_share == 1) {
      is_unusual = lost > 0;
    } else if (column->known_share == 0) {  // It was not recorded.
      is_unusual = unknown.count > 0 || lost == rows_;
    } else if (is_unusual && unknown.count == 0) {
      is_unusual = !CouldBeChance(empty.count, rows_, 1 - column->known_share);
    }
    if (!is_unusual || ++noted > kMostNotes) continue;
    std::string causes = empty.count > 0 ? Text(empty.count, " empty") : "";
    if (unknown.count > 0) {
      causes += Text(causes.empty() ? "" : ", and ", unknown.count,
                     " that training never saw, such as ", Quoted(unknown.first));
    }
    notes.push_back(Text("no value of ", Quoted(column->name), " in ", lost, " of ", rows_,
                         " rows (", causes, ")"));
  }
  if (noted > kMostNotes)
    notes.push_back(Text("missing or unseen values in ", noted - kMostNotes, " more columns"));
}

}  // namespace scull
