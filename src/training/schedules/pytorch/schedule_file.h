#pragma once

#include "io/text_file.h"
#include "training/schedules/listed.h"

namespace sennit::training::pytorch {

/// Reads the CSV in which torch.distributed.pipelining and torchtitan keep a schedule. Throws an
/// InputError that names the cell, if the schedule is malformed, incomplete or would hang.
std::shared_ptr<const ListedSchedule> read_schedule_file(const TextFile& file,
                                                         std::vector<std::string>& warnings);

}  // namespace sennit::training::pytorch
