#include <hookline/parallel/membership.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <vector>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

constexpr int kMaxPort = 65535;

/// The same thing as several launchers, or versions of one, spell it.
using Names = std::vector<std::string>;

std::optional<std::string> find_variable(const Names& names) {
  for (const std::string& name : names) {
    const char* value = std::getenv(name.c_str());
    if (value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

class Environment {
 public:
  explicit Environment(const char* remedy) : remedy_(remedy) {}

  std::string text(const Names& names) const {
    if (const std::optional<std::string> value = find_variable(names)) return *value;
    throw ConfigError(concat("the environment variable ", join(names, " or "), " is not set; ", remedy_));
  }

  int number(const Names& names, int least, int most, std::optional<int> fallback = std::nullopt) const {
    if (fallback && !find_variable(names)) return *fallback;
    const std::string digits = text(names);
    int value = 0;
    const auto [end, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (problem == std::errc() && end == digits.data() + digits.size() && value >= least && value <= most) return value;
    throw ConfigError(concat("the environment variable ", join(names, " or "), " is ", in_quotes(digits),
                             "; set it to a number from ", least, " to ", most));
  }

  Membership place(const Names& rank, const Names& size, const Names& local_rank, const Names& local_size) const {
    Membership member{.size = number(size, 1, kMaxRanks)};
    member.rank = number(rank, 0, member.size - 1);
    member.local_rank = number(local_rank, 0, member.size - 1, 0);
    member.local_size = number(local_size, 1, member.size, 1);
    return member;
  }

 private:
  const char* remedy_;
};

/// "gpu[03-05,9]-ib,login1" starts with "gpu03-ib".
std::string first_slurm_host(const std::string& list) {
  std::string host;
  for (size_t i = 0; i < list.size() && list[i] != ','; ++i) {
    if (list[i] != '[') {
      host += list[i];
      continue;
    }
    host += list.substr(i + 1, list.find_first_of("-,]", i) - i - 1);
    i = std::min(list.find(']', i), list.size());
  }
  return host;
}

Membership read_pytorch() {
  const Environment environment("start the command with torchrun --no-python, or use --nproc");
  Membership member = environment.place({"RANK"}, {"WORLD_SIZE"}, {"LOCAL_RANK"}, {"LOCAL_WORLD_SIZE"});
  member.host = environment.text({"MASTER_ADDR"});
  member.launcher_serves_store = find_variable({"TORCHELASTIC_USE_AGENT_STORE"}) == "True";
  return member;
}

Membership read_slurm() {
  const Environment environment("start the command with srun");
  Membership member =
      environment.place({"SLURM_PROCID"}, {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}, {"SLURM_LOCALID"}, {});
  const int nodes = environment.number({"SLURM_STEP_NUM_NODES", "SLURM_NNODES"}, 1, kMaxRanks, member.size);
  member.local_size = (member.size + nodes - 1) / nodes;
  if (const std::optional<std::string> host = find_variable({"MASTER_ADDR"})) {
    member.host = *host;
  } else if (nodes > 1) {
    member.host = first_slurm_host(environment.text({"SLURM_STEP_NODELIST", "SLURM_NODELIST"}));
  }
  return member;
}

Membership read_mpi() {
  Membership member =
      Environment("start the command with mpirun")
          .place({"OMPI_COMM_WORLD_RANK", "PMI_RANK"}, {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"},
                 {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"});
  if (member.local_size < member.size || find_variable({"MASTER_ADDR"})) {
    member.host = Environment("set it to the name of rank 0's machine").text({"MASTER_ADDR"});
  }
  return member;
}

}  // namespace

std::optional<Membership> Membership::from_environment(Launcher launcher, int port) {
  if (launcher == Launcher::automatic) {
    launcher = find_variable({"TORCHELASTIC_RUN_ID"}) ? Launcher::pytorch : Launcher::none;
  }
  if (launcher == Launcher::none) return std::nullopt;
  Membership member = launcher == Launcher::pytorch ? read_pytorch()
                      : launcher == Launcher::slurm ? read_slurm()
                                                    : read_mpi();
  member.port = Environment("").number({"MASTER_PORT"}, 1, kMaxPort, port);
  return member;
}

}  // namespace hookline
