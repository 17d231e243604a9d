#include <hookline/runner/event_table.h>

#include <cstring>

namespace hookline {
namespace {

/// In the Itanium C++ ABI, which GCC and clang follow, an object starts with a pointer to its table of virtual
/// functions, and a pointer to a virtual member starts with its offset in that table (plus one on x86).
const void* implementation_of(const Hook& hook, void (Hook::*method)(Runner&)) {
  size_t offset = 0;
  std::memcpy(&offset, static_cast<const void*>(&method), sizeof offset);
  const void* const* table = nullptr;
  std::memcpy(static_cast<void*>(&table), static_cast<const void*>(&hook), sizeof table);
  return table[offset / sizeof(void*)];
}

}  // namespace

std::string_view name_of(Event event) { return info_of(event).name; }

// C++ cannot ask this of an object, and the answer spares hook authors a list of their events: the runner prints who
// handles what, skips the others, and fuses the update when nobody looks at gradients. A wrong "yes" would only cost
// time.
bool overrides(const Hook& hook, Event event) {
  static const Hook plain;
  return implementation_of(hook, info_of(event).method) != implementation_of(plain, info_of(event).method);
}

}  // namespace hookline
