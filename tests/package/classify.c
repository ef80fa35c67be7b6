// Prints the class of each image in an IDX file on standard input, by the bundle "lenet".
#include <stdio.h>

#include "lenet.h"

static char memory[LENET_MEMORY_BYTES];

int main(void) {
  enum { kHeaderBytes = 16 };
  uint8_t image[LENET_IN_IMAGE_COUNT];
  if (fread(image, kHeaderBytes, 1, stdin) != 1) return 1;
  while (fread(image, sizeof(image), 1, stdin) == 1) {
    int64_t label = 0;
    if (lenet_run(image, &label, memory) != NULL) return 1;
    printf("%d\n", (int)label);
  }
  return 0;
}
