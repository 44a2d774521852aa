#include "support/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>

#include "support/error.h"

namespace torch_reduce {
namespace {

[[noreturn]] void fail(std::string_view action, const fs::path& path, int code,
                       Cause cause = Cause::cannot_write) {
  throw Error(
      fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(code)),
      cause);
}

fs::path partial_name(const fs::path& path) {
  return path.parent_path() / fmt::format(".{}.{}.partial", path.filename().string(), gettid());
}

}  // namespace

std::string ending_of(const fs::path& path) {
  std::string ending = path.extension();
  for (char& letter : ending)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending;
}

std::string read_file(const fs::path& path) {
  const std::ifstream in(path, std::ios::binary);
  if (!in) fail("read", path, errno, Cause::input);
  std::ostringstream content;
  content << in.rdbuf();
  return std::move(content).str();
}

void write_file(const fs::path& path, std::string_view content) {
  write_file(path, [&](std::ostream& out) { out << content; });
}

void write_file(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  const auto partial = partial_name(path);
  std::ofstream out(partial, std::ios::binary);
  write(out);
  out.close();
  if (!out) {
    const int code = errno;
    std::error_code ignored;
    fs::remove(partial, ignored);
    fail("write", path, code);
  }
  fs::rename(partial, path);
}

void share_file(const fs::path& from, const fs::path& to) {
  const auto partial = partial_name(to);
  std::error_code problem;
  fs::create_hard_link(from, partial, problem);
  if (problem) fs::copy_file(from, partial, fs::copy_options::overwrite_existing, problem);
  if (!problem) fs::rename(partial, to, problem);
  std::error_code ignored;
  fs::remove(partial, ignored);
  if (problem) fail("write", to, problem.value());
}

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

MappedFile::MappedFile(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.number() < 0) fail("read", path, errno, Cause::input);
  size_ = fs::file_size(path);
  if (size_ > 0) start_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.number(), 0);
  if (start_ == MAP_FAILED) fail("read", path, errno, Cause::input);
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(start_, size_);
}

Descriptor lock_folder(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.number(), LOCK_EX | LOCK_NB) != 0) {
    throw Error("another torch-reduce is at work in " + folder.parent_path().string());
  }
  return lock;
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string name = fs::absolute(parent) / "torch-reduce-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("create a folder in", parent, errno);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace torch_reduce
