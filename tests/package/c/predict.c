// Runs an exported LeNet on a blank image.
//
//   predict MODEL DEVICE
#include <stdio.h>

#include "scull/estimator/c/scull.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: predict MODEL DEVICE\n", stderr);
    return 2;
  }
  static const uint8_t pixels[28 * 28];
  const int64_t dims[] = {1, 28, 28};
  const ScullTensor image = {"image", SCULL_DTYPE_UINT8, 3, dims, pixels, sizeof pixels};
  const ScullPredictorOptions options = {.size = sizeof options, .device = argv[2]};
  ScullPredictor* predictor = NULL;
  ScullTensors* outputs = NULL;
  if (scull_predictor_load(argv[1], &options, &predictor) != SCULL_OK ||
      scull_predictor_run(predictor, NULL, &image, 1, &outputs) != SCULL_OK) {
    fprintf(stderr, "%s\n", scull_error_message());
    return 1;
  }

  const ScullTensor* probabilities = scull_tensors_find(outputs, "probabilities");
  float sum = 0;
  for (size_t i = 0; probabilities != NULL && i < probabilities->bytes / sizeof(float); ++i)
    sum += ((const float*)probabilities->data)[i];
  printf("on %s, the probabilities sum to %.4f\n", argv[2], sum);
  scull_tensors_free(outputs);
  scull_predictor_free(predictor);
  return sum > 0.999F && sum < 1.001F ? 0 : 1;
}
