"""`torch.compile` assembles through Triton, but keeps cubins under keys that leave the assembler out."""

import importlib
import os
import sys
from typing import Any

from .route import Route


def install(route: Route) -> bool:
    torch = sys.modules["torch"]
    if not torch.version.cuda:
        return False
    variable = "TORCH_COMPILE_CACHE_KEY_TAG"
    config: Any = importlib.import_module("torch.compiler.config")
    if route.cache_tag not in config.cache_key_tag:
        config.cache_key_tag = os.environ[variable] = f"{config.cache_key_tag} {route.cache_tag}".strip()
    return True
