#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <hookline/core/config.h>

namespace hookline {

class Host;
struct Registries;

/// Makes a component whose options have been parsed already.
template <class T>
using Builder = std::function<std::shared_ptr<T>()>;

/// Pass Replace::yes to take over a name that is registered already.
enum class Replace : bool { no, yes };

/// Who has registered the built-in types.
inline constexpr std::string_view kBuiltinOrigin = "hookline itself";

/// Whether every release has had a built-in type of this name. A plugin may be older than any other, and so replaces
/// it.
HOOKLINE_API bool is_reserved_type(std::string_view name);

/// What the registries of one set share.
struct RegistryContext {
  const Registries* all = nullptr;
  /// Who is registering now: the library, or a plugin's file.
  std::string origin = "this program";
  /// The files that have been loaded into these registries.
  std::vector<std::string> plugins = {};
  /// Who imports what is no shared library, and what it has imported.
  Host* host = nullptr;
  std::vector<std::string> modules = {};
  /// The entries of `custom_imports` that have failed, and so may have the types that are missed.
  std::vector<std::string> failed_imports = {};
};

/// Maps the `type` names of one kind of component to the code that builds them.
template <class T>
class Registry {
 public:
  using Parser = std::function<Builder<T>(const Config&, const Registries&)>;

  Registry(std::string kind, const RegistryContext& context) : kind_(std::move(kind)), context_(&context) {}

  /// Registers a class that is constructed from a `const Config&`, with or without a `const Registries&` after it, or
  /// from nothing. A class that is costly to build has a nested `Options` type instead, which is constructed in one of
  /// those ways and handed to the class later, so that a bad config fails before anything is allocated.
  template <class Component>
  void add(const std::string& name, Replace replace = Replace::no) {
    add(name, parse<Component>, replace);
  }

  void add(const std::string& name, Parser parser, Replace replace = Replace::no) {
    const bool may_replace = replace == Replace::yes || (is_builtin(name) && !is_reserved_type(name));
    if (const Entry* earlier = entries_.find(name); earlier != nullptr && !may_replace) {
      throw ConfigError(concat("the ", kind_, " ", in_quotes(name), " is registered twice: by ", earlier->origin,
                               " and by ", context_->origin,
                               "; rename one, or pass hookline::Replace::yes to replace the first"));
    }
    entries_.set(name, {std::move(parser), context_->origin});
  }

  /// Parses `{"type": name, options...}`, and rejects options that the component does not read. While there is a
  /// ProblemList, a fault goes there, and the builder throws it.
  Builder<T> prepare(const Config& config, std::string_view type_key = "type") const {
    if (config.is_probe()) return [] { return nullptr; };
    Builder<T> builder;
    if (const std::optional<ConfigError> problem = config.attempt([&] { builder = run_parser(config, type_key); })) {
      return [error = std::make_exception_ptr(*problem)]() -> std::shared_ptr<T> { std::rethrow_exception(error); };
    }
    return builder;
  }

  std::shared_ptr<T> build(const Config& config, std::string_view type_key = "type") const {
    return prepare(config, type_key)();
  }

  const std::string& kind() const { return kind_; }
  bool contains(std::string_view name) const { return entries_.contains(name); }
  bool is_builtin(std::string_view name) const { return contains(name) && entries_.at(name).origin == kBuiltinOrigin; }
  std::vector<std::string> names() const { return entries_.keys(); }

  /// The options that a type asks for, one a line, found by running its parser on a probe.
  std::vector<std::string> options_of(std::string_view name) const {
    const Config probe = Config::probe();
    const Parser& parser = entries_.at(name).parser;
    try {
      parser(probe, *context_->all);
    } catch (...) {
      std::vector<std::string> partial = probe.probed_options();
      partial.emplace_back("(and perhaps more: it cannot be built from placeholder values)");
      return partial;
    }
    return probe.probed_options();
  }

 private:
  struct Entry {
    Parser parser;
    std::string origin;
  };

  Builder<T> run_parser(const Config& config, std::string_view type_key) const {
    const auto name = config.get<std::string>(type_key);
    if (!contains(name)) {
      const std::vector<std::string>& failed = context_->failed_imports;
      const std::string cause = failed.empty() ? "" : concat("it may be in ", join(failed), ", which failed to load; ");
      config.locate(type_key).fail("unknown ", kind_, " ", in_quotes(name), "; ", cause, suggest(name, names()));
    }
    Builder<T> builder;
    try {
      builder = entries_.at(name).parser(config, *context_->all);
    } catch (const ConfigError&) {
      throw;
    } catch (...) {
      config.fail(concat(name, ": ", message_of(std::current_exception())));
    }
    config.reject_unread(name);
    return builder;
  }

  template <class Component>
  static constexpr bool kTakesConfig = std::constructible_from<Component, const Config&> ||
                                       std::constructible_from<Component, const Config&, const Registries&>;

  template <class Made>
  static std::shared_ptr<Made> construct(const Config& config, const Registries& registries) {
    if constexpr (std::constructible_from<Made, const Config&, const Registries&>) {
      return std::make_shared<Made>(config, registries);
    } else if constexpr (std::constructible_from<Made, const Config&>) {
      return std::make_shared<Made>(config);
    } else {
      return std::make_shared<Made>();
    }
  }

  template <class Component>
  static Builder<T> parse(const Config& config, const Registries& registries) {
    if constexpr (!kTakesConfig<Component> && requires { typename Component::Options; }) {
      return [options = construct<typename Component::Options>(config, registries)] {
        return std::make_shared<Component>(*options);
      };
    } else {
      return [component = construct<Component>(config, registries)] { return component; };
    }
  }

  std::string kind_;
  const RegistryContext* context_;
  OrderedMap<Entry> entries_;
};

}  // namespace hookline
