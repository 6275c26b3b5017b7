#include "study/settings.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"

namespace sennit::study {
namespace {

std::string inline_form(const Value& value) {
  std::vector<std::string> parts;
  if (const auto* table = value.as<Value::Table>()) {
    for (const auto& [key, member] : *table) parts.push_back(key + " = " + inline_form(member));
    return fmt::format("{{{}}}", fmt::join(parts, ", "));
  }
  if (const auto* items = value.as<Value::Array>()) {
    for (const Value& item : *items) parts.push_back(inline_form(item));
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }
  if (const auto* number = value.as<double>()) return fmt::format("{}", *number);
  return value.brief();
}

void flatten_into(const Value& value, const std::string& path, std::vector<Setting>& settings) {
  const std::string prefix = path.empty() ? "" : path + '.';
  const auto* items = value.as<Value::Array>();
  if (const auto* table = value.as<Value::Table>()) {
    for (const auto& [key, member] : *table) flatten_into(member, prefix + key, settings);
  } else if (items != nullptr && (items->empty() || items->front().as<Value::Table>() != nullptr)) {
    for (std::size_t index = 0; index < items->size(); ++index) {
      flatten_into((*items)[index], prefix + std::to_string(index), settings);
    }
  } else {
    settings.push_back({path, to_text(value)});
  }
}

}  // namespace

std::string to_text(const Value& value) {
  return value.as<std::string>() != nullptr ? *value.as<std::string>() : inline_form(value);
}

std::vector<Setting> flatten(const Value& root) {
  std::vector<Setting> settings;
  flatten_into(root, "", settings);
  return settings;
}

int find_job(const Value& scenario, const std::optional<std::string>& wanted) {
  const auto& jobs = *scenario.find("job")->as<Value::Array>();
  const auto kind_of = [](const Value& job) {
    return job.find("kind") == nullptr ? "" : lower_case(to_text(*job.find("kind")));
  };
  if (!wanted) {
    const auto training = std::ranges::find(jobs, "training", kind_of);
    return training == jobs.end() ? 0 : static_cast<int>(training - jobs.begin());
  }
  std::vector<std::string> names;
  for (const Value& job : jobs) {
    const std::string usual =
        jobs.size() == 1 ? kind_of(job) : fmt::format("{}-{}", kind_of(job), names.size());
    names.push_back(job.find("name") == nullptr ? usual : to_text(*job.find("name")));
    if (names.back() == *wanted) return static_cast<int>(names.size()) - 1;
  }
  throw InputError(
      fmt::format("--job {}: there is no such job; {}", *wanted,
                  suggest(*wanted, std::vector<std::string_view>(names.begin(), names.end()))));
}

std::string_view key_of(std::string_view setting) {
  return trim(setting.substr(0, setting.find('=')));
}

}  // namespace sennit::study
