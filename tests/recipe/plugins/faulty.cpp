// Built once for each way in which a plugin can be wrong.

#include <cstdlib>

#include <hookline/runner/hook.h>

#if defined(OTHER_ABI)
#undef HOOKLINE_ABI
#define HOOKLINE_ABI "0"
#elif defined(OTHER_TORCH)
#undef TORCH_VERSION
#define TORCH_VERSION "1.13.1"
#endif

#if defined(OTHER_ABI) || defined(OTHER_TORCH)
// Stands for what a mismatched library may do as soon as it is loaded.
[[gnu::constructor]] static void crash() { std::abort(); }
#endif

#if defined(MISSING_SYMBOL)
HOOKLINE_API void function_of_another_library();
HOOKLINE_PLUGIN(registry) {
  registry.hooks.add<hookline::Hook>("Never");
  function_of_another_library();
}
#elif !defined(NO_ENTRY)
HOOKLINE_PLUGIN(registry) { registry.hooks.add<hookline::Hook>("CheckpointHook"); }
#endif
