"""For `RAY_preload_python_modules=cluster.preload`: a spare worker then holds what a waking Entity imports."""

from importlib import import_module
from importlib.util import find_spec

from cluster.local_ray import PRELOADED

for _module in (*PRELOADED, *["entities.store.postgres"] * bool(find_spec("psycopg"))):
    import_module(_module)
