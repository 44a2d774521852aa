#include "isolation/file_calls.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "support/text.h"

namespace torch_reduce::isolation {
namespace {

// A larger file is not copied merely to give it another mode or time.
constexpr uintmax_t kLargestCopyForAttributes = 16 << 20;
constexpr const char* kNowhere = "/dev/null";

class FileCall {
 public:
  FileCall(StoppedCall& call, const Syscall& syscall, Overlay& overlay)
      : call_(call),
        syscall_(syscall),
        overlay_(overlay),
        flags_(syscall.flags < 0 ? 0 : call.integer(syscall.flags)) {}

  void serve() {
    switch (syscall_.action) {
      case Action::stat:
        return stat(syscall_.first.path + 1, offsetof(struct stat, st_mtim));
      case Action::statx:
        return stat(4, offsetof(struct statx, stx_mtime));
      case Action::read_link:
        return read_link();
      case Action::get_folder:
        return get_folder();
      case Action::open:
        return open(flags_);
      case Action::create_file:
        return open(O_WRONLY | O_CREAT | O_TRUNC);
      case Action::truncate:
        return write(existing(first(true)), call_.argument(1) != 0);
      case Action::create:
        return change(syscall_.first, overlay_.place_new(reachable(first(false))));
      case Action::change_attributes:
        return change_attributes();
      case Action::unlink:
        return remove((flags_ & AT_REMOVEDIR) != 0);
      case Action::remove_folder:
        return remove(true);
      case Action::rename:
        return rename();
      case Action::link:
        return link();
      default:
        return read(first(follows()));
    }
  }

 private:
  [[nodiscard]] bool follows() const {
    return syscall_.follows && (flags_ & AT_SYMLINK_NOFOLLOW) == 0;
  }

  [[nodiscard]] std::string path_in(PathArgument where) const {
    const bool has_path = where.path >= 0 && call_.argument(where.path) != 0;
    return has_path ? call_.text_at(call_.argument(where.path)) : "";
  }

  [[nodiscard]] int folder_in(PathArgument where) const {
    return where.folder < 0 ? AT_FDCWD : call_.integer(where.folder);
  }

  Location at(PathArgument where, bool follows) {
    return locate(call_, folder_in(where), path_in(where), follows, overlay_);
  }
  Location first(bool follows) { return at(syscall_.first, follows); }

  static Location reachable(Location at) {
    if (at.error != 0) throw CallError{at.error};
    return at;
  }

  static Location existing(Location at) {
    if (reachable(at).type == 0) throw CallError{ENOENT};
    return at;
  }

  void redirect(PathArgument where, const std::string& real) {
    call_.set_argument(where.path, call_.push({real.c_str(), real.size() + 1}));
  }

  /// The one way by which a call that changes a file reaches the kernel.
  void change(PathArgument where, const std::string& real) {
    if (!overlay_.is_own(real) && !is_own_process_file(real)) throw CallError{EPERM};
    redirect(where, real);
  }

  [[nodiscard]] bool is_own_process_file(const std::string& real) const {
    const auto parts = split(real, '/');
    return lies_in(real, "/proc") && parts.size() > 3 &&
           type_of("/proc/" + std::to_string(call_.thread()) + "/task/" + parts[2]) == S_IFDIR;
  }

  void read(const Location& at) {
    if (at.is_redirected) redirect(syscall_.first, existing(at).real);
  }

  /// Python's importer lists a folder again only once its time has changed.
  void stat(int buffer, size_t offset_of_time) {
    const Location at = first(follows());
    read(at);
    const Overlay::Changes* changes = overlay_.changes_in(at.real);
    if (changes == nullptr) return;
    call_.at_exit([=, time = changes->time](const StoppedCall& call, int64_t result) {
      call.write(call.argument(buffer) + offset_of_time, bytes_of(time));
      return result;
    });
  }

  void read_link() {
    const Location at = first(false);
    if (at.type != S_IFLNK || !lies_in(at.real, "/proc")) return read(at);
    const int place = syscall_.first.path;
    const std::string target =
        overlay_.visible_path(fs::read_symlink(at.real)).substr(0, call_.integer(place + 2));
    call_.write(call_.argument(place + 1), target);
    call_.answer(std::ssize(target));
  }

  void get_folder() {
    const std::string real = call_.target_of(AT_FDCWD);
    const std::string path = overlay_.visible_path(real);
    if (path == real) return;
    if (path.size() >= call_.argument(1)) throw CallError{ERANGE};
    call_.write(call_.argument(0), {path.c_str(), path.size() + 1});
    call_.answer(std::ssize(path) + 1);
  }

  void open(int flags) {
    const bool is_exclusive = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
    const Location at = first((flags & O_NOFOLLOW) == 0 && !is_exclusive);
    if ((flags & O_PATH) != 0) return read(at);
    if ((flags & O_TMPFILE) == O_TMPFILE) {
      const std::string folder = existing(at).real;
      return change(syscall_.first, overlay_.is_own(folder) ? folder : overlay_.store_for(folder));
    }
    if (is_exclusive || ((flags & O_CREAT) != 0 && reachable(at).type == 0)) {
      return change(syscall_.first, overlay_.place_new(reachable(at)));
    }
    // What is read from a pipe is lost to its real reader.
    if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0 || at.type == S_IFIFO) {
      return write(existing(at), (flags & O_TRUNC) == 0);
    }
    read(at);
  }

  void write(const Location& at, bool keeps_content) {
    if (overlay_.is_own(at.real) || is_own_process_file(at.real)) {
      return change(syscall_.first, at.real);
    }
    if (at.type == S_IFDIR) throw CallError{EISDIR};
    // Accelerators are character devices of many names. Terminals and serial ports are too.
    const bool is_line = at.real.starts_with("/dev/tty") || at.real.starts_with("/dev/console");
    if (at.type == S_IFCHR && !is_line) return redirect(syscall_.first, at.real);
    if (at.type != S_IFREG || lies_in(at.real, "/proc") || lies_in(at.real, "/sys")) {
      if (at.type == S_IFLNK && !lies_in(at.real, "/proc")) throw CallError{ELOOP};
      return redirect(syscall_.first, kNowhere);
    }
    if (access(at.real.c_str(), W_OK) != 0) throw CallError{errno};
    change(syscall_.first, overlay_.own_copy(at, keeps_content));
  }

  void change_attributes() {
    if (path_in(syscall_.first).empty()) {
      if (!overlay_.is_own(call_.target_of(folder_in(syscall_.first)))) call_.answer(0);
      return;
    }
    const Location at = existing(first(follows()));
    const bool can_copy = at.type == S_IFREG && fs::file_size(at.real) <= kLargestCopyForAttributes;
    if (!can_copy && !overlay_.is_own(at.real)) return call_.answer(0);
    change(syscall_.first, overlay_.own_copy(at, /*with_content=*/true));
  }

  void remove(bool as_folder) {
    const Location at = reachable(first(false));
    if (overlay_.is_shared(at.real) && !at.name.empty()) return change(syscall_.first, at.real);
    overlay_.remove(at, as_folder);
    call_.answer(0);
  }

  /// To the run, the folders that it shares are another file system.
  void rename() {
    const Location from = existing(first(false));
    const Location to = reachable(at(syscall_.second, false));
    if (overlay_.is_shared(from.real) != overlay_.is_shared(to.real)) throw CallError{EXDEV};
    if (overlay_.is_shared(from.real)) {
      change(syscall_.first, from.real);
      return change(syscall_.second, to.real);
    }
    overlay_.rename(from, to, flags_);
    call_.answer(0);
  }

  void link() {
    const Location from = existing(first((flags_ & AT_SYMLINK_FOLLOW) != 0));
    const Location to = reachable(at(syscall_.second, false));
    if (from.type == S_IFDIR) throw CallError{EPERM};
    if (overlay_.is_own(from.real) || is_own_process_file(from.real)) {
      change(syscall_.first, from.real);
      return change(syscall_.second, overlay_.place_new(to));
    }
    if (overlay_.is_shared(to.real)) throw CallError{EXDEV};
    overlay_.link(from, to);
    call_.answer(0);
  }

  StoppedCall& call_;
  const Syscall& syscall_;
  Overlay& overlay_;
  int flags_;
};

}  // namespace

void serve_file_call(StoppedCall& call, const Syscall& syscall, Overlay& overlay) {
  FileCall(call, syscall, overlay).serve();
}

Location locate(const StoppedCall& call, int folder, const std::string& path, bool follows,
                Overlay& overlay) {
  if (path.empty()) return {.error = ENOENT};
  const std::string start = path.starts_with('/') ? "" : call.target_of(folder);
  return overlay.resolve(call.thread(), start, path, follows);
}

}  // namespace torch_reduce::isolation
