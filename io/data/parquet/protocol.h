// What Scull and the program that reads Parquet for it agree on. The program gets the file as its
// standard input, and the most bytes that it may unpack to as its only argument. It writes the
// table to standard output as CSV, and then one of the lines below, or else an error, to standard
// error.
#pragma once

namespace scull {

// It stands with the plug-ins.
inline constexpr char kParquetProgram[] = "scull-parquet";

inline constexpr char kParquetDone[] = "the table is complete\n";
inline constexpr char kParquetTooLarge[] = "the table is too large\n";

}  // namespace scull
