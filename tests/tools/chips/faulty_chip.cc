// The example chip with the fault that $CHIP_FAULT names.
#include <cstdlib>
#include <string_view>

#include "scull/executor/chip/scull_chip.h"

extern "C" const ScullChip* toy_chip();

namespace {

bool Has(std::string_view fault) {
  const char* chosen = std::getenv("CHIP_FAULT");
  return chosen != nullptr && fault == chosen;
}

ScullError Allocate(ScullDevice* device, uint64_t bytes, ScullMemory** memory) {
  return Has("allocate") ? "no memory is left" : toy_chip()->allocate(device, bytes, memory);
}

ScullError Launch(ScullDevice* device, ScullKernel* kernel, const ScullOperands* operands) {
  static int launches = 0;
  if (Has("launch") && ++launches > 50) return "the chip has overheated";
  return toy_chip()->launch(device, kernel, operands);
}

}  // namespace

const ScullChip* scull_chip() {
  static ScullChip table = *toy_chip();
  table.version += Has("version") ? 1 : 0;
  table.allocate = Allocate;
  table.launch = Launch;
  return &table;
}
