# A library of its own, so that a host that needs no other tool's models links none of it.
if(SCULL_WITH_IMPORTERS)
  scull_library(formats
    FOLDERS . import weights traits rules rules/* onnx caffe export gguf huggingface huggingface/*
    PROTOS caffe/caffe.proto caffe/caffe2.proto onnx/onnx.proto
    PUBLIC scull::data scull::hub
    PRIVATE nlohmann_json::nlohmann_json)
else()
  scull_library(formats FOLDERS absent PUBLIC scull::data scull::hub)
  target_sources(scull_formats PRIVATE import/import_report.cc imported_model.cc logits.cc task_head.cc)
endif()
scull_compile_quickly(scull_formats)
