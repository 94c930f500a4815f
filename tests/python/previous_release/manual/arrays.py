import anywarp as aw

weights = [[0.5] * 64] * 256
x = aw.random.standard_normal((4096, 256), "float32")  # on the first GPU that works, or else the CPU
w = aw.asarray(weights, "float16")  # from NumPy, a list, PyTorch or CuPy
y = aw.maximum(x.astype("float16") @ w, 0)
print(aw.asnumpy(y[::-1, :8].mean(axis=0)))

with aw.Device("gpu:1"):  # "cpu", "gpu[:N]", "<vendor>[:N]", "sim:ARCH"; .use() sets it for the process
    a = aw.ones(1000, "float32")
b = a.to_device("gpu:0")  # through the host

start = aw.Event().record()
with aw.Stream() as side:
    side.wait_event(start)
    c = b * 2
aw.current_stream().wait_stream(side)
print(start.elapsed_time(aw.Event().record()), "ms")
