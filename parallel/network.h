#pragma once

#include <string>

#include <hookline/parallel/membership.h>

namespace hookline {

/// The address of this machine from which packets to `host` would leave, or "" if there is none. Nothing is sent.
std::string local_address_towards(const std::string& host);

/// For a numeric address, or "localhost".
bool is_loopback(const std::string& address);

/// Whether the whole job is on this machine, so that nothing needs to listen beyond it.
bool stays_on_loopback(const Membership& membership);

struct Listener {
  int descriptor;
  int port;
};

/// Port 0 takes a free one.
Listener listen_on_loopback(int port);

}  // namespace hookline
