// Preloaded into each process of a watched command, so that the watch reaches the children that
// are given a PYTHONPATH or a whole environment of their own. It needs only the C library, and
// allocates nothing between a vfork and its exec.

#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(concurrency-mt-unsafe,modernize-avoid-c-arrays): no thread runs before `main`.
namespace {

constexpr const char* kFolder = "TORCH_REDUCE_WATCH";
constexpr const char* kStartup = "TORCH_REDUCE_STARTUP";
constexpr const char* kPreload = "LD_PRELOAD";
// The watch sets it in each interpreter that it has reached.
constexpr const char* kReached = "TORCH_REDUCE_REACHED";
constexpr size_t kEntryBytes = PATH_MAX + 32;

char folder_entry[kEntryBytes];
char startup_entry[kEntryBytes];
const char* library = "";

/// The C library's own, which is not always the first: bash has a `setenv` of its own.
template <typename Function>
Function* next_named(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

struct Starters {
  decltype(execve)* exec = next_named<decltype(execve)>("execve");
  decltype(execvpe)* exec_from_path = next_named<decltype(execvpe)>("execvpe");
  decltype(posix_spawn)* spawn = next_named<decltype(posix_spawn)>("posix_spawn");
  decltype(posix_spawnp)* spawn_from_path = next_named<decltype(posix_spawnp)>("posix_spawnp");
};

const Starters& real() {
  static const Starters starters;
  return starters;
}

const char* value_in(const char* entry, const char* name) {
  const size_t length = strlen(name);
  return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : nullptr;
}

__attribute__((constructor)) void begin() {
  real();  // Looking them up is not safe after a vfork.
  const auto get = next_named<decltype(getenv)>("getenv");
  const char* folder = get(kFolder);
  const char* startup = get(kStartup);
  Dl_info own{};
  if (folder == nullptr || startup == nullptr || dladdr(folder_entry, &own) == 0) return;
  library = own.dli_fname;
  snprintf(folder_entry, kEntryBytes, "%s=%s", kFolder, folder);
  snprintf(startup_entry, kEntryBytes, "%s=%s", kStartup, startup);
  next_named<decltype(unsetenv)>("unsetenv")(kReached);
  const char* path = get("PYTHONPATH");
  if (path != nullptr && strncmp(path, startup, strlen(startup)) == 0) return;
  const bool has_path = path != nullptr && *path != 0;
  char* longer = nullptr;
  if (asprintf(&longer, "%s%s%s", startup, has_path ? ":" : "", has_path ? path : "") < 0) return;
  next_named<decltype(setenv)>("setenv")("PYTHONPATH", longer, 1);
  free(longer);
}

/// `python -I`, `-E` and `-S` run no sitecustomize of ours.
__attribute__((destructor)) void tell_if_unwatched() {
  const auto is_pytorch = [](dl_phdr_info* loaded, size_t, void*) {
    return strstr(loaded->dlpi_name, "libtorch_python") != nullptr ? 1 : 0;
  };
  if (*library == 0 || dl_iterate_phdr(is_pytorch, nullptr) == 0 || getenv(kReached) != nullptr) {
    return;
  }
  char events[kEntryBytes + 16];
  snprintf(events, sizeof events, "%s/events.jsonl", value_in(folder_entry, kFolder));
  const int file = open(events, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  dprintf(file, "{\"event\": \"unwatched\", \"pid\": %d}\n", getpid());
  close(file);
}

/// Calls `start` with those entries, and ours among them.
template <typename Start>
int with_our_entries(char* const* entries, Start start) {
  if (*library == 0) return start(entries);
  size_t count = 0;
  while (entries != nullptr && entries[count] != nullptr) ++count;
  auto** all = static_cast<char**>(alloca((count + 4) * sizeof(char*)));
  char** next = all;
  const char* preloaded = "";
  bool has_folder = false;
  for (size_t i = 0; i < count; ++i) {
    has_folder = has_folder || value_in(entries[i], kFolder) != nullptr;
    if (const char* value = value_in(entries[i], kPreload)) {
      preloaded = value;
    } else if (value_in(entries[i], kStartup) == nullptr) {
      *next++ = entries[i];
    }
  }
  const size_t bytes = strlen(preloaded) + kEntryBytes;
  auto* preload = static_cast<char*>(alloca(bytes));
  const bool has_library = strstr(preloaded, library) != nullptr;
  snprintf(preload, bytes, "%s=%s%s%s", kPreload, preloaded, has_library ? "" : ":",
           has_library ? "" : library);
  *next++ = preload;
  *next++ = startup_entry;
  if (!has_folder) *next++ = folder_entry;
  *next = nullptr;
  return start(all);
}

}  // namespace
// NOLINTEND(concurrency-mt-unsafe,modernize-avoid-c-arrays)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int execve(const char* path, char* const* words, char* const* entries) noexcept {
  return with_our_entries(entries, [&](char* const* all) { return real().exec(path, words, all); });
}

int execvpe(const char* file, char* const* words, char* const* entries) noexcept {
  return with_our_entries(
      entries, [&](char* const* all) { return real().exec_from_path(file, words, all); });
}

int execv(const char* path, char* const* words) noexcept {
  return execve(path, words, environ);
}

int execvp(const char* file, char* const* words) noexcept {
  return execvpe(file, words, environ);
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const* words, char* const* entries) {
  return with_our_entries(entries, [&](char* const* all) {
    return real().spawn(child, path, actions, attributes, words, all);
  });
}

int posix_spawnp(pid_t* child, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const* words, char* const* entries) {
  return with_our_entries(entries, [&](char* const* all) {
    return real().spawn_from_path(child, file, actions, attributes, words, all);
  });
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
