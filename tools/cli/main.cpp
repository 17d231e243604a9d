#include <cstdio>
#include <cstdlib>
#include <iostream>

#include <hookline/tools/cli/command.h>

namespace {

/// LibTorch takes a quarter of a second to unregister its operators. Plugins load later, so their statics end before.
void skip_libtorchs_teardown() {
#if defined(__GLIBC__) && !defined(HOOKLINE_SANITIZE)  // LeakSanitizer reports at the very end.
  const auto leave = [](int status, void* /*argument*/) {
    std::cout.flush();
    std::fflush(nullptr);
    std::_Exit(status);
  };
  on_exit(leave, nullptr);
#endif
}

}  // namespace

int main(int argc, char** argv) {
  skip_libtorchs_teardown();
  return run_command({argv, argv + 1}, {argv + 1, argv + argc});
}
