#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/installation.h"

namespace torch_reduce {

/// What became of one model of a batch.
struct BatchEntry {
  std::string source;
  std::string folder;     ///< Relative to the batch's.
  nlohmann::json result;  ///< Null if it has none.
  std::string error;
};

/// The content of index.json: the models, and the distinct faults among them.
nlohmann::json batch_index(const std::vector<BatchEntry>& entries, const std::string& status);

std::string batch_index_markdown(const nlohmann::json& index, const Installation& installation);

}  // namespace torch_reduce
