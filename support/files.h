#pragma once

#include <filesystem>
#include <functional>
#include <ostream>
#include <string>
#include <string_view>

namespace torch_reduce {

namespace fs = std::filesystem;

/// The extension, in lower case.
std::string ending_of(const fs::path& path);

std::string read_file(const fs::path& path);
/// A reader sees the old content or the new, even if this process is killed on the way.
void write_file(const fs::path& path, std::string_view content);
/// The same, for content that is too large to hold twice.
void write_file(const fs::path& path, const std::function<void(std::ostream&)>& write);
/// Puts a file that nobody will change at `to`, as whole as `write_file`, by a link if possible.
void share_file(const fs::path& from, const fs::path& to);

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

/// The bytes of a file that nobody changes. Only those that are used are read.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::string_view bytes() const { return {static_cast<char*>(start_), size_}; }

 private:
  void* start_ = nullptr;
  size_t size_ = 0;
};

/// Holds the folder against other runs while the result lives. Throws Error if one holds it.
Descriptor lock_folder(const fs::path& folder);

/// A new folder under `parent` that lasts as long as this object.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace torch_reduce
