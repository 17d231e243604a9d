#pragma once

#include <hookline/core/config/unread.h>

namespace hookline {

/// Knows the options of upstream's types that ours do not read. It accepts a value that asks for what we do anyway, and
/// of any other says that it has no effect, or refuses it. With `can_host`, it also refuses what only upstream's type
/// does.
UnreadKeyHandler::Handler upstream_options_handler(bool can_host);

}  // namespace hookline
