#include "comm/doctor.h"

#include <fmt/core.h>

#include "cli/commands.h"
#include "core/strings.h"

namespace sennit::cli {
namespace {

void print_diagnosis(const comm::Diagnosis& diagnosis) {
  if (diagnosis.hosts == 1) {
    fmt::print("All ranks are on one host, where they share memory and need no network.\n");
    return;
  }
  fmt::print("{}\n", comm::kDiagnosisHeading);
  for (const std::string& row : diagnosis.rows) fmt::print("{}\n", row);
  fmt::print("\n");
  for (const std::string& fault : diagnosis.faults) fmt::print("Fault: {}\n", fault);
  for (const std::string& advice : diagnosis.advice) fmt::print("Advice: {}\n", advice);
  fmt::print("{} between {}.\n", format_count(std::ssize(diagnosis.faults), "fault"),
             format_count(diagnosis.hosts, "host"));
}

ExitStatus run_doctor() {
  const comm::Settings settings = comm::resolve_settings({}, comm::process_environment);
  const comm::Diagnosis diagnosis = comm::diagnose(settings);
  // Launchers end a job at its first failed rank, which could cut rank 0's report short.
  if (settings.rank != 0) return ExitStatus::kDone;
  print_diagnosis(diagnosis);
  return diagnosis.faults.empty() ? ExitStatus::kDone : ExitStatus::kFailed;
}

}  // namespace

void add_doctor_command(Command program) {
  program
      .add_command("doctor", "Check the network between real hosts, under any launcher",
                   "srun sennit doctor")
      .on_run(run_doctor);
}

}  // namespace sennit::cli
