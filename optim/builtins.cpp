#include <hookline/optim/builtins.h>

#include <hookline/optim/adam.h>
#include <hookline/optim/groupings/groupings.h>
#include <hookline/optim/lamb.h>
#include <hookline/optim/lars.h>
#include <hookline/optim/rmsprop.h>
#include <hookline/optim/sgd.h>

namespace hookline {

void add_optimizers(Registries& registries) {
  registries.optimizers.add<Sgd>("SGD");
  registries.optimizers.add<Adam>("Adam");
  registries.optimizers.add<AdamW>("AdamW");
  registries.optimizers.add<RmsProp>("RMSprop");
  registries.optimizers.add<Lars>("LARS");
  registries.optimizers.add<Lamb>("Lamb");
  add_elementwise_optimizers(registries.optimizers);
  add_paramwise_grouping(registries.groupings);
  add_regex_grouping(registries.groupings);
  add_no_decay_grouping(registries.groupings);
  add_block_decay_grouping(registries.groupings);
}

}  // namespace hookline
