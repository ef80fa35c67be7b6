// The example chip with the fault that $CHIP_FAULT names.
#include <cstdlib>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "scull/executor/chip/scull_chip.h"

extern "C" const ScullChip* toy_chip();

namespace {

constexpr int64_t kTile = 32;

struct Compiled {
  uint64_t result_count = 0;
  bool has_run = false;
};
std::map<ScullKernel*, Compiled> compiled;

bool Has(std::string_view fault) {
  const char* chosen = std::getenv("CHIP_FAULT");
  return chosen != nullptr && fault == chosen;
}

ScullError Allocate(ScullDevice* device, uint64_t bytes, ScullMemory** memory) {
  return Has("allocate") ? "no memory is left" : toy_chip()->allocate(device, bytes, memory);
}

ScullError Decline(ScullDevice* device, const ScullCall* call) {
  const ScullError reason = toy_chip()->decline(device, call);
  return reason != nullptr && Has("reason") ? "" : reason;
}

ScullError Compile(ScullDevice* device, const ScullCall* call, ScullKernel** kernel,
                   uint64_t* scratch_bytes) {
  ScullCall changed = *call;
  ScullMatmul& p = changed.as.matmul;
  if (Has("compile") && p.n > kTile) return "the tile does not fit";
  if (Has("tile") && p.k > kTile) p.k -= p.k % kTile;
  if (Has("transposed") && p.a_row_stride == 1 && p.a_column_stride == p.m) {
    p.a_row_stride = p.k;
    p.a_column_stride = 1;
  }
  const ScullError error = toy_chip()->compile(device, &changed, kernel, scratch_bytes);
  uint64_t count = p.m * p.n;
  for (int axis = 0; axis < p.batch.rank; ++axis) count *= p.batch.dims[axis];
  if (error == nullptr) compiled[*kernel] = {count};
  return error;
}

// To the 11 bits of a half-precision float.
ScullError RoundResults(ScullDevice* device, ScullPlace place, uint64_t count) {
  std::vector<uint32_t> results(count);
  toy_chip()->read(device, results.data(), place, count * sizeof(float));
  for (uint32_t& bits : results) bits = (bits + 0x1000) & ~0x1fffU;
  return toy_chip()->write(device, place, results.data(), count * sizeof(float));
}

ScullError Launch(ScullDevice* device, ScullKernel* kernel, const ScullOperands* operands) {
  static int launches = 0;
  if (Has("launch") && ++launches > 50) return "the chip has overheated";
  const bool has_run = std::exchange(compiled[kernel].has_run, true);
  if (Has("silent") || (Has("once") && has_run)) return nullptr;
  const ScullError error = toy_chip()->launch(device, kernel, operands);
  if (error != nullptr || !Has("half")) return error;
  return RoundResults(device, operands->outputs[0], compiled[kernel].result_count);
}

}  // namespace

const ScullChip* scull_chip() {
  static ScullChip table = *toy_chip();
  table.version += Has("version") ? 1 : 0;
  table.allocate = Allocate;
  table.decline = Decline;
  table.compile = Compile;
  table.launch = Launch;
  return &table;
}
