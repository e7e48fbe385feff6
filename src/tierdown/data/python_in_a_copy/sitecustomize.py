"""Makes any Python that starts in a copy of a project import the copy's code.

An editable install names the project by its absolute path, so a test in the copy would import the original. tierdown
cannot know which environment a makefile or a launcher will use. So it puts this folder on PYTHONPATH, and every Python
runs this file as it starts. That Python is the project's: this file must suit old versions, and import little.
"""

import os
import sys

TYPE_CHECKING = False  # `typing` takes long to import
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_COPY = os.environ.get("TIERDOWN_COPY", "")
_ORIGINALS = [folder for folder in os.environ.get("TIERDOWN_COPY_OF", "").split("\n") if folder]


def _is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def _in_the_copy(path: str) -> str:
    """Installed packages stay where they are. The copy itself may be inside the original."""
    real = os.path.realpath(path)
    is_installed = "site-packages" in real or _is_within(real, os.path.realpath(sys.base_prefix))
    if is_installed or _is_within(real, _COPY):
        return path
    for original in sorted(_ORIGINALS, key=len, reverse=True):
        if _is_within(real, original):
            return _COPY + real[len(original) :]
    return path


def _module_in_the_copy(path: str) -> str:
    """It does not look at the module itself, or a watched check would seem to have read the original."""
    folder, name = os.path.split(path)
    return os.path.join(_in_the_copy(folder), name)


class _EditableFinder:
    """Stands before the finders of editable installs that map each package to a file, and moves what they find."""

    def __init__(self, finders: "list[Any]") -> None:
        self._finders = finders

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        from importlib.util import spec_from_file_location

        for finder in self._finders:
            spec = finder.find_spec(name, path, target)
            if spec and str(spec.origin).endswith(".py") and _module_in_the_copy(spec.origin) != spec.origin:
                return spec_from_file_location(name, _module_in_the_copy(spec.origin))
        return None


def _lead_into_the_copy() -> None:
    sys.path[:] = [_in_the_copy(entry) if os.path.isabs(entry) else entry for entry in sys.path]
    finders = [finder for finder in sys.meta_path if "editable" in finder.__module__]
    for finder in finders:  # that of setuptools would look for each module in the original
        mapping = getattr(sys.modules.get(finder.__module__), "MAPPING", {})
        for name, path in mapping.items():
            mapping[name] = _module_in_the_copy(path)
    if finders:
        sys.meta_path.insert(sys.meta_path.index(finders[0]), _EditableFinder(finders))


def _run_the_environments_own() -> None:
    """Python runs only the first `sitecustomize` that it finds."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
if _COPY:
    _lead_into_the_copy()
_run_the_environments_own()
