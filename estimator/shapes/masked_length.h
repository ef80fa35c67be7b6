// A MaskedLength is a program that takes its inputs padded along their length, together with the
// real length, and gives at the real positions what the original gives without the padding.
//
// It does not rely on any mask that the model has. Each op that combines positions is rewritten to
// leave the padding out: attention hides those keys, a sum adds zeros for them, and so on. So it
// does not matter what the caller's own mask holds, or whether there is one.
#pragma once

#include <optional>
#include <string>

#include "scull/estimator/shapes/axis_trace.h"
#include "scull/estimator/step/signature_run.h"

namespace scull {

struct MaskedLength {
  // Gives no value if AxisTrace cannot prove it. `source` is the graph of `run`'s program.
  // `rows_symbol` names independent rows, or is empty.
  static std::optional<MaskedLength> Of(const SignatureRun& run, const Graph& source,
                                        const LoweredGraph& lowered, const std::string& symbol,
                                        const std::string& rows_symbol);

  SignatureRun run;
  // The added input, an int64 list. It has each row's real length if `is_per_row`, and otherwise
  // the one length of all rows.
  std::string lengths_input;
  bool is_per_row = false;
  // The real and the padded length must both be in this range.
  int64_t least = 1;
  int64_t most = 1;
};

}  // namespace scull
