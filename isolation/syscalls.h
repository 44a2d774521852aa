#pragma once

// The system calls that stop for the supervisor. The filter and the handlers both follow this
// table.

#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace torch_reduce::isolation {

enum class Action : uint8_t {
  read,
  stat,
  statx,
  read_link,
  list,
  get_folder,
  open,
  create_file,
  create,  ///< A folder, a symbolic link or a special file.
  truncate,
  change_attributes,
  unlink,
  remove_folder,
  rename,
  link,
  bind,
  listen,
  connect,
  send_to,
  send_message,
  get_address,
  signal,
  nest,
  unavailable,  ///< Fails as on an older kernel, so that libraries take their other way.
};

/// The places of arguments; -1 for one that the call lacks.
struct PathArgument {
  int folder = -1;
  int path = -1;
};

struct Syscall {
  int number = 0;
  Action action = Action::unavailable;
  PathArgument first;
  int flags = -1;
  bool follows = true;  ///< A last symbolic link, unless the flags say otherwise.
  PathArgument second;
};

/// Later calls, such as fchmodat2 and setxattrat, are unavailable.
constexpr int kLastKnownSyscall = 451;
/// With this option of prctl, which no kernel has, an isolated process asks for a nested sandbox.
constexpr int kNestOption = 0x54524544;

inline constexpr auto kSyscalls = std::to_array<Syscall>({
#ifdef __x86_64__
    {SYS_open, Action::open, {-1, 0}, 1},
    {SYS_creat, Action::create_file, {-1, 0}},
    {SYS_stat, Action::stat, {-1, 0}},
    {SYS_lstat, Action::stat, {-1, 0}, -1, false},
    {SYS_access, Action::read, {-1, 0}},
    {SYS_readlink, Action::read_link, {-1, 0}, -1, false},
    {SYS_mkdir, Action::create, {-1, 0}, -1, false},
    {SYS_mknod, Action::create, {-1, 0}, -1, false},
    {SYS_symlink, Action::create, {-1, 1}, -1, false},
    {SYS_link, Action::link, {-1, 0}, -1, false, {-1, 1}},
    {SYS_unlink, Action::unlink, {-1, 0}, -1, false},
    {SYS_rmdir, Action::remove_folder, {-1, 0}, -1, false},
    {SYS_rename, Action::rename, {-1, 0}, -1, false, {-1, 1}},
    {SYS_chmod, Action::change_attributes, {-1, 0}},
    {SYS_chown, Action::change_attributes, {-1, 0}},
    {SYS_lchown, Action::change_attributes, {-1, 0}, -1, false},
    {SYS_utime, Action::change_attributes, {-1, 0}},
    {SYS_utimes, Action::change_attributes, {-1, 0}},
    {SYS_futimesat, Action::change_attributes, {0, 1}},
#endif
    {SYS_openat, Action::open, {0, 1}, 2},
    {SYS_newfstatat, Action::stat, {0, 1}, 3},
    {SYS_statx, Action::statx, {0, 1}, 2},
    {SYS_faccessat, Action::read, {0, 1}},
    {SYS_faccessat2, Action::read, {0, 1}, 3},
    {SYS_readlinkat, Action::read_link, {0, 1}, -1, false},
    {SYS_statfs, Action::read, {-1, 0}},
    {SYS_chdir, Action::read, {-1, 0}},
    {SYS_execve, Action::read, {-1, 0}},
    {SYS_execveat, Action::read, {0, 1}, 4},
    {SYS_getxattr, Action::read, {-1, 0}},
    {SYS_lgetxattr, Action::read, {-1, 0}, -1, false},
    {SYS_listxattr, Action::read, {-1, 0}},
    {SYS_llistxattr, Action::read, {-1, 0}, -1, false},
    {SYS_inotify_add_watch, Action::read, {-1, 1}},
    {SYS_getdents64, Action::list},
    {SYS_getcwd, Action::get_folder},
    {SYS_mkdirat, Action::create, {0, 1}, -1, false},
    {SYS_mknodat, Action::create, {0, 1}, -1, false},
    {SYS_symlinkat, Action::create, {1, 2}, -1, false},
    {SYS_linkat, Action::link, {0, 1}, 4, false, {2, 3}},
    {SYS_unlinkat, Action::unlink, {0, 1}, 2, false},
    {SYS_renameat, Action::rename, {0, 1}, -1, false, {2, 3}},
    {SYS_renameat2, Action::rename, {0, 1}, 4, false, {2, 3}},
    {SYS_truncate, Action::truncate, {-1, 0}},
    {SYS_fchmodat, Action::change_attributes, {0, 1}},
    {SYS_fchownat, Action::change_attributes, {0, 1}, 4},
    {SYS_utimensat, Action::change_attributes, {0, 1}, 3},
    {SYS_setxattr, Action::change_attributes, {-1, 0}},
    {SYS_lsetxattr, Action::change_attributes, {-1, 0}, -1, false},
    {SYS_removexattr, Action::change_attributes, {-1, 0}},
    {SYS_lremovexattr, Action::change_attributes, {-1, 0}, -1, false},
    {SYS_fchmod, Action::change_attributes, {0, -1}},
    {SYS_fchown, Action::change_attributes, {0, -1}},
    {SYS_fsetxattr, Action::change_attributes, {0, -1}},
    {SYS_fremovexattr, Action::change_attributes, {0, -1}},
    {SYS_bind, Action::bind},
    {SYS_listen, Action::listen},
    {SYS_connect, Action::connect},
    {SYS_sendto, Action::send_to},
    {SYS_sendmsg, Action::send_message},
    {SYS_getsockname, Action::get_address},
    {SYS_kill, Action::signal},
    {SYS_tkill, Action::signal},
    {SYS_tgkill, Action::signal},
    {SYS_rt_sigqueueinfo, Action::signal},
    {SYS_rt_tgsigqueueinfo, Action::signal},
    {SYS_prctl, Action::nest},
    // Other ways to do the above.
    {SYS_openat2},
    {SYS_open_by_handle_at},
    {SYS_io_uring_setup},
    {SYS_sendmmsg},
    {SYS_pidfd_send_signal},
    {SYS_pidfd_getfd},
    {SYS_ptrace},
    {SYS_mq_open},
    {SYS_mq_unlink},
    // These would give a path another meaning for the run than for its supervisor.
    {SYS_chroot},
    {SYS_pivot_root},
    {SYS_setns},
    {SYS_mount},
    {SYS_umount2},
    {SYS_move_mount},
    {SYS_fspick},
    {SYS_mount_setattr},
});

}  // namespace torch_reduce::isolation
