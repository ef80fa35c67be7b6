// The executor's model of how long a step takes. It reads shapes alone, never a clock, so that a
// program always gets the same plan. Only the order of magnitude matters: it decides which steps
// share threads, and which run side by side.
#pragma once

namespace scull {

// The sizes of a step's operands. An element that is broadcast counts once in `bytes_read`.
struct Traffic {
  double first_input_elements = 0;
  double bytes_read = 0, bytes_written = 0;

  double bytes() const { return bytes_read + bytes_written; }
};

struct Cost {
  // What one core is assumed to compute, and to read or write.
  static constexpr double kFlopsPerSecond = 100e9, kBytesPerSecond = 40e9;
  // A shorter step is not worth handing to another thread.
  static constexpr double kTinySeconds = 4e-6;
  // A longer step is assumed to keep every thread busy by itself.
  static constexpr double kFillingSeconds = 40e-6;

  double flops = 0;
  double bytes = 0;  // Read and written.

  // A rough time on one core.
  double seconds() const { return flops / kFlopsPerSecond + bytes / kBytesPerSecond; }
  bool is_tiny() const { return seconds() < kTinySeconds; }
  bool fills_machine() const { return seconds() > kFillingSeconds; }
};

}  // namespace scull
