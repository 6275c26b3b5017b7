#include "sim/analysis/digest.h"

#include <utility>

#include "core/random.h"

namespace sennit::sim {
namespace {

class DigestVisitor final : public FieldVisitor {
 public:
  explicit DigestVisitor(std::uint64_t seed) : digest_(hash_of(seed)) {}

  [[nodiscard]] std::uint64_t digest() const { return digest_; }

 private:
  void on_group(std::string_view key) override { starts_item_ = key.empty(); }
  void on_end() override { starts_item_ = false; }

  void on_hashed(std::uint64_t bits) override {
    // One more round of mixing separates the items of a list.
    if (std::exchange(starts_item_, false)) digest_ = hash_of(digest_);
    digest_ = hash_of(digest_ ^ bits);
  }

  std::uint64_t digest_;
  bool starts_item_ = false;
};

}  // namespace

std::uint64_t digest_of(const Result& result, std::uint64_t flow_digest) {
  DigestVisitor visitor(flow_digest);
  result.describe(visitor);
  return visitor.digest();
}

}  // namespace sennit::sim
