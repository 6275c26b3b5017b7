#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "comm/algorithm_table.h"
#include "comm/settings.h"

// Checks what callers of the C API pass, and makes the choices that they leave open. Everything
// here throws an InputError before any rank is involved.
namespace sennit::comm {

[[noreturn]] void refuse_null(std::string_view name);

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

/// Reads the size that a struct begins with.
std::size_t checked_struct_size(const void* given, std::string_view name);

/// Copies a struct that begins with its size, and may come from an older or a newer header.
/// Members that the caller lacks stay zero; members that we lack must be zero. So a new member
/// must begin at the struct's old size: in its tail padding, older callers may leave anything.
void read_sized(const void* given, void* known, std::size_t known_size, std::string_view name);

template <class T>
T read_sized(const T* given, std::string_view name) {
  if (given != nullptr && given->struct_size == sizeof(T)) return *given;
  T known{};
  if (given != nullptr) read_sized(given, &known, sizeof known, name);
  return known;
}

/// Fills as much of such a struct as the caller has, and zeroes the members that we lack.
template <class T>
void write_sized(T known, T* given, std::string_view name) {
  known.struct_size = checked_struct_size(&required(given, name), name);
  std::memset(given, 0, known.struct_size);
  std::memcpy(given, &known, std::min(known.struct_size, sizeof known));
}

Type checked_type(sennit_dtype dtype);
void check_rank(std::string_view role, int rank, int size);
void check_count(std::size_t count, Type type);
void check_buffer(std::string_view name, const void* buffer, std::size_t size);

/// Checks the options of an operation that has one algorithm and no FP8 form.
sennit_request** plain_request(std::string_view operation, const sennit_options* given);

sennit_dynamic_config checked_dynamic(const sennit_dynamic_config* config);

struct Arguments {
  Operation operation;
  const void* send;
  void* recv;
  std::size_t count;
  sennit_dtype dtype;
  sennit_op op = SENNIT_SUM;
  int root = 0;
};

/// The choice of algorithm and precision follows only from what all ranks share.
Call checked_call(const Arguments& arguments, const sennit_options& options,
                  const Settings& settings, const AlgorithmTable& algorithms);

}  // namespace sennit::comm
