#include <hookline/parallel/network.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <hookline/core/error.h>
#include <hookline/core/scope_exit.h>
#include <hookline/core/text.h>

namespace hookline {

std::string local_address_towards(const std::string& host) {
  if (host == "localhost") return "127.0.0.1";
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), "1", &hints, &found) != 0) return "";
  const ScopeExit free_found([&] { freeaddrinfo(found); });
  for (const addrinfo* target = found; target != nullptr; target = target->ai_next) {
    const int probe = socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0) continue;
    const ScopeExit close_probe([&] { close(probe); });
    sockaddr_storage storage{};
    auto* own = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    std::array<char, NI_MAXHOST> address{};
    if (connect(probe, target->ai_addr, target->ai_addrlen) == 0 && getsockname(probe, own, &size) == 0 &&
        getnameinfo(own, size, address.data(), address.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      return address.data();
    }
  }
  return "";
}

bool is_loopback(const std::string& address) {
  return address == "localhost" || address == "::1" || address.starts_with("127.");
}

bool stays_on_loopback(const Membership& membership) {
  return is_loopback(membership.host) ||
         (membership.local_size == membership.size && is_loopback(local_address_towards(membership.host)));
}

Listener listen_on_loopback(int port) {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  sockaddr_in internet{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&internet);
  socklen_t size = sizeof internet;
  if (descriptor >= 0 && setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(descriptor, address, size) == 0 && listen(descriptor, SOMAXCONN) == 0 &&
      getsockname(descriptor, address, &size) == 0) {
    return {descriptor, ntohs(internet.sin_port)};
  }
  const std::string reason = std::strerror(errno);
  if (descriptor >= 0) close(descriptor);
  throw Error(concat("cannot listen on port ", port, ": ", reason, "; choose another with MASTER_PORT"));
}

}  // namespace hookline
