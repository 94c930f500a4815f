"""k-means on any device: `python examples/arrays.py [DEVICE]`."""

import sys

import anywarp as aw

device = aw.Device(sys.argv[1] if len(sys.argv) > 1 else "auto").use()
rng = aw.random.default_rng(0)

# Points around four centres, and one of each group as the first guess.
groups = aw.arange(10_000) % 4
points = rng.uniform(-10, 10, (4, 16), "float32")[groups] + rng.standard_normal((10_000, 16), "float32")
centres = points[:4]

start = aw.Event().record()
for _ in range(10):
    distances = (centres**2).sum(axis=1) - 2 * (points @ centres.T)  # less each point's own square
    nearest = distances.argmin(axis=1)
    members = (nearest == aw.arange(4)[:, None]).astype("float32")
    centres = members @ points / members.sum(axis=1, keepdims=True)
milliseconds = start.elapsed_time(aw.Event().record())

share = (nearest == groups).astype("float32").mean().item()
print(f"{device} put {share:.1%} of the points in their groups, in {milliseconds:.1f} ms.")
print(aw.asnumpy(centres[:, :3]))
