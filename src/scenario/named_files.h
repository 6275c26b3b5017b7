#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "scenario/document.h"

namespace sennit::scenario {

/// Whether a setting's value may be a path, by the last part of its key.
bool names_files(std::string_view key);

/// Returns every file that reading `document` could open. Findings::inputs lists only those that
/// were opened, which are fewer if a part is skipped or refused.
std::vector<std::filesystem::path> files_named_by(const Document& document);

}  // namespace sennit::scenario
