// Scull from C99 or any language that can call it: predicting, generating text, and training a
// config's model or a saved program pair. Link libscull.so. docs/reference/c.md is the guide.
//
// Errors. A function that returns a ScullStatus leaves its message for scull_error_message(), and
// on failure sets the handle that it was to make to NULL. No function throws, aborts or prints.
//
// Ownership. A handle is the caller's, who frees it once; freeing NULL does nothing. No handle
// needs another to stay alive. Arguments are only read, and only during the call. A pointer that a
// function returns is the handle's and lasts as long as it does. Text is UTF-8, ended by a NUL.
//
// Threads. Any number of threads may use one handle at once through functions that take it as
// const. Any other function needs the handle to itself.
#ifndef SCULL_H_
#define SCULL_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The library's release, such as "0.2.0".
const char* scull_version(void);

// Later releases may add values.
typedef int32_t ScullStatus;
enum {
  SCULL_OK = 0,
  SCULL_ERROR_INVALID = 1,      // A bad argument, model or batch.
  SCULL_ERROR_NOT_FOUND = 2,    // No such file, checkpoint or weight.
  SCULL_ERROR_DAMAGED = 3,      // A file is cut short or fails its checksum, or a model lacks one.
  SCULL_ERROR_UNSUPPORTED = 4,  // Scull, or this build of it, cannot do that.
  SCULL_ERROR_EXHAUSTED = 5,    // Out of memory or disk.
  SCULL_ERROR_OTHER = 6,
};

// Why this thread's latest failed call failed; "" if none has. It lasts until the next one fails.
const char* scull_error_message(void);

// Tensors.

enum {
  SCULL_DTYPE_FLOAT32 = 0,
  SCULL_DTYPE_FLOAT64 = 1,
  SCULL_DTYPE_BOOL = 2,  // One byte that holds 0 or 1.
  SCULL_DTYPE_INT8 = 3,
  SCULL_DTYPE_UINT8 = 4,
  SCULL_DTYPE_INT16 = 5,
  SCULL_DTYPE_UINT16 = 6,
  SCULL_DTYPE_INT32 = 7,
  SCULL_DTYPE_UINT32 = 8,
  SCULL_DTYPE_INT64 = 9,
  SCULL_DTYPE_UINT64 = 10,
  SCULL_DTYPE_BFLOAT16 = 11,
  SCULL_DTYPE_FLOAT16 = 12,
};

// A view of a dense array in row-major order. It owns nothing, and will never gain a member.
typedef struct ScullTensor {
  const char* name;
  int32_t dtype;
  int32_t rank;
  const int64_t* dims;  // May be NULL if `rank` is 0.
  const void* data;     // Aligned for one element. May be NULL if `bytes` is 0.
  size_t bytes;         // Must be exactly what `dtype` and `dims` take.
} ScullTensor;

// Tensors that Scull hands out, sorted by name. Scull never changes their values.
typedef struct ScullTensors ScullTensors;

// 0 for NULL.
size_t scull_tensors_count(const ScullTensors* tensors);
// Both give NULL if there is no such tensor.
const ScullTensor* scull_tensors_at(const ScullTensors* tensors, size_t index);
const ScullTensor* scull_tensors_find(const ScullTensors* tensors, const char* name);
void scull_tensors_free(ScullTensors* tensors);

// Predicting.

typedef struct ScullPredictor ScullPredictor;

// Start as `ScullPredictorOptions options = {.size = sizeof options};`, for 0 and NULL are the
// defaults. Option structs grow at their ends; a library refuses an option that it does not know
// only if that is set.
typedef struct ScullPredictorOptions {
  size_t size;
  const char* device;  // By default "cpu".
  int64_t threads;     // By default all that the process may use. The bits do not depend on it.
  // "float32" or "bfloat16", which is what it computes in; tensors keep their types. By default
  // float32, but bfloat16 for an ONNX file of such weights on a CPU where that is faster.
  const char* precision;
} ScullPredictorOptions;

// `path` is an exported model's folder, an ONNX file or a Hugging Face model.
// `options` may be NULL.
ScullStatus scull_predictor_load(const char* path, const ScullPredictorOptions* options,
                                 ScullPredictor** predictor);
void scull_predictor_free(ScullPredictor* predictor);

// Each gives NULL past the last. Signatures are in alphabetical order, classes in the model's.
const char* scull_predictor_signature(const ScullPredictor* predictor, size_t index);
const char* scull_predictor_class_name(const ScullPredictor* predictor, size_t index);

// Here and below, a NULL `signature` is "predict", or else the model's only one.

// What a signature needs and gives: tensors with no data, in which a size that varies, such as the
// batch's, is -1.
ScullStatus scull_predictor_inputs(const ScullPredictor* predictor, const char* signature,
                                   ScullTensors** inputs);
ScullStatus scull_predictor_outputs(const ScullPredictor* predictor, const char* signature,
                                    ScullTensors** outputs);

// Inputs that the signature does not need are ignored. An element type is converted only where
// that changes no value, except that a float is rounded to a narrower float.
ScullStatus scull_predictor_run(const ScullPredictor* predictor, const char* signature,
                                const ScullTensor* inputs, size_t count, ScullTensors** outputs);

// For a model that was trained on a table. `cells` holds row after row, `column_count` in each, as
// they would stand in a CSV file; "" is a missing value. A cell of an image column is a path, which
// is opened.
ScullStatus scull_predictor_run_rows(const ScullPredictor* predictor, const char* signature,
                                     const char* const* columns, size_t column_count,
                                     const char* const* cells, size_t row_count,
                                     ScullTensors** outputs);

// For a model that was trained on images. `images[i]` is the `sizes[i]` bytes of a PNG, JPEG
// or WebP file.
ScullStatus scull_predictor_run_images(const ScullPredictor* predictor, const char* signature,
                                       const void* const* images, const size_t* sizes, size_t count,
                                       ScullTensors** outputs);

// The weight of that name, or all of them if `name` is NULL.
ScullStatus scull_predictor_get_weights(const ScullPredictor* predictor, const char* name,
                                        ScullTensors** weights);

// Makes another predictor, in which these weights replace those of the same name, type and shape.
// They must be finite. `predictor` stays as it is, so other threads may go on using it.
ScullStatus scull_predictor_with_weights(const ScullPredictor* predictor,
                                         const ScullTensor* weights, size_t count,
                                         ScullPredictor** changed);

// Generating text. docs/reference/generation.md explains the defaults, and what the cache keeps.

typedef struct ScullGenerator ScullGenerator;

// Start it as you would a ScullPredictorOptions, whose members mean the same here.
typedef struct ScullGeneratorOptions {
  size_t size;
  const char* device;
  int64_t threads;
  const char* precision;
  int64_t weight_bits;     // 8 or 4 holds the weights in blocks; by default they stay as stored.
  int64_t most_sequences;  // How many requests are answered at once; by default 16.
  // Keys of the model's JSON files that are not to be refused, separated by commas; may be NULL.
  const char* ignored_settings;
} ScullGeneratorOptions;

// `path` is a Hugging Face folder, "hf:OWNER/NAME", a PEFT adapter's folder, or the export of a
// language model. `options` may be NULL.
ScullStatus scull_generator_load(const char* path, const ScullGeneratorOptions* options,
                                 ScullGenerator** generator);
void scull_generator_free(ScullGenerator* generator);

// It will never gain a member.
typedef struct ScullMessage {
  const char* role;  // Such as "system", "user" or "assistant".
  const char* content;
} ScullMessage;

// Start as `ScullRequest request = {.size = sizeof request};`, for 0 and NULL are the defaults.
typedef struct ScullRequest {
  size_t size;
  // Give one: a text to continue, or a conversation to answer through the chat template.
  const char* text;
  const ScullMessage* messages;
  size_t message_count;
  // The defaults of these five are the model's.
  int64_t max_tokens;
  const double* temperature;  // 0 always takes the likeliest token.
  const int64_t* top_k;       // 0 is all tokens.
  const double* top_p;
  double repetition_penalty;  // 1 is none.
  int64_t seed;
  // The answer ends before any of these texts, and at these tokens as at the model's own.
  const char* const* stop_texts;
  size_t stop_text_count;
  const int64_t* stop_ids;
  size_t stop_id_count;
  // Gets the text as it comes, in whole characters, on the caller's thread. It returns 0 to go on,
  // and anything else to end this answer. It must not use the generator.
  int32_t (*on_text)(const char* piece, size_t bytes, void* context);
  void* context;
} ScullRequest;

// Why an answer ended. Later releases may add values.
enum {
  SCULL_STOP_TOKEN = 0,
  SCULL_STOP_TEXT = 1,
  SCULL_STOP_MAX_TOKENS = 2,
  SCULL_STOP_CONTEXT_FULL = 3,
  SCULL_STOP_CANCELLED = 4,  // By on_text.
};

// Later releases may add members at its end.
typedef struct ScullAnswer {
  const char* text;
  size_t text_bytes;         // A model may write a NUL, which does not end the text.
  const int64_t* token_ids;  // All that were generated, with the stop token.
  size_t token_count;
  int32_t stop_reason;
  int64_t prompt_tokens;
  int64_t reused_tokens;  // Those of the prompt that the cache held from an earlier request.
  double prompt_tokens_per_s;
  double tokens_per_s;
} ScullAnswer;

typedef struct ScullAnswers ScullAnswers;

// Answers the array of requests together. A bad one fails the call before anything is generated.
ScullStatus scull_generator_run(ScullGenerator* generator, const ScullRequest* requests,
                                size_t count, ScullAnswers** answers);

// In the order of the requests; NULL past the last.
const ScullAnswer* scull_answers_at(const ScullAnswers* answers, size_t index);
void scull_answers_free(ScullAnswers* answers);

// Training. A refused batch, weight or checkpoint changes nothing.

typedef struct ScullTrainer ScullTrainer;

// Start it as you would a ScullPredictorOptions, whose members mean the same here.
typedef struct ScullTrainerOptions {
  size_t size;
  const char* device;
  int64_t threads;
  int64_t seed;        // Keys the first weights and every other random value.
  const char* loss;    // The loss's variable; by default the one that the program records.
  const char* output;  // A variable to predict, in place of the program's own signatures.
  const char* precision;
} ScullTrainerOptions;

// `folder` holds startup.pb and main.pb, or .pbtxt; the main program must update its own state.
// Runs the startup program. `options` may be NULL.
ScullStatus scull_trainer_load(const char* folder, const ScullTrainerOptions* options,
                               ScullTrainer** trainer);
void scull_trainer_free(ScullTrainer* trainer);

// What a batch must hold, in the form of scull_predictor_inputs.
ScullStatus scull_trainer_inputs(const ScullTrainer* trainer, ScullTensors** inputs);

// Runs the main program once. `loss`, which may be NULL, gets the batch's loss before the update.
ScullStatus scull_trainer_step(ScullTrainer* trainer, const ScullTensor* batch, size_t count,
                               double* loss);

// Finished updates, those of a restored checkpoint included; -1 for NULL.
int64_t scull_trainer_step_count(const ScullTrainer* trainer);

// As scull_predictor_run on an export of the present weights.
ScullStatus scull_trainer_predict(const ScullTrainer* trainer, const char* signature,
                                  const ScullTensor* inputs, size_t count, ScullTensors** outputs);

// Any state of that name, such as a running statistic, or all trainable state if `name` is NULL.
ScullStatus scull_trainer_get_weights(const ScullTrainer* trainer, const char* name,
                                      ScullTensors** weights);

// Each must be finite, and have the name, type and shape of some state.
ScullStatus scull_trainer_set_weights(ScullTrainer* trainer, const ScullTensor* weights,
                                      size_t count);

// Atomically adds a checkpoint of all state to `folder`, which has one writer at a time. Of it and
// the earlier ones there, the newest `keep` stay; 0 keeps all.
ScullStatus scull_trainer_save(const ScullTrainer* trainer, const char* folder, int32_t keep);

// From the folder's newest good checkpoint. SCULL_ERROR_NOT_FOUND means that it has none at all.
ScullStatus scull_trainer_restore(ScullTrainer* trainer, const char* folder);

// Atomically writes a model for scull_predictor_load.
ScullStatus scull_trainer_export(const ScullTrainer* trainer, const char* folder);

// Such as a damaged checkpoint that was skipped; show them to the user. NULL past the last. The
// text lasts until the next scull_trainer_restore.
const char* scull_trainer_warning(const ScullTrainer* trainer, size_t index);

// Makes a trainer of the model, loss and optimizer of a config (docs/reference/config.md). Each
// override is "key.path=value"; if `path` is NULL, they are the whole config. `example` is some
// rows of each field that batches will hold, and takes the place of the config's data and exports.
// The seed, device, threads and precision are those of the config's `run`.
ScullStatus scull_trainer_configure(const char* path, const char* const* overrides,
                                    size_t override_count, const ScullTensor* example, size_t count,
                                    ScullTrainer** trainer);

// Importing. scull_predictor_load does all this at once, for a file that needs no example.

// An ONNX model that has been read, and not yet fitted to any inputs.
typedef struct ScullImport ScullImport;

// `path` is an ONNX file or a Hugging Face model.
ScullStatus scull_import_load(const char* path, ScullImport** imported);
// `bytes` is a whole ONNX model. No file is read, so one with external data is refused.
ScullStatus scull_import_parse(const void* bytes, size_t size, ScullImport** imported);
void scull_import_free(ScullImport* imported);

// Makes a predictor that is as general as it can be. Only where the model leaves open a shape that
// Scull must know, or an input's values decide one, is it fitted to `example`. It then refuses, as
// SCULL_ERROR_INVALID, inputs that differ in that. `count` may be 0, and `options` may be NULL.
ScullStatus scull_import_fit(const ScullImport* imported, const ScullTensor* example, size_t count,
                             const ScullPredictorOptions* options, ScullPredictor** predictor);

// Serving.

// Start it as you would a ScullPredictorOptions.
typedef struct ScullWarmOptions {
  size_t size;
  int64_t most_rows;    // By default 128.
  int64_t longest;      // The most positions on any other axis that varies; by default 512.
  double most_seconds;  // After this it ends early, without an error; by default 60.
} ScullWarmOptions;

// Compiles the plans that runs within these limits use, so that no such run waits for that.
// `options` may be NULL.
ScullStatus scull_predictor_warm(const ScullPredictor* predictor, const char* signature,
                                 const ScullWarmOptions* options);

// Lets the caller write to the `data` of these tensors. Only one that shares its memory, as a
// weight does with its model, is copied. Read each tensor's `data` and `dims` again afterwards.
ScullStatus scull_tensors_make_writable(ScullTensors* tensors);

#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // SCULL_H_
