#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"
#include "graph/tensor_data.h"
#include "support/files.h"

namespace torch_reduce {

/// A folder of raw tensor bytes, each file named by its content and never changed. Workers map
/// the files, so weights are written once and shared through the page cache.
class Store {
 public:
  explicit Store(fs::path folder);

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] fs::path path(const std::string& file) const { return folder_ / file; }

  [[nodiscard]] std::string put(std::string_view bytes) const;
  [[nodiscard]] Fill fill_with(const TensorData& data) const;
  /// The base's fill must be `stored`.
  [[nodiscard]] TensorData read(const Base& base) const;
  /// As TensorData::block_of. It reads no more of the file than that.
  [[nodiscard]] Fill block_of(const Base& base, const Sizes& sizes, const Sizes& starts) const;

  /// Removes every file that none of these graphs uses.
  void keep_only(const std::vector<const Graph*>& graphs) const;

 private:
  fs::path folder_;
};

}  // namespace torch_reduce
