#pragma once

#include <string>
#include <vector>

#include "comm/settings.h"

namespace sennit::comm {

/// What `sennit doctor` finds. Every rank gets the same.
struct Diagnosis {
  int hosts = 0;
  /// One for each ordered pair of hosts on each plane, under kDiagnosisHeading.
  std::vector<std::string> rows;
  /// What keeps a job from using the network as it is wired, and what merely slows it.
  std::vector<std::string> faults;
  std::vector<std::string> advice;
};

inline constexpr std::string_view kDiagnosisHeading =
    " from     to  plane             paths    MTU   GSO   round trip         rate     loss";

/// Collective. The first rank of each host probes that of every other, and then trades data with it
/// on one plane at a time. Under SENNIT_TRANSPORT=mrc each rank counts as a host.
Diagnosis diagnose(const Settings& settings);

}  // namespace sennit::comm
