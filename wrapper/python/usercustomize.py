"""Stands in for the sitecustomize beside it, where a directory earlier on PYTHONPATH has one of its own.

Python imports usercustomize right after sitecustomize, unless user site-packages are off. It finds this
file only if gpuwrap's sitecustomize has not run, since that takes the directory off sys.path.
"""

import os

# Under this name, that code goes on to load the usercustomize that this one shadows.
_path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "sitecustomize.py")
with open(_path, "rb") as _source:
    _code = compile(_source.read(), _path, "exec")
exec(_code)  # noqa: S102
