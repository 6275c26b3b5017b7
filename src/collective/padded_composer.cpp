#include "collective/padded_composer.h"

#include <algorithm>

#include "core/check.h"
#include "sennit/units.hpp"

namespace sennit::collective {
namespace {

/// A point of a rail's portion, as a fraction of it.
struct Cut {
  std::int64_t numerator;
  std::int64_t denominator;

  bool operator<(const Cut& other) const {
    return numerator * other.denominator < other.numerator * denominator;
  }

  [[nodiscard]] std::int64_t of(std::int64_t count) const {
    return count / denominator * numerator + count % denominator * numerator / denominator;
  }

  /// The same point, as a fraction of one of so many equal parts.
  [[nodiscard]] Cut within(int part, int parts) const {
    return {numerator * parts - part * denominator, denominator};
  }
};

Range range_between(Cut begin, Cut end, Range whole) {
  return {whole.offset + begin.of(whole.count), end.of(whole.count) - begin.of(whole.count)};
}

}  // namespace

class PaddedComposer::RankComposer {
 public:
  RankComposer(const PaddedComposer& shared, int rank, CompositionListener& listener)
      : shared_(shared),
        whole_(shared.whole_),
        hierarchy_(shared.hierarchy_),
        listener_(listener),
        rank_(rank),
        node_(hierarchy_.node_of(rank)),
        place_(hierarchy_.team_rank(Reach::kNode, rank).rank),
        site_(hierarchy_.site_of(node_)),
        root_node_(hierarchy_.node_of(whole_.root)),
        is_carrier_(place_ < hierarchy_.rails()),
        has_sites_(hierarchy_.sites() > 1),
        shares_(portion_of(hierarchy_.rails())),
        strips_(share_of(hierarchy_.first_node(site_ + 1))) {
    listener.need_scratch(strips_.offset + hierarchy_.rails() * shared.strip_);
  }

  void all_reduce() {
    listener_.copy({Buffer::kInput}, portion_of(0), whole_.count);
    on_each_carrier(Operation::kReduce);
    if (is_carrier_ && !has_sites_) {
      run_in_site(Operation::kAllReduce, portion_of(place_), portion_of(place_), shared_.portion_);
    } else if (is_carrier_) {
      reduce_scatter_in_site();
      cross(Operation::kAllReduce);
      all_gather_in_site();
    }
    on_each_carrier(Operation::kBroadcast);
    listener_.copy(portion_of(0), {Buffer::kOutput}, whole_.count);
  }

  void reduce_scatter() {
    deal_slices(true);
    on_each_carrier(Operation::kReduce);
    if (is_carrier_) {
      reduce_scatter_in_site();
      cross(Operation::kReduce);
      pack(node_, false);
    }
    for (int rail = 0; rail < hierarchy_.rails(); ++rail) {
      run_in_node(Operation::kScatter, own_slices(rail), own_strip(rail), shared_.strip_, rail);
    }
    listener_.copy(strips_, {Buffer::kOutput}, whole_.count);
  }

  void all_gather() {
    listener_.copy({Buffer::kInput}, strips_, whole_.count);
    for (int rail = 0; rail < hierarchy_.rails(); ++rail) {
      run_in_node(Operation::kGather, own_strip(rail), own_slices(rail), shared_.strip_, rail);
    }
    if (is_carrier_) {
      pack(node_, true);
      cross(Operation::kBroadcast);
      all_gather_in_site();
    }
    on_each_carrier(Operation::kBroadcast);
    deal_slices(false);
  }

  /// The root's site gets the array first, and each of its nodes then sends a share across.
  void broadcast() {
    if (rank_ == whole_.root) listener_.copy({Buffer::kInput}, portion_of(0), whole_.count);
    if (node_ == root_node_) {
      run_in_node(Operation::kBroadcast, portion_of(0), portion_of(0), whole_.count,
                  hierarchy_.team_rank(Reach::kNode, whole_.root).rank);
    }
    if (is_carrier_ && site_ == hierarchy_.site_of(root_node_)) {
      run_rooted_in_site();
      pack(node_, true);
      cross(Operation::kBroadcast);
    } else if (is_carrier_) {
      cross(Operation::kBroadcast);
      all_gather_in_site();
    }
    if (node_ != root_node_) on_each_carrier(Operation::kBroadcast);
    listener_.copy(portion_of(0), {Buffer::kOutput}, whole_.count);
  }

  void reduce() {
    listener_.copy({Buffer::kInput}, portion_of(0), whole_.count);
    on_each_carrier(Operation::kReduce);
    if (is_carrier_ && site_ == hierarchy_.site_of(root_node_)) {
      pack(node_, true);
      cross(Operation::kReduce);
      pack(node_, false);
      run_rooted_in_site();
    } else if (is_carrier_) {
      reduce_scatter_in_site();
      cross(Operation::kReduce);
    }
    if (node_ == root_node_) on_each_carrier(Operation::kBroadcast);
    if (rank_ == whole_.root) listener_.copy(portion_of(0), {Buffer::kOutput}, whole_.count);
  }

 private:
  // Scratch holds each rail's portion, then the shares of the site's nodes, then the rank's slice.
  [[nodiscard]] Location portion_of(int rail) const {
    return {Buffer::kScratch, rail * shared_.portion_};
  }
  [[nodiscard]] Location share_of(int node) const {
    return shares_ + (node - hierarchy_.first_node(site_)) * shared_.shares_[site_];
  }
  [[nodiscard]] Location own_slices(int rail) const {
    return portion_of(rail) + shared_.slices_of(node_).offset;
  }
  [[nodiscard]] Location own_strip(int rail) const { return strips_ + rail * shared_.strip_; }

  void run_in_node(Operation operation, Location input, Location output, std::int64_t count,
                   int root) {
    listener_.run({Reach::kNode, operation, whole_.in_node, input, output, count, root});
  }

  /// Each rail's portion goes to or from the rank that carries it.
  void on_each_carrier(Operation operation) {
    for (int rail = 0; rail < hierarchy_.rails(); ++rail) {
      run_in_node(operation, portion_of(rail), portion_of(rail), shared_.portion_, rail);
    }
  }

  void run_in_site(Operation operation, Location input, Location output, std::int64_t count,
                   int root = 0) {
    if (hierarchy_.nodes_in(site_) == 1) return;
    listener_.run({has_sites_ ? Reach::kRailInSite : Reach::kRail, operation,
                   has_sites_ ? whole_.in_site : whole_.outermost, input, output, count, root});
  }

  void run_rooted_in_site() {
    run_in_site(whole_.operation, portion_of(place_), portion_of(place_), shared_.portion_,
                root_node_ - hierarchy_.first_node(site_));
  }

  void reduce_scatter_in_site() {
    pack_site(true);
    run_in_site(Operation::kReduceScatter, shares_, share_of(node_), shared_.shares_[site_]);
  }

  void all_gather_in_site() {
    run_in_site(Operation::kAllGather, share_of(node_), shares_, shared_.shares_[site_]);
    pack_site(false);
  }

  /// All ranks take their pieces in one order, so none waits for another in a cycle.
  void cross(Operation operation) {
    if (!has_sites_) return;
    Location at = share_of(node_);
    std::vector<int> members(hierarchy_.sites());
    for (const Piece& piece : shared_.pieces_[node_]) {
      std::ranges::transform(shared_.teams_[piece.team], members.begin(),
                             [&](int node) { return hierarchy_.rank_at(node, place_); });
      listener_.run({Reach::kAcrossSites, operation, whole_.outermost, at, at, piece.range.count,
                     piece.home, whole_.fp8, 1, members});
      at = at + piece.range.count;
    }
  }

  void copy(Location outer, Location inner, std::int64_t count, bool inwards) {
    listener_.copy(inwards ? outer : inner, inwards ? inner : outer, count);
  }

  /// Copies a node's pieces from the portion into its share, or back.
  void pack(int node, bool inwards) {
    Location at = share_of(node);
    for (const Piece& piece : shared_.pieces_[node]) {
      copy(portion_of(place_) + piece.range.offset, at, piece.range.count, inwards);
      at = at + piece.range.count;
    }
  }

  void pack_site(bool inwards) {
    if (!listener_.needs_copies()) return;
    for (int node = hierarchy_.first_node(site_); node < hierarchy_.first_node(site_ + 1); ++node) {
      pack(node, inwards);
    }
  }

  /// Copies a strip of every slice from the input into each portion, or back into the output. The
  /// portions have the slices node by node.
  void deal_slices(bool inwards) {
    if (!listener_.needs_copies()) return;
    const Location array{inwards ? Buffer::kInput : Buffer::kOutput};
    const std::int64_t strip = shared_.strip_;
    for (int rank = 0; rank < hierarchy_.ranks(); ++rank) {
      const std::int64_t offset = shared_.slices_of(hierarchy_.node_of(rank)).offset +
                                  hierarchy_.team_rank(Reach::kNode, rank).rank * strip;
      for (int rail = 0; rail * strip < whole_.count; ++rail) {
        copy(array + (rank * whole_.count + rail * strip), portion_of(rail) + offset,
             std::min(strip, whole_.count - rail * strip), inwards);
      }
    }
  }

  const PaddedComposer& shared_;
  const Composition& whole_;
  const Hierarchy& hierarchy_;
  CompositionListener& listener_;
  int rank_;
  int node_;
  int place_;
  int site_;
  int root_node_;
  bool is_carrier_;
  bool has_sites_;
  Location shares_;
  Location strips_;
};

PaddedComposer::PaddedComposer(const Composition& composition, const Hierarchy& hierarchy)
    : whole_(composition),
      hierarchy_(hierarchy),
      strip_(ceil_div(composition.count, std::int64_t{hierarchy.rails()})),
      portion_(elements_of(composition.operation, strip_, hierarchy.ranks())),
      ranks_before_{0},
      pieces_(hierarchy.nodes()),
      shares_(hierarchy.sites()) {
  CHECK(!is_personalized(composition.operation));
  for (int node = 0; node < hierarchy.nodes(); ++node) {
    ranks_before_.push_back(ranks_before_.back() + hierarchy.ranks_in(node));
  }
  cut_between_sites();
  for (int node = 0; node < hierarchy.nodes(); ++node) {
    std::int64_t share = 0;
    for (const Piece& piece : pieces_[node]) share += piece.range.count;
    std::int64_t& longest = shares_[hierarchy.site_of(node)];
    longest = std::max(longest, share);
  }
}

Range PaddedComposer::slices_of(int node) const {
  return {ranks_before_[node] * strip_, hierarchy_.ranks_in(node) * strip_};
}

/// Each site gives its nodes equal fractions, and this merges their cuts. A team's piece is that
/// fraction of the array or, where there are slices, of each site's slices.
void PaddedComposer::cut_between_sites() {
  const int sites = hierarchy_.sites();
  std::vector<int> team(sites);
  for (int site = 0; site < sites; ++site) team[site] = hierarchy_.first_node(site);
  const auto index_in = [&](int site) { return team[site] - hierarchy_.first_node(site); };
  const auto end_in = [&](int site) { return Cut{index_in(site) + 1, hierarchy_.nodes_in(site)}; };
  const auto add = [&](Range range, int home) {
    if (range.count == 0) return;
    for (const int node : team) {
      pieces_[node].push_back({range, static_cast<int>(teams_.size()), home});
    }
  };

  const bool has_slices = counts_a_slice(whole_.operation);
  for (Cut begin{0, 1}; begin < Cut{1, 1};) {
    Cut end{1, 1};
    for (int site = 0; site < sites; ++site) end = std::min(end, end_in(site));
    if (!has_slices) {
      add(range_between(begin, end, {0, portion_}),
          hierarchy_.site_of(hierarchy_.node_of(whole_.root)));
    }
    for (int site = 0; has_slices && site < sites; ++site) {
      const int nodes = hierarchy_.nodes_in(site);
      add(range_between(begin.within(index_in(site), nodes), end.within(index_in(site), nodes),
                        slices_of(team[site])),
          site);
    }
    teams_.push_back(team);
    for (int site = 0; site < sites; ++site) team[site] += end < end_in(site) ? 0 : 1;
    begin = end;
  }
}

void PaddedComposer::compose(int rank, CompositionListener& listener) const {
  if (whole_.count == 0) return;
  RankComposer composer(*this, rank, listener);
  switch (whole_.operation) {
    case Operation::kAllReduce:
      return composer.all_reduce();
    case Operation::kReduceScatter:
      return composer.reduce_scatter();
    case Operation::kAllGather:
      return composer.all_gather();
    case Operation::kBroadcast:
      return composer.broadcast();
    default:
      return composer.reduce();
  }
}

}  // namespace sennit::collective
