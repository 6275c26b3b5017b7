#include "comm/cuda/device/entries.h"

namespace sennit::comm::cuda {

const void* joint_entry_of(Kernel kernel) { return entry_for_ranks<kMaxGpus>(kernel); }

}  // namespace sennit::comm::cuda
