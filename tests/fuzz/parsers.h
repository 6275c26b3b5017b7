#pragma once

#include <span>
#include <string>
#include <string_view>

namespace sennit::test {

/// One of our parsers, and what is first built from its output. On any bytes it returns or throws
/// an InputError. Its samples are in corpus/NAME.
struct Parser {
  std::string_view name;
  void (*parse)(const std::string& bytes);
};

std::span<const Parser> parsers();

// The library's decoders of what comes over the network.
void parse_datagram(const std::string& bytes);
void parse_sealed(const std::string& bytes);
void parse_handshake(const std::string& bytes);

}  // namespace sennit::test
