#pragma once

#include <cstddef>

namespace sennit {

/// Starts to bring memory into the cache.
inline void prefetch(const void* address, std::size_t size) {
  constexpr std::size_t kCacheLine = 64;
  if (address == nullptr) return;
  for (std::size_t offset = 0; offset < size; offset += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(address) + offset);
    asm volatile("");  // Without this, GCC removes the loop as dead code.
  }
}

template <class T>
void prefetch(const T* object) {
  prefetch(object, sizeof(T));
}

}  // namespace sennit
