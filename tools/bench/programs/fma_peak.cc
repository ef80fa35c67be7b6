// Prints the machine's float32 multiply-add rate and how fast it reads memory, as JSON:
// fma_peak THREADS [ISA].
#include <cstdio>
#include <cstdlib>

#include "scull/tools/bench/programs/machine.h"

int main(int argc, char** argv) {
  const int threads = argc == 2 || argc == 3 ? std::atoi(argv[1]) : 0;
  const auto isa = scull::UseInstructionSet(argc == 3 ? argv[2] : "best");
  if (threads < 1 || !isa.ok()) {
    std::fprintf(stderr, "usage: fma_peak THREADS [ISA]\n%s\n",
                 scull::Text(isa.status().message()).c_str());
    return 2;
  }
  std::printf("{\"gflops\": %.1f, \"read_gb_per_s\": %.1f, \"isa\": \"%s\"}\n",
              scull::MeasurePeakGflops(threads), scull::MeasureReadGbPerSecond(threads),
              isa->c_str());
  return 0;
}
