#include "isolation/sockets.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "isolation/addresses.h"
#include "isolation/file_calls.h"

namespace torch_reduce::isolation {
namespace {

constexpr uint16_t kNameServerPort = 53;

std::string address_at(const StoppedCall& call, uint64_t pointer, socklen_t size) {
  if (size < sizeof(sa_family_t) || size > sizeof(sockaddr_storage)) throw CallError{EINVAL};
  return call.bytes_at(pointer, size);
}

bool is_internet(const std::string& address) {
  return family_of(address) == AF_INET || family_of(address) == AF_INET6;
}

/// The address is that argument, and its size the next.
void replace_address(StoppedCall& call, int place, const auto& replaced) {
  const std::string given = address_at(call, call.argument(place), call.integer(place + 1));
  const std::string real = replaced(given);
  if (real == given) return;
  call.set_argument(place, call.push(real));
  call.set_argument(place + 1, real.size());
}

}  // namespace

void Sockets::serve(StoppedCall& call, Action action) {
  if (action == Action::get_address) return get_address(call);
  own_sockets_.insert(call.target_of(call.integer(0)));
  const auto bound = [&](const std::string& address) { return to_bind(call, address); };
  const auto reached = [&](const std::string& address) { return to_reach(call, address); };
  if (action == Action::bind) replace_address(call, 1, bound);
  if (action == Action::connect) replace_address(call, 1, reached);
  if (action == Action::send_to && call.argument(4) != 0) replace_address(call, 4, reached);
  if (action == Action::send_message) send_message(call);
}

std::string Sockets::to_bind(const StoppedCall& call, const std::string& address) {
  if (is_internet(address) && port_of(address) != 0) {
    uint16_t& real = real_ports_[port_of(address)];
    if (real == 0) real = free_port();
    return with_port(address, real);
  }
  std::string name = family_of(address) == AF_UNIX ? unix_name_of(address) : "";
  if (name.empty()) return address;
  if (!name.starts_with('\0')) {
    // The file only holds the name, since a path in the store may be too long for an address.
    const Location at = locate(call, AT_FDCWD, name, /*follows=*/false, overlay_);
    if (at.error != 0 || at.type != 0) throw CallError{at.error != 0 ? at.error : EADDRINUSE};
    name = overlay_.place_new(at);
    if (mknod(name.c_str(), S_IFSOCK | S_IRWXU, 0) != 0) throw CallError{errno};
    real_addresses_.erase(name);
  }
  std::string& real = real_addresses_[name];
  if (real.empty()) {
    real = unix_address('\0' + ("torch-reduce-" + std::to_string(call.thread()) + "-" +
                                std::to_string(given_addresses_.size())));
  }
  given_addresses_[real] = address;
  return real;
}

std::string Sockets::to_reach(const StoppedCall& call, const std::string& address) {
  const int family = family_of(address);
  if (family == AF_UNIX) return to_reach_by_name(call, address);
  if (!is_internet(address)) {
    // The first ends a connection, and the second asks the kernel about its interfaces.
    if (family != AF_UNSPEC && family != AF_NETLINK) refuse("another machine", ENETUNREACH);
    return address;
  }
  const uint16_t port = port_of(address);
  const std::string peer = port == kNameServerPort
                               ? "a name server"
                               : host_of(address) + " port " + std::to_string(port);
  if (!is_this_machine(address)) {
    refuse(peer, ENETUNREACH);
    return address;
  }
  const uint16_t real = real_ports_.contains(port) ? real_ports_[port] : port;
  const auto listening = sockets_at(real);
  if (std::ranges::any_of(listening, [&](auto& each) { return own_sockets_.contains(each); })) {
    return with_port(address, real);
  }
  // A rank often tries its server before that is up.
  if (listening.empty() && !has_network_) throw CallError{ECONNREFUSED};
  refuse(peer, ECONNREFUSED);
  return address;
}

std::string Sockets::to_reach_by_name(const StoppedCall& call, const std::string& address) {
  if (given_addresses_.contains(address)) return address;
  std::string name = unix_name_of(address);
  if (!name.starts_with('\0')) {
    const Location at = locate(call, AT_FDCWD, name, /*follows=*/true, overlay_);
    if (at.type == 0) throw CallError{ENOENT};
    name = at.real;
  }
  if (real_addresses_.contains(name)) return real_addresses_[name];
  std::ranges::replace(name, '\0', '@');
  refuse(name, ECONNREFUSED);
  return address;
}

void Sockets::send_message(StoppedCall& call) {
  auto header = from_bytes<msghdr>(call.bytes_at(call.argument(1), sizeof(msghdr)));
  if (header.msg_name == nullptr || header.msg_namelen == 0) return;
  const std::string real = to_reach(
      call, address_at(call, reinterpret_cast<uint64_t>(header.msg_name), header.msg_namelen));
  header.msg_name = from_bytes<void*>(bytes_of(call.push(real)));
  header.msg_namelen = real.size();
  call.set_argument(1, call.push(bytes_of(header)));
}

std::string Sockets::as_given(const std::string& address) const {
  if (given_addresses_.contains(address)) return given_addresses_.at(address);
  for (const auto& [given, real] : real_ports_) {
    if (is_internet(address) && port_of(address) == real) return with_port(address, given);
  }
  return address;
}

void Sockets::get_address(StoppedCall& call) {
  const auto size_in = [](const StoppedCall& stopped) {
    return from_bytes<socklen_t>(stopped.bytes_at(stopped.argument(2), sizeof(socklen_t)));
  };
  call.at_exit([=, this, room = size_in(call)](const StoppedCall& done, int64_t result) {
    if (size_in(done) > room) return result;
    const std::string given = as_given(done.bytes_at(done.argument(1), size_in(done)));
    done.write(done.argument(1), given.substr(0, room));
    done.write(done.argument(2), bytes_of(static_cast<socklen_t>(given.size())));
    return result;
  });
}

/// Returns only if the policy gives the run the network.
void Sockets::refuse(const std::string& peer, int error) {
  if (has_network_) return;
  if (refused_.insert(peer).second) add_refusal(folder_, "a connection to " + peer);
  throw CallError{error};
}

}  // namespace torch_reduce::isolation
