#include "isolation/addresses.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <fstream>
#include <iterator>
#include <memory>
#include <sstream>

#include "isolation/stopped_call.h"
#include "support/files.h"

namespace torch_reduce::isolation {

int family_of(const std::string& address) {
  return from_bytes<sa_family_t>(address);
}

std::string unix_name_of(const std::string& address) {
  const std::string name = address.substr(offsetof(sockaddr_un, sun_path));
  return name.starts_with('\0') ? name : name.substr(0, name.find('\0'));
}

std::string unix_address(const std::string& name) {
  return std::string(bytes_of(sa_family_t{AF_UNIX})) + name;
}

uint16_t port_of(const std::string& address) {
  return ntohs(from_bytes<sockaddr_in>(address).sin_port);
}

std::string with_port(std::string address, uint16_t port) {
  return address.replace(offsetof(sockaddr_in, sin_port), sizeof port, bytes_of(htons(port)));
}

std::string host_of(const std::string& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const auto four = from_bytes<sockaddr_in>(address);
  const auto six = from_bytes<sockaddr_in6>(address);
  if (four.sin_family == AF_INET)
    return inet_ntop(AF_INET, &four.sin_addr, text.data(), text.size());
  if (IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
    return inet_ntop(AF_INET, &six.sin6_addr.s6_addr32[3], text.data(), text.size());
  }
  return inet_ntop(AF_INET6, &six.sin6_addr, text.data(), text.size());
}

bool is_this_machine(const std::string& address) {
  const std::string host = host_of(address);
  if (host.starts_with("127.") || host == "0.0.0.0" || host == "::" || host == "::1") return true;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return false;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr == nullptr ? AF_UNSPEC : each->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    const size_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    if (host_of({reinterpret_cast<const char*>(each->ifa_addr), size}) == host) return true;
  }
  return false;
}

uint16_t free_port() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in any{.sin_family = AF_INET};
  socklen_t size = sizeof any;
  auto* address = reinterpret_cast<sockaddr*>(&any);
  if (bind(probe.number(), address, size) != 0 ||
      getsockname(probe.number(), address, &size) != 0) {
    throw CallError{errno};
  }
  return ntohs(any.sin_port);
}

std::vector<std::string> sockets_at(uint16_t port) {
  // The columns of these tables are in proc_net(5).
  constexpr size_t kAddress = 1, kState = 3, kInode = 9;
  std::vector<std::string> sockets;
  for (const std::string protocol : {"tcp", "tcp6", "udp", "udp6"}) {
    std::ifstream table("/proc/net/" + protocol);
    for (std::string line; std::getline(table, line);) {
      std::istringstream words(line);
      const std::vector<std::string> row(std::istream_iterator<std::string>(words), {});
      const size_t colon = row.size() > kInode ? row[kAddress].find(':') : std::string::npos;
      if (colon == std::string::npos || (protocol.starts_with("tcp") && row[kState] != "0A")) {
        continue;
      }
      if (std::stoi(row[kAddress].substr(colon + 1), nullptr, 16) == port) {
        sockets.push_back("socket:[" + row[kInode] + "]");
      }
    }
  }
  return sockets;
}

}  // namespace torch_reduce::isolation
