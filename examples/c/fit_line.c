// Trains a saved pair of programs through the C API, exports the model, and predicts from that.
//
//   fit_line PAIR_FOLDER MODEL_FOLDER    (the first is examples/program_pair)
#include <stdio.h>
#include <stdlib.h>

#include "scull/estimator/c/scull.h"

static void check(ScullStatus status) {
  if (status == SCULL_OK) return;
  fprintf(stderr, "%s\n", scull_error_message());
  exit(1);
}

// Fits y = 2 x0 - 3 x1 + 0.5.
static void train(const char* pair_folder, const char* model_folder) {
  const float x[4][2] = {{0, 0}, {1, 0}, {0, 1}, {-1, -1}}, y[4] = {0.5f, 2.5f, -2.5f, 1.5f};
  const ScullTensor batch[] = {
      {"x", SCULL_DTYPE_FLOAT32, 2, (int64_t[]){4, 2}, x, sizeof x},
      {"y", SCULL_DTYPE_FLOAT32, 2, (int64_t[]){4, 1}, y, sizeof y},
  };
  const ScullTrainerOptions options = {.size = sizeof options, .output = "prediction"};
  ScullTrainer* trainer;
  check(scull_trainer_load(pair_folder, &options, &trainer));
  for (int step = 1; step <= 300; ++step) {
    double loss;
    check(scull_trainer_step(trainer, batch, 2, &loss));
    if (step % 100 == 1) printf("step %d: loss %g\n", step, loss);
  }
  check(scull_trainer_export(trainer, model_folder));
  scull_trainer_free(trainer);
}

static void predict(const char* model_folder) {
  const float x[2] = {3, 1};
  const ScullTensor input = {"x", SCULL_DTYPE_FLOAT32, 2, (int64_t[]){1, 2}, x, sizeof x};
  ScullPredictor* predictor;
  ScullTensors* outputs;
  check(scull_predictor_load(model_folder, NULL, &predictor));
  check(scull_predictor_run(predictor, NULL, &input, 1, &outputs));
  const float* y = scull_tensors_find(outputs, "prediction")->data;
  printf("f(3, 1) = %.3f\n", y[0]);
  scull_tensors_free(outputs);
  scull_predictor_free(predictor);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: fit_line PAIR_FOLDER MODEL_FOLDER\n");
    return 2;
  }
  train(argv[1], argv[2]);
  predict(argv[2]);
  return 0;
}
