#include "graph/store.h"

#include "support/text.h"

namespace torch_reduce {

Store::Store(fs::path folder) : folder_(std::move(folder)) {
  fs::create_directories(folder_);
}

std::string Store::put(std::string_view bytes) const {
  auto file = digest(bytes);
  if (!fs::exists(path(file))) write_file(path(file), bytes);
  return file;
}

void Store::keep_only(const std::vector<const Graph*>& graphs) const {
  std::set<fs::path> used;
  for (const Graph* graph : graphs) {
    for (const auto& base : graph->bases) used.insert(base.fill.file);
  }
  for (const auto& entry : fs::directory_iterator(folder_)) {
    if (!used.contains(entry.path().filename())) fs::remove(entry);
  }
}

Fill Store::fill_with(const TensorData& data) const {
  return {.kind = Fill::Kind::stored, .file = put(data.bytes())};
}

TensorData Store::read(const Base& base) const {
  return {dtype_named(base.dtype), base.sizes,
          std::string(MappedFile(path(base.fill.file)).bytes())};
}

Fill Store::block_of(const Base& base, const Sizes& sizes, const Sizes& starts) const {
  const MappedFile file(path(base.fill.file));
  return fill_with(
      TensorData::block_of(file.bytes(), dtype_named(base.dtype), base.sizes, sizes, starts));
}

}  // namespace torch_reduce
