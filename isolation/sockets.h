#pragma once

#include <set>

#include "isolation/overlay.h"
#include "isolation/stopped_call.h"
#include "isolation/syscalls.h"

namespace torch_reduce::isolation {

/// Lets a run connect to its own sockets, and to no others. Each port or name that it asks for is
/// replaced by an unused one, so that it takes none from a real job or from the runs beside it.
class Sockets {
 public:
  /// Refusals are noted in `folder`.
  Sockets(fs::path folder, bool has_network, Overlay& overlay)
      : folder_(std::move(folder)), has_network_(has_network), overlay_(overlay) {}

  /// Throws CallError.
  void serve(StoppedCall& call, Action action);

 private:
  // Each takes the address that the run gave, and returns the one for the kernel.
  std::string to_bind(const StoppedCall& call, const std::string& address);
  std::string to_reach(const StoppedCall& call, const std::string& address);
  std::string to_reach_by_name(const StoppedCall& call, const std::string& address);
  /// The other way round.
  [[nodiscard]] std::string as_given(const std::string& address) const;

  void send_message(StoppedCall& call);
  void get_address(StoppedCall& call);
  void refuse(const std::string& peer, int error);

  fs::path folder_;
  bool has_network_;
  Overlay& overlay_;
  std::set<std::string> own_sockets_;
  std::map<uint16_t, uint16_t> real_ports_;
  std::map<std::string, std::string> real_addresses_;  // By abstract name, or by real file.
  std::map<std::string, std::string> given_addresses_;
  std::set<std::string> refused_;
};

}  // namespace torch_reduce::isolation
