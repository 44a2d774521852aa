#include "isolation/overlay.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>

#include "isolation/stopped_call.h"
#include "support/text.h"

namespace torch_reduce::isolation {
namespace {

constexpr int kMostLinks = 40;
constexpr std::string_view kSharedMemory = "/dev/shm";

std::string joined(const std::string& folder, const std::string& name) {
  return folder + (folder == "/" ? "" : "/") + name;
}

/// So that the first part comes off the back.
void push_parts(std::string_view path, std::vector<std::string>& parts) {
  auto names = split(path, '/');
  std::erase(names, "");
  parts.insert(parts.end(), names.rbegin(), names.rend());
}

/// The run may do what the user may, and no more.
void require_access(const std::string& real, int mode) {
  if (access(real.c_str(), mode) != 0) throw CallError{errno};
}

void require_name(const Location& at) {
  if (at.name.empty()) throw CallError{EINVAL};
  require_access(at.folder, W_OK);
}

/// Whether a link under /proc stands for an open file that its text does not lead to, or for one
/// that the process can write to anyway, such as its log.
bool is_open_file(const Location& link, const std::string& target) {
  if (!link.folder.ends_with("/fd")) return false;
  if (!target.starts_with('/') || target.ends_with(" (deleted)")) return true;
  std::ifstream details(link.folder + "info/" + link.name);
  int flags = 0;
  for (std::string word; details >> word && word != "flags:";) {
  }
  details >> std::oct >> flags;
  return (flags & O_ACCMODE) != O_RDONLY;
}

}  // namespace

mode_t type_of(const std::string& real) {
  struct stat status{};
  return lstat(real.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

bool lies_in(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

Overlay::Overlay(fs::path folder, const Policy& policy, const Overlay* parent)
    : folder_(std::move(folder)), store_(fs::canonical(folder_)) {
  if (parent != nullptr) {
    changes_ = parent->changes_;
    folder_and_name_ = parent->folder_and_name_;
  }
  for (const auto& path : policy.writable) {
    writable_.push_back(fs::weakly_canonical(fs::temp_directory_path() / path));
  }
  for (const auto& [path, file] : policy.placed) {
    const Location at = resolve(0, "/", path, /*follows=*/false);
    if (at.error == 0) set(at, fs::canonical(file));
  }
  for (const auto& path : policy.hidden) {
    const Location at = resolve(0, "/", path, /*follows=*/false);
    if (at.error == 0 && at.type != 0 && !is_shared(at.real)) set(at, "");
  }
}

Location Overlay::child_of(const std::string& folder, const std::string& name) {
  Location child{folder, name, joined(folder, name)};
  if (const Changes* changes = changes_in(folder)) {
    if (const auto entry = changes->real_by_name.find(name); entry != changes->real_by_name.end()) {
      child.real = entry->second;
      child.is_redirected = true;
    }
  }
  if (known_folders_.contains(child.real)) {
    child.type = S_IFDIR;
    return child;
  }
  child.type = type_of(child.real);
  if (child.type == S_IFDIR && !is_own(child.real) && !lies_in(child.real, "/proc")) {
    known_folders_.insert(child.real);
  }
  return child;
}

std::string Overlay::parent_of(const std::string& real) const {
  const auto moved = folder_and_name_.find(real);
  if (moved != folder_and_name_.end()) return moved->second.first;
  return real.substr(0, std::max<size_t>(real.rfind('/'), 1));
}

Location Overlay::resolve(pid_t thread, const std::string& start, std::string_view path,
                          bool follows) {
  std::vector<std::string> parts;
  push_parts(path, parts);
  const bool wants_folder = path.ends_with('/');
  Location at{.real = path.starts_with('/') ? "/" : start, .type = S_IFDIR};
  bool is_redirected = false;
  for (int links = 0; !parts.empty();) {
    if (at.type != S_IFDIR) {
      return {.is_redirected = is_redirected, .error = at.type == 0 ? ENOENT : ENOTDIR};
    }
    std::string name = std::move(parts.back());
    parts.pop_back();
    if (name == "." || name == "..") {
      is_redirected = is_redirected || folder_and_name_.contains(at.real);
      at = {.real = name == "." ? at.real : parent_of(at.real), .type = S_IFDIR};
      continue;
    }
    if (at.real == "/proc" && (name == "self" || name == "thread-self")) {
      name = std::to_string(thread);
    }
    at = child_of(at.real, name);
    is_redirected = is_redirected || at.is_redirected;
    if (at.type != S_IFLNK || (parts.empty() && !follows && !wants_folder)) continue;
    std::error_code problem;
    std::string target = fs::read_symlink(at.real, problem);
    if (problem || ++links > kMostLinks) {
      return {.is_redirected = is_redirected, .error = problem ? problem.value() : ELOOP};
    }
    if (lies_in(at.real, "/proc")) {
      if (is_open_file(at, target)) continue;
      if (target.starts_with('/')) target = visible_path(target);
    }
    push_parts(target, parts);
    at = {.real = target.starts_with('/') ? "/" : at.folder, .type = S_IFDIR};
  }
  if (wants_folder && at.type != 0 && at.type != S_IFDIR) at.error = ENOTDIR;
  at.is_redirected = is_redirected;
  return at;
}

std::string Overlay::visible_path(const std::string& real) const {
  if (real == "/" || !real.starts_with('/')) return real;
  const auto moved = folder_and_name_.find(real);
  return joined(visible_path(parent_of(real)), moved != folder_and_name_.end()
                                                   ? moved->second.second
                                                   : real.substr(real.rfind('/') + 1));
}

const Overlay::Changes* Overlay::changes_in(const std::string& real) const {
  const auto found = changes_.find(real);
  return found == changes_.end() ? nullptr : &found->second;
}

bool Overlay::is_stored(const std::string& real) const {
  return lies_in(real, store_.path().native()) ||
         (memory_store_ && lies_in(real, memory_store_->path().native()));
}

bool Overlay::is_shared(const std::string& real) const {
  return !is_stored(real) && std::ranges::any_of(writable_, [&](std::string_view path) {
    return path.ends_with('*') ? real.starts_with(path.substr(0, path.size() - 1))
                               : lies_in(real, path);
  });
}

bool Overlay::is_own(const std::string& real) const {
  return is_stored(real) || is_shared(real);
}

std::string Overlay::store_for(const std::string& folder) {
  if (!lies_in(visible_path(folder), kSharedMemory)) return store_.path();
  if (!memory_store_) memory_store_.emplace(kSharedMemory);
  return memory_store_->path();
}

std::string Overlay::new_name_for(const std::string& folder) {
  return joined(store_for(folder), std::to_string(++stored_));
}

void Overlay::set(const Location& at, const std::string& real) {
  Changes& changes = changes_[at.folder];
  clock_gettime(CLOCK_REALTIME, &changes.time);
  if (real.empty() && type_of(joined(at.folder, at.name)) == 0) {
    changes.real_by_name.erase(at.name);
  } else {
    changes.real_by_name[at.name] = real;
  }
  if (!real.empty()) folder_and_name_[real] = {at.folder, at.name};
}

void Overlay::discard(const Location& at) {
  if (at.type == S_IFDIR || !is_stored(at.real)) return;
  unlink(at.real.c_str());
  folder_and_name_.erase(at.real);
}

std::string Overlay::place_new(const Location& at) {
  if (at.type != 0) throw CallError{EEXIST};
  // Two threads that make one name get one path, so that the kernel decides between them.
  const bool is_promised = is_stored(at.real) && folder_and_name_.contains(at.real);
  if (is_promised || is_shared(at.real)) return at.real;
  require_name(at);
  std::string real = new_name_for(at.folder);
  set(at, real);
  return real;
}

std::string Overlay::own_copy(const Location& at, bool with_content) {
  if (is_own(at.real)) return at.real;
  std::string copy = new_name_for(at.folder);
  if (!with_content) {
    const std::ofstream empty(copy);
    fs::permissions(copy, fs::status(at.real).permissions());
  } else if (fs::file_size(at.real) > fs::space(store_for(at.folder)).available / 2) {
    add_refusal(folder_, "a copy of " + at.real + ", for which TMPDIR has too little room");
    throw CallError{ENOSPC};
  } else {
    fs::copy_file(at.real, copy);
    fs::last_write_time(copy, fs::last_write_time(at.real));
  }
  set(at, copy);
  return copy;
}

bool Overlay::is_empty_folder(const std::string& real) {
  const auto is_there = [&](const std::string& name) { return child_of(real, name).type != 0; };
  const Changes* changes = changes_in(real);
  return (changes == nullptr ||
          std::ranges::none_of(changes->real_by_name,
                               [&](const auto& entry) { return is_there(entry.first); })) &&
         std::ranges::none_of(fs::directory_iterator(real),
                              [&](const auto& entry) { return is_there(entry.path().filename()); });
}

void Overlay::remove(const Location& at, bool as_folder) {
  if (at.type == 0) throw CallError{ENOENT};
  if (as_folder != (at.type == S_IFDIR)) throw CallError{as_folder ? ENOTDIR : EISDIR};
  require_name(at);
  if (as_folder && !is_empty_folder(at.real)) throw CallError{ENOTEMPTY};
  set(at, "");
  discard(at);
}

void Overlay::rename(const Location& from, const Location& to, unsigned flags) {
  const bool exchanges = (flags & RENAME_EXCHANGE) != 0;
  if (from.type == 0 || (exchanges && to.type == 0)) throw CallError{ENOENT};
  if ((flags & RENAME_NOREPLACE) != 0 && to.type != 0) throw CallError{EEXIST};
  require_name(from);
  require_name(to);
  if (from.real == to.real) return;
  const auto holds = [&](const Location& outer, const Location& inner) {
    return outer.type == S_IFDIR && lies_in(visible_path(inner.folder), visible_path(outer.real));
  };
  if (holds(from, to) || (exchanges && holds(to, from))) throw CallError{EINVAL};
  if (to.type != 0 && !exchanges) remove(to, from.type == S_IFDIR);
  set(from, exchanges ? to.real : "");
  set(to, from.real);
}

void Overlay::link(const Location& from, const Location& to) {
  if (to.type != 0) throw CallError{EEXIST};
  require_name(to);
  set(to, from.real);
}

}  // namespace torch_reduce::isolation
