// Jobs that import a small ONNX file and read raw data.
#pragma once

#include "scull/estimator/config/job.h"
#include "scull/estimator/estimator.h"
#include "scull/tests/io/formats/onnx_file.h"

namespace scull {

inline Tensor Matrix(const Ints& dims, const std::vector<float>& values) {
  return *Tensor::FromValues(dims, values);
}

inline std::vector<double> ValuesOf(const Tensor& tensor) {
  std::vector<double> values;
  for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(tensor.At(i));
  return values;
}

inline OnnxFile WithMetadata(OnnxFile file, const std::string& key, const std::string& value) {
  onnx::Entry& entry = *file.model.add_metadata_props();
  entry.set_key(key);
  entry.set_value(value);
  return file;
}

class ImportJobTest : public testing::Test {
 protected:
  // `data` and `model` are keys of those sections. The job takes one step that changes nothing.
  absl::StatusOr<Job> JobFor(const OnnxFile& file, const std::string& data,
                             const std::string& model = "", const JobOptions& options = {}) {
    dir_.Write("model.onnx", file.Bytes());
    return LoadJob(
        dir_.Write("job.yaml", Text("model: {import: model.onnx, ", model, "}\n", "data: {", data,
                                    "}\n", "optimizer: {type: sgd, learning_rate: 0}\n",
                                    "run: {max_steps: 1, threads: 1}\n")),
        options);
  }

  static absl::StatusOr<InferenceModel> ExportOf(const Job& job) {
    SCULL_RETURN_IF_ERROR(RemoveTree(job.run.model_dir));
    SCULL_RETURN_IF_ERROR(Estimator(job.model, job.run).Train(*job.train).status());
    return LoadInferenceModel(JoinPath(job.run.model_dir, kFinalExportFolder));
  }

  static absl::StatusOr<Predictor> PredictorOf(const absl::StatusOr<Job>& job) {
    SCULL_RETURN_IF_ERROR(job.status());
    SCULL_ASSIGN_OR_RETURN(const InferenceModel model, ExportOf(*job));
    return Predictor::Create(model);
  }

  static Preprocessing PreprocessingOf(const Job& job) {
    return ParsePreprocessing(job.run.model_info.metadata.at(kPreprocessingKey)).value();
  }

  TempDir dir_;
};

}  // namespace scull
