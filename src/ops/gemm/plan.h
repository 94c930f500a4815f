// A plan says how a GPU runs one product: with which kernel, and in what launch shape. It is plain data, so that a
// card can time several and keep the best.
#pragma once

#include <optional>
#include <span>

#include "ops/gemm/linear_gpu.h"

namespace anywarp::ops {

struct Method;

// Each method says what its numbers mean, and leaves the others at zero.
struct Plan {
  const Method* method = nullptr;
  int tokens = 0;
  int rows = 0;
  int threads = 0;
  int depth = 0;
  int stages = 0;
  int registers = 0;
  int blocks_per_core = 0;
  int splits = 0;  // 1 if blocks share the columns of a tile

  bool operator==(const Plan&) const = default;
};

// A number of a plan, and the values that are worth trying, in rising order.
struct Knob {
  int Plan::*number;
  std::initializer_list<int> values;
};

struct Method {
  std::string_view name;
  bool (*serves)(const Product&);  // whether it is worth timing
  Plan (*default_plan)(const Product&);
  // The nearest plan that the kernel and the card allow, if there is one.
  std::optional<Plan> (*fitted)(const Product&, Plan);
  void (*run)(Workspace&, const Product&, const Tensor& x, const Plan&);
  std::span<const Knob> knobs;
};

extern const Method kMatvec, kPackedMatvec, kUnitMatvec, kUnits, kGroups, kDots, kTiles, kBlas, kUnpacked;

// What is best on the cards that were measured. A dry run must try each number of tokens at which this changes: see
// Runner::dry_run().
Plan default_plan(const Product& product);

// The card's tuned plan if it has one, and else the default.
Plan plan_for(const Product& product, const Tensor& x);

// The default plan of each method that serves the product.
std::vector<Plan> plan_of_each_method(const Product& product);

// The plans that are one step of one knob away. Every number of blocks on a core counts as one step, and so do the most
// tokens that fit.
std::vector<Plan> neighbours(const Product& product, const Plan& plan);

// Another product's plan, made to fit this one. With `widest`, it takes as many tokens at once as it can.
std::optional<Plan> adapted(const Product& product, const Plan& plan, bool widest);

// Such as "units tokens=32 rows=32", and back.
std::string text_of(const Plan& plan);
std::optional<Plan> parse_plan(std::string_view text);

// Sets up kernels/gpu/gemm/split_k.h for a plan with `tiles` tiles of tokens x rows. Returns the blocks that share a
// tile: enough to fill the card, but at most `most`.
int64_t split_columns(Workspace& workspace, const Product& product, const Plan& plan, int64_t tiles, int64_t most,
                      LinearArguments& arguments);

}  // namespace anywarp::ops
