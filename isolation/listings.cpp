#include "isolation/listings.h"

#include <dirent.h>
#include <sys/stat.h>

#include <cstddef>

namespace torch_reduce::isolation {
namespace {

using Names = std::map<std::string, std::string>;

/// Empty if nothing is at `real`.
std::string record_of(const std::string& name, const std::string& real, off64_t offset) {
  struct stat status{};
  if (lstat(real.c_str(), &status) != 0) return "";
  const size_t size = (offsetof(dirent64, d_name) + name.size() + alignof(dirent64)) /
                      alignof(dirent64) * alignof(dirent64);
  dirent64 record{status.st_ino, offset, static_cast<uint16_t>(size),
                  static_cast<uint8_t>(IFTODT(status.st_mode))};
  name.copy(record.d_name, sizeof record.d_name - 1);
  return std::string(bytes_of(record).substr(0, size));
}

std::string with_changes(std::string_view records, const Names& changed) {
  std::string kept;
  dirent64 record{};
  for (; !records.empty(); records.remove_prefix(record.d_reclen)) {
    record = from_bytes<dirent64>(records);
    const auto change = changed.find(record.d_name);
    kept += change == changed.end() ? std::string(records.substr(0, record.d_reclen))
                                    : record_of(change->first, change->second, record.d_off);
  }
  // No record at all would end the listing. Readers pass over this one.
  return kept.empty() ? record_of(".", "/", record.d_off) : kept;
}

/// Those after `last`, which moves on.
std::string added_records(const std::string& folder, const Names& changed, size_t room,
                          std::string& last) {
  std::string records;
  for (auto entry = changed.upper_bound(last); entry != changed.end(); ++entry) {
    const bool is_listed = type_of(folder + "/" + entry->first) != 0;
    const auto record = is_listed ? "" : record_of(entry->first, entry->second, 0);
    if (records.size() + record.size() > room) break;
    records += record;
    last = entry->first;
  }
  return records;
}

}  // namespace

void Listings::serve(StoppedCall& call) {
  if (!overlay_.has_changes()) return;
  const std::string folder = call.target_of(call.integer(0));
  const Overlay::Changes* changes = overlay_.changes_in(folder);
  const std::pair reader(call.thread(), call.integer(0));
  if (changes == nullptr) {
    last_added_.erase(reader);
    return;
  }
  call.at_exit([=, this](const StoppedCall& done, int64_t size) {
    const uint64_t buffer = done.argument(1);
    if (size > 0) last_added_.erase(reader);
    const std::string records =
        size > 0
            ? with_changes(done.bytes_at(buffer, size), changes->real_by_name)
            : added_records(folder, changes->real_by_name, done.integer(2), last_added_[reader]);
    done.write(buffer, records);
    return std::ssize(records);
  });
}

}  // namespace torch_reduce::isolation
