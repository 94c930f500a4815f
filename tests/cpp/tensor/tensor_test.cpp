#include "device/cpu/cpu_device.h"
#include "support/values.h"
#include "tensor/staging.h"
#include "tensor/workspace.h"

namespace anywarp::test {
namespace {

TEST(Tensor, ViewsStayInsideTheirTensor) {
  CpuDevice cpu(1);
  const Tensor tensor = Tensor::empty(cpu, DType::kFloat32, {4, 6});
  const Tensor view = tensor.slice(1, 5, 3, -2).permute({1, 0});
  EXPECT_EQ(view.shape(), (Shape{3, 4}));
  EXPECT_EQ(view.strides(), (Shape{-2, 6}));
  EXPECT_EQ(view.data<float>() - tensor.data<float>(), 5);
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "leave axis 1", [&] { tensor.slice(1, 5, 4, -2); }));
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "leave axis 0", [&] { tensor.rows(3, 2); }));
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "no order", [&] { tensor.permute({1, 1}); }));
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "cannot be viewed", [&] { view.reshape({12}); }));
}

TEST(Workspace, HoldsWhatTheDryRunTookAndNoMore) {
  CpuDevice cpu(1);
  Workspace workspace(cpu);
  const auto take = [&](int64_t floats) {
    const Workspace::Scope scope(workspace);
    return workspace.take(DType::kFloat32, {floats}).data();
  };
  cpu.dry_run([&] { EXPECT_EQ(take(1000), nullptr); });
  workspace.allocate();
  EXPECT_EQ(take(1000), take(10));
  EXPECT_TRUE(refuses(Status::kInternal, "planned", [&] { take(1001); }));
}

TEST(Staging, HoldsWhatTheDryRunAskedForAndNoMore) {
  CpuDevice cpu(1);
  Staging staging(cpu);
  cpu.dry_run([&] { EXPECT_EQ(staging.at(100, 28), nullptr); });
  EXPECT_EQ(staging.bytes(), 128);
  staging.allocate();
  EXPECT_EQ(staging.at(100, 28) - staging.at(0, 1), 100);
  EXPECT_TRUE(refuses(Status::kInternal, "planned", [&] { staging.at(100, 29); }));
}

}  // namespace
}  // namespace anywarp::test
