#include "workers/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "support/error.h"
#include "support/json.h"

namespace torch_reduce {

std::pair<Channel, Descriptor> Channel::open() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot open a socket to a worker: " + std::generic_category().message(errno));
  }
  return {Channel(Descriptor(ends[0])), Descriptor(ends[1])};
}

void Channel::send(const Json& message) {
  const std::string line = to_text(message) + "\n";
  for (std::string_view rest = line; !rest.empty();) {
    const auto sent = ::send(socket_.number(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

void Channel::send_descriptor(const Descriptor& descriptor) {
  const int number = descriptor.number();
  char byte = 0;
  iovec payload{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof number)> control{};
  msghdr message{};
  message.msg_iov = &payload;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof number);
  std::memcpy(CMSG_DATA(header), &number, sizeof number);
  sendmsg(socket_.number(), &message, MSG_NOSIGNAL);
}

Channel::Arrival Channel::receive(Json& message, Clock::time_point deadline,
                                  const std::stop_token& stop) {
  constexpr int kPollMilliseconds = 50;
  std::array<char, 1 << 16> buffer;
  size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    if (stop.stop_requested()) throw Stopped();
    if (Clock::now() >= deadline) return Arrival::timed_out;
    pollfd readable{socket_.number(), POLLIN, 0};
    if (poll(&readable, 1, kPollMilliseconds) <= 0) continue;
    const auto count = recv(socket_.number(), buffer.data(), buffer.size(), 0);
    if (count <= 0) return Arrival::closed;
    unread_.append(buffer.data(), count);
    end = unread_.find('\n', unread_.size() - count);
  }
  message = Json::parse(std::string_view(unread_).substr(0, end), nullptr, false);
  unread_.erase(0, end + 1);
  // Half a line is what a peer leaves when it dies while writing.
  return message.is_discarded() ? Arrival::closed : Arrival::message;
}

}  // namespace torch_reduce
