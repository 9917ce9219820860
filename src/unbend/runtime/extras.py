"""Names the command that installs a missing extra."""

import importlib.util


def require(module: str, extra: str, feature: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ImportError(
            f'{feature} needs {module}. Run `pip install ".[{extra}]"` in unbend\'s clone.'
        )
