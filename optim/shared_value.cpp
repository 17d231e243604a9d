#include <hookline/optim/shared_value.h>

#include <algorithm>

#include <hookline/core/log.h>
#include <hookline/optim/group_value.h>
#include <hookline/optim/optimizer.h>

namespace hookline {

void warn_if_overrides_groups(const SharedValue& shared, const std::string& option, const Optimizer& optimizer) {
  // Of each group that trains: its configured value, and the name of one of its parameters.
  std::vector<std::pair<double, std::string>> values;
  for (size_t group = 0; group < optimizer.groups().size(); ++group) {
    const std::vector<ParamState>& members = optimizer.groups()[group].members;
    const auto trained =
        std::ranges::find_if(members, [](const ParamState& state) { return state.parameter->value.requires_grad(); });
    if (trained != members.end())
      values.emplace_back(group_value(optimizer.configuration(group), option), trained->parameter->name);
  }
  if (values.empty()) return;
  const auto& [lowest, name] = *std::ranges::min_element(values);
  const bool groups_differ = lowest < std::ranges::max_element(values)->first;
  if (!shared.is_floor) {
    if (!groups_differ) return;
    return shared.place.warn("replaces every group's ", option, ", here and upstream, even the ", lowest, " of ", name,
                             "; give a list with a value for each of the ", optimizer.groups().size(), " groups");
  }
  // A weight decay or a momentum may be meant to rise, though hardly in a group that was exempted from it.
  if (shared.value <= lowest || (option != "lr" && (lowest > 0 || !groups_differ))) return;
  shared.place.warn(shared.value, " is above a group's ", option == "lr" ? "rate" : option, ", the ", lowest, " of ",
                    name, ", which the schedule therefore raises, here and upstream; lower it to that",
                    shared.ratio_key.empty() ? "" : ", or replace it with " + shared.ratio_key);
}

}  // namespace hookline
