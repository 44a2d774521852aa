#include "support/installation.h"

#include <dlfcn.h>

#include <cstdlib>
#include <kainjow/mustache.hpp>

#include "support/error.h"
#include "support/json.h"

namespace torch_reduce {
namespace {

namespace mustache = kainjow::mustache;

mustache::data to_template_data(const Json& json) {
  if (json.is_object()) {
    mustache::data object;
    for (const auto& [key, value] : json.items()) object.set(key, to_template_data(value));
    return object;
  }
  if (json.is_array()) {
    mustache::data list(mustache::data::type::list);
    for (const auto& item : json) list.push_back(to_template_data(item));
    return list;
  }
  // An empty string switches a section off, as in other Mustache engines.
  if (json.is_null() || (json.is_string() && json.get<std::string>().empty())) return {false};
  if (json.is_boolean()) return {json.get<bool>()};
  return {json.is_string() ? json.get<std::string>() : json.dump()};
}

std::string variable_or(const char* name, const std::string& otherwise) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

}  // namespace

Installation Installation::find() {
  Dl_info code{};
  dladdr(reinterpret_cast<const void*>(&Installation::find), &code);
  const auto package = fs::canonical(code.dli_fname).parent_path().parent_path();
  // An installed package lies in PREFIX/lib/python3.X/site-packages.
  const auto version = package.parent_path().parent_path();
  const auto beside = version.parent_path().parent_path() / "bin" / version.filename();
  const auto python =
      variable_or("TORCH_REDUCE_PYTHON",
                  fs::is_regular_file(beside) ? beside.string() : TORCH_REDUCE_BUILD_PYTHON);
  return {package, python, variable_or("TORCH_REDUCE_OWN_PYTHON", python)};
}

std::string Installation::render(const std::string& name, const Json& data) const {
  mustache::mustache page(read_file(package / "templates" / name));
  auto text = page.render(to_template_data(data));
  if (!page.is_valid()) {
    throw Error("the template " + name + " is damaged: " + page.error_message());
  }
  return text;
}

}  // namespace torch_reduce
