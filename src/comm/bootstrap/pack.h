#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// A frame is a string behind its length.
namespace sennit::comm::bootstrap {

inline constexpr std::size_t kLengthBytes = 4;

std::string framed(std::string_view message);

/// The size of the frame at the front, as far as can be told yet.
std::size_t frame_size(std::string_view bytes);

/// Takes the frame off the front, and returns its string. Nothing if there is no whole one.
std::optional<std::string_view> take_frame(std::string_view& bytes);

/// A list of strings as one string, and back. Unpacking stops at anything malformed.
std::string pack(std::span<const std::string> parts);
std::vector<std::string> unpack(std::string_view packed);

}  // namespace sennit::comm::bootstrap
