#pragma once

#include <mutex>

#include "comm/ranks.h"

namespace sennit::test {

struct MemoryStore {
  static int set(void* context, const char* key, const void* value, std::size_t size) {
    auto& self = *static_cast<MemoryStore*>(context);
    const std::lock_guard lock(self.mutex);
    self.values[key].assign(static_cast<const char*>(value), size);
    return 0;
  }

  static std::int64_t get(void* context, const char* key, void* value, std::size_t capacity) {
    auto& self = *static_cast<MemoryStore*>(context);
    const std::lock_guard lock(self.mutex);
    self.bytes_read += self.values[key].copy(static_cast<char*>(value), capacity);
    return std::ssize(self.values[key]);
  }

  std::mutex mutex;
  Variables values;
  std::size_t bytes_read = 0;
  sennit_store callbacks{this, set, get};
};

}  // namespace sennit::test
