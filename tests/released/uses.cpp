// Compiles and links a release's declarations.inc and templates.inc. None of it runs.

#include <cstdlib>
#include <type_traits>

#include <torch/torch.h>

namespace user {

template <class T>
using Ref = T&;

template <int>
struct Tag {};

template <class T>
T arg() {
  std::abort();
}

template <class T>
void want(std::type_identity_t<T> /*converted*/) {}

}  // namespace user

#include "declarations.inc"
#include "templates.inc"
