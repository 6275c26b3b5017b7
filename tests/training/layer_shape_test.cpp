#include "training/layer_shape.h"

#include <gmock/gmock.h>

namespace sennit::training {
namespace {

Model model_of_one(const Layer& layer) {
  Model model{.hidden = 64, .vocabulary = 100};
  model.set_layers({&layer, 1});
  return model;
}

MixerShape mixer_of(const Layer& layer, double sequence, int tp = 1) {
  return *layer_shape(model_of_one(layer), 0, tp, sequence).mixer;
}

Layer attending(const Reach& reach) { return {Attention{8, 4, 16, 16, reach}}; }

/// Counts the keys that a mask lets one query see.
int visible_keys(const Reach& reach, int query) {
  int near = 0;
  int distant = 0;
  for (int key = 0; key <= query; ++key) {
    const bool is_near =
        reach.chunk > 0 ? key / reach.chunk == query / reach.chunk : query - key < reach.window;
    near += is_near ? 1 : 0;
    if (reach.compression > 0) {
      distant += (key + 1) % reach.compression == 0 ? 1 : 0;
    } else if (reach.stride > 0) {
      distant += !is_near && key % reach.stride == 0 ? 1 : 0;
    } else if (reach.window == 0 && reach.chunk == 0) {
      ++distant;
    }
  }
  return near + (reach.top_keys > 0 ? std::min(distant, reach.top_keys) : distant);
}

TEST(LayerShape, CountsTheKeysThatAMaskLetsThrough) {
  constexpr int kSequence = 700;
  for (const Reach& reach : std::vector<Reach>{{},
                                               {.window = 128},
                                               {.window = 4096},
                                               {.chunk = 256},
                                               {.top_keys = 200},
                                               {.window = 128, .stride = 8},
                                               {.window = 64, .compression = 16},
                                               {.window = 64, .compression = 4, .top_keys = 100}}) {
    double sum = 0;
    int most = 0;
    for (int query = 0; query < kSequence; ++query) {
      const int keys = visible_keys(reach, query);
      sum += keys;
      most = std::max(most, keys);
    }
    const AttentionShape shape = *mixer_of(attending(reach), kSequence).attention;
    EXPECT_NEAR(shape.mean_keys(kSequence), sum / kSequence, 1);
    EXPECT_NEAR(shape.most_keys(kSequence), most, 1);
  }
}

TEST(LayerShape, CachesWhatALaterTokenMayRead) {
  constexpr double kKeysAndValues = 2 * 4 * 16;
  EXPECT_EQ(mixer_of(attending({}), 1000).cache_elements, 1000 * kKeysAndValues);
  EXPECT_EQ(mixer_of(attending({.window = 10}), 1000).cache_elements, 10 * kKeysAndValues);
  const MixerShape sparse = mixer_of(attending({.top_keys = 10}), 1000);
  EXPECT_EQ(sparse.cache_elements, 1000 * kKeysAndValues);
  EXPECT_EQ(sparse.decode_elements, 10 * kKeysAndValues);
}

TEST(LayerShape, ARecurrenceCostsTheSameAtAnyLengthAndDividesAmongRanks) {
  const Layer layer{.recurrence = Recurrence{Recurrence::Kind::kDelta, 8, 16, 4, 32}};
  EXPECT_EQ(model_of_one(layer).flops_per_token(100), model_of_one(layer).flops_per_token(100'000));
  EXPECT_EQ(mixer_of(layer, 100'000).cache_elements, 8 * 16 * 32);
  EXPECT_EQ(4 * mixer_of(layer, 100, 4).other_flops_per_token,
            mixer_of(layer, 100).other_flops_per_token);
}

TEST(LayerShape, TheRanksTogetherMultiplyByEachWeightOnce) {
  Attention low_rank{8, 8, 24, 16};
  low_rank.query_rank = 12;
  low_rank.latent = LatentAttention{20, 8};
  low_rank.output_rank = 6;
  low_rank.output_groups = 2;
  low_rank.gate = OutputGate::kElement;
  using enum Recurrence::Kind;
  for (const Layer& layer :
       {attending({}), Layer{low_rank}, Layer{{}, Recurrence{kMamba, 128, 1, 128, 16, 4, 4}},
        Layer{{}, Recurrence{kMamba2, 8, 16, 4, 32, 4}},
        Layer{{}, Recurrence{kDelta, 8, 16, 8, 16, 4, 16}}}) {
    double weights = 0;
    for (const Product& product : mixer_of(layer, 100, 4).projections) {
      weights += product.inner * product.columns * (product.is_on_local_tokens ? 1 : 4);
    }
    EXPECT_EQ(weights, model_of_one(layer).dense_parameters(0));
  }
}

}  // namespace
}  // namespace sennit::training
