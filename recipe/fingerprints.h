#pragma once

#include <hookline/recipe/deferred_loader.h>

namespace hookline {

/// Adds what the config only names to the runner's set-up, for a resume to compare: the datasets, of which that of
/// training is the first, the plugins and the exported models. Not part of the public API.
void add_fingerprints(Runner& runner, const std::vector<std::shared_ptr<DeferredLoader>>& loaders,
                      const std::vector<std::string>& plugins);

}  // namespace hookline
