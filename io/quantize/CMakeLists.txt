scull_library(quantize PUBLIC scull::io PRIVATE nlohmann_json::nlohmann_json)
