#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <sennit/sennit.hpp>

namespace sennit::test {

/// Runs `body` on a thread for each rank, and returns what each threw, if anything. The ranks share
/// one mapping of their segment, so that ThreadSanitizer sees how they use it.
///
/// SENNIT_TEST_HOSTS spreads them over pretended hosts, which MRC joins on loopback: "alone" gives
/// each rank a host, "pairs" each two in a row, and "scattered" each two that are far apart.
std::vector<std::string> errors_of_threads(int ranks, const std::function<void(const Comm&)>& body,
                                           std::int64_t timeout_ms = 60'000);

/// The same, where nothing may be thrown.
void on_threads(int ranks, const std::function<void(const Comm&)>& body);

/// Whether SENNIT_TEST_HOSTS spreads the ranks.
bool spans_hosts();

/// Whether floating-point sums are made within hosts first, and so in another order.
bool sums_in_stages();

using Variables = std::map<std::string, std::string>;

/// RANK, WORLD_SIZE and a SENNIT_ROOT that is this test's own.
Variables variables_for(int rank, int ranks);

/// Runs `body` in a process for each environment, and returns what each threw, if anything.
std::vector<std::string> errors_of_processes(const std::vector<Variables>& environments,
                                             const std::function<void(int index)>& body);
std::vector<std::string> errors_of_processes(int ranks,
                                             const std::function<void(const Comm&)>& body,
                                             const Variables& extra = {});

/// The status that `action` fails with, and its message.
std::pair<sennit_status, std::string> outcome_of(const std::function<void()>& action);

/// GoogleTest's checks would be lost with a child process, so this one throws.
void require(bool holds, const char* what);

}  // namespace sennit::test
