// Written by hand: the templates and macros that declarations.inc leaves out.

namespace user {

struct HOOKLINE_API FromNothing : Hook {};

struct FromRegistries : Hook {
  FromRegistries(const Config&, const Registries&) {}
};

struct FromOptions : Hook {
  struct Options {
    explicit Options(const Config&) {}
  };
  explicit FromOptions(const Options&) {}
};

struct TorchBatches {
  torch::data::Iterator<torch::data::Example<>> begin() { std::abort(); }
  torch::data::Iterator<torch::data::Example<>> end() { std::abort(); }
};

template <class... Types>
void read_options(const Config& config) {
  (want<Types>(config.get<Types>("key")), ...);
  (want<std::optional<Types>>(config.get_optional<Types>("key")), ...);
  (want<Types>(config.as<Types>()), ...);
}

template <class... Types>
void save_fields(State& state) {
  (want<State&>(state("name", arg<Types&>())), ...);
}

void use_templates(const Config& config, State& state, Registries& registries, Random& random) {
  read_options<bool, int, int64_t, double, std::string, Value, Config, std::vector<int64_t>, std::vector<Config>>(config);
  want<double>(config.get("key", 0.5));
  want<std::vector<std::string>>(config.get<std::vector<std::string>>("key", {}));
  save_fields<bool, Mode, uint64_t, float, std::string, at::Tensor, Value, std::vector<double>, std::deque<int>,
              std::optional<double>, std::map<std::string, double>, Scalars>(state);
  want<std::shared_ptr<OptimizerHook>>(make<OptimizerHook>());
  want<std::shared_ptr<OptimizerHook>>(make<OptimizerHook>({{"update_interval", 2}}));
  want<List>({true, 1, size_t{1}, 0.5, "text", std::string(), nullptr, List(), Dict(), at::Tensor()});
  want<int>(value_cast<int>(Value()));
  want<std::string>(concat("text", 1, 0.5));
  log_info("text", 1);
  log_warning("text", 1);
  want<size_t>(random.below(size_t{3}));
  registries.hooks.add<FromNothing>("name");
  registries.hooks.add<FromRegistries>("name");
  registries.hooks.add<FromOptions>("name", Replace::yes);
  registries.for_each([](const auto& registry) { want<std::string>(registry.kind()); });
  want<Builder<Hook>>([] { return std::make_shared<FromNothing>(); });
  want<std::shared_ptr<Loader>>(adapt_loader(std::make_unique<TorchBatches>()));
  want<std::shared_ptr<Loader>>(adapt_loader(std::make_unique<TorchBatches>(), ExampleToBatch(), 10));
  want<Loader&>(arg<TorchLoader<TorchBatches, ExampleToBatch>&>());
  want<std::shared_ptr<Synchronized>>(std::make_shared<SyncBatchNorm<torch::nn::BatchNorm2dImpl>>(4));
  want<const char*>(HOOKLINE_VERSION HOOKLINE_ABI HOOKLINE_PLUGIN_STAMP);
}

}  // namespace user

HOOKLINE_PLUGIN(registries) { registries.hooks.add<user::FromNothing>("FromNothing"); }
