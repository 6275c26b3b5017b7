#pragma once

#include <string>
#include <string_view>

#include "sennit/units.hpp"

// Quantities as people write and read them.
namespace sennit {

/// These throw an InputError that continues a sentence begun by the quantity's own text:
/// `"400"` + ` has no unit; write "400Gbps"`. None takes a negative number. Letter case is free
/// unless it could confuse bits with bytes.
Bytes parse_bytes(std::string_view text);
Bandwidth parse_bandwidth(std::string_view text);
Duration parse_duration(std::string_view text);
double parse_metres(std::string_view text);

/// Throws an InputError for "25,50Gbps", which on a command line is more likely two values than
/// one.
void refuse_listed_quantity(std::string_view text);

/// Rounded for reading: "1.25 MB", "769.6 Gb/s", "176.2 us".
std::string format_bytes(Bytes size);
std::string format_bandwidth(Bandwidth rate);
std::string format_rate(double bytes_per_second);  // In bits too.
std::string format_duration(Duration duration);

/// Exact, so that parsing gives the same value back: "2MiB", "100Gbps", "65536ns".
std::string exact_bytes(Bytes size);
std::string exact_bandwidth(Bandwidth rate);
std::string exact_duration(Duration duration);

}  // namespace sennit
