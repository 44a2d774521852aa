#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include "oracles/watch.h"
#include "support/json.h"
#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

GuardedJob prepare_job(const Guard& guard) {
  const fs::path output = fs::absolute(guard.output);
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const fs::path logs = output / "logs" /
                        fmt::format("{:%Y%m%d-%H%M%S}-{}-{}", fmt::localtime(std::time(nullptr)),
                                    host.data(), getpid());
  fs::create_directories(logs);
  write_file(logs / "guard.json", to_text({{"overhead", guard.overhead},
                                           {"on_fault", guard.on_fault},
                                           {"output", output},
                                           {"max_disk", guard.max_disk}}));
  return {watch_environment(logs, Installation::find()), logs};
}

}  // namespace torch_reduce
