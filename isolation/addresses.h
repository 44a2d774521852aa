#pragma once

// Socket addresses, as the bytes that a system call takes, and what this machine says of them.

#include <cstdint>
#include <string>
#include <vector>

namespace torch_reduce::isolation {

int family_of(const std::string& address);

/// The path of a Unix socket, or its abstract name, which begins with a zero.
std::string unix_name_of(const std::string& address);
std::string unix_address(const std::string& name);

// For IPv4 and IPv6.
uint16_t port_of(const std::string& address);
std::string with_port(std::string address, uint16_t port);
std::string host_of(const std::string& address);
bool is_this_machine(const std::string& address);

uint16_t free_port();
/// The sockets that listen at a port, each as /proc/PID/fd names it.
std::vector<std::string> sockets_at(uint16_t port);

}  // namespace torch_reduce::isolation
