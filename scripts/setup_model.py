"""For `make run`: downloads the best small chat model that the hub will give, and prints its folder."""

import sys

from anywarp import HubError
from anywarp.hub import resolve

for name in ("Qwen/Qwen3-0.6B", "HuggingFaceTB/SmolLM2-135M-Instruct"):
    print(f"Fetching {name}", file=sys.stderr)
    try:
        print(resolve(name, hub=sys.argv[1]))
        break
    except HubError as error:
        print(error, file=sys.stderr)
else:
    sys.exit("error: No model could be downloaded. Set HF_ENDPOINT, or give make HUB=modelscope or MODEL=folder.")
