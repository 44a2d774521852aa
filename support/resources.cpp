#include "support/resources.h"

#include <uv.h>

#include <algorithm>
#include <fstream>

#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kKibibyte = 1024;

/// The number after `key` in a file, or its first word. Nothing for "max", or if it is not there.
std::optional<int64_t> number_in(const fs::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; !key.empty() && word != key && file >> word;) {
  }
  int64_t number = 0;
  return file >> number && number >= 0 ? std::optional(number) : std::nullopt;
}

/// The process's own group and those above it, each of which may set a limit.
std::vector<fs::path> cgroups_of(const fs::path& root) {
  std::vector<fs::path> groups;
  std::ifstream list(root / "proc/self/cgroup");
  for (std::string line; std::getline(list, line);) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    groups.push_back(root / "sys/fs/cgroup" / fields[1]);
    for (const auto& part : fs::path(fields[2]).relative_path()) {
      groups.push_back(groups.back() / part);
    }
  }
  return groups;
}

void obey_cgroup(const fs::path& group, Resources& resources) {
  const auto either = [&](const char* second_version, const char* first_version) {
    const auto number = number_in(group / second_version);
    return number ? number : number_in(group / first_version);
  };
  if (const auto limit = either("memory.max", "memory.limit_in_bytes")) {
    int64_t used = either("memory.current", "memory.usage_in_bytes").value_or(0);
    // The kernel gives cached files back when it must. Version 1 counts the groups below apart.
    for (const std::string cached : {"inactive_file", "active_file"}) {
      const auto stat = group / "memory.stat";
      used -= number_in(stat, "total_" + cached).value_or(number_in(stat, cached).value_or(0));
    }
    resources.total_bytes = std::min(resources.total_bytes, *limit);
    resources.free_bytes = std::min(resources.free_bytes, *limit - std::max<int64_t>(used, 0));
  }
  if (const auto quota = either("cpu.max", "cpu.cfs_quota_us")) {
    auto period = number_in(group / "cpu.max", std::to_string(*quota));
    if (!period) period = number_in(group / "cpu.cfs_period_us");
    if (period > 0) resources.cores = std::min(resources.cores, (*quota + *period - 1) / *period);
  }
}

void obey_slurm(const Environment& variables, Resources& resources) {
  const auto number = [&](const char* name) {
    const auto found = variables.find(name);
    return found == variables.end() ? 0 : std::strtoll(found->second.c_str(), nullptr, 10);
  };
  for (const char* name : {"SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK"}) {
    if (number(name) > 0) resources.cores = std::min<int64_t>(resources.cores, number(name));
  }
  const int64_t mebibytes = std::max<int64_t>(number("SLURM_MEM_PER_NODE"),
                                              number("SLURM_MEM_PER_CPU") * resources.cores);
  if (mebibytes > 0) {
    resources.total_bytes = std::min(resources.total_bytes, mebibytes * kKibibyte * kKibibyte);
    resources.free_bytes = std::min(resources.free_bytes, resources.total_bytes);
  }
}

Environment slurm_variables() {
  Environment variables;
  for (const char* name :
       {"SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
    if (const char* value = std::getenv(name)) variables[name] = value;
  }
  return variables;
}

}  // namespace

Resources Resources::read(const fs::path& root, const Environment& variables, int64_t cores) {
  const auto memory = root / "proc/meminfo";
  Resources resources{cores, number_in(memory, "MemAvailable:").value_or(0) * kKibibyte,
                      number_in(memory, "MemTotal:").value_or(0) * kKibibyte};
  for (const auto& group : cgroups_of(root)) obey_cgroup(group, resources);
  obey_slurm(variables, resources);
  return resources;
}

Resources Resources::of_this_process() {
  return read("/", slurm_variables(), uv_available_parallelism());
}

}  // namespace torch_reduce
